#include "apps/common/command_line.hpp"

#include <CLI/CLI.hpp>

#include "core/error.hpp"

namespace tessar::apps {
namespace {

using options::Option;

/// Returns "-x" for a one-letter option name, and otherwise "--name".
std::string format_flag(const std::string& name) { return (name.size() == 1 ? "-" : "--") + name; }

}  // namespace

std::optional<Arguments> parse_command_line(options::OptionTable& table,
                                            std::span<const std::string> arguments) {
  constexpr std::size_t help_column = 33;
  CLI::App parser(table.summary, table.command);
  parser.footer(table.examples);
  parser.get_formatter()->column_width(help_column);
  parser.get_formatter()->label("REQUIRED", "");
  parser.set_version_flag(
      "--version", table.command.substr(0, table.command.find(' ')) + " (Tessar) " TESSAR_VERSION);

  // The values are collected first, so that --help takes precedence over an invalid value.
  std::vector<std::pair<std::string_view, std::string>> values;
  Arguments operands;
  // NOLINTBEGIN(*NewDeleteLeaks): the analyser loses track of what a std::function owns
  for (const options::Operand& operand : table.operands) {
    const auto append = [&](const Arguments& items) { operands.append_range(items); };
    CLI::Option* positional =
        operand.is_list
            ? parser.add_option_function<Arguments>(operand.name, append, operand.help)
            : parser.add_option_function<std::string>(
                  operand.name, [=](const std::string& item) { append({item}); }, operand.help);
    positional->required(operand.is_required)->type_name("");
  }
  for (const Option& option : table.get_options()) {
    const std::string names =
        format_flag(option.name) + (option.alias.empty() ? "" : "," + format_flag(option.alias));
    const std::string help =
        option.help + (option.default_help.empty() ? "" : " [" + option.default_help + "]");
    const auto collect = [&](const std::string& value) { values.emplace_back(option.name, value); };
    if (option.type == options::ValueType::flag) {
      const auto collect_flag = [=](std::int64_t count) { collect(count > 0 ? "true" : "false"); };
      parser.add_flag_function(names, collect_flag, help)->group(option.section)->option_text(" ");
    } else {
      parser.add_option_function<std::string>(names, collect, help)
          ->group(option.section)
          ->option_text(option.value_syntax)
          ->trigger_on_parse();
    }
  }
  // NOLINTEND(*NewDeleteLeaks)
  try {
    parser.parse(Arguments(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::Success& request) {
    parser.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw UsageError("{}; see {} --help", error.what(), table.command);
  } catch (const std::logic_error&) {
    // CLI11 throws this for a value such as --overwrite=x.
    throw UsageError("the value of a flag must be true or false; see {} --help", table.command);
  }
  for (const auto& [name, value] : values) table.set_value(name, value);
  return operands;
}

Arguments escape_operands(options::OptionTable& table, std::span<const std::string> arguments) {
  Arguments escaped;
  while (!arguments.empty()) {
    const std::string& argument = arguments.front();
    arguments = arguments.subspan(1);
    const bool is_long = argument.starts_with("--");
    const bool is_short = argument.size() == 2 && argument.starts_with('-');
    const Option* option =
        is_long || is_short ? table.find_option(argument.substr(is_long ? 2 : 1)) : nullptr;
    const bool is_operand = option == nullptr && !is_long && argument != "-h";
    escaped.push_back((is_operand && argument.find_first_of("-[") == 0 ? " " : "") + argument);
    if (option != nullptr && option->type != options::ValueType::flag && !arguments.empty()) {
      escaped.push_back(option->consume_value(arguments));
    }
  }
  return escaped;
}

}  // namespace tessar::apps
