// A cursor for parsing dates and times. std::chrono::parse is not used, because it reads through a
// stream and accepts other texts: signed years, but neither hour 24 nor a month such as "Sept".
#pragma once

#include <algorithm>
#include <charconv>
#include <string_view>

namespace tessar {

/// Consumes tokens from the front of `remaining`. A function that finds no token consumes nothing.
struct TextScanner {
  static constexpr std::string_view digits = "0123456789";

  std::string_view remaining;

  [[nodiscard]] bool is_at_end() const { return remaining.empty(); }

  /// Returns the number of digits at the front of `remaining`.
  [[nodiscard]] std::size_t count_digits() const {
    const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
    return std::ranges::find_if_not(remaining, is_digit) - remaining.begin();
  }

  /// Consumes the next character if it is one of `characters`, and returns whether it was.
  bool skip_one_of(std::string_view characters) {
    const bool matches = !is_at_end() && std::ranges::count(characters, remaining[0]) > 0;
    remaining.remove_prefix(matches ? 1 : 0);
    return matches;
  }

  /// Consumes `text` if it comes next, and returns whether it did.
  bool skip_text(std::string_view text) {
    const bool matches = remaining.starts_with(text);
    remaining.remove_prefix(matches ? text.size() : 0);
    return matches;
  }

  /// Consumes and returns the longest prefix that consists of `characters`.
  std::string_view read_run(std::string_view characters) {
    const std::string_view run = remaining.substr(0, remaining.find_first_not_of(characters));
    remaining.remove_prefix(run.size());
    return run;
  }

  /// Consumes up to `max_digits` digits. Returns -1 if there are fewer than `min_digits`.
  int read_integer(std::size_t min_digits, std::size_t max_digits) {
    const std::size_t length = std::min(count_digits(), max_digits);
    int value = -1;
    if (length < min_digits) return value;
    std::from_chars(remaining.begin(), remaining.begin() + length, value);
    remaining.remove_prefix(length);
    return value;
  }
};

}  // namespace tessar
