// Locates the cells of an NPY file, for callers that read parts of it in their stored type.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "core/cell_type.hpp"
#include "core/matrix.hpp"

namespace tessar::io {

/// The storage of the array in an NPY file.
struct NpyLayout {
  std::vector<Index> dimensions;  ///< In the order in which NumPy shows them.
  CellFormat format;
  bool is_boolean = false;
  bool is_column_major = false;
  Index data_offset = 0;  ///< The position of the first cell, in bytes.
};

/// Parses the header of the local file `path`. Returns nothing unless its cells are little-endian
/// numbers or booleans. Throws an IoError if the file is damaged or truncated.
std::optional<NpyLayout> read_npy_layout(const std::filesystem::path& path);

}  // namespace tessar::io
