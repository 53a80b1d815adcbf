// Traverses the elements of a MAT file, as specified in MathWorks' "MAT-File Format".
#include <zlib.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <fstream>
#include <span>
#include <vector>

#include "core/error.hpp"
#include "io/arrays/readers.hpp"

namespace tessar::io {
namespace {

[[noreturn]] void throw_truncated() {
  throw IoError("the file is truncated, or a header in it gives the wrong size");
}

/// Reads a file from its current position, decompressing it if `compressed` is set.
/// `swapped` means that the file's byte order is the reverse of this machine's.
class MatByteStream {
 public:
  MatByteStream(std::ifstream& file, bool swapped, bool compressed)
      : file_(file), swapped_(swapped), input_(compressed ? buffer_bytes : 0) {
    if (compressed && inflateInit(&stream_) != Z_OK) throw std::bad_alloc();
  }
  MatByteStream(const MatByteStream&) = delete;
  MatByteStream& operator=(const MatByteStream&) = delete;
  ~MatByteStream() { inflateEnd(&stream_); }

  [[nodiscard]] std::uint64_t get_position() const { return position_; }

  std::uint32_t read_uint32() {
    std::array<char, 4> bytes{};
    read_exactly(bytes);
    if (swapped_) std::ranges::reverse(bytes);
    return std::bit_cast<std::uint32_t>(bytes);
  }

  void skip_to(std::uint64_t position) {
    if (position < position_) throw_truncated();
    if (input_.empty()) {
      file_.seekg(static_cast<std::streamoff>(position - position_), std::ios::cur);
      position_ = position;
    }
    std::vector<char> ignored(std::min(buffer_bytes, position - position_));
    while (position_ < position) {
      read_exactly(std::span(ignored).first(std::min(buffer_bytes, position - position_)));
    }
  }

 private:
  static constexpr std::uint64_t buffer_bytes = 1 << 16;

  void read_exactly(std::span<char> bytes) {
    position_ += bytes.size();
    if (input_.empty()) {
      if (!file_.read(bytes.data(), std::ssize(bytes))) throw_truncated();
      return;
    }
    stream_.next_out = reinterpret_cast<Bytef*>(bytes.data());
    stream_.avail_out = bytes.size();
    while (stream_.avail_out > 0) {
      if (stream_.avail_in == 0) {
        stream_.next_in = reinterpret_cast<Bytef*>(input_.data());
        stream_.avail_in = file_.rdbuf()->sgetn(input_.data(), std::ssize(input_));
      }
      const int status = inflate(&stream_, Z_NO_FLUSH);
      if (status == Z_DATA_ERROR) throw IoError("the file is damaged: {}", stream_.msg);
      if (status != Z_OK && stream_.avail_out > 0) throw_truncated();
    }
  }

  std::ifstream& file_;
  bool swapped_;
  std::vector<char> input_;
  z_stream stream_{};
  std::uint64_t position_ = 0;
};

/// The tag of a data element in a version 5 file.
struct MatElement {
  std::uint32_t type;
  std::uint64_t bytes;
  std::uint64_t end;  ///< The stream position after the element and its padding.
};

constexpr std::uint32_t matrix_type = 14;
constexpr std::uint32_t compressed_type = 15;

/// Reads the type and size that precede a data element, in the 8-byte or the compact 4-byte form.
MatElement read_element_tag(MatByteStream& bytes) {
  const std::uint32_t tag = bytes.read_uint32();
  if (tag >> 16U != 0) return {tag & 0xFFFFU, tag >> 16U, bytes.get_position() + 4};
  const std::uint64_t size = bytes.read_uint32();
  return {tag, size, bytes.get_position() + (size + 7) / 8 * 8};
}

/// Throws an IoError unless the sizes declared in `array` and its nested arrays match their data.
/// `depth` is its nesting level. Afterwards `bytes` is at an unspecified position inside `array`.
// NOLINTNEXTLINE(misc-no-recursion)
void check_array(MatByteStream& bytes, const MatElement& array, int depth) {
  constexpr int max_depth = 64;
  constexpr std::array<double, 14> type_bytes{0, 1, 1, 2, 2, 4, 4, 4, 0, 8, 0, 0, 8, 8};
  if (depth > max_depth) {
    throw IoError("its structs and cells are nested more than {} deep", max_depth);
  }
  if (array.bytes == 0) return;
  const MatElement flags = read_element_tag(bytes);
  const std::uint32_t kind = bytes.read_uint32() & 0xFFU;
  const bool container = kind == 1 || kind == 2;
  const bool numeric = kind >= 6 && kind <= 15;
  if (!container && !numeric) return;
  bytes.skip_to(flags.end);
  const MatElement dimensions = read_element_tag(bytes);
  double cells = 1;
  for (std::uint64_t i = 0; i < dimensions.bytes / 4; ++i) cells *= bytes.read_uint32();
  bytes.skip_to(dimensions.end);
  bytes.skip_to(read_element_tag(bytes).end);  // Skips the array's name.
  if (kind == 1 && 8 * cells > static_cast<double>(array.bytes)) throw_truncated();

  while (bytes.get_position() + 8 <= array.end) {
    const MatElement part = read_element_tag(bytes);
    if (part.end > array.end) throw_truncated();
    if (numeric && (part.type >= type_bytes.size() ||
                    cells * type_bytes.at(part.type) != static_cast<double>(part.bytes))) {
      throw IoError("the file is damaged: a header declares {:.0f} values, and {} bytes follow",
                    cells, part.bytes);
    }
    if (container && part.type == matrix_type) check_array(bytes, part, depth + 1);
    bytes.skip_to(part.end);
  }
}

/// Throws an IoError unless each variable of a version 5 file of `size` bytes has consistent sizes.
/// `swapped` means that the file is big-endian.
void check_version5(std::ifstream& file, std::uint64_t size, bool swapped) {
  for (std::uint64_t start = 128; start < size;) {
    file.seekg(static_cast<std::streamoff>(start));
    MatByteStream plain(file, swapped, false);
    const MatElement variable = read_element_tag(plain);
    start += 8 + variable.bytes;
    if (start > size) throw_truncated();
    if (variable.type == compressed_type) {
      MatByteStream inflated(file, swapped, true);
      check_array(inflated, read_element_tag(inflated), 0);
    } else if (variable.type == matrix_type) {
      check_array(plain, variable, 0);
    }
  }
}

/// Validates that the variables of a version 4 file fit within its `size` bytes.
void check_version4(std::ifstream& file, std::uint64_t size) {
  constexpr std::array<double, 6> type_bytes{8, 4, 4, 2, 2, 1};
  constexpr std::uint32_t max_type_code = 4052;
  for (double start = 0; start < static_cast<double>(size);) {
    // The thousands digit of the type code gives the byte order. Only the correct order yields a
    // code of at most `max_type_code`.
    file.seekg(static_cast<std::streamoff>(start));
    const bool swapped = MatByteStream(file, false, false).read_uint32() > max_type_code;
    file.seekg(static_cast<std::streamoff>(start));
    MatByteStream header(file, swapped, false);
    const std::uint32_t code = header.read_uint32();
    if (code > max_type_code || code / 10 % 10 >= type_bytes.size()) {
      if (start > 0) throw_truncated();
      throw IoError("not a MAT file; if Octave wrote it, save it again with -v7");
    }
    double bytes = type_bytes.at(code / 10 % 10) * header.read_uint32();
    bytes *= header.read_uint32();
    bytes *= header.read_uint32() != 0 ? 2 : 1;
    start += 20.0 + header.read_uint32() + bytes;
    if (start > static_cast<double>(size)) throw_truncated();
  }
}

/// Returns the first 128 bytes, which from version 5 on hold a description and the version.
std::string read_mat_header(const std::filesystem::path& path) {
  std::string header(128, '\0');
  std::ifstream(path, std::ios::binary).read(header.data(), std::ssize(header));
  return header;
}

using std::string_view_literals::operator""sv;

}  // namespace

bool is_hdf5_mat(const std::filesystem::path& path) {
  const std::string header = read_mat_header(path);
  return header.ends_with("\0\2IM"sv) || header.ends_with("\2\0MI"sv);
}

void check_mat_layout(const std::filesystem::path& path) {
  const std::string header = read_mat_header(path);
  std::ifstream file(path, std::ios::binary);
  if (header.ends_with("\0\1IM"sv) || header.ends_with("\1\0MI"sv)) {
    return check_version5(file, file_size(path), header.ends_with("MI"));
  }
  if (header.starts_with("MATLAB")) throw_truncated();
  check_version4(file, file_size(path));
}

}  // namespace tessar::io
