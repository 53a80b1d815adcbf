// Writes NumPy's .npy files and .npz archives.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <zip.h>

#include <array>
#include <deque>
#include <memory>

#include "core/error.hpp"
#include "io/arrays/writers.hpp"
#include "io/files/paths.hpp"

namespace tessar::io {
namespace {

/// The header of an NPY file, and a view of its cells.
struct NpyParts {
  std::string header;
  std::string_view cells;
};

/// Returns the parts of an NPY file. `type` is a NumPy type code such as "<c8".
template <class T>
NpyParts make_npy_parts(std::span<const T> cells, std::string_view type,
                        const std::vector<Index>& dimensions) {
  // The dictionary is padded so that the data start at byte 128.
  const std::string dictionary = fmt::format(
      "{:<117}\n", fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}", type,
                               fmt::join(dimensions, ", "), dimensions.size() == 1 ? "," : ""));
  return {
      std::string("\x93NUMPY\1") + '\0' + static_cast<char>(dictionary.size()) + '\0' + dictionary,
      {reinterpret_cast<const char*>(cells.data()), cells.size_bytes()}};
}

/// Returns the parts of the NPY file of `arrays`. Several frames are first copied into `storage`.
NpyParts make_frame_parts(const LabelledArrays& arrays, ComplexMatrix& storage) {
  std::vector<Index> dimensions = arrays.dimensions;
  if (arrays.has_frame_axis) dimensions.insert(dimensions.begin(), std::ssize(arrays.frames));
  if (arrays.frames.size() == 1) {
    return make_npy_parts(arrays.frames.front().get_cells(), "<c8", dimensions);
  }
  storage = ComplexMatrix({std::ssize(arrays.frames), arrays.frames[0].get_shape().count_cells()});
  for (Index i = 0; i < storage.get_row_count(); ++i) {
    std::ranges::copy(arrays.frames[i].get_cells(), storage.get_row(i).begin());
  }
  return make_npy_parts<Sample>(storage.get_cells(), "<c8", dimensions);
}

/// Adds `parts`, which must outlive `archive`, as the uncompressed file `name`.npy.
bool add_npz_member(zip_t* archive, const std::string& name, const NpyParts& parts) {
  const auto make_fragment = [](std::string_view bytes) {
    // NOLINTNEXTLINE(*-const-cast): libzip only reads the bytes
    auto* data = const_cast<char*>(bytes.data());
    return zip_buffer_fragment_t{reinterpret_cast<zip_uint8_t*>(data), bytes.size()};
  };
  const std::array fragments{make_fragment(parts.header), make_fragment(parts.cells)};
  zip_source_t* source = zip_source_buffer_fragment(archive, fragments.data(), fragments.size(), 0);
  const zip_int64_t index = zip_file_add(archive, (name + ".npy").c_str(), source, 0);
  if (index < 0) zip_source_free(source);
  return index >= 0 && zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0;
}

}  // namespace

void write_npy(const std::filesystem::path& path, const LabelledArrays& arrays) {
  ComplexMatrix storage;
  const NpyParts parts = make_frame_parts(arrays, storage);
  write_bytes(path, {parts.header, parts.cells});
}

void write_npz(const std::filesystem::path& path, const LabelledArrays& arrays) {
  ComplexMatrix storage;
  std::deque members{make_frame_parts(arrays, storage)};
  std::unique_ptr<zip_t, void (*)(zip_t*)> archive(
      zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr), zip_discard);
  if (!archive) throw IoError("cannot write: {}", get_errno_message());
  bool is_added = add_npz_member(archive.get(), arrays.name, members.back());
  for (const auto& [name, values] : arrays.axes) {
    members.push_back(make_npy_parts<double>(values, "<f8", {std::ssize(values)}));
    is_added = is_added && add_npz_member(archive.get(), name, members.back());
  }
  if (!is_added || zip_close(archive.get()) != 0) {
    throw IoError("cannot write: {}", zip_strerror(archive.get()));
  }
  [[maybe_unused]] const zip_t* closed = archive.release();  // zip_close has freed it.
}

void write_npy(const std::filesystem::path& path, const ComplexMatrix& matrix) {
  write_npy(path,
            LabelledArrays{"", {&matrix, 1}, {matrix.get_row_count(), matrix.get_column_count()}});
}

void write_npy(const std::filesystem::path& path, const Mask& matrix) {
  const NpyParts parts = make_npy_parts(matrix.get_cells(), "|b1",
                                        {matrix.get_row_count(), matrix.get_column_count()});
  write_bytes(path, {parts.header, parts.cells});
}

}  // namespace tessar::io
