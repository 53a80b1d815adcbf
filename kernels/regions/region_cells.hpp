// The operands and the result of a region operation on a GPU, indexed by cell in row-major order.
#pragma once

#include <cstdint>
#include <limits>

#include "kernels/block.hpp"
#include "kernels/cell/launch.hpp"

namespace tessar::regions {

inline constexpr int block_threads = 256;
inline constexpr double nodata = std::numeric_limits<double>::quiet_NaN();

/// A raster of float32 or float64 cells with any strides.
struct FloatCells {
  cell::View view;
  int columns;
  bool is_double;

  [[nodiscard]] TESSAR_DEVICE double load_cell(int row, int column) const {
    const char* address = view.origin + row * view.row_stride + column * view.column_stride;
    return is_double ? *reinterpret_cast<const double*>(address)
                     : *reinterpret_cast<const float*>(address);
  }

  [[nodiscard]] TESSAR_DEVICE double load_cell(std::uint32_t index) const {
    return load_cell(static_cast<int>(index / columns), static_cast<int>(index % columns));
  }

  /// Stores cell `index`. The raster must be contiguous.
  TESSAR_DEVICE void store_cell(std::uint32_t index, double value) const {
    if (is_double) reinterpret_cast<double*>(view.origin)[index] = value;
    if (!is_double) reinterpret_cast<float*>(view.origin)[index] = static_cast<float>(value);
  }
};

/// Returns the index of this thread in a grid of `block_threads` threads per block.
TESSAR_DEVICE int get_cell_index() {
  return block::get_block_index() * block_threads + block::get_thread_index();
}

}  // namespace tessar::regions
