// Reads NumPy's .npy format, versions 1 to 3, and .npz archives of such files.
#include <fmt/format.h>
#include <zip.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <fstream>
#include <functional>
#include <map>
#include <ranges>

#include "core/cell_type.hpp"
#include "core/error.hpp"
#include "io/arrays/complex_fields.hpp"
#include "io/arrays/npy_layout.hpp"
#include "io/arrays/readers.hpp"
#include "io/files/paths.hpp"

namespace tessar::io {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view magic = "\x93NUMPY";

/// A sequential reader of one .npy file of `size` bytes. `fill` reads exactly the requested bytes
/// or throws.
struct NpyStream {
  double size = 0;
  std::function<void(std::span<char>)> fill;

  [[nodiscard]] std::string read_string(std::size_t count) const {
    if (static_cast<double>(count) > size) throw IoError("the file is truncated");
    std::string bytes(count, '\0');
    fill(bytes);
    return bytes;
  }
};

/// Returns the format for a NumPy type code such as "c8", or nothing if it is not supported.
std::optional<CellFormat> find_npy_format(std::string_view code) {
  using enum CellType;
  static const std::map<std::string_view, CellType> types{
      {"c8", f32}, {"c16", f64}, {"f4", f32}, {"f8", f64}, {"b1", u8},  {"u1", u8}, {"i1", i8},
      {"u2", u16}, {"i2", i16},  {"u4", u32}, {"i4", i32}, {"u8", u64}, {"i8", i64}};
  if (!types.contains(code)) return std::nullopt;
  return CellFormat{types.at(code), code.starts_with('c')};
}

struct NpyHeader {
  Variable variable;
  CellType type{};  ///< The type of a real number, or of each part of a complex number.
  bool big_endian = false;
  bool fortran_order = false;
  std::vector<std::string> field_names;  ///< Of a record of two numbers; otherwise empty.
  bool is_boolean = false;
};

/// Returns the text that follows `'key':` in the header's dictionary.
std::string_view find_header_value(std::string_view text, std::string_view key) {
  const auto start =
      text.find_first_not_of("'\": ", std::min(text.find(key), text.size()) + key.size());
  if (start == std::string_view::npos) {
    throw IoError("the NPY header is damaged: it has no {}", key);
  }
  return text.substr(start);
}

std::vector<Index> parse_shape(std::string_view tuple) {
  std::vector<Index> dimensions;
  for (auto offset = tuple.find_first_not_of("( ");
       offset >= tuple.size() || tuple[offset] != ')';) {
    Index length = -1;
    const char* end =
        std::from_chars(tuple.data() + std::min(offset, tuple.size()), tuple.end(), length).ptr;
    if (length < 0) throw IoError("the NPY header is damaged: its shape is not a list of sizes");
    dimensions.push_back(length);
    offset = tuple.find_first_not_of("L, ", end - tuple.data());
  }
  return dimensions;
}

/// Returns the quoted strings of a record's description, such as [('re', '<i2'), ('im', '<i2')],
/// or none if a field is itself an array.
std::vector<std::string_view> split_record_description(std::string_view description) {
  std::vector<std::string_view> strings;
  bool is_quoted = false;
  for (const auto part : std::views::split(description.substr(0, description.find(")]")), '\'')) {
    const std::string_view text(part);
    if (is_quoted) strings.push_back(text);
    if (!is_quoted && text.find_first_of("0123456789") != std::string_view::npos) return {};
    is_quoted = !is_quoted;
  }
  return strings;
}

/// Parses an NPY header. Throws an IoError if the data that follow have another size.
NpyHeader read_header(const NpyStream& stream, std::string name) {
  const std::string start = stream.read_string(magic.size() + 2);
  if (!start.starts_with(magic)) throw IoError("not a NumPy file: it lacks the NPY signature");
  const int version = static_cast<unsigned char>(start[magic.size()]);
  if (version < 1 || version > 3) throw IoError("NPY version {} is not known", version);
  std::uint32_t length = 0;
  const std::size_t length_bytes = version == 1 ? 2 : 4;
  stream.fill({reinterpret_cast<char*>(&length), length_bytes});
  const std::string text = stream.read_string(length);

  std::string_view descr = find_header_value(text, "descr");
  std::vector<std::string> field_names;
  if (descr.starts_with('[')) {
    const std::vector<std::string_view> strings = split_record_description(descr);
    if (strings.size() == 4 && strings[1] == strings[3] && strings[1].find_first_of("iuf") == 1) {
      field_names = {std::string(strings[0]), std::string(strings[2])};
      descr = strings[1];
    }
  }
  auto format = find_npy_format(descr.substr(1, descr.find_first_of("'\"") - 1));
  if (format && !field_names.empty()) format->complex = true;
  NpyHeader header{{std::move(name), parse_shape(find_header_value(text, "shape"))},
                   format.value_or(CellFormat{}).type,
                   descr.starts_with('>'),
                   find_header_value(text, "fortran_order").starts_with("True"),
                   field_names,
                   descr.substr(1).starts_with("b1")};
  if (!format) return header;

  header.variable.kind = format->complex ? Variable::Kind::complex : Variable::Kind::real;
  const double expected = header.variable.count_cells() * format->get_cell_bytes();
  const double available = stream.size - static_cast<double>(start.size() + length_bytes + length);
  if (expected != available) {
    throw IoError(
        "the header declares {}, which is {:.0f} bytes, but {:.0f} follow: the file is {}",
        header.variable.format_summary(), expected, available,
        expected > available ? "truncated or damaged" : "damaged");
  }
  return header;
}

/// Reads the array's numbers into `parts`, converting them. A complex number is two parts.
template <class Part>
void read_parts(const NpyStream& stream, const NpyHeader& header, std::span<Part> parts) {
  if (header.type == get_cell_type<Part>() && !header.big_endian) {
    return stream.fill({reinterpret_cast<char*>(parts.data()), parts.size_bytes()});
  }
  visit_cell_type(header.type, [&]<class T>(T) {
    std::vector<std::array<char, sizeof(T)>> items(1 << 13);
    for (auto next = parts.begin(); next != parts.end();) {
      items.resize(std::min<std::size_t>(items.size(), parts.end() - next));
      stream.fill({reinterpret_cast<char*>(items.data()), items.size() * sizeof(T)});
      for (auto& item : items) {
        if (header.big_endian) std::ranges::reverse(item);
        *next++ = static_cast<Part>(static_cast<double>(std::bit_cast<T>(item)));
      }
    }
  });
}

/// Reads an entire NPY file, including its header.
Array read_values(const NpyStream& stream) {
  const NpyHeader header = read_header(stream, "");
  Array array(header.variable, header.fortran_order);
  if (array.real.empty()) {
    read_parts(stream, header,
               std::span(reinterpret_cast<float*>(array.complex.data()),
                         2 * array.complex.get_cells().size()));
  } else {
    read_parts(stream, header, array.real.get_cells());
  }
  if (const auto& names = header.field_names; !names.empty()) {
    convert_fields(array.complex.get_cells(), parse_complex_fields(names[0], names[1]));
  }
  return array;
}

class NpyReader final : public ArrayReader {
 public:
  explicit NpyReader(const std::filesystem::path& path)
      : file_(path, std::ios::binary), size_(static_cast<double>(file_size(path))) {}

  std::vector<Variable> list_variables() override {
    return {read_header(rewind_stream(), "").variable};
  }

  Array read_variable(const Variable& /*variable*/, const MemoryLimit& /*memory*/) override {
    return read_values(rewind_stream());
  }

  /// Implements `read_npy_layout`.
  std::optional<NpyLayout> read_layout() {
    const NpyHeader header = read_header(rewind_stream(), "");
    const Variable::Kind kind = header.variable.kind;
    if (kind == Variable::Kind::other || header.big_endian || !header.field_names.empty()) {
      return std::nullopt;
    }
    return NpyLayout{header.variable.dimensions,
                     {header.type, kind == Variable::Kind::complex},
                     header.is_boolean,
                     header.fortran_order,
                     file_.tellg()};
  }

 private:
  /// Seeks to the start of the file, and returns a stream that reads from there.
  NpyStream rewind_stream() {
    file_.seekg(0);
    return {size_, [this](std::span<char> bytes) {
              file_.read(bytes.data(), std::ssize(bytes));
              if (!file_) throw IoError("the file is truncated");
            }};
  }

  std::ifstream file_;
  double size_;
};

class NpzReader final : public ArrayReader {
 public:
  explicit NpzReader(const std::filesystem::path& path)
      : archive_(zip_open(path.c_str(), ZIP_RDONLY, nullptr), zip_discard) {
    if (!archive_) throw IoError("not an NPZ file, or one that is truncated");
  }

  std::vector<Variable> list_variables() override {
    std::vector<Variable> variables;
    for (zip_int64_t i = 0; i < zip_get_num_entries(archive_.get(), 0); ++i) {
      const char* name = zip_get_name(archive_.get(), i, 0);
      if (name == nullptr || !std::string_view(name).ends_with(".npy")) continue;
      const std::string stem = std::filesystem::path(name).replace_extension();
      variables.push_back(read_header(open_member(name), stem).variable);
    }
    return variables;
  }

  Array read_variable(const Variable& variable, const MemoryLimit& /*memory*/) override {
    Array array = read_values(open_member(variable.name + ".npy"));
    // libzip verifies the checksum only when a read reaches past the end.
    if (char extra_byte = 0; zip_fread(member_.get(), &extra_byte, 1) != 0) throw_archive_error();
    return array;
  }

 private:
  [[noreturn]] void throw_archive_error() const {
    throw IoError("the archive is damaged: {}", zip_file_strerror(member_.get()));
  }

  /// Opens the file `name` in the archive, closing the previous one, and returns a stream over it.
  NpyStream open_member(const std::string& name) {
    zip_stat_t status{};
    member_.reset(zip_fopen(archive_.get(), name.c_str(), 0));
    if (!member_ || zip_stat(archive_.get(), name.c_str(), 0, &status) != 0) {
      throw IoError("cannot read {}: {}", name, zip_strerror(archive_.get()));
    }
    return {static_cast<double>(status.size), [this](std::span<char> bytes) {
              while (!bytes.empty()) {
                const zip_int64_t count = zip_fread(member_.get(), bytes.data(), bytes.size());
                if (count <= 0) throw_archive_error();
                bytes = bytes.subspan(count);
              }
            }};
  }

  std::unique_ptr<zip_t, void (*)(zip_t*)> archive_;
  std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> member_{nullptr, zip_fclose};
};

}  // namespace

std::unique_ptr<ArrayReader> open_npy(const std::filesystem::path& path) {
  return std::make_unique<NpyReader>(path);
}

std::optional<NpyLayout> read_npy_layout(const std::filesystem::path& path) {
  return NpyReader(path).read_layout();
}

std::unique_ptr<ArrayReader> open_npz(const std::filesystem::path& path) {
  return std::make_unique<NpzReader>(path);
}

}  // namespace tessar::io
