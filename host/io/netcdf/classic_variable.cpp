// Locates variables by parsing the header of a CDF-1, CDF-2 or CDF-5 file, because libnetcdf has
// no function that returns their offsets.
#include <algorithm>
#include <array>
#include <fstream>
#include <limits>
#include <map>
#include <utility>

#include "io/netcdf/variable_reader.hpp"

namespace tessar::io {
namespace {

Index pad_to_four(Index bytes) { return ceil_div(bytes, 4) * 4; }

/// Reads the header fields of a classic NetCDF file in order. After an invalid or missing field,
/// every count is 0 and `is_valid` returns false.
class ClassicHeaderReader {
 public:
  explicit ClassicHeaderReader(std::istream& file) : file_(file) {
    constexpr Index signature = 0x434446;  // "CDF" in ASCII.
    check_condition(read_integer(3) == signature);
    version_ = read_integer(1);
    check_condition(version_ == 1 || version_ == 2 || version_ == 5);
  }

  [[nodiscard]] bool is_valid() const { return file_.good(); }

  /// Reads a count, which must be below `limit`.
  Index read_count(Index limit = std::numeric_limits<Index>::max()) {
    return read_integer(version_ == 5 ? 8 : 4, limit);
  }

  /// Reads the number of records. Returns 0 for a streamed file, whose header leaves it open.
  Index read_record_count() {
    constexpr int all_bits = 0xFF;
    if (file_.peek() != all_bits) return read_count();
    file_.ignore(version_ == 5 ? 8 : 4);
    return 0;
  }

  Index read_offset() { return read_integer(version_ == 1 ? 4 : 8); }

  /// Reads the tag and the length that start a list, and returns the length.
  Index read_list_length() {
    read_integer(4);
    return read_count(1 << 20);
  }

  std::string read_name() {
    const Index size = read_count(1 << 10);
    std::string text(pad_to_four(size), 0);
    file_.read(text.data(), std::ssize(text));
    return text.substr(0, size);
  }

  /// Reads a NetCDF type code, and returns the size of that type in bytes.
  int read_type_size() {
    constexpr std::array sizes{0, 1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8};
    return sizes.at(read_integer(4, sizes.size()));
  }

  void skip_attributes() {
    for (Index i = read_list_length(); i > 0; --i) {
      read_name();
      const int bytes = read_type_size();
      file_.ignore(pad_to_four(bytes * read_count(1 << 30)));
    }
  }

 private:
  /// Marks the header as invalid unless `condition` is true.
  void check_condition(bool condition) {
    if (!condition) file_.setstate(std::ios::failbit);
  }

  /// Reads a big-endian integer, which must be below `limit`.
  Index read_integer(int bytes, Index limit = std::numeric_limits<Index>::max()) {
    std::uint64_t value = 0;
    for (int i = 0; i < bytes; ++i) value = value << 8U | static_cast<std::uint8_t>(file_.get());
    check_condition(value >> 62U == 0 && std::cmp_less(value, limit));
    return is_valid() ? static_cast<Index>(value) : 0;
  }

  std::istream& file_;
  Index version_ = 0;
};

/// The position of one variable in a classic file.
struct ClassicVariable {
  ContiguousLayout layout;  ///< The record dimension has length 0. It has only the first offset.
  Index bytes = 0;          ///< Of the variable or of one of its records, without padding.

  [[nodiscard]] bool has_records() const {
    return !layout.dimensions.empty() && layout.dimensions[0] == 0;
  }
};

struct ClassicHeader {
  Index record_count = 0;
  Index record_bytes = 0;
  std::map<std::string, ClassicVariable> variables;
};

/// Parses the header at the start of `file`. Returns nothing if it is invalid or incomplete.
std::optional<ClassicHeader> read_classic_header(std::istream& file) {
  ClassicHeaderReader reader(file);
  ClassicHeader header{reader.read_record_count()};
  std::vector<Index> dimensions(reader.read_list_length());
  for (Index& length : dimensions) {
    reader.read_name();
    length = reader.read_count();
  }
  reader.skip_attributes();

  std::vector<Index> record_sizes;
  for (Index i = reader.read_list_length(); i > 0 && reader.is_valid(); --i) {
    ClassicVariable& variable = header.variables[reader.read_name()];
    ContiguousLayout& layout = variable.layout;
    layout.dimensions.resize(reader.read_count(dimensions.empty() ? 1 : 1 << 10));
    double cells = 1;
    for (Index& length : layout.dimensions) {
      length = dimensions[reader.read_count(std::ssize(dimensions))];
      cells = std::min(cells * static_cast<double>(std::max<Index>(length, 1)), 0x1p39);
    }
    reader.skip_attributes();
    layout.cell_bytes = reader.read_type_size();
    layout.big_endian = true;
    reader.read_count();  // Skips the variable's size, which saturates at 4 GiB.
    layout.offsets = {reader.read_offset()};
    variable.bytes = static_cast<Index>(cells) * layout.cell_bytes;
    if (variable.has_records()) record_sizes.push_back(variable.bytes);
  }
  // Records are not padded if the file has only one record variable.
  for (const Index bytes : record_sizes) {
    header.record_bytes += record_sizes.size() > 1 ? pad_to_four(bytes) : bytes;
  }
  const bool is_plausible =
      static_cast<double>(header.record_count) * static_cast<double>(header.record_bytes) < 0x1p61;
  return reader.is_valid() && is_plausible ? std::optional(std::move(header)) : std::nullopt;
}

}  // namespace

std::optional<Index> compute_classic_file_size(std::istream& file) {
  const std::optional<ClassicHeader> header = read_classic_header(file);
  if (!header) return std::nullopt;
  Index size = 0;
  for (const auto& [name, variable] : header->variables) {
    const Index count = variable.has_records() ? header->record_count : 1;
    if (count == 0) continue;
    size = std::max(
        size, variable.layout.offsets[0] + (count - 1) * header->record_bytes + variable.bytes);
  }
  return size;
}

std::unique_ptr<NetcdfVariableReader> open_classic_variable(const std::filesystem::path& path,
                                                            const std::string& variable) {
  constexpr Index max_record_count = 1 << 24;
  std::ifstream file(path, std::ios::binary);
  const std::optional<ClassicHeader> header = read_classic_header(file);
  if (!header || !header->variables.contains(variable)) return nullptr;
  const ClassicVariable& stored = header->variables.at(variable);
  ContiguousLayout layout = stored.layout;
  if (stored.has_records()) {
    if (layout.dimensions.size() < 3 || header->record_count > max_record_count) return nullptr;
    layout.dimensions[0] = header->record_count;
    while (std::ssize(layout.offsets) < header->record_count) {
      layout.offsets.push_back(layout.offsets.back() + header->record_bytes);
    }
  }
  return open_contiguous_variable(path, layout);
}

}  // namespace tessar::io
