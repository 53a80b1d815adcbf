// Parses delimited text as people and spreadsheets save it.
#pragma once

#include <complex>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/memory_limit.hpp"

namespace tessar::io {

/// A number, and whether it was written with an imaginary part.
struct ParsedNumber {
  std::complex<double> value;
  bool has_imaginary_part = false;
};

/// Parses forms such as "1.5", "1,5", "-2e3j", "(1+2j)", "1 - 2i", "1 + 2im" and "NaN", or returns
/// nothing.
std::optional<ParsedNumber> parse_number(std::string_view text);

/// Like `parse_number`, but returns nothing if the text has an imaginary part.
std::optional<double> parse_real(std::string_view text);

/// Returns the text of a UTF-8 file without its byte order mark, after `normalize_signs`. Throws a
/// MemoryError if it exceeds `memory`, and an IoError if it is not UTF-8.
std::string read_text(const std::filesystem::path& path, const MemoryLimit& memory);

/// Replaces the Unicode minus sign and no-break space of word processors with their ASCII forms.
std::string normalize_signs(std::string_view text);

/// Removes the outer quotes from a field of a verbatim table, and unescapes doubled quotes.
std::string strip_quotes(std::string_view field);

/// Returns the letters and digits of `heading` in lower case, so that "Cross-range (m)" matches
/// "cross_range_m".
std::string normalize_name(std::string_view heading);

/// The rows of a UTF-8 file. The separator is the first of tab, semicolon, comma, vertical bar and
/// space that the middle row contains. Blank lines and lines that start with # or % are skipped.
class TextTable {
 public:
  /// How fields are parsed. `plain` strips their quotes and applies `normalize_signs`. `verbatim`
  /// preserves every character, including quotes (see `strip_quotes`), and allows line breaks
  /// inside quotes. A line with a separator is then a comment only above the first row.
  enum class FieldMode : std::uint8_t { plain, verbatim };

  /// The lines without a value that precede a row.
  struct EmptyLines {
    std::size_t count = 0;
    std::size_t first_number = 0;  ///< The line number of the first, counted from 1.
    bool has_separator = false;    ///< One of them is a row of empty fields, such as ",,".
  };

  TextTable(const std::filesystem::path& path, const MemoryLimit& memory,
            FieldMode cells = FieldMode::plain);
  TextTable(const TextTable&) = delete;
  TextTable& operator=(const TextTable&) = delete;
  ~TextTable() = default;

  [[nodiscard]] std::size_t get_row_count() const { return lines_.size(); }

  [[nodiscard]] std::size_t get_byte_count() const { return text_.size(); }

  [[nodiscard]] bool is_space_separated() const { return separator_ == ' '; }

  /// Returns the fields of `row` without outer spaces, and in plain mode without quotes.
  [[nodiscard]] std::vector<std::string_view> get_fields(std::size_t row) const {
    return split_fields(lines_[row].text);
  }

  /// Returns the entire row, without quotes and separators at its ends.
  [[nodiscard]] std::string_view get_line(std::size_t row) const;

  /// Returns the fields of the last comment above the first row, where NumPy writes a header.
  [[nodiscard]] std::vector<std::string_view> get_header_comment_fields() const {
    return split_fields(header_comment_);
  }

  /// Returns the line number of `row` in the file, counted from 1.
  [[nodiscard]] std::size_t get_line_number(std::size_t row) const { return lines_[row].number; }

  /// Returns the empty lines that were skipped between `row` and the row before it.
  [[nodiscard]] EmptyLines get_empty_lines_before(std::size_t row) const {
    return lines_[row].preceding;
  }

 private:
  /// The text of one row, and its line number in the file, counted from 1.
  struct Line {
    std::size_t number;
    std::string_view text;
    EmptyLines preceding;
  };

  [[nodiscard]] std::vector<std::string_view> split_fields(std::string_view line) const;

  std::string text_;
  std::string_view header_comment_;
  std::vector<Line> lines_;
  char separator_ = ' ';
  bool verbatim_;
};

}  // namespace tessar::io
