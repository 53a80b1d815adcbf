// An in-memory table of results, and its conversion to CSV.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace tessar::io {

/// The name and type of a table column.
struct Column {
  /// The type of a column's values. `real` can hold every `integer`, and `text` can hold both.
  enum class Type : std::uint8_t { integer, real, text, date, datetime };

  std::string name;
  Type type = Type::text;
};

/// Returns the value of `text` if it is a finite number in C syntax, without other characters.
std::optional<double> parse_finite_number(std::string_view text);

/// Returns the narrowest type that preserves `text`, so "007" is text. An empty text is `integer`.
/// With `decimal_commas`, "1,5" is `real`.
Column::Type infer_column_type(std::string_view text, bool decimal_commas);

/// Rows of cells under named columns.
struct Table {
  /// Both `std::monostate` and NaN denote an empty cell.
  using Cell = std::variant<std::monostate, std::int64_t, double, std::string>;

  std::vector<std::string> columns;
  std::vector<std::vector<Cell>> rows;

  /// Returns the header and the rows as CSV. Text fields pass through `escape_formula`.
  [[nodiscard]] std::string to_csv() const;
};

/// Returns `text`, with a leading apostrophe if a spreadsheet would evaluate it as a formula.
std::string escape_formula(std::string_view text);

/// Appends `text` to `csv` as one field, with formulas escaped and with quotes where necessary.
void append_csv_field(std::string& csv, std::string_view text);

}  // namespace tessar::io
