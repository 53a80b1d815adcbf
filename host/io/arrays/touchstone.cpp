// Parses the S parameters of a file in the IBIS Open Forum's Touchstone format, versions 1 and 2.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <sstream>
#include <utility>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/arrays/complex_fields.hpp"
#include "io/arrays/sweep_file.hpp"

namespace tessar::io {
namespace {

constexpr Index max_port_count = 999;

/// Returns the parts of `line` between its spaces and tabs.
std::vector<std::string> split_tokens(std::string_view line) {
  std::istringstream stream{std::string(line)};
  std::vector<std::string> tokens;
  for (std::string token; stream >> token;) tokens.push_back(token);
  return tokens;
}

/// Collects the keywords and the numbers of a Touchstone file, line by line.
class TouchstoneParser {
 public:
  explicit TouchstoneParser(Index port_count) : port_count_(port_count) {}

  /// Parses `line`, which is in lower case and has no comment or leading space.
  void parse_line(std::string_view line) {
    if (line.starts_with('[')) {
      const std::size_t end = line.find(']');
      if (end == std::string_view::npos) throw IoError("the keyword has no closing bracket");
      parse_keyword(normalize_name(line.substr(0, end)), line.substr(end + 1));
    } else if (line.starts_with('#')) {
      // The specification ignores each option line after the first.
      if (!std::exchange(has_options_, true)) parse_options(line.substr(1));
    } else if (is_in_data_) {
      parse_numbers(line);
    }
  }

  /// Returns the sweep after the last line. Throws an IoError if the data are incomplete.
  [[nodiscard]] Sweep make_sweep() const {
    if (numbers_.empty()) throw IoError("the file has no network data");
    const Index record_length = get_record_length();
    const Index count = std::ssize(numbers_) / record_length;
    if (std::ssize(numbers_) % record_length != 0) {
      throw IoError(
          "the last frequency has {} of the {} numbers that {} need; the file may be "
          "truncated",
          std::ssize(numbers_) % record_length, record_length, format_count(port_count_, "port"));
    }
    if (declared_count_.value_or(count) != count) {
      throw IoError("the file declares {} frequencies and has {}; it may be truncated",
                    declared_count_.value_or(0), count);
    }
    Sweep sweep;
    for (Index i = 0; i < count; ++i) {
      sweep.frequencies_hz.push_back(numbers_[i * record_length] * hertz_per_unit_);
    }
    for (Index row = 0; row < port_count_; ++row) {
      for (Index column = 0; column < port_count_; ++column) {
        Trace trace{fmt::format("S{}{}{}", row + 1, port_count_ > 9 ? "_" : "", column + 1)};
        for (Index i = 0; i < count; ++i) {
          const Index offset = i * record_length + 1 + 2 * find_pair_index(row, column);
          trace.values.emplace_back(static_cast<float>(numbers_[offset]),
                                    static_cast<float>(numbers_[offset + 1]));
        }
        convert_fields(trace.values, fields_);
        sweep.traces.push_back(std::move(trace));
      }
    }
    return sweep;
  }

 private:
  enum class MatrixFormat : std::uint8_t { full, lower, upper };

  static Index parse_count(std::string_view text, Index max_count) {
    const std::vector<std::string> tokens = split_tokens(text);
    const double count = tokens.empty() ? 0 : parse_real(tokens.front()).value_or(0);
    if (std::isnan(count) || count < 1 || count > static_cast<double>(max_count)) {
      throw IoError("expected a count from 1 to {}", max_count);
    }
    return static_cast<Index>(count);
  }

  void parse_keyword(const std::string& keyword, std::string_view value) {
    is_version_2_ = true;
    is_in_data_ = keyword == "networkdata";
    if (!numbers_.empty()) return;
    if (keyword == "numberofports") port_count_ = parse_count(value, max_port_count);
    if (keyword == "numberoffrequencies") declared_count_ = parse_count(value, 1'000'000'000);
    if (keyword == "twoportdataorder") has_s21_first_ = value.contains("21_12");
    if (keyword == "matrixformat" && value.contains("lower")) format_ = MatrixFormat::lower;
    if (keyword == "matrixformat" && value.contains("upper")) format_ = MatrixFormat::upper;
    if (keyword == "mixedmodeorder") {
      throw IoError("mixed-mode parameters are not supported; export single-ended S parameters");
    }
  }

  void parse_options(std::string_view options) {
    using enum ComplexPart;
    hertz_per_unit_ = find_frequency_unit(options).value_or(hertz_per_unit_);
    for (const std::string& token : split_tokens(options)) {
      if (token == "ri") fields_ = {real, imaginary};
      if (token == "db") fields_ = {decibels, degrees};
      if (token == "y" || token == "z" || token == "g" || token == "h") {
        throw IoError("the file holds {} parameters; export S parameters",
                      static_cast<char>(token[0] - 'a' + 'A'));
      }
    }
  }

  void parse_numbers(std::string_view line) {
    if (!has_options_) throw IoError("data precede the option line, such as '# GHz S RI R 50'");
    if (port_count_ < 1 || port_count_ > max_port_count) {
      throw IoError("neither an extension such as .s2p nor [Number of Ports] gives the port count");
    }
    std::vector<double> values;
    for (const std::string& token : split_tokens(line)) {
      const auto value = parse_real(token);
      if (!value) throw IoError("'{:.40}' is not a number", token);
      values.push_back(*value);
    }
    const Index record_length = get_record_length();
    const Index filled_count = std::ssize(numbers_) % record_length;
    // In version 1, a two-port's noise data have five numbers, and restart the frequencies.
    if (!is_version_2_ && port_count_ == 2 && filled_count == 0 && values.size() == 5 &&
        !numbers_.empty() && values.front() <= numbers_[numbers_.size() - record_length]) {
      is_in_data_ = false;
      return;
    }
    if (filled_count + std::ssize(values) > record_length ||
        (filled_count > 0 && values.size() % 2 == 1 && !is_version_2_)) {
      throw IoError("each frequency must start a line, and have {} numbers for {}", record_length,
                    format_count(port_count_, "port"));
    }
    numbers_.append_range(values);
  }

  /// Returns how many numbers each frequency has, including the frequency itself.
  [[nodiscard]] Index get_record_length() const {
    return 1 + port_count_ * (format_ == MatrixFormat::full ? 2 * port_count_ : port_count_ + 1);
  }

  /// Returns the index of a matrix element among the pairs of one frequency.
  [[nodiscard]] Index find_pair_index(Index row, Index column) const {
    const auto [low, high] = std::minmax(row, column);
    if (format_ == MatrixFormat::lower) return high * (high + 1) / 2 + low;
    if (format_ == MatrixFormat::upper) return low * port_count_ - low * (low + 1) / 2 + high;
    return port_count_ == 2 && has_s21_first_ ? 2 * column + row : row * port_count_ + column;
  }

  Index port_count_;
  std::optional<Index> declared_count_;
  double hertz_per_unit_ = 1e9;
  ComplexFields fields_{ComplexPart::magnitude, ComplexPart::degrees};
  MatrixFormat format_ = MatrixFormat::full;
  bool has_s21_first_ = true;
  bool has_options_ = false;
  bool is_version_2_ = false;
  bool is_in_data_ = true;
  std::vector<double> numbers_;
};

}  // namespace

Sweep parse_touchstone(std::string_view text, Index port_count) {
  TouchstoneParser parser(port_count);
  Index line_number = 0;
  for (const auto part : std::views::split(text, text.contains('\n') ? '\n' : '\r')) {
    ++line_number;
    const std::string_view line =
        std::string_view(part).substr(0, std::string_view(part).find('!'));
    const std::size_t start = line.find_first_not_of(" \t\r\x1A");
    if (start == std::string_view::npos) continue;
    add_error_context(fmt::format("line {}", line_number),
                      [&] { parser.parse_line(to_lower_case(line.substr(start))); });
  }
  return parser.make_sweep();
}

}  // namespace tessar::io
