// Computes the fraction of each cell that a polygon covers.
#pragma once

#include <span>
#include <vector>

#include "core/grid.hpp"

namespace tessar::zonal {

/// A directed edge in (column, row) coordinates. Outer rings and holes have opposite orientations,
/// so the edges of an outline need no order.
struct Edge {
  Point from;
  Point to;
};

/// The boundary of one zone, in cell coordinates of the area.
struct Outline {
  std::vector<Edge> edges;
  /// Whether coverage is fractional. Otherwise a cell counts if its centre is inside.
  bool is_exact = false;
  /// The area, in cells, of the zone's parts that lie outside the grid and have no edges here.
  double omitted_cell_count = 0;

  /// Adds a closed polygon ring, oriented as an outer ring or as a `hole`.
  void add_ring(std::span<const Point> ring, bool hole);

  /// Adds the entire cell of each point. A cell that contains several points is added once.
  void add_points(std::span<const Point> points);

  /// Appends to `points` one point in each cell of `area` that an edge of `ring` passes through.
  static void trace_ring(std::span<const Point> ring, const Window& area,
                         std::vector<Point>& points);

  /// Returns the bounding box of the outline, clipped to `area`.
  [[nodiscard]] Window compute_bounds(const Window& area) const;

  /// Returns the enclosed area in cells, restricted to `window` if that is given.
  [[nodiscard]] double compute_area(std::optional<Window> window = {}) const;

  /// Returns whether the centre of any cell of `area` is inside the outline.
  [[nodiscard]] bool contains_cell_centre(const Window& area) const;
};

/// A run of cells in one row that have the same coverage fraction.
struct CoverageRun {
  int row = 0;  ///< With `column`, relative to the window's origin.
  int column = 0;
  int length = 0;
  double fraction = 1;
};

/// Rasterizes outlines. It accumulates each edge's signed area, or its crossings of the row
/// centres, and then takes the prefix sum of each row.
class CoverageRasterizer {
 public:
  /// Returns the covered cells of `window` in row-major order. They are valid until the next call.
  std::span<const CoverageRun> rasterize_edges(std::span<const Edge> edges, bool exact,
                                               const Window& window);

 private:
  /// Adds `amount` to the coverage of one cell and of all cells to its right.
  void add_delta(Index row, Index column, double amount);
  /// Adds the area right of an edge that spans x from `left` to `right`, and a signed `height`, in
  /// `row`.
  void add_area(Index row, double left, double right, double height);

  Window window_;
  std::vector<double> deltas_;  ///< The change of coverage at each cell; zero between calls.
  std::vector<std::vector<int>> touched_columns_;
  std::vector<CoverageRun> runs_;
};

}  // namespace tessar::zonal
