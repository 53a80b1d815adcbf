// Locates the cells of a target grid on a source grid, with few calls of the exact transformation.
#pragma once

#include <array>
#include <functional>
#include <span>
#include <vector>

#include "core/grid.hpp"

namespace tessar::regrid {

/// Transforms (column, row) coordinates in place from one grid to another, giving NaN where that
/// fails. It must be thread-safe.
using CoordinateMapper = std::function<void(std::span<double> x, std::span<double> y)>;

/// The positions on the source of the centres of a window of target cells, in row-major order.
struct CellPositions {
  Window window;         ///< On the target grid.
  Window source_window;  ///< The bounding window of the source cells below. It may be empty.
  /// The source cell that contains each centre, or -1 in both. A centre on the border between two
  /// cells is in the later one. The arrays are padded with -1 to a multiple of 16 cells.
  std::vector<int> columns;
  std::vector<int> rows;
  /// Each centre's offset from the centre of that cell, from -0.5 to 0.5.
  std::vector<float> column_offsets;
  std::vector<float> row_offsets;
};

/// Approximates a transformation by a bicubic polynomial on each block of a fixed lattice over the
/// target grid. A block is divided until its polynomial fits, and a small block that has none, as
/// at a seam or a pole, is transformed exactly. So no position depends on the window that is
/// requested, as it does with GDAL's approximation. Thread-safe.
class CellMapper {
 public:
  /// `to_source` maps a grid of `target_shape` cells to one of `source_shape` cells. `tolerance` is
  /// the largest error at a block's test points, in source cells. If it is 0, every cell is exact.
  CellMapper(CoordinateMapper to_source, Shape target_shape, Shape source_shape, double tolerance);

  /// Divides `window`, which is on the target grid, into pieces, and calls `visit` with the
  /// positions of each. A piece is a single cell, or its source window with `halo` more cells on
  /// each side has at most `max_source_cells`.
  void locate_pieces(const Window& window, Shape halo, Index max_source_cells,
                     const std::function<void(const CellPositions&)>& visit) const;

  /// Returns the transformation for arbitrary points, which is approximate in `window` and on its
  /// border, and exact elsewhere. It must not outlive this object.
  [[nodiscard]] CoordinateMapper approximate_in_window(const Window& window) const;

 private:
  struct Patch;

  /// Returns the patches that cover `window`.
  [[nodiscard]] std::vector<Patch> fit_patches(const Window& window) const;
  /// Fills the arrays and the source window of `positions` for its window.
  void locate_cells(CellPositions& positions) const;

  CoordinateMapper to_source_;
  Shape target_shape_;
  Shape source_shape_;
  double tolerance_;
};

/// Returns the halves of `window`, which is divided between rows if `by_rows` is set, and otherwise
/// between columns.
std::array<Window, 2> split_in_half(const Window& window, bool by_rows);

}  // namespace tessar::regrid
