// Binds an option table to CLI11. Only the source file includes CLI11, which is slow to compile.
#pragma once

#include <optional>

#include "options/common/option_table.hpp"

namespace tessar::apps {

using Arguments = std::vector<std::string>;

/// Sets the options that `arguments` contain in `table`, and returns the operands. Returns nothing
/// after printing the answer to --help or --version. Throws a UsageError for invalid arguments.
std::optional<Arguments> parse_command_line(options::OptionTable& table,
                                            std::span<const std::string> arguments);

/// Rewrites `arguments` so that CLI11 parses an expression correctly: prefixes a space to an
/// operand that looks like an option ("-a") or a list ("[a]"). It also joins the four numbers of
/// an option such as --window into one argument.
Arguments escape_operands(options::OptionTable& table, std::span<const std::string> arguments);

}  // namespace tessar::apps
