#include "options/common/value_parsers.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <sstream>

#include "core/error.hpp"

namespace tessar::options {

void throw_expected(std::string_view expected) { throw UsageError("expected {}", expected); }

double parse_quantity(std::string_view text, NamedValues<double> units, std::string_view expected) {
  if (text.starts_with('+')) text.remove_prefix(1);
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  std::string unit = to_lower_case({end, text.end()});
  std::erase(unit, ' ');
  if (!unit.empty()) value *= parse_choice(unit, units, expected);
  if (error != std::errc{} || !std::isfinite(value)) throw_expected(expected);
  return value;
}

Index parse_integer(std::string_view text, Index min, Index max) {
  const std::string expected = fmt::format("an integer from {} to {}", min, max);
  const double value = parse_quantity(text, {}, expected);
  if (value < static_cast<double>(min) || value > static_cast<double>(max) ||
      value != std::floor(value)) {
    throw_expected(expected);
  }
  return static_cast<Index>(value);
}

std::optional<TextPair> split_pair(std::string_view text, std::string_view separators) {
  const auto position = text.find_first_of(separators);
  if (position == std::string_view::npos) return std::nullopt;
  return TextPair{text.substr(0, position), text.substr(position + 1)};
}

std::vector<std::string> parse_list(std::string_view text) {
  std::vector<std::string> items;
  std::istringstream stream{std::string(text)};
  for (std::string item; std::getline(stream >> std::ws, item, ',');) {
    items.push_back(item.substr(0, item.find_last_not_of(' ') + 1));
  }
  if (items.empty()) throw_expected("a value");
  if (text.ends_with(',')) items.emplace_back();
  return items;
}

}  // namespace tessar::options
