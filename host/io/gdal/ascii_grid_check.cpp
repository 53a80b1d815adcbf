// Counts and classifies the tokens of an ASCII grid in one pass over its bytes.
#include "io/gdal/ascii_grid_check.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/text.hpp"

namespace tessar::geo {
namespace {

bool is_digit_character(char character) { return character >= '0' && character <= '9'; }

/// Returns whether GDAL reads the word `token` as a value instead of as 0.
bool is_value_word(std::string_view token) {
  return std::ranges::contains(std::array{"nan", "-nan", "inf", "-inf", "null"},
                               to_lower_case(token));
}

/// Returns whether `token` starts like a decimal number.
bool starts_with_number(std::string_view token) {
  const std::size_t first = token.find_first_not_of("+-.,");
  return first != std::string_view::npos && is_digit_character(token[first]);
}

bool is_int32_token(std::string_view token) {
  token.remove_prefix(token.starts_with('+') ? 1 : 0);
  std::int32_t value = 0;
  const auto [end, error] = std::from_chars(token.begin(), token.end(), value);
  return error == std::errc{} && end == token.end();
}

/// Consumes the bytes of a grid, skips its header lines, and checks each value.
class AsciiGridScanner {
 public:
  explicit AsciiGridScanner(GDALDataset& dataset)
      : shape_{dataset.GetRasterYSize(), dataset.GetRasterXSize()},
        is_integer_(dataset.GetRasterBand(1)->GetRasterDataType() == GDT_Int32),
        has_free_header_(EQUAL(dataset.GetDriverName(), "ISG")),
        // The header of a Surfer grid ends with eight numbers that have no keyword.
        value_count_(EQUAL(dataset.GetDriverName(), "GSAG") ? -8 : 0) {}

  void consume_bytes(std::string_view bytes) {
    for (const char character : bytes) {
      if (static_cast<unsigned char>(character) > ' ') {
        if (token_.size() < max_token_length) token_ += character;
        continue;
      }
      if (!token_.empty()) finish_token();
      if (character == '\n' || character == '\r') is_in_header_line_ = false;
    }
  }

  /// Throws an IoError unless all cells have a value.
  void finish_scan() {
    // A file may lack its last newline, so only a value that is shorter than all others is suspect.
    const bool is_cut = value_count_ + 1 == shape_.count_cells() && value_count_ >= 20 &&
                        !token_.empty() && token_.size() < min_token_length_;
    if (is_cut) {
      throw IoError(
          "the file appears truncated within its last value; if it is not, append a newline");
    }
    if (!token_.empty()) finish_token();
    if (value_count_ >= shape_.count_cells()) return;
    throw IoError("the file is truncated: its header requires {} values, but it has {}",
                  shape_.count_cells(), value_count_);
  }

 private:
  static constexpr std::size_t max_token_length = 64;

  void finish_token() {
    const bool is_value = starts_with_number(token_) || is_value_word(token_);
    if (value_count_ <= 0 && !is_value && token_ != "*") is_in_header_line_ = true;
    if (!is_in_header_line_) {
      if (value_count_ >= 0 && value_count_ < shape_.count_cells()) {
        if (!has_free_header_) check_value(is_value);
        min_token_length_ = std::min(min_token_length_, token_.size());
      }
      ++value_count_;
    }
    token_.clear();
  }

  /// Throws an IoError if GDAL would read the current token as another number.
  void check_value(bool is_value) const {
    if (is_value && (!is_integer_ || is_int32_token(token_))) return;
    throw IoError("row {}, column {} holds '{}', which {}", value_count_ / shape_.columns,
                  value_count_ % shape_.columns, token_,
                  is_value ? "GDAL would misread as Int32; set the environment variable "
                             "AAIGRID_DATATYPE or GRASSASCIIGRID_DATATYPE to Float64"
                           : "is not a number; replace it with the NoData value");
  }

  Shape shape_;
  bool is_integer_;
  bool has_free_header_;  ///< The header may hold any text, so values are only counted.
  bool is_in_header_line_ = false;
  std::string token_;
  Index value_count_;
  std::size_t min_token_length_ = max_token_length;
};

}  // namespace

void check_ascii_grid(GDALDataset& dataset) {
  const VirtualFile file(VSIFOpenL(dataset.GetDescription(), "rb"), VSIFCloseL);
  if (!file) throw IoError("cannot read the file");
  AsciiGridScanner scanner(dataset);
  std::string buffer(1 << 18, '\0');
  while (const std::size_t count = VSIFReadL(buffer.data(), 1, buffer.size(), file.get())) {
    scanner.consume_bytes({buffer.data(), count});
  }
  scanner.finish_scan();
}

bool locate_ascii_rows(GDALDataset& dataset, Index row, Index& located_row) {
  constexpr Index stride = 12;  // A failure costs 2 to this power attempts.
  if (!std::ranges::contains(std::array{"AAIGrid", "GRASSASCIIGrid", "ISG"},
                             std::string_view(dataset.GetDriverName()))) {
    return true;
  }
  std::vector<double> cells(dataset.GetRasterXSize());
  while (located_row + stride < row) {
    located_row += stride;
    const auto block_row = static_cast<int>(located_row);
    if (dataset.GetRasterBand(1)->ReadBlock(0, block_row, cells.data()) != CE_None) return false;
  }
  return true;
}

}  // namespace tessar::geo
