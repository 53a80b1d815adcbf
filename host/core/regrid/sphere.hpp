// Distances on a spherical Earth.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/grid.hpp"

namespace tessar::regrid {

inline constexpr double radians_per_degree = std::numbers::pi / 180;

/// Returns the great-circle distance between two (longitude, latitude) points in degrees, on a
/// sphere of the Earth's mean radius.
inline double compute_distance_metres(Point a, Point b) {
  constexpr double radius = 6'371'008.8;
  const double north = std::sin((b.y - a.y) * radians_per_degree / 2);
  const double east = std::sin((b.x - a.x) * radians_per_degree / 2);
  const double haversine = north * north + std::cos(a.y * radians_per_degree) *
                                               std::cos(b.y * radians_per_degree) * east * east;
  return 2 * radius * std::asin(std::sqrt(std::min(1.0, haversine)));
}

}  // namespace tessar::regrid
