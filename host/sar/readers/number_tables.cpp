// Reads real arrays, and applies the column names and units in their headings.
#include "sar/readers/number_tables.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "core/error.hpp"
#include "core/matrix_ops.hpp"
#include "io/arrays/array_file.hpp"
#include "io/arrays/complex_fields.hpp"
#include "io/arrays/sweep_file.hpp"
#include "io/files/paths.hpp"

namespace tessar::sar {
namespace {

/// A real matrix with a heading, which may be empty, for each column.
struct NumberTable {
  Matrix<double> values;
  std::vector<std::string> headings;
};

NumberTable read_number_table(const NumberTableReader& reader, const std::string& source,
                              io::ArrayKind kind) {
  io::ArrayFile file(io::extract_file_path(source), reader.memory, reader.arrays);
  const io::Variable variable =
      file.select_variable(io::extract_variable_name(source), kind, file.get_path() + ":NAME");
  NumberTable table{file.read_variable(variable).to_real_matrix()};
  if (file.get_format() == io::ArrayFormat::csv && variable.slice.empty()) {
    table.headings = file.read_metadata().labels;
  }
  table.headings.resize(table.values.get_column_count());
  return table;
}

/// Throws an Error that names `source` unless `value`, which is in its row `row`, is finite.
double require_finite_value(double value, Index row, const std::string& source) {
  if (!std::isfinite(value)) throw Error("{}: entry {} is missing or not finite", source, row + 1);
  return value;
}

/// Returns the values of `table` in row-major order, multiplied by `scale`.
std::vector<double> scale_values(const NumberTable& table, double scale,
                                 const std::string& source) {
  std::vector<double> values;
  for (const double value : table.values.get_cells()) {
    values.push_back(require_finite_value(value * scale, std::ssize(values), source));
  }
  return values;
}

/// Returns the metres in the unit of length that ends `heading`, or nothing if it names none.
/// Throws an Error that names `source` if brackets hold an unknown unit.
std::optional<double> find_length_unit(std::string_view heading, const std::string& source) {
  constexpr std::array<std::pair<double, std::string_view>, 7> units{
      {{1, " m metre meter metres meters "},
       {1e-2, " cm centimetre centimeter centimetres centimeters "},
       {1e-3, " mm millimetre millimeter millimetres millimeters "},
       {1e-6, " um micron microns micrometre micrometer micrometres micrometers "},
       {1e3, " km kilometre kilometer kilometres kilometers "},
       {0.0254, " in inch inches "},
       {0.3048, " ft foot feet "}}};
  // The micro sign and the Greek letter mu are different characters.
  if (heading.contains("\u00B5m") || heading.contains("\u03BCm")) return 1e-6;
  const std::vector<std::string> tokens = io::split_tokens(heading);
  for (const auto& [metres, names] : units) {
    if (!tokens.empty() && names.contains(" " + tokens.back() + " ")) return metres;
  }
  if (heading.find_first_of("([") != std::string_view::npos &&
      (heading.ends_with(')') || heading.ends_with(']'))) {
    throw Error("{}: the heading '{:.40}' has an unknown unit; use m, cm, mm or km", source,
                heading);
  }
  return std::nullopt;
}

/// Returns the column of each of x, y and z, or -1 for one that the table does not have.
std::array<Index, 3> find_position_columns(const NumberTable& table, const std::string& source) {
  std::array<Index, 3> columns{-1, -1, -1};
  constexpr std::array names{"x", "y", "z"};
  for (Index column = 0; column < std::ssize(table.headings); ++column) {
    for (std::size_t axis = 0; axis < names.size(); ++axis) {
      if (!std::ranges::contains(io::split_tokens(table.headings[column]), names.at(axis))) {
        continue;
      }
      if (columns.at(axis) >= 0) {
        throw Error("{}: two columns are named {}", source, names.at(axis));
      }
      columns.at(axis) = column;
    }
  }
  if (columns[0] >= 0 && (columns[1] >= 0 || columns[2] >= 0)) return columns;
  const Index column_count = table.values.get_column_count();
  if (column_count != 2 && column_count != 3) {
    throw UsageError("{} is {}, but needs a row of x, y, z for each position", source,
                     table.values.get_shape().to_string());
  }
  return {0, 1, column_count == 3 ? 2 : -1};
}

}  // namespace

std::vector<double> NumberTableReader::read_frequencies(const std::string& source) const {
  constexpr double min_plain_hertz = 1e5;
  const NumberTable table = read_number_table(*this, source, io::ArrayKind::real_vector);
  const auto unit = io::find_frequency_unit(table.headings.front());
  std::vector<double> frequencies = scale_values(table, unit.value_or(1), source);
  if (!unit && std::ranges::max(frequencies) < min_plain_hertz) {
    throw UsageError("{}: the highest frequency is {:g}; give the frequencies in Hz", source,
                     std::ranges::max(frequencies));
  }
  return frequencies;
}

std::vector<double> NumberTableReader::read_distances(const std::string& source) const {
  const NumberTable table = read_number_table(*this, source, io::ArrayKind::real_vector);
  return scale_values(table, find_length_unit(table.headings.front(), source).value_or(1), source);
}

std::vector<Position> NumberTableReader::read_positions(const std::string& source) const {
  NumberTable table = read_number_table(*this, source, io::ArrayKind::real_matrix);
  if (table.values.get_row_count() == 3 && table.values.get_column_count() > 3 &&
      table.headings.back().empty()) {
    table = {transpose_matrix(table.values), std::vector<std::string>(3)};
  }
  const std::array<Index, 3> columns = find_position_columns(table, source);
  bool has_plain_column = false;
  bool has_scaled_column = false;
  std::vector<Position> positions(table.values.get_row_count());
  for (std::size_t axis = 0; axis < columns.size(); ++axis) {
    const Index column = columns.at(axis);
    if (column < 0) continue;
    const std::optional<double> unit = find_length_unit(table.headings[column], source);
    const double metres = unit.value_or(1);
    has_plain_column = has_plain_column || !unit;
    has_scaled_column = has_scaled_column || metres != 1;
    for (Index row = 0; row < std::ssize(positions); ++row) {
      positions[row].at(axis) =
          require_finite_value(metres * table.values(row, column), row, source);
    }
  }
  if (has_plain_column && has_scaled_column) {
    throw Error("{}: only some headings name a unit; give one for each coordinate", source);
  }
  return positions;
}

std::vector<double> NumberTableReader::read_indices(const std::string& source,
                                                    Index column_count) const {
  NumberTable table = read_number_table(
      *this, source, column_count == 1 ? io::ArrayKind::real_vector : io::ArrayKind::real_matrix);
  if (table.values.get_column_count() != column_count) {
    if (table.values.get_row_count() != column_count) {
      throw UsageError("{} is {}, but needs {} indices in each row", source,
                       table.values.get_shape().to_string(), column_count);
    }
    table.values = transpose_matrix(table.values);
  }
  return scale_values(table, 1, source);
}

std::vector<Index> convert_indices(std::span<const double> values, Index size, int base,
                                   const std::string& source, std::string_view size_option) {
  std::vector<Index> indices;
  for (const double value : values) {
    const double index = value - base;
    if (index < 0 || index >= static_cast<double>(size) || index != std::floor(index)) {
      throw UsageError("{}: index {} is not an integer from {} to {}; check {} and {}", source,
                       value, base, size - 1 + base, option_reference(size_option),
                       option_reference("index-base"));
    }
    indices.push_back(static_cast<Index>(index));
  }
  return indices;
}

void throw_ambiguous_index_base(const std::string& source) {
  throw UsageError("{} has no index 0, so it may count from 0 or from 1; give {} or {}", source,
                   option_reference("index-base", "0"), option_reference("index-base", "1"));
}

}  // namespace tessar::sar
