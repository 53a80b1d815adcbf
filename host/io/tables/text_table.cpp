// Splits delimited text into rows and fields, and parses numbers.
#include "io/tables/text_table.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <utility>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/files/paths.hpp"

namespace tessar::io {
namespace {

constexpr auto npos = std::string_view::npos;

/// Removes any of `characters` from both ends of `text`.
std::string_view trim_characters(std::string_view text, std::string_view characters) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(characters)));
  return text.substr(0, text.find_last_not_of(characters) + 1);
}

/// Returns a file's text without its byte order mark. Throws an IoError if it has a null byte.
std::string read_utf8(const std::filesystem::path& path, const MemoryLimit& memory) {
  memory.require_bytes(4.0 * static_cast<double>(file_size(path)), "reading the file");
  std::string bytes = read_bytes(path);
  if (bytes.contains('\0')) {
    throw IoError("not UTF-8 text; if it is UTF-16, save it as CSV UTF-8");
  }
  if (bytes.starts_with("\uFEFF")) bytes.erase(0, 3);
  return bytes;
}

/// Returns the offset of the first `delimiter` outside quotes, or the size of `text`. Only a quote
/// at the start of a field opens a quoted section; the one in `5" pipe` does not.
std::size_t find_unquoted(std::string_view text, char delimiter) {
  for (std::size_t from = 0;;) {
    const std::size_t offset = std::min(text.size(), text.find(delimiter, from));
    const std::size_t quote = text.substr(0, offset).find('"', from);
    if (quote == npos) return offset;
    const std::size_t before = text.substr(0, quote).find_last_not_of(' ');
    const bool opens = before == npos || std::string_view("\t;,|").contains(text[before]) ||
                       (text[before] == '"' && before + 1 == from && from == quote);
    const std::size_t close = opens ? text.find('"', quote + 1) : quote;
    if (close == npos) {
      throw IoError("a quote is never closed, in {:.40}",
                    text.substr(quote, text.find('\n', quote) - quote));
    }
    from = close + 1;
  }
}

/// Returns the offset of the end of the first field of `line`. Separators inside quotes are
/// ignored. If `separator` is a space, so are those in parentheses or around the sign in `1 + 2i`.
std::size_t find_field_end(std::string_view line, char separator) {
  bool quoted = false;
  bool bracketed = false;
  for (std::size_t i = 0; i < line.size(); ++i) {
    if (line[i] == '"') quoted = !quoted;
    if (separator == ' ' && (line[i] == '(' || line[i] == ')')) bracketed = line[i] == '(';
    if (line[i] != separator || quoted || bracketed) continue;
    const std::string_view remaining = line.substr(i + 1);
    if (separator != ' ' || !(remaining.starts_with("+ ") || remaining.starts_with("- "))) return i;
    i = line.find_first_not_of(' ', i + 2) - 1;
  }
  return line.size();
}

/// Returns whether `line` starts with # or %, unless it is a spreadsheet error such as #REF!.
bool is_comment(std::string_view line) {
  const std::string_view word = line.substr(0, line.find_first_of(" \t,;|\""));
  const bool error = word == "#N/A" || word.ends_with('!') || word.ends_with('?');
  return line.starts_with('%') || (line.starts_with('#') && !error);
}

/// Counts the empty `line`, which has the line number `number`, in `lines`.
void add_empty_line(TextTable::EmptyLines& lines, std::string_view line, std::size_t number) {
  if (lines.count++ == 0) lines.first_number = number;
  lines.has_separator = lines.has_separator || line.find_first_of("\t,;|") != npos;
}

/// Consumes one signed term, such as -2.5 or +3i, from the front of `text`.
std::optional<ParsedNumber> read_term(std::string_view& text) {
  const double sign = text.starts_with('-') ? -1 : 1;
  if (text.starts_with('-') || text.starts_with('+')) text.remove_prefix(1);
  double size = 1;  // Spreadsheets write 1+i for 1+1i.
  const auto [end, error] = std::from_chars(text.begin(), text.end(), size);
  if (error != std::errc{} && text != "i" && text != "j") return std::nullopt;
  text.remove_prefix(end - text.begin());
  if (text.starts_with('*')) text.remove_prefix(1);
  if (text.find_first_of("ijIJ") != 0) return ParsedNumber{sign * size};
  text.remove_prefix(1);
  return ParsedNumber{{0, sign * size}, true};
}

}  // namespace

std::optional<ParsedNumber> parse_number(std::string_view text) {
  std::array<char, 128> compact{};
  // Python puts complex numbers in parentheses. A real number in parentheses is rejected, because
  // in accounting it is negative.
  if (text.starts_with('(') && (text.ends_with("j)") || text.ends_with("i)"))) {
    text = text.substr(1, text.size() - 2);
  }
  // Julia writes the imaginary unit as "im", and the exponent of a Float32 with "f".
  const bool is_julia = text.ends_with("im");
  if (is_julia) text.remove_suffix(1);
  if (text.size() > compact.size()) return std::nullopt;
  char* end = compact.data();
  for (std::size_t i = 0; i < text.size(); ++i) {
    // A space is allowed next to a sign, but not between digits.
    if (text[i] == ' ' && (end == compact.data() || end[-1] == '+' || end[-1] == '-' ||
                           text.find_first_of("+- ", i + 1) == i + 1)) {
      continue;
    }
    *end++ = text[i] == ',' ? '.' : text[i];
  }

  for (char* next = compact.data() + 1; is_julia && next < end; ++next) {
    if (*next == 'f' && next[-1] != 'n') *next = 'e';
  }

  std::string_view remaining(compact.data(), end);
  const auto first = read_term(remaining);
  if (!first || remaining.empty()) return first;
  if (first->has_imaginary_part || remaining.find_first_of("+-") != 0) return std::nullopt;
  const auto second = read_term(remaining);
  if (!second || !second->has_imaginary_part || !remaining.empty()) return std::nullopt;
  return ParsedNumber{first->value + second->value, true};
}

std::optional<double> parse_real(std::string_view text) {
  const auto number = parse_number(text);
  return number && !number->has_imaginary_part ? std::optional(number->value.real()) : std::nullopt;
}

std::string normalize_name(std::string_view heading) {
  std::string name = to_lower_case(heading);
  std::erase_if(name, [](unsigned char c) { return std::isalnum(c) == 0; });
  return name;
}

std::string normalize_signs(std::string_view text) {
  std::string normalized;
  normalized.reserve(text.size());
  for (std::string_view remaining = text; !remaining.empty();) {
    const bool minus = remaining.starts_with("\u2212");
    const bool space = remaining.starts_with("\u00A0");
    const std::size_t run =
        minus   ? 3
        : space ? 2
                : std::min(remaining.size(), remaining.find_first_of("\xE2\xC2", 1));
    normalized += minus ? "-" : space ? " " : remaining.substr(0, run);
    remaining.remove_prefix(run);
  }
  return normalized;
}

std::string strip_quotes(std::string_view field) {
  if (field.size() < 2 || !field.starts_with('"') || !field.ends_with('"')) {
    return std::string(field);
  }
  std::string text;
  for (std::size_t i = 1; i + 1 < field.size();
       i += field[i] == '"' && field[i + 1] == '"' ? 2 : 1) {
    text += field[i];
  }
  return text;
}

std::string read_text(const std::filesystem::path& path, const MemoryLimit& memory) {
  return normalize_signs(read_utf8(path, memory));
}

TextTable::TextTable(const std::filesystem::path& path, const MemoryLimit& memory, FieldMode cells)
    : text_(cells == FieldMode::verbatim ? read_utf8(path, memory) : read_text(path, memory)),
      verbatim_(cells == FieldMode::verbatim) {
  const char line_end = text_.contains('\n') ? '\n' : '\r';
  std::size_t number = 0;
  EmptyLines empty_lines;
  for (std::string_view remaining = text_; !remaining.empty();) {
    const bool quotes = verbatim_ && (!lines_.empty() ||
                                      !is_comment(remaining.substr(0, remaining.find(line_end))));
    const std::string_view line =
        remaining.substr(0, quotes ? find_unquoted(remaining, line_end) : remaining.find(line_end));
    remaining.remove_prefix(std::min(remaining.size(), line.size() + 1));
    const std::size_t first_line = number + 1;
    number += 1 + (verbatim_ ? std::ranges::count(line, line_end) : 0);
    const std::string_view content = trim_characters(line, " \t\r,;|\"\x1A");
    if (content.empty()) {
      add_empty_line(empty_lines, line, first_line);
      continue;
    }
    if (is_comment(content) &&
        (!verbatim_ || lines_.empty() || line.find_first_of("\t;,|") == npos)) {
      if (lines_.empty()) header_comment_ = trim_characters(content, "#% ");
      continue;
    }
    lines_.push_back(
        {first_line, trim_characters(line, " \r\x1A"), std::exchange(empty_lines, {})});
  }
  if (lines_.empty()) throw IoError("the file has no rows");

  const std::string_view middle = trim_characters(lines_[lines_.size() / 2].text, "\t");
  const auto find_end = verbatim_ ? find_unquoted : find_field_end;
  for (const char separator : {'\t', ';', ',', '|'}) {
    if (find_end(middle, separator) < middle.size()) {
      separator_ = separator;
      break;
    }
  }
}

std::string_view TextTable::get_line(std::size_t row) const {
  return trim_characters(lines_[row].text, " \t,;\"");
}

std::vector<std::string_view> TextTable::split_fields(std::string_view line) const {
  std::vector<std::string_view> fields;
  fields.reserve(8);
  for (std::string_view remaining = line;;) {
    if (separator_ == ' ') remaining = trim_characters(remaining, " \t");
    const std::size_t end =
        verbatim_ ? find_unquoted(remaining, separator_) : find_field_end(remaining, separator_);
    fields.push_back(trim_characters(remaining.substr(0, end), verbatim_ ? " \t" : " \t\"'"));
    if (end == remaining.size()) return fields;
    remaining.remove_prefix(end + 1);
  }
}

}  // namespace tessar::io
