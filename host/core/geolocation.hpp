// The georeferencing of a grid by coordinate arrays, where no geotransform describes it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "core/grid.hpp"

namespace tessar {

/// The map coordinates of cell centres. Their sizes depend on the `Geolocation::Layout`.
struct CoordinateArrays {
  std::vector<double> x;
  std::vector<double> y;
};

/// Maps (column, row) positions to coordinates in the grid's CRS by interpolating between the cell
/// centres. Copies share the arrays. All functions are thread-safe.
class Geolocation {
 public:
  enum class Layout : std::uint8_t {
    /// One x per column and one y per row, each strictly monotonic but unevenly spaced.
    axes,
    /// One longitude and one latitude in degrees per cell, in row-major order. NaN marks a cell
    /// whose position is unknown.
    arrays
  };

  /// Describes a raster of `shape` cells. `read_arrays` is called when coordinates are first
  /// needed, possibly on another thread. What it throws reaches the caller that needed them.
  Geolocation(Shape shape, Layout layout, std::function<CoordinateArrays()> read_arrays);

  [[nodiscard]] Layout get_layout() const;

  /// Returns the map coordinates of `cell`, a (column, row) position measured from the grid's outer
  /// corner. Positions beyond the outermost centres are extrapolated.
  [[nodiscard]] Point to_map_coordinates(Point cell) const;

  /// Returns the (column, row) position of `point`. Axes are extrapolated, and their longitudes are
  /// not wrapped. With arrays, a point outside the grid gives NaN, and the first call builds an
  /// index.
  [[nodiscard]] Point to_cell_coordinates(Point point) const;

  /// Returns the centres of a grid of `shape` cells in this object's layout, as an output stores
  /// them. They equal the original values unless the grid was multilooked.
  [[nodiscard]] CoordinateArrays compute_centres(Shape shape) const;

  /// Returns the geolocation of a grid whose position p is `origin + p * step` on this one.
  [[nodiscard]] Geolocation make_subgrid(Point origin, Point step) const;

  /// Returns whether grids of `shape` cells have the same centres under both geolocations, to a
  /// hundredth of a cell. Arrays that `this` reads only for the comparison are not retained.
  [[nodiscard]] bool has_same_centres(const Geolocation& other, Shape shape) const;

 private:
  struct Storage;

  std::shared_ptr<Storage> storage_;
  Point origin_;
  Point step_{1, 1};
};

}  // namespace tessar
