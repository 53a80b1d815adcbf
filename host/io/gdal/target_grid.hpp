// Builds an output grid from a CRS, a cell size and bounds.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "core/grid.hpp"

namespace tessar::geo {

/// The properties of the output grid that the user has chosen. The others follow from an input.
struct TargetGridOptions {
  std::string crs;                  ///< A code, WKT or a PROJ string, or empty.
  std::optional<Point> resolution;  ///< A cell's positive width and height, in the CRS's unit.
  /// West, south, east and north, in the CRS's unit. In longitudes, a western edge beyond the
  /// eastern one crosses the antimeridian.
  std::optional<std::array<double, 4>> bounds;

  [[nodiscard]] bool is_set() const { return !crs.empty() || resolution || bounds; }
};

/// Returns the north-up grid that `options` describe. By default it has the CRS of `source`, cells
/// of about the same size on the ground, and the extent that covers `source` with cell borders at
/// multiples of the cell size. If `options` only repeat the CRS of a north-up `source`, it returns
/// `source`. Throws a UsageError if `source` lacks the georeferencing that this needs, or if the
/// bounds or the resolution do not fit the CRS.
Grid make_target_grid(const Grid& source, const TargetGridOptions& options);

/// Returns the window by which the north-up `grid` must be extended to cover `source`. It ends at
/// the poles, spans at most 360 degrees, and ends at the area of use of the grid's CRS if `source`
/// reaches a singularity of that CRS. Throws a UsageError if such a CRS has no area of use.
Window compute_covering_window(const Grid& source, const Grid& grid);

/// Returns the number of columns of `grid` in 360 degrees of longitude, or 0 if x does not repeat.
double compute_period_columns(const Grid& grid);

}  // namespace tessar::geo
