// Copies cells between layouts that differ in axis order or direction. Internal to io/gdal.
#pragma once

#include <cstring>

#include "core/regrid/regridded_source.hpp"

namespace tessar::geo {

/// The cells of a window in a buffer. The strides are in bytes, and may be negative.
struct StridedCells {
  std::byte* first_cell = nullptr;
  Index row_stride = 0;
  Index column_stride = 0;

  /// Returns the same cells of a window of `shape`, with the rows and the columns reversed as
  /// given.
  [[nodiscard]] StridedCells reverse_axes(Shape shape, bool rows, bool columns) const {
    return {first_cell + (rows ? (shape.rows - 1) * row_stride : 0) +
                (columns ? (shape.columns - 1) * column_stride : 0),
            rows ? -row_stride : row_stride, columns ? -column_stride : column_stride};
  }
};

/// Copies the first `cell_bytes` bytes of each cell of a window of `shape`.
inline void copy_strided_cells(StridedCells from, StridedCells to, Shape shape, int cell_bytes) {
  regrid::visit_type_of_size(cell_bytes, [&]<class T>(T) {
    for (Index row = 0; row < shape.rows; ++row) {
      const std::byte* source = from.first_cell + row * from.row_stride;
      std::byte* target = to.first_cell + row * to.row_stride;
      if (from.column_stride == cell_bytes && to.column_stride == cell_bytes) {
        std::memcpy(target, source, shape.columns * sizeof(T));
        continue;
      }
      for (Index column = 0; column < shape.columns; ++column) {
        std::memcpy(target + column * to.column_stride, source + column * from.column_stride,
                    sizeof(T));
      }
    }
  });
}

}  // namespace tessar::geo
