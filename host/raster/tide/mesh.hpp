// The triangular mesh of an ocean model, in degrees of longitude and latitude.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "core/grid.hpp"

namespace tessar::tide {

/// The barycentric weights of a position in one triangle.
struct NodeWeights {
  std::array<int, 3> nodes{};
  std::array<double, 3> weights{};
  double cell_area = 0;  ///< The triangle's area in square degrees.
  /// The distance to the nearest node, if the position is just outside the mesh and uses that node.
  double distance_metres = 0;

  /// Interpolates the three nodes' `readings`. The result is dry if the node with the largest
  /// weight is dry; otherwise dry nodes are excluded.
  [[nodiscard]] double interpolate_level(std::array<double, 3> readings) const;
};

/// Locates positions in a model's triangles, and interpolates values between their nodes.
class Mesh {
 public:
  /// Creates the mesh, with the longitudes shifted by multiples of 360 degrees so that they are
  /// contiguous and start at -180 or more.
  Mesh(std::vector<Point> nodes, std::vector<std::array<int, 3>> triangles);

  [[nodiscard]] std::size_t size() const { return nodes_.size(); }

  /// Returns the south-west and north-east corners of the bounding box.
  [[nodiscard]] std::array<Point, 2> compute_bounds() const;

  /// Returns the node weights for `position`, or nothing if it is farther from the mesh than the
  /// width of the nearest triangle.
  [[nodiscard]] std::optional<NodeWeights> locate_point(Point position) const;

  /// Sets each cell whose centre is in a triangle, by linear interpolation of the node `values`.
  void rasterize_values(std::span<const float> values, const Grid& grid,
                        std::span<float> cells) const;

 private:
  [[nodiscard]] NodeWeights compute_barycentric_weights(const std::array<int, 3>& triangle,
                                                        Point position) const;

  std::vector<Point> nodes_;
  std::vector<std::array<int, 3>> triangles_;
};

}  // namespace tessar::tide
