#include "core/option_reference.hpp"

#include <fmt/format.h>

namespace tessar {
namespace {

// The delimiters of an option reference: noncharacters that Unicode reserves for internal use.
constexpr std::string_view reference_start = "\uFDD0";
constexpr std::string_view reference_end = "\uFDD1";

}  // namespace

std::string option_reference(std::string_view name, std::string_view value) {
  return fmt::format("{}{} {}{}", reference_start, name, value, reference_end);
}

std::string format_as_flag(std::string_view name, std::string_view value) {
  return fmt::format("--{}{}{}", name, value.empty() ? "" : " ", value);
}

std::string format_option_references(std::string_view message, const OptionFormatter& formatter) {
  std::string result;
  while (true) {
    const std::size_t start = message.find(reference_start);
    const std::size_t space = message.find(' ', start);
    const std::size_t end = message.find(reference_end, space);
    if (end == std::string_view::npos) return result += message;
    result += message.substr(0, start);
    result += formatter(message.substr(0, space).substr(start + reference_start.size()),
                        message.substr(0, end).substr(space + 1));
    message.remove_prefix(end + reference_end.size());
  }
}

}  // namespace tessar
