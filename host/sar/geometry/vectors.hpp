// Arithmetic on positions and directions.
#pragma once

#include <cmath>
#include <numbers>

#include "sar/projection/pulse_geometry.hpp"

namespace tessar::sar {

constexpr double convert_to_radians(double degrees) { return degrees * std::numbers::pi / 180; }

inline Position subtract_vectors(const Position& a, const Position& b) {
  return {a[0] - b[0], a[1] - b[1], a[2] - b[2]};
}

inline double compute_dot_product(const Position& a, const Position& b) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

inline double compute_vector_length(const Position& a) { return std::hypot(a[0], a[1], a[2]); }

/// Returns the unit vector at `azimuth_deg`, anticlockwise from +x, and `elevation_deg` above z =
/// 0.
inline Position make_unit_vector(double azimuth_deg, double elevation_deg) {
  const double azimuth = convert_to_radians(azimuth_deg);
  const double elevation = convert_to_radians(elevation_deg);
  return {std::cos(elevation) * std::cos(azimuth), std::cos(elevation) * std::sin(azimuth),
          std::sin(elevation)};
}

}  // namespace tessar::sar
