// Building blocks for the parsers of option values. Each throws a UsageError, "expected ...", for
// invalid text; the parameter `expected` completes that message.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/matrix.hpp"
#include "core/text.hpp"

namespace tessar::options {

/// Pairs of a lower-case name and its value.
template <class Value>
using NamedValues = std::initializer_list<std::pair<std::string_view, Value>>;

using TextPair = std::pair<std::string_view, std::string_view>;

/// Throws a UsageError with the message "expected `expected`".
[[noreturn]] void throw_expected(std::string_view expected);

/// Returns the value of the choice that `text` names, in any letter case.
template <class Value>
Value parse_choice(std::string_view text, NamedValues<Value> choices, std::string_view expected) {
  for (const auto& [name, value] : choices) {
    if (name == to_lower_case(text)) return value;
  }
  throw_expected(expected);
}

/// Parses a finite number. If one of `units` follows it, multiplies it by that unit's factor.
double parse_quantity(std::string_view text, NamedValues<double> units, std::string_view expected);

/// Parses an integer from `min` to `max`, inclusive.
Index parse_integer(std::string_view text, Index min, Index max);

/// Returns a function that parses an int from `min` to `max`, inclusive.
constexpr auto make_integer_parser(int min, int max) {
  return [=](std::string_view text) { return static_cast<int>(parse_integer(text, min, max)); };
}

/// Splits `text` at the first character that is in `separators`, if there is one.
std::optional<TextPair> split_pair(std::string_view text, std::string_view separators);

/// Splits `text` at commas, and trims the spaces around each item.
std::vector<std::string> parse_list(std::string_view text);

}  // namespace tessar::options
