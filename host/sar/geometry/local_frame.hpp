// A Cartesian frame of east, north and up at one point of the WGS 84 ellipsoid.
#pragma once

#include <array>
#include <cmath>

#include "sar/geometry/vectors.hpp"

namespace tessar::sar {

inline constexpr double wgs84_semi_major_axis_m = 6'378'137;

/// A position in degrees, and in metres above the WGS 84 ellipsoid.
struct GeodeticPoint {
  double longitude = 0;
  double latitude = 0;
  double height = 0;
};

/// Returns the Earth-centred, Earth-fixed (ECF) coordinates of `point`, in metres.
inline Position convert_to_ecf(const GeodeticPoint& point) {
  constexpr double flattening = 1 / 298.257223563;
  constexpr double eccentricity_squared = flattening * (2 - flattening);
  const auto [x, y, z] = make_unit_vector(point.longitude, point.latitude);
  const double radius = wgs84_semi_major_axis_m / std::sqrt(1 - eccentricity_squared * z * z);
  return {(radius + point.height) * x, (radius + point.height) * y,
          (radius * (1 - eccentricity_squared) + point.height) * z};
}

/// Converts ECF coordinates to metres east, north and up of an origin.
class LocalFrame {
 public:
  explicit LocalFrame(const GeodeticPoint& origin)
      : origin_(convert_to_ecf(origin)),
        axes_{make_unit_vector(origin.longitude + 90, 0),
              make_unit_vector(origin.longitude, origin.latitude + 90),
              make_unit_vector(origin.longitude, origin.latitude)} {}

  [[nodiscard]] Position convert_direction(const Position& ecf) const {
    return {compute_dot_product(axes_[0], ecf), compute_dot_product(axes_[1], ecf),
            compute_dot_product(axes_[2], ecf)};
  }

  [[nodiscard]] Position convert_position(const Position& ecf) const {
    return convert_direction(subtract_vectors(ecf, origin_));
  }

 private:
  Position origin_;
  std::array<Position, 3> axes_;
};

}  // namespace tessar::sar
