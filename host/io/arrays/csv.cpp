// Reads a matrix of real or complex (a+bi) numbers from delimited text. An empty field is NaN.
#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "core/error.hpp"
#include "core/parallel.hpp"
#include "io/arrays/readers.hpp"
#include "io/arrays/sweep_file.hpp"
#include "io/tables/text_table.hpp"

namespace tessar::io {
namespace {

enum class CellKind : std::uint8_t { empty, real, complex, text };

/// One parsed field. `value` is NaN if the field is empty or text.
struct CsvCell {
  std::complex<double> value = std::numeric_limits<double>::quiet_NaN();
  CellKind kind = CellKind::empty;
};

using CsvRow = std::vector<CsvCell>;

CsvRow parse_row(const TextTable& table, std::size_t index) {
  CsvRow row;
  for (const std::string_view field : table.get_fields(index)) {
    if (const auto number = parse_number(field)) {
      row.push_back(
          {number->value, number->has_imaginary_part ? CellKind::complex : CellKind::real});
    } else {
      const bool empty = field.empty() || field == "NA" || field == "N/A" || field == "#N/A";
      row.push_back({.kind = empty ? CellKind::empty : CellKind::text});
    }
  }
  return row;
}

/// Returns the number of cells in `row` that have `kind`.
Index count_kind(const CsvRow& row, CellKind kind) {
  return std::ranges::count(row, kind, &CsvCell::kind);
}

/// Returns whether `row` is a title or a header, as opposed to a data row with a typing error.
bool is_caption(const CsvRow& row) {
  return count_kind(row, CellKind::complex) == 0 && count_kind(row, CellKind::text) > 0 &&
         count_kind(row, CellKind::real) <= count_kind(row, CellKind::text);
}

/// Returns whether `line`, the first row or column of a complex table, holds only indices or names,
/// as pandas and R write them. If that is ambiguous, throws an IoError that calls the line
/// `line_kind` ("row" or "column").
bool is_label_line(const CsvRow& line, std::string_view line_kind) {
  const auto is_missing = [](const CsvCell& cell) {
    return cell.kind != CellKind::text && !(std::abs(cell.value) > 0);
  };
  if (count_kind(line, CellKind::complex) > 0 || std::ranges::all_of(line, is_missing)) {
    return false;
  }
  if (count_kind(line, CellKind::real) == 0) return true;
  const auto numbers = std::span(line).subspan(line.front().kind == CellKind::real ? 0 : 1);
  const auto has_jump = [](auto a, auto b) { return b.value != a.value + 1.0; };
  const double first = numbers.front().value.real();
  const bool is_consecutive = std::ranges::adjacent_find(numbers, has_jump) == numbers.end();
  if ((first == 0 || first == 1) && is_consecutive) return true;
  throw IoError(
      "the first {} is real and the rest complex; remove it if it holds labels, or write its "
      "samples as a+0i",
      line_kind);
}

class CsvReader final : public ArrayReader {
 public:
  CsvReader(const TextTable& table, const MemoryLimit& memory) {
    const auto height = static_cast<Index>(table.get_row_count());
    const Index width = std::ssize(table.get_fields(table.get_row_count() / 2));
    memory.require_bytes(static_cast<double>(height * width) * (sizeof(CsvCell) + sizeof(Sample)),
                         "reading the file");
    rows_.resize(height);
    for_each_row({height, 64 * width}, [&](Index row) { rows_[row] = parse_row(table, row); });

    is_complex_ = std::ranges::any_of(
        rows_, [](const CsvRow& row) { return count_kind(row, CellKind::complex) > 0; });
    first_row_ = std::ranges::find_if_not(rows_, is_caption) - rows_.begin();
    if (first_row_ == height) throw IoError("the file has no rows of numbers");
    if (is_complex_ && is_label_line(rows_[first_row_], "row")) ++first_row_;
    find_columns();
    validate_rows(table);
    read_headings(table);
    find_empty_line(table);
  }

  std::vector<Variable> list_variables() override {
    return {{"",
             {std::ssize(rows_) - first_row_, end_column_ - first_column_},
             is_complex_ ? Variable::Kind::complex : Variable::Kind::real}};
  }

  Array read_variable(const Variable& variable, const MemoryLimit& /*memory*/) override {
    Array array(variable, false);
    for_each_row(variable.get_shape(), [&](Index row) {
      for (Index column = 0; column < end_column_ - first_column_; ++column) {
        const std::complex<double> value = rows_[first_row_ + row][first_column_ + column].value;
        if (is_complex_) {
          array.complex(row, column) = Sample(value);
        } else {
          array.real(row, column) = value.real();
        }
      }
    });
    return array;
  }

  FileMetadata read_metadata() override { return metadata_; }

 private:
  /// Stores the headings of the data columns, from the row or the comment above the first row.
  void read_headings(const TextTable& table) {
    const auto fields =
        first_row_ > 0 ? table.get_fields(first_row_ - 1) : table.get_header_comment_fields();
    for (Index column = first_column_; column < end_column_; ++column) {
      metadata_.labels.emplace_back(column < std::ssize(fields) ? fields[column] : "");
    }
  }

  /// Stores the first empty line between two data rows, unless the whole file is double-spaced.
  void find_empty_line(const TextTable& table) {
    bool is_double_spaced = std::ssize(rows_) - first_row_ > 2;
    for (Index row = std::ssize(rows_) - 1; row > first_row_; --row) {
      const TextTable::EmptyLines empty_lines = table.get_empty_lines_before(row);
      if (empty_lines.count > 0) metadata_.empty_line = empty_lines.first_number;
      is_double_spaced = is_double_spaced && empty_lines.count == 1 && !empty_lines.has_separator;
    }
    if (is_double_spaced) metadata_.empty_line.reset();
  }

  /// Returns the cells of `column` in all data rows. A row that is too short gives an empty cell.
  [[nodiscard]] CsvRow extract_column(Index column) const {
    CsvRow cells;
    for (const CsvRow& row : std::span(rows_).subspan(first_row_)) {
      cells.push_back(column < std::ssize(row) ? row[column] : CsvCell{});
    }
    return cells;
  }

  /// Sets the column range, excluding outer columns of labels, or empty ones without a heading.
  void find_columns() {
    const auto is_ignored = [&](Index column) {
      const CsvRow headings = first_row_ > 0 ? rows_[first_row_ - 1] : CsvRow{};
      const bool has_heading = column < std::ssize(headings) &&
                               headings[column].kind != CellKind::empty &&
                               count_kind(headings, CellKind::empty) + 1 < std::ssize(headings);
      const CsvRow cells = extract_column(column);
      if (!has_heading) return count_kind(cells, CellKind::empty) == std::ssize(cells);
      return !is_complex_ && count_kind(cells, CellKind::real) == 0 &&
             count_kind(cells, CellKind::text) > 1;
    };
    for (const CsvRow& row : std::span(rows_).subspan(first_row_)) {
      end_column_ = std::max(end_column_, std::ssize(row));
    }
    while (end_column_ > 1 && is_ignored(end_column_ - 1)) --end_column_;
    while (first_column_ + 1 < end_column_ && is_ignored(first_column_)) ++first_column_;
    if (is_complex_ && is_label_line(extract_column(first_column_), "column")) ++first_column_;
  }

  /// Throws an IoError if a data row contains text or appears to be truncated.
  void validate_rows(const TextTable& table) const {
    for (auto index = static_cast<std::size_t>(first_row_); index < rows_.size(); ++index) {
      const CsvRow& row = rows_[index];
      const auto end = row.begin() + std::min(end_column_, std::ssize(row));
      const auto text = std::ranges::find(row.begin() + std::min(first_column_, std::ssize(row)),
                                          end, CellKind::text, &CsvCell::kind);
      if (text != end) {
        throw IoError("line {}: '{:.40}' is not a number such as 1.5 or 1.5-2i",
                      table.get_line_number(index), table.get_fields(index)[text - row.begin()]);
      }
      if (std::ssize(row) < end_column_) {
        throw IoError("line {} has {} values where others have {}; the file may be truncated",
                      table.get_line_number(index), row.size(), end_column_);
      }
    }
    // Truncation inside the last number leaves only its real part, or a prefix of that.
    const CsvRow& last = rows_.back();
    const CsvCell& end = last[end_column_ - 1];
    if (end.kind == CellKind::real && std::abs(end.value) > 0 && end_column_ - first_column_ > 2 &&
        count_kind(last, CellKind::complex) == end_column_ - first_column_ - 1) {
      throw IoError("line {} ends in a number without an imaginary part; the file may be truncated",
                    table.get_line_number(rows_.size() - 1));
    }
  }

  std::vector<CsvRow> rows_;
  FileMetadata metadata_;
  bool is_complex_ = false;
  Index first_row_ = 0;
  Index first_column_ = 0;
  Index end_column_ = 0;
};

}  // namespace

std::unique_ptr<ArrayReader> open_csv(const std::filesystem::path& path,
                                      const MemoryLimit& memory) {
  const TextTable table(path, memory);
  if (auto sweep = parse_sweep_table(table)) return open_sweep(std::move(*sweep));
  return std::make_unique<CsvReader>(table, memory);
}

}  // namespace tessar::io
