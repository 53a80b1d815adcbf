// Converts geometries in any CRS to the cell coordinates of a grid.
#pragma once

#include <optional>
#include <vector>

#include "core/regrid/cell_quadtree.hpp"

namespace tessar::regrid {

/// The parts of one feature.
struct Geometry {
  std::vector<Polygon> polygons;
  std::vector<std::vector<Point>> lines;
  std::vector<Point> points;
  /// The estimated area, in cells, that lies outside the grid and is not part of `polygons`.
  double omitted_cell_count = 0;
};

/// The relation between the CRS of a vector layer and that of a grid.
struct Reprojection {
  Periodicity layer_periodicity;
  Periodicity grid_periodicity;
  PointMapper to_grid_crs;  ///< Both mappers are empty if the two CRSs are the same.
  PointMapper to_layer_crs;
};

/// Converts geometries from a layer's CRS to (column, row) coordinates. Edges are straight in the
/// layer's CRS, and are followed to 0.0001 cells. Longitude is periodic in both CRSs, and a polygon
/// may contain a pole or points that the grid's CRS cannot represent. Not thread-safe.
class GeometryProjector {
 public:
  /// What a grid that spans over 360 degrees of longitude gets in its repeated columns.
  enum class RepeatedColumns : std::uint8_t { empty, covered };

  /// `grid` may have a geotransform, a geolocation or no georeferencing. Results are complete
  /// within `area`; other parts may be omitted.
  GeometryProjector(const Grid& grid, const Window& area, Reprojection reprojection,
                    RepeatedColumns repeated_columns);

  /// Returns `geometry`, whose polygons must be valid, in cell coordinates. Throws a UsageError for
  /// lines on a grid that has a geolocation.
  Geometry project_geometry(Geometry geometry);

 private:
  /// Returns the fit of the reprojection within `bounds`.
  [[nodiscard]] AffineFit fit_reprojection(const Bounds& bounds) const;
  /// Transforms `points` to the grid's CRS, giving NaN for those that fail the inverse transform.
  void reproject_points(std::span<Point> points) const;
  /// Transforms `paths`, on which `fit` is smooth, to the grid's CRS. Returns false, and leaves
  /// them unchanged, if a point fails.
  bool try_reproject_paths(std::vector<Ring>& paths, bool are_closed, const AffineFit& fit) const;
  /// Transforms `polygon` to the grid's CRS. Returns false if that may not be continuous on it.
  bool try_reproject_polygon(Polygon& polygon) const;

  /// Returns the offsets of x, which are whole periods, that move `bounds` onto the grid.
  [[nodiscard]] std::vector<double> list_shifts(const Bounds& bounds) const;
  /// Converts `points` from the grid's CRS to cell coordinates.
  void convert_to_cells(std::span<Point> points) const;

  void add_points(std::vector<Point> points, Geometry& result) const;
  void add_line(Ring line, Geometry& result) const;
  /// Adds `polygon`, which is in the grid's CRS, cutting it where the grid's period ends.
  void add_reprojected_polygon(Polygon polygon, Geometry& result) const;
  /// Adds `polygons`, which are in the layer's CRS, through the quadtree.
  void add_by_quadtree(const std::vector<Polygon>& polygons, Geometry& result);

  MapTransform transform_;
  Reprojection reprojection_;
  Window area_;
  CellQuadtree::Regularity regularity_ = CellQuadtree::Regularity::analytic;
  Bounds period_range_;   ///< The range of the grid's CRS in which periodic copies are placed.
  double tolerance_ = 0;  ///< The largest error of an edge, in the grid's CRS.
  std::optional<CellQuadtree> quadtree_;  ///< Built when the first polygon needs it.
};

}  // namespace tessar::regrid
