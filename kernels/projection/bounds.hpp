// The axis-aligned bounds of a growing set of points.
#pragma once

#include <algorithm>
#include <limits>

#include "kernels/projection/model.hpp"

namespace tessar::projection {

TESSAR_INLINE Point compute_min(Point a, Point b) {
  return {std::min(a.x, b.x), std::min(a.y, b.y), std::min(a.z, b.z)};
}
TESSAR_INLINE Point compute_max(Point a, Point b) {
  return {std::max(a.x, b.x), std::max(a.y, b.y), std::max(a.z, b.z)};
}

struct Bounds {
  static constexpr double infinity = std::numeric_limits<double>::infinity();

  Point low{infinity, infinity, infinity};
  Point high{-infinity, -infinity, -infinity};

  [[nodiscard]] TESSAR_INLINE bool empty() const { return low.x > high.x; }

  TESSAR_INLINE void include_bounds(const Bounds& other) {
    low = compute_min(low, other.low);
    high = compute_max(high, other.high);
  }
  TESSAR_INLINE void include_point(Point point) { include_bounds({point, point}); }

  /// The bounds must not be empty.
  [[nodiscard]] TESSAR_INLINE Box to_box() const {
    return {compute_midpoint(low, high), (high - low) * 0.5};
  }
};

}  // namespace tessar::projection
