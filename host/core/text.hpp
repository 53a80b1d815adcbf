// String helpers for matching names and composing messages.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace tessar {

std::string to_lower_case(std::string_view text);

/// Replaces control characters with spaces, so that text from files cannot control a terminal.
std::string replace_control_characters(std::string_view text);

/// Returns "; did you mean 'x'?" for the name in `known` closest to `input`, or "" if none is
/// close.
std::string format_suggestion(std::string_view input, std::span<const std::string> known);

/// Returns text such as "1 cell" or "2 cells".
std::string format_count(unsigned long long count, std::string_view noun);

}  // namespace tessar
