#include "core/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <vector>

namespace tessar {
namespace {

/// Counts insertions, deletions, substitutions and transpositions of adjacent characters.
std::size_t compute_edit_distance(std::string_view a, std::string_view b) {
  std::vector costs(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      std::size_t& cost = costs[i][j] = i + j;
      if (i == 0 || j == 0) continue;
      cost = std::min({costs[i - 1][j] + 1, costs[i][j - 1] + 1,
                       costs[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost = std::min(cost, costs[i - 2][j - 2] + 1);
      }
    }
  }
  return costs.back().back();
}

}  // namespace

std::string to_lower_case(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), [](unsigned char c) { return std::tolower(c); });
  return lower;
}

std::string replace_control_characters(std::string_view text) {
  std::string plain(text);
  std::ranges::replace_if(plain, [](unsigned char c) { return c < ' ' || c == 0x7F; }, ' ');
  return plain;
}

std::string format_suggestion(std::string_view input, std::span<const std::string> known) {
  const std::string plain = to_lower_case(input.substr(0, 64));
  // More edits than these turn a name into an unrelated one, as "erode" into "mode".
  const std::size_t max_edit_count = plain.size() >= 8 ? 2 : plain.size() >= 3 ? 1 : 0;
  std::size_t min_distance = max_edit_count + 1;
  std::string nearest;
  for (const std::string& name : known) {
    const std::size_t distance = compute_edit_distance(plain, to_lower_case(name.substr(0, 64)));
    if (distance >= min_distance) continue;
    min_distance = distance;
    nearest = fmt::format("; did you mean '{}'?", name);
  }
  return nearest;
}

std::string format_count(unsigned long long count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace tessar
