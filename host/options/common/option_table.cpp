#include "options/common/option_table.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "core/error.hpp"
#include "core/payload.hpp"
#include "cpu/simd/instruction_sets.hpp"

namespace tessar::options {
namespace {

bool parse_boolean(std::string_view text) {
  const std::string name = to_lower_case(text);
  if (name == "true" || name == "yes" || name == "on") return true;
  if (name == "false" || name == "no" || name == "off") return false;
  return parse_quantity(text, {}, "true or false") > 0;
}

MemoryLimit parse_memory_limit(std::string_view text) {
  constexpr std::string_view expected = "a size such as 500M or 4GiB";
  // clang-format off
  const double bytes = parse_quantity(text, {{"b", 1},
      {"k", 0x1p10}, {"kb", 0x1p10}, {"kib", 0x1p10}, {"m", 0x1p20}, {"mb", 0x1p20}, {"mib", 0x1p20},
      {"g", 0x1p30}, {"gb", 0x1p30}, {"gib", 0x1p30}, {"t", 0x1p40}, {"tb", 0x1p40}, {"tib", 0x1p40}},
      expected);
  // clang-format on
  if (bytes < 1) throw_expected(expected);
  return MemoryLimit(bytes);
}

io::Interval parse_colour_range(std::string_view text) {
  constexpr std::string_view expected = "LOW:HIGH with LOW below HIGH, such as -40:0";
  const auto limits = split_pair(text, ":");
  if (!limits) throw_expected(expected);
  const io::Interval interval{parse_quantity(limits->first, {{"db", 1}}, expected),
                              parse_quantity(limits->second, {{"db", 1}}, expected)};
  if (interval.low >= interval.high) throw_expected(expected);
  return interval;
}

runtime::DeviceRequest parse_device(std::string_view text) {
  using enum runtime::DeviceRequest::Kind;
  if (to_lower_case(text).starts_with("cuda:")) {
    return {cuda, static_cast<int>(parse_integer(text.substr(5), 0, 1023))};
  }
  return {parse_choice<runtime::DeviceRequest::Kind>(
      text, {{"auto", automatic}, {"cpu", cpu}, {"cuda", cuda}}, "auto, cpu, cuda or cuda:N")};
}

}  // namespace

std::string_view get_type_name(ValueType type) {
  constexpr std::array names{"flag",      "string",      "number",        "path",     "matrix",
                             "list",      "box",         "dimensions",    "fraction", "interval",
                             "cell_type", "assignments", "input_settings"};
  static_assert(names.size() == std::to_underlying(ValueType::input_settings) + 1);
  return names.at(std::to_underlying(type));
}

Setter assign_to(std::string& target) {
  return [&target](std::string_view value) {
    if (value.empty()) throw_expected("a value");
    target = value;
  };
}

std::string format_error(const Error& error) {
  const auto* located = dynamic_cast<const ExpressionError*>(&error);
  if (located == nullptr) return error.what();
  return fmt::format("{}\n{}\n{:{}}^", error.what(), located->line, "", located->column);
}

std::string Option::consume_value(std::span<const std::string>& arguments) const {
  if (type == ValueType::flag) return "true";
  if (arguments.empty()) throw UsageError("{} needs a value", option_reference(name));
  const bool is_split_box = type == ValueType::box && arguments.size() >= 4 &&
                            arguments[0].find_first_of(", ") == std::string::npos;
  const auto items = arguments.first(is_split_box ? 4 : 1);
  arguments = arguments.subspan(items.size());
  return fmt::to_string(fmt::join(items, ","));
}

Option& OptionTable::add_option(std::string_view names, ValueType type, std::string value_syntax,
                                Setter setter, std::string help, std::string default_help) {
  const auto [name, alias] = split_pair(names, ",").value_or(TextPair{names, ""});
  Option& option =
      options_.emplace_back(std::string(name), std::string(alias), type, std::move(value_syntax),
                            std::move(setter), std::move(help), std::move(default_help), section);
  option.is_repeatable = type == ValueType::flag || type == ValueType::assignments ||
                         type == ValueType::input_settings;
  return option;
}

Option& OptionTable::add_flag(std::string_view names, bool& target, const char* help) {
  return add_option(names, ValueType::flag, "", assign_to(target, parse_boolean), help);
}

void OptionTable::add_resource_options(runtime::CommonOptions& common) {
  using enum ValueType;
  add_flag("quiet,q", process.quiet, "Print only warnings and errors");
  section = "Resources";
  add_option("device", string, "auto|cpu|cuda[:N]", assign_to(common.device, parse_device),
             "auto uses a GPU only if the job finishes sooner on it", "auto");
  add_integer("threads", common.threads, {1, 1 << 16}, "Number of CPU threads", "all cores");
  add_number("memory", "SIZE", common.memory, parse_memory_limit,
             "Limit on host memory, such as 4G", "80% of the machine's");
  for (const char* name : {"quiet", "device", "threads", "memory"}) {
    get_option(name).affects_results = false;
  }
}

void OptionTable::add_job_options(runtime::CommonOptions& common, std::string_view range_unit,
                                  std::string default_range) {
  using enum ValueType;
  if (!default_range.empty()) {
    add_path("preview", "FILE.png", common.preview, "Plot the result, with axes and a colour bar");
    add_option("range", interval, "LOW:HIGH", assign_to(common.colours, parse_colour_range),
               fmt::format("Colour range of the plot, in {}", range_unit),
               std::move(default_range));
  }
  add_path("report", "FILE.json", common.report,
           "Record timings, metrics and every automatic choice");
  add_flag("overwrite", common.overwrite, "Replace existing outputs");
  add_resource_options(common);
  add_path("hosts,hostfile", "A,B:N|FILE", process.hosts, "Distribute the job with mpirun")
      .excludes = {"no-cluster"};
  add_path("interface", "NAME|SUBNET", process.interface,
           "The private network that the hosts listen on, such as eth1 or 10.0.0.0/24");
  add_flag("no-cluster", process.no_cluster,
           "Under mpirun or srun, run an independent job on each rank");
  add_flag("resume", common.resume, "Continue an interrupted job, and journal this run's progress");
  for (const char* name : {"report", "overwrite", "hosts", "interface", "resume"}) {
    get_option(name).affects_results = false;
  }
}

Option* OptionTable::find_option(std::string_view name) {
  const auto match = std::ranges::find_if(options_, [&](const Option& option) {
    return name == option.name || (!name.empty() && name == option.alias);
  });
  return match != options_.end() ? &*match : nullptr;
}

Option& OptionTable::get_option(std::string_view name) {
  if (Option* option = find_option(name)) return *option;
  throw UsageError("unknown option {}", option_reference(name));
}

void OptionTable::set_value(std::string_view name, const std::string& value) {
  Option& option = get_option(name);
  if (!option.values.empty() && !option.is_repeatable) {
    throw UsageError("{} is given more than once", option_reference(option.name));
  }
  option.values.push_back(value);
  add_error_context(option_reference(option.name, value), [&] { option.setter(value); });
}

void OptionTable::finish_parsing(std::span<const std::string> operand_values) {
  for (const Option& option : options_) {
    const bool is_set = !option.values.empty();
    if (option.is_required && !is_set) {
      throw UsageError("{} is required", option_reference(option.name));
    }
    for (const std::string_view other : option.excludes) {
      if (!is_set || get_option(other).values.empty()) continue;
      throw UsageError("{} excludes {}", option_reference(option.name), option_reference(other));
    }
  }
  if (const char* name = std::getenv("TESSAR_CPU")) {  // NOLINT(concurrency-mt-unsafe)
    add_error_context("TESSAR_CPU", [&] { cpu::select_instruction_set(to_lower_case(name)); });
  }
  add_to_hash(operand_values);
  if (bind_operands) {
    bind_operands(operand_values);
  } else if (!operand_values.empty()) {
    throw UsageError("unexpected argument '{}'", operand_values[0]);
  }
}

void OptionTable::add_to_hash(std::span<const std::string> values) {
  operand_hash_ = compute_hash(values, operand_hash_);
}

std::uint64_t OptionTable::hash_options() const {
  std::uint64_t hash = compute_hash(command, operand_hash_);
  for (const Option& option : options_) {
    if (!option.affects_results || option.values.empty()) continue;
    hash = compute_hash(option.values, compute_hash(option.name, hash));
  }
  return hash;
}

}  // namespace tessar::options
