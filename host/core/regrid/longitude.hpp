// The periodicity of longitude, for coordinates, rings and grids.
#pragma once

#include <cmath>

#include "core/regrid/polygon.hpp"

namespace tessar::regrid {

/// Describes how the x coordinate of a CRS repeats around the Earth.
struct Periodicity {
  double period = 0;  ///< The change of x over 360 degrees of longitude, or 0 if x does not repeat.
  bool is_geographic = false;

  /// Returns the periodicity of `crs` if it is geographic. `crs` may be null.
  static Periodicity from_crs(const Crs* crs);

  /// Returns the y of the North Pole, which is infinite unless the CRS is geographic.
  [[nodiscard]] double get_pole() const { return is_geographic ? period / 4 : HUGE_VAL; }

  /// Returns `x` plus the multiple of the period that brings it nearest to `reference`.
  [[nodiscard]] double wrap_near(double x, double reference) const {
    return period > 0 ? x + period * std::round((reference - x) / period) : x;
  }
};

/// Returns whether an edge of `ring`, in degrees, runs along longitude -180, 180 or 360. Such a
/// ring has already been cut at the antimeridian.
bool has_antimeridian_edge(const Ring& ring);

/// Returns `ring`, in degrees, with continuous longitudes: an edge that spans over `max_span`
/// degrees takes the shorter arc. A ring that then circles the Earth is closed through the nearer
/// pole. `shift` times 360 is added to each longitude, with a single rounding.
Ring unwrap_ring(Ring ring, double max_span, int shift = 0);

/// Converts between a grid's (column, row) positions and the map coordinates of its CRS, through
/// its geotransform or geolocation. A grid that has neither uses the identity. Thread-safe.
class MapTransform {
 public:
  MapTransform(const Grid& grid, Periodicity periodicity);
  /// Takes the periodicity from the grid's CRS if that is geographic.
  explicit MapTransform(const Grid& grid)
      : MapTransform(grid, Periodicity::from_crs(grid.crs.get())) {}

  [[nodiscard]] Point to_map_coordinates(Point cell) const;

  /// Returns the position of `point`, without adding a period to its x. It is NaN for a point
  /// outside a grid with two-dimensional coordinates.
  [[nodiscard]] Point to_cell_coordinates(Point point) const;

  /// Like `to_cell_coordinates`, but an x outside the grid's range is first moved by whole periods
  /// into the range that starts at `get_west`. A point on a global grid's seam is in column 0.
  [[nodiscard]] Point locate_point(Point point) const;

  [[nodiscard]] const Periodicity& get_periodicity() const { return periodicity_; }

  /// Returns the bounding box of the grid's corners, in map coordinates. It is empty for
  /// two-dimensional coordinates.
  [[nodiscard]] const Bounds& get_extent() const { return extent_; }

  /// Returns the lower end of the one period of x that is centred on the grid. For a grid that is
  /// wider than a period, that range starts at the first column.
  [[nodiscard]] double get_west() const { return west_; }

  /// Returns the number of columns in one period, or 0 unless longitude depends on the column
  /// alone.
  [[nodiscard]] double compute_period_columns() const;

  /// Returns the number of columns after which the cells repeat exactly, or 0 if they do not. The
  /// grid is global if it has at least so many.
  [[nodiscard]] Index count_wrap_columns() const;

 private:
  Shape shape_;
  Transform transform_;
  std::shared_ptr<const Geolocation> geolocation_;
  Periodicity periodicity_;
  Bounds extent_;
  double west_ = 0;
};

}  // namespace tessar::regrid
