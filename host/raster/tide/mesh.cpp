#include "raster/tide/mesh.hpp"

#include <algorithm>
#include <cmath>

#include "core/regrid/sphere.hpp"
#include "raster/tide/curve.hpp"

namespace tessar::tide {
namespace {

/// Returns `longitude`, shifted by a multiple of 360 degrees to within 180 degrees of `other`.
double wrap_longitude(double longitude, double other) {
  return other + std::remainder(longitude - other, 360);
}

using regrid::compute_distance_metres;

/// Returns whether the barycentric weights in `sample` lie within a triangle of non-zero area.
bool is_inside_triangle(const NodeWeights& sample) {
  return sample.cell_area > 0 && std::ranges::min(sample.weights) >= -1e-9;
}

}  // namespace

double NodeWeights::interpolate_level(std::array<double, 3> readings) const {
  if (readings.at(std::ranges::max_element(weights) - weights.begin()) == dry) return dry;
  double sum = 0;
  double weight = 0;
  for (std::size_t i = 0; i < 3; ++i) {
    if (readings.at(i) == dry || weights.at(i) <= 0) continue;
    sum += weights.at(i) * readings.at(i);
    weight += weights.at(i);
  }
  return sum / weight;
}

Mesh::Mesh(std::vector<Point> nodes, std::vector<std::array<int, 3>> triangles)
    : nodes_(std::move(nodes)), triangles_(std::move(triangles)) {
  // Makes the longitudes contiguous, by cutting their circle at the widest gap between nodes.
  std::vector<double> longitudes;
  longitudes.reserve(nodes_.size());
  for (const Point& node : nodes_) longitudes.push_back(wrap_longitude(node.x, 0));
  std::ranges::sort(longitudes);
  std::pair widest{longitudes.front() + 360 - longitudes.back(), longitudes.front()};
  for (std::size_t i = 1; i < longitudes.size(); ++i) {
    widest = std::max(widest, {longitudes[i] - longitudes[i - 1], longitudes[i]});
  }
  for (Point& node : nodes_) {
    node.x = wrap_longitude(node.x, widest.second + 180 - widest.first / 2);
  }
  // Drops the triangles of a global mesh that span the longitude discontinuity.
  std::erase_if(triangles_, [&](const auto& t) {
    const auto [west, east] = std::minmax({nodes_[t[0]].x, nodes_[t[1]].x, nodes_[t[2]].x});
    return east - west > 180;
  });
}

std::array<Point, 2> Mesh::compute_bounds() const {
  const auto [west, east] = std::ranges::minmax(nodes_, {}, &Point::x);
  const auto [south, north] = std::ranges::minmax(nodes_, {}, &Point::y);
  return {{{west.x, south.y}, {east.x, north.y}}};
}

NodeWeights Mesh::compute_barycentric_weights(const std::array<int, 3>& triangle,
                                              Point position) const {
  const auto twice_area = [&](std::size_t skipped) {
    const Point a = nodes_[triangle.at((skipped + 1) % 3)];
    const Point b = nodes_[triangle.at((skipped + 2) % 3)];
    return (a.x - position.x) * (b.y - position.y) - (a.y - position.y) * (b.x - position.x);
  };
  const std::array parts{twice_area(0), twice_area(1), twice_area(2)};
  const double total = parts[0] + parts[1] + parts[2];
  return {triangle, {parts[0] / total, parts[1] / total, parts[2] / total}, std::abs(total) / 2};
}

std::optional<NodeWeights> Mesh::locate_point(Point position) const {
  const auto [low, high] = compute_bounds();
  position.x = wrap_longitude(position.x, (low.x + high.x) / 2);
  std::optional<NodeWeights> nearest;
  for (const auto& triangle : triangles_) {
    const NodeWeights sample = compute_barycentric_weights(triangle, position);
    if (is_inside_triangle(sample)) return sample;
    for (std::size_t i = 0; i < 3; ++i) {
      const Point node = nodes_[triangle.at(i)];
      const double distance = compute_distance_metres(node, position);
      const double width =
          std::max(compute_distance_metres(node, nodes_[triangle.at((i + 1) % 3)]),
                   compute_distance_metres(node, nodes_[triangle.at((i + 2) % 3)]));
      if (distance > width || (nearest && nearest->distance_metres <= distance)) continue;
      const int index = triangle.at(i);
      nearest = NodeWeights{{index, index, index}, {1, 0, 0}, sample.cell_area, distance};
    }
  }
  return nearest;
}

void Mesh::rasterize_values(std::span<const float> values, const Grid& grid,
                            std::span<float> cells) const {
  const Transform transform = grid.transform.value_or(Transform{});
  for (const auto& triangle : triangles_) {
    const auto locate_corner = [&](std::size_t corner) {
      const Point position = transform.to_cell_coordinates(nodes_[triangle.at(corner)]);
      return Window{static_cast<Index>(position.y), static_cast<Index>(position.x), {1, 1}};
    };
    const Window box = locate_corner(0)
                           .extend_to_cover(locate_corner(1))
                           .extend_to_cover(locate_corner(2))
                           .intersect_with(grid.get_full_extent());
    for (Index row = box.row; row < box.get_end_row(); ++row) {
      for (Index column = box.column; column < box.get_end_column(); ++column) {
        const NodeWeights sample = compute_barycentric_weights(
            triangle,
            transform({static_cast<double>(column) + 0.5, static_cast<double>(row) + 0.5}));
        if (!is_inside_triangle(sample)) continue;
        const double level = sample.interpolate_level(
            {values[triangle[0]], values[triangle[1]], values[triangle[2]]});
        cells[row * grid.shape.columns + column] =
            std::isfinite(level) ? static_cast<float>(level) : std::nanf("");
      }
    }
  }
}

}  // namespace tessar::tide
