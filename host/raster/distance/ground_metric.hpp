// Describes how a grid's cells are spaced on the ground, and parses lengths.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "core/grid.hpp"

namespace tessar::distance {

/// The metric of a grid. See `kernels/focal/distance_inl.hpp`.
struct GroundMetric {
  std::vector<double> table;

  /// Set if the table gives map distances that have to be multiplied by the projection's local
  /// scale. It is a lower bound of that scale.
  std::optional<double> min_scale;

  /// Returns the metric of `grid` in metres, or in cells if the grid is not georeferenced. Throws a
  /// UsageError if the grid has no cell size, is sheared by its transform or its projection, or is
  /// both geographic and rotated.
  static GroundMetric make_for_grid(const Grid& grid);

  /// Returns the metric in which the cells of `grid` are unit squares.
  static GroundMetric make_for_cells(const Grid& grid);

  /// Returns the distance from a cell in `row` to the cell in `other_row` that is `column_gap`
  /// columns away.
  [[nodiscard]] double compute_distance(Index row, Index other_row, double column_gap) const;

  /// Returns the radius of a window that contains all cells within `distance` of its centre, on a
  /// raster of `shape`. Returns nothing if some of those cells lie across the raster's seam.
  [[nodiscard]] std::optional<Shape> find_window_radius(double distance, Shape shape) const;
};

/// A length in metres or in cells.
struct Length {
  double value = 0;
  bool is_in_cells = false;
};

/// Parses a number with a unit, such as "60 m", "1.5km" or "3 cells". Throws a UsageError for any
/// other text.
Length parse_length(std::string_view text);

}  // namespace tessar::distance
