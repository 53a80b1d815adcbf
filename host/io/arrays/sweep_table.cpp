// Parses a network analyser's CSV export: a frequency column, and two columns for each trace.
#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <limits>
#include <numbers>
#include <span>
#include <utility>

#include "core/error.hpp"
#include "io/arrays/complex_fields.hpp"
#include "io/arrays/sweep_file.hpp"

namespace tessar::io {
namespace {

using Headings = std::vector<std::string>;

/// The two columns of one trace.
struct TraceColumns {
  std::string name;
  std::size_t first = 0;
  std::size_t second = 0;
  ComplexFields fields;
};

bool is_frequency_heading(std::string_view heading) {
  const std::vector<std::string> tokens = split_tokens(heading);
  return !tokens.empty() && (tokens[0].starts_with("freq") || tokens[0] == "f" ||
                             tokens[0] == "stimulus" || find_frequency_unit(tokens[0]));
}

/// Returns whether at least two of `fields` are numbers, and at most one other is not empty.
bool is_sweep_row(std::span<const std::string_view> fields) {
  const auto number_count =
      std::ranges::count_if(fields, [](auto field) { return parse_number(field).has_value(); });
  return number_count >= 2 &&
         number_count + 1 >= std::ssize(fields) - std::ranges::count(fields, std::string_view());
}

/// Returns `fields`. If they are separated by spaces, a unit in brackets joins its quantity.
Headings make_headings(std::span<const std::string_view> fields, bool is_space_separated) {
  Headings headings;
  for (const std::string_view field : fields) {
    if (is_space_separated && field == "!") continue;
    if (is_space_separated && !headings.empty() && field.find_first_of("([") == 0) {
      headings.back() += field;
    } else {
      headings.emplace_back(field);
    }
  }
  return headings;
}

/// Returns the last headings above `first_row` that name a frequency, with any row of units.
Headings find_sweep_headings(const TextTable& table, std::size_t first_row) {
  Headings headings = make_headings(table.get_header_comment_fields(), table.is_space_separated());
  for (std::size_t row = 0; row < first_row; ++row) {
    Headings fields = make_headings(table.get_fields(row), table.is_space_separated());
    const auto column = std::ranges::find_if(headings, is_frequency_heading) - headings.begin();
    if (fields.size() == headings.size() && column < std::ssize(fields) &&
        split_tokens(fields[column]).size() == 1 && find_frequency_unit(fields[column])) {
      for (std::size_t i = 0; i < fields.size(); ++i) headings[i] += " " + fields[i];
    } else if (std::ranges::any_of(fields, is_frequency_heading)) {
      headings = std::move(fields);
    }
  }
  return headings;
}

/// Removes a name such as S21 from `heading` and returns it, or "trace" if there is none.
std::string extract_trace_name(std::string& heading) {
  const auto is_digit = [&](std::size_t i) {
    return i < heading.size() && std::isdigit(static_cast<unsigned char>(heading[i])) != 0;
  };
  for (std::size_t i = 0; i < heading.size(); ++i) {
    if ((heading[i] != 'S' && heading[i] != 's') || !is_digit(i + 1) || !is_digit(i + 2)) continue;
    std::string name = "S" + heading.substr(i + 1, 2);
    heading.replace(i, 3, " ");
    return name;
  }
  return "trace";
}

/// Pairs the columns that hold the two parts of one trace. Repeated names get a numeric suffix.
std::vector<TraceColumns> pair_trace_columns(Headings headings) {
  std::vector<std::string> names;
  for (std::string& heading : headings) names.push_back(extract_trace_name(heading));
  std::vector<TraceColumns> traces;
  std::vector<std::string> used_names;
  for (std::size_t first = 0; first < headings.size(); ++first) {
    for (std::size_t second = first + 1; second < headings.size(); ++second) {
      const auto fields = names[first] == names[second]
                              ? find_complex_fields(headings[first], headings[second])
                              : std::nullopt;
      if (!fields) continue;
      used_names.push_back(names[first]);
      const auto count = std::ranges::count(used_names, names[first]);
      traces.push_back({count > 1 ? fmt::format("{}_{}", names[first], count) : names[first], first,
                        second, *fields});
      headings[second].clear();
      break;
    }
  }
  return traces;
}

/// Parses `column` of a row. An empty field is NaN.
double parse_sweep_field(std::span<const std::string_view> fields, std::size_t column) {
  if (column >= fields.size()) {
    throw IoError("column {} is missing; the file may be truncated", column + 1);
  }
  if (fields[column].empty()) return std::numeric_limits<double>::quiet_NaN();
  const auto value = parse_real(fields[column]);
  if (!value) throw IoError("'{:.40}' is not a number", fields[column]);
  return *value;
}

/// Converts the stored pairs of `trace`. An angle without a unit is in degrees, as analysers write
/// it, and is refused if its values span about one turn in radians.
void convert_trace(Trace& trace, ComplexFields fields) {
  if (fields.secondary == ComplexPart::phase) {
    float max_angle = 0;
    for (const Sample pair : trace.values) {
      max_angle = std::max(max_angle, std::abs(fields.is_reversed ? pair.real() : pair.imag()));
    }
    if (max_angle > 0 && max_angle < 2.001 * std::numbers::pi) {
      throw IoError(
          "the phase of {} may be in degrees or radians; add (deg) or (rad) to its heading",
          trace.name);
    }
    fields.secondary = ComplexPart::degrees;
  }
  convert_fields(trace.values, fields);
}

/// Scales `frequencies` from the unit in `heading` to Hz.
void convert_to_hertz(std::vector<double>& frequencies, const std::string& heading) {
  constexpr double min_plain_hertz = 1e5;
  const auto unit = find_frequency_unit(heading);
  if (!unit && std::ranges::max(frequencies) < min_plain_hertz) {
    throw IoError("the column '{}' has no unit, and ends at {:g}; write it as Frequency (GHz)",
                  heading, frequencies.back());
  }
  for (double& frequency : frequencies) frequency *= unit.value_or(1);
}

}  // namespace

std::optional<Sweep> parse_sweep_table(const TextTable& table) {
  constexpr std::size_t max_column_count = 1000;
  const std::size_t row_count = table.get_row_count();
  std::size_t first_row = 0;
  while (first_row < row_count && (table.get_line(first_row).starts_with('!') ||
                                   !is_sweep_row(table.get_fields(first_row)))) {
    ++first_row;
  }
  const Headings headings = find_sweep_headings(table, first_row);
  const auto frequency_heading = std::ranges::find_if(headings, is_frequency_heading);
  if (first_row == row_count || frequency_heading == headings.end() ||
      headings.size() > max_column_count) {
    return std::nullopt;
  }
  const auto frequency_column = static_cast<std::size_t>(frequency_heading - headings.begin());
  const std::vector<TraceColumns> columns = pair_trace_columns(headings);
  if (columns.empty()) return std::nullopt;

  Sweep sweep;
  for (const TraceColumns& trace : columns) sweep.traces.push_back({trace.name});
  for (std::size_t row = first_row; row < row_count; ++row) {
    const bool is_end = row + 1 == row_count && normalize_name(table.get_line(row)) == "end";
    if (is_end || table.get_line(row).starts_with('!')) continue;
    add_error_context(fmt::format("line {}", table.get_line_number(row)), [&] {
      const std::vector<std::string_view> fields = table.get_fields(row);
      sweep.frequencies_hz.push_back(parse_sweep_field(fields, frequency_column));
      if (!std::isfinite(sweep.frequencies_hz.back())) throw IoError("the frequency is missing");
      for (std::size_t i = 0; i < columns.size(); ++i) {
        sweep.traces[i].values.emplace_back(
            static_cast<float>(parse_sweep_field(fields, columns[i].first)),
            static_cast<float>(parse_sweep_field(fields, columns[i].second)));
      }
    });
  }
  convert_to_hertz(sweep.frequencies_hz, *frequency_heading);
  for (std::size_t i = 0; i < columns.size(); ++i) {
    convert_trace(sweep.traces[i], columns[i].fields);
  }
  return sweep;
}

}  // namespace tessar::io
