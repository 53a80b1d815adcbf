// Compares grids, and converts map coordinates to windows.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "core/grid.hpp"

namespace tessar::regrid {

/// Two grids are aligned if their corners differ by at most this fraction of a cell.
inline constexpr double grid_tolerance = 0.01;

/// The result of comparing a grid with a reference grid.
struct GridAlignment {
  /// The grid's extent in the reference, if their cells coincide.
  std::optional<Window> window;
  std::string difference;  ///< Describes the mismatch. Empty if the grids are identical.
};

/// Compares `grid` with `reference`. A grid without a CRS is assumed to have the other's. A grid
/// without any georeferencing matches every grid of the same shape. Longitudes are moved by the
/// multiple of 360 degrees that brings `grid` nearest to `reference`.
GridAlignment compare_grids(const Grid& grid, const Grid& reference);

/// Returns the window that covers `box`, which holds left, top, right and bottom in map
/// coordinates. In longitudes, a left edge beyond the right one crosses the antimeridian, and a box
/// that misses a regional grid is moved by a multiple of 360 degrees. The window may extend outside
/// the grid. Throws a UsageError unless the grid's rows and columns follow the axes of its CRS.
Window compute_box_window(const Grid& grid, const std::array<double, 4>& box);

/// Returns what georeferences `grid`, which has no geotransform, such as "control points".
std::string_view describe_georeferencing(const Grid& grid);

}  // namespace tessar::regrid
