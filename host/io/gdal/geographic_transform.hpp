// Transforms between a grid's cells and longitude and latitude.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/regrid/polygon.hpp"
#include "core/regrid/regridded_source.hpp"

namespace tessar::geo {

using regrid::Ring;

/// Returns a grid that lets cell transforms work on map coordinates: its cell (column, row) is the
/// point (column, -row) in `crs`. The sign is flipped because GDAL treats the identity as a missing
/// geotransform.
Grid make_coordinate_grid(std::shared_ptr<const Crs> crs);

/// Returns a grid whose (column, row) coordinates are (longitude, -latitude) in WGS 84 degrees.
Grid get_wgs84_grid();

/// Transforms points in place between a grid's (column, row) and WGS 84 degrees. A point that
/// cannot be transformed becomes NaN. Thread-safe.
class GeographicTransform {
 public:
  /// Throws an Error unless `grid` is georeferenced and has a CRS or RPCs.
  explicit GeographicTransform(Grid grid);

  void to_degrees(std::span<Point> cells) const;
  void to_cells(std::span<Point> points) const;

  /// Transforms map coordinates to degrees. The grid must come from `make_coordinate_grid`.
  void transform_map_coordinates(std::span<Point> points) const;

  /// Returns a ring in degrees that encloses all cells. Each edge spans less than 180 degrees.
  [[nodiscard]] Ring compute_outline() const;

 private:
  /// Transforms `cells` to WGS 84, and drops the points that fail the inverse transform.
  [[nodiscard]] Ring transform_invertible_points(const Ring& cells) const;

  Grid grid_;
  regrid::CoordinateMapper to_degrees_;
  regrid::CoordinateMapper to_cells_;
};

}  // namespace tessar::geo
