// Finds the part of a grid that polygons cover by mapping the grid into the polygons' CRS.
#pragma once

#include <vector>

#include "core/regrid/affine_fit.hpp"

namespace tessar::regrid {

/// A quadtree over a grid's cells, with each node's bounding box in the CRS of a vector layer. It
/// needs only the mapping from cells to that CRS, so polygons may contain poles, seams, and points
/// that the grid's CRS cannot represent. The time is proportional to their outline on the grid.
class CellQuadtree {
 public:
  /// What is known of the mapping between the positions at which it is sampled.
  enum class Regularity : std::uint8_t {
    analytic,   ///< It is a map projection.
    monotonic,  ///< It passes through uneven axes.
    arbitrary   ///< It passes through two-dimensional coordinates.
  };

  /// Builds the tree for the cells of `area`. `to_layer` maps (column, row) to the layer's CRS,
  /// whose x repeats with `periodicity`.
  CellQuadtree(const Window& area, PointMapper to_layer, Periodicity periodicity,
               Regularity regularity);

  /// The intersection of polygons with the area.
  struct Coverage {
    std::vector<Polygon> pieces;  ///< In (column, row) coordinates. They do not overlap.
    double cell_count = 0;        ///< The area of `pieces`.
    /// The estimated area of the rest of the polygons, in cells of the same mean size.
    double outside_cell_count = 0;
  };

  /// Intersects `polygons`, which must be valid and are in the layer's CRS, with the area.
  [[nodiscard]] Coverage intersect_polygons(const std::vector<Polygon>& polygons) const;

 private:
  /// A block of cells. A leaf is a single cell, or a block on which the mapping is smooth.
  struct Node {
    Window window;
    Bounds bounds;
    std::size_t first_child = 0;
    std::size_t child_count = 0;
  };
  class Intersector;

  PointMapper to_layer_;
  Periodicity periodicity_;
  Regularity regularity_;
  std::vector<Node> nodes_;    ///< The root comes first, and children follow their parents.
  double mean_cell_area_ = 0;  ///< In the layer's CRS, at the equator if that is geographic.
};

}  // namespace tessar::regrid
