// Windows of cells, and the georeferencing of rasters.
#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/matrix.hpp"

namespace tessar {

/// A rectangle of cells. It may extend outside its raster.
struct Window {
  Index row = 0;
  Index column = 0;
  Shape shape;

  [[nodiscard]] Index get_end_row() const { return row + shape.rows; }
  [[nodiscard]] Index get_end_column() const { return column + shape.columns; }
  [[nodiscard]] bool empty() const { return shape.rows <= 0 || shape.columns <= 0; }

  [[nodiscard]] Window translate_by(Index rows, Index columns) const {
    return {row + rows, column + columns, shape};
  }

  /// Returns this window with `halo` more cells on each of its four sides.
  [[nodiscard]] Window expand_by(Index halo) const {
    return {row - halo, column - halo, {shape.rows + 2 * halo, shape.columns + 2 * halo}};
  }

  /// Returns this window with its position measured from the first cell of `outer`.
  [[nodiscard]] Window make_relative_to(const Window& outer) const {
    return translate_by(-outer.row, -outer.column);
  }

  [[nodiscard]] Window intersect_with(const Window& other) const {
    const Index top = std::max(row, other.row);
    const Index left = std::max(column, other.column);
    const Index rows = std::min(get_end_row(), other.get_end_row()) - top;
    const Index columns = std::min(get_end_column(), other.get_end_column()) - left;
    return {top, left, {std::max<Index>(0, rows), std::max<Index>(0, columns)}};
  }

  /// Returns the bounding box of this window and `other`.
  [[nodiscard]] Window extend_to_cover(const Window& other) const {
    const Index top = std::min(row, other.row);
    const Index left = std::min(column, other.column);
    const Index rows = std::max(get_end_row(), other.get_end_row()) - top;
    return {top, left, {rows, std::max(get_end_column(), other.get_end_column()) - left}};
  }

  /// Converts this window to a coarser grid, in which each cell covers `looks` cells. Coarse cells
  /// that are incomplete at the edge of a raster of the shape `raster` are left out.
  [[nodiscard]] Window to_coarser_window(Shape looks, Shape raster) const {
    const Index top = row / looks.rows;
    const Index left = column / looks.columns;
    const Shape size{(get_end_row() - 1) / looks.rows + 1 - top,
                     (get_end_column() - 1) / looks.columns + 1 - left};
    const Shape blocks{raster.rows / looks.rows, raster.columns / looks.columns};
    return Window{top, left, size}.intersect_with({0, 0, blocks});
  }

  bool operator==(const Window&) const = default;
};

/// Copies the intersection of two windows. Each buffer holds its window's rows without padding.
void copy_overlap(const std::byte* from, const Window& from_window, std::byte* to,
                  const Window& to_window, int cell_bytes);

struct Point {
  double x = 0;
  double y = 0;
};

/// An affine transform from (column, row), measured from a raster's outer corner, to map
/// coordinates. The coefficients are in the order of GDAL's geotransform.
struct Transform {
  std::array<double, 6> coefficients{0, 1, 0, 0, 0, 1};

  [[nodiscard]] Point operator()(Point p) const {
    return {coefficients[0] + p.x * coefficients[1] + p.y * coefficients[2],
            coefficients[3] + p.x * coefficients[4] + p.y * coefficients[5]};
  }

  /// Applies the inverse transform, from map coordinates to (column, row).
  [[nodiscard]] Point to_cell_coordinates(Point p) const;

  [[nodiscard]] double compute_determinant() const {
    return coefficients[1] * coefficients[5] - coefficients[2] * coefficients[4];
  }
  [[nodiscard]] bool is_rotated() const { return coefficients[2] != 0 || coefficients[4] != 0; }
};

/// A coordinate reference system. Its functions are thread-safe.
class Crs {
 public:
  Crs() = default;
  Crs(const Crs&) = delete;
  Crs& operator=(const Crs&) = delete;
  virtual ~Crs() = default;

  [[nodiscard]] virtual std::string get_name() const = 0;
  [[nodiscard]] virtual std::string get_wkt() const = 0;

  /// Returns whether both systems give every point the same x and y.
  [[nodiscard]] virtual bool is_equivalent_to(const Crs& other) const = 0;

  /// Returns the unit of x and y, such as "m" or "degrees".
  [[nodiscard]] virtual std::string get_unit_name() const = 0;

  /// The constants that convert coordinate differences to distances on the ground.
  struct Metrics {
    bool is_geographic = false;
    double unit_size = 1;  ///< One unit of x and y, in radians if geographic, else in metres.
    double radius = 0;     ///< The ellipsoid's equatorial radius, in metres.
    double eccentricity = 0;
  };
  [[nodiscard]] virtual Metrics get_metrics() const = 0;
};

/// A ground control point, which ties a (column, row) position to map coordinates.
struct ControlPoint {
  std::string id;
  std::string info;
  Point cell;
  Point ground;
  double height = 0;
};

class Geolocation;

/// A raster's dimensions and georeferencing.
struct Grid {
  Shape shape;
  std::optional<Transform> transform;
  std::shared_ptr<const Crs> crs;  ///< The CRS of `transform`, `geolocation` or `control_points`.
  std::vector<ControlPoint> control_points;
  std::map<std::string, std::string> rpc;  ///< Rational polynomial coefficients, by GDAL's keys.
  bool point_samples = false;  ///< A value describes the cell's centre and not its area.
  /// Uneven or two-dimensional coordinates. A grid that has them has no `transform`.
  std::shared_ptr<const Geolocation> geolocation;

  [[nodiscard]] Window get_full_extent() const { return {0, 0, shape}; }

  [[nodiscard]] bool is_georeferenced() const {
    return transform || geolocation || !control_points.empty() || !rpc.empty();
  }

  /// Returns whether it is georeferenced by control points, RPCs or a geolocation alone.
  [[nodiscard]] bool is_unrectified() const { return is_georeferenced() && !transform; }

  /// Returns the grid of `window`, with the georeferencing adjusted to its origin.
  [[nodiscard]] Grid crop_to(const Window& window) const;

  /// Returns the multilooked grid, with one cell for each complete group of `looks` cells.
  [[nodiscard]] Grid to_coarser_grid(Shape looks) const;
};

}  // namespace tessar
