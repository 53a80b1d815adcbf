// The description of one command's options, which the command line, Python and tessar::api share.
#pragma once

#include <deque>
#include <functional>
#include <span>
#include <string>

#include "options/common/value_parsers.hpp"
#include "runtime/common_options.hpp"

namespace tessar::options {

/// The syntax of an option's value. Python uses it to convert tuples, dicts, arrays and dtypes.
enum class ValueType : std::uint8_t {
  flag,            ///< "true" or "false"; on the command line the value is optional.
  string,          ///< A name or one of several choices.
  number,          ///< A number, optionally followed by a unit.
  path,            ///< A file or directory.
  matrix,          ///< A file, or the name of an array that the caller has supplied.
  list,            ///< A,B,...
  box,             ///< Four numbers, as one list or as four arguments.
  dimensions,      ///< AxB.
  fraction,        ///< AxB, or a percentage.
  interval,        ///< A:B.
  cell_type,       ///< The name of a cell type.
  assignments,     ///< NAME=VALUE. The option is repeatable.
  input_settings,  ///< NAME:KEY=VALUE,... The option is repeatable.
};

/// Returns the enumerator's name.
std::string_view get_type_name(ValueType type);

/// Parses a value and stores it in the command's options struct. Throws a UsageError that states
/// the expected syntax.
using Setter = std::function<void(std::string_view value)>;

/// Returns a setter that assigns `parser(value)` to `target`.
template <class Target, class Parser>
Setter assign_to(Target& target, Parser parser) {
  return [&target, parser](std::string_view value) { target = parser(value); };
}

/// Returns a setter that assigns the value itself, which must not be empty.
Setter assign_to(std::string& target);

/// One option of a command: its names, help text and setter, and the values that the user gave.
struct Option {
  std::string name;   ///< Without dashes, such as "start-frequency".
  std::string alias;  ///< A second name or a single letter; may be empty.
  ValueType type = ValueType::string;
  std::string value_syntax;  ///< The placeholder in the help text, such as "MxN".
  Setter setter;
  std::string help;
  std::string default_help;  ///< Describes the default, which is the struct member's initial value.
  std::string section;       ///< The heading in the help text.
  bool is_required = false;
  bool is_repeatable = false;
  bool affects_results = true;             ///< If false, the option is not part of the hash.
  std::vector<std::string_view> excludes;  ///< The options that must not be combined with this one.
  std::vector<std::string> values;         ///< The values that the user has given, as text.

  /// Removes this option's value from the front of `arguments` and returns it. A flag consumes
  /// nothing and a box up to four arguments. Throws a UsageError if the value is missing.
  std::string consume_value(std::span<const std::string>& arguments) const;
};

/// A positional argument, as the help text shows it.
struct Operand {
  std::string name;
  std::string help;
  bool is_required = true;
  bool is_list = false;
};

/// The options that the programs apply themselves, outside of any command.
struct ProcessOptions {
  bool quiet = false;
  std::string hosts;      ///< A list of hosts, or the path of a host file.
  std::string interface;  ///< The network interface or IPv4 subnet that `hosts` listens on.
  bool no_cluster = false;
};

/// A command's options, bound to an options struct that must outlive the table. A function such as
/// `add_image_options` fills the table. A front end then calls `set_value` for each option that its
/// user has given, and finally `finish_parsing`.
class OptionTable {
 public:
  OptionTable() = default;
  /// Fills the table by calling `add_options(*this, target)`.
  template <class Options>
  OptionTable(void (*add_options)(OptionTable&, Options&), Options& target) {
    add_options(*this, target);
  }
  OptionTable(const OptionTable&) = delete;
  OptionTable& operator=(const OptionTable&) = delete;

  /// Adds an option to the current `section`. `names` has the form "name" or "name,alias".
  Option& add_option(std::string_view names, ValueType type, std::string value_syntax,
                     Setter setter, std::string help, std::string default_help = {});

  /// Shorthands that add a flag, a path, a number or an integer option. `limits` are inclusive.
  Option& add_flag(std::string_view names, bool& target, const char* help);
  Option& add_path(std::string_view names, const char* syntax, std::string& target,
                   const char* help, const char* default_help = "") {
    return add_option(names, ValueType::path, syntax, assign_to(target), help, default_help);
  }
  void add_number(std::string_view names, const char* syntax, auto& target, auto parser,
                  const char* help, const char* default_help = "") {
    add_option(names, ValueType::number, syntax, assign_to(target, parser), help, default_help);
  }
  void add_integer(std::string_view names, auto& target, std::pair<int, int> limits,
                   const char* help, const char* default_help = "") {
    add_number(names, "N", target, make_integer_parser(limits.first, limits.second), help,
               default_help);
  }

  /// Adds the options `quiet`, `device`, `threads` and `memory`.
  void add_resource_options(runtime::CommonOptions& common);

  /// Adds the options of every job: the resource options, report, overwrite, hosts, no-cluster and
  /// resume. If `default_range` is not empty, also adds preview and range, which is in
  /// `range_unit`.
  void add_job_options(runtime::CommonOptions& common, std::string_view range_unit = {},
                       std::string default_range = {});

  [[nodiscard]] const std::deque<Option>& get_options() const { return options_; }

  /// Returns the option with this name or alias, or null.
  [[nodiscard]] Option* find_option(std::string_view name);

  /// Returns the option with this name or alias. Throws a UsageError if there is none.
  [[nodiscard]] Option& get_option(std::string_view name);

  /// Parses and stores `value`. Throws a UsageError that refers to the option and the value.
  void set_value(std::string_view name, const std::string& value);

  /// Checks the required and mutually exclusive options, applies the environment variable
  /// TESSAR_CPU, and binds `operand_values`. Throws a UsageError.
  void finish_parsing(std::span<const std::string> operand_values = {});

  /// Includes `values` in `hash_options`, for settings that bypass `set_value` and the operands.
  void add_to_hash(std::span<const std::string> values);

  /// Returns the hash of all operands and options that affect the results. Ranks and resumed jobs
  /// compare it to verify that they run the same job.
  [[nodiscard]] std::uint64_t hash_options() const;

  std::string command;  ///< Such as "sar-cs-image simulate".
  std::string summary;
  std::string examples;
  std::string section = "Options";
  std::vector<Operand> operands;
  /// Stores the values of all `operands`. It runs last, so it may read the other options.
  std::function<void(std::span<const std::string>)> bind_operands;
  ProcessOptions process;

 private:
  std::deque<Option> options_;
  std::uint64_t operand_hash_ = 0;
};

/// Returns the message of `error` for Python or tessar::api. An ExpressionError gets two more
/// lines: the expression, and a caret at the error's column.
std::string format_error(const Error& error);

}  // namespace tessar::options
