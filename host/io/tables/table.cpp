// Implements type inference for fields, and CSV formatting.
#include "io/tables/table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

namespace tessar::io {
namespace {

/// A visitor that appends one `Table::Cell` to `text` as a CSV field. NaN gives an empty field.
struct CsvFieldWriter {
  std::string& text;

  void operator()(std::monostate /*empty*/) const {}
  void operator()(std::int64_t number) const {
    fmt::format_to(std::back_inserter(text), "{}", number);
  }
  void operator()(double number) const {
    if (!std::isnan(number)) fmt::format_to(std::back_inserter(text), "{}", number);
  }

  void operator()(const std::string& content) const { append_csv_field(text, content); }
};

}  // namespace

std::optional<double> parse_finite_number(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc{} && end == text.end() && std::isfinite(value) ? std::optional(value)
                                                                           : std::nullopt;
}

Column::Type infer_column_type(std::string_view text, bool decimal_commas) {
  const std::string_view digits = text.substr(text.starts_with('-') ? 1 : 0);
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  if (digits.size() > 1 && digits[0] == '0' && is_digit(digits[1])) return Column::Type::text;
  if (text != "-" && std::ranges::all_of(digits, is_digit)) {
    constexpr std::size_t max_digits = 18;
    return digits.size() <= max_digits ? Column::Type::integer : Column::Type::text;
  }
  if (!decimal_commas) return parse_finite_number(text) ? Column::Type::real : Column::Type::text;
  std::string with_decimal_point(text);
  std::ranges::replace(with_decimal_point, ',', '.');
  return parse_finite_number(with_decimal_point) ? Column::Type::real : Column::Type::text;
}

// Semicolons are quoted too, because spreadsheets in some locales split at them.
void append_csv_field(std::string& csv, std::string_view text) {
  const bool quoted = text.find_first_of(",;\t\"\r\n") != std::string::npos;
  csv += quoted ? "\"" : "";
  for (const char c : escape_formula(text)) csv.append(c == '"' ? 2 : 1, c);
  csv += quoted ? "\"" : "";
}

std::string escape_formula(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \n");
  const bool formula = first != std::string::npos &&
                       (text.find_first_of("=+-@\t\r") == first || text.starts_with("of:="));
  return std::string(formula ? "'" : "").append(text);
}

std::string Table::to_csv() const {
  std::string text;
  const auto append_row = [&](const auto& cells, const auto& print) {
    for (std::size_t i = 0; i < cells.size(); ++i) {
      print(cells[i]);
      text += i + 1 < cells.size() ? ',' : '\n';
    }
  };
  append_row(columns, CsvFieldWriter{text});
  for (const auto& row : rows) {
    append_row(row, [&](const Cell& cell) { std::visit(CsvFieldWriter{text}, cell); });
  }
  return text;
}

}  // namespace tessar::io
