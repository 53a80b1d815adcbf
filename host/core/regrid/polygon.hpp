// Planar polygons and their bounding boxes: area, containment and clipping.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "core/grid.hpp"

namespace tessar::regrid {

/// A closed ring. The first point is not repeated at the end.
using Ring = std::vector<Point>;
/// The exterior ring, followed by the holes. A ring may have either orientation.
using Polygon = std::vector<Ring>;

/// An axis-aligned box that includes its border. The default contains no point.
struct Bounds {
  Point low{HUGE_VAL, HUGE_VAL};
  Point high{-HUGE_VAL, -HUGE_VAL};

  /// Returns the box that `window` covers in (column, row) coordinates.
  static Bounds from_window(const Window& window);
  /// Returns the bounding box of `points`, ignoring NaN.
  static Bounds from_points(std::span<const Point> points);

  [[nodiscard]] bool empty() const { return low.x > high.x || low.y > high.y; }
  [[nodiscard]] Point get_size() const { return {high.x - low.x, high.y - low.y}; }
  [[nodiscard]] Point get_centre() const { return {(low.x + high.x) / 2, (low.y + high.y) / 2}; }
  [[nodiscard]] double compute_diagonal() const { return std::hypot(get_size().x, get_size().y); }

  [[nodiscard]] bool contains_point(Point point) const {
    return point.x >= low.x && point.x <= high.x && point.y >= low.y && point.y <= high.y;
  }
  [[nodiscard]] bool has_overlap(const Bounds& other) const {
    return low.x <= other.high.x && other.low.x <= high.x && low.y <= other.high.y &&
           other.low.y <= high.y;
  }
  [[nodiscard]] Bounds expand_by(Point padding) const {
    return {{low.x - padding.x, low.y - padding.y}, {high.x + padding.x, high.y + padding.y}};
  }
  /// Returns the bounding box of this box and `other`. A NaN in `other` is ignored.
  [[nodiscard]] Bounds extend_to_cover(const Bounds& other) const {
    return {{std::min(low.x, other.low.x), std::min(low.y, other.low.y)},
            {std::max(high.x, other.high.x), std::max(high.y, other.high.y)}};
  }
  [[nodiscard]] Ring to_ring() const { return {low, {high.x, low.y}, high, {low.x, high.y}}; }
};

/// Returns the area of the exterior ring minus that of the holes.
double compute_polygon_area(const Polygon& polygon);

/// Returns whether `point` is inside `polygon`, by the even-odd rule.
bool contains_point(const Polygon& polygon, Point point);

/// Returns the part of `polygon` inside `bounds`, which has no ring if there is none. Separate
/// parts of one ring stay joined by edges along the border, which enclose no area.
Polygon clip_polygon(const Polygon& polygon, const Bounds& bounds);

/// Returns whether `ring` circles the mean of its vertices once without ever turning back, which
/// proves in linear time that it does not intersect itself.
bool is_star_shaped(const Ring& ring);

/// Returns `path` with each edge divided into `count_parts(from, to)` equal parts, rounded up. With
/// `is_closed`, that includes the edge from the last point to the first.
template <class PartCounter>
Ring subdivide_edges(const Ring& path, bool is_closed, const PartCounter& count_parts) {
  Ring result;
  result.reserve(path.size());
  for (std::size_t i = 0; i < path.size(); ++i) {
    const Point from = path[i];
    const Point to = i + 1 < path.size() ? path[i + 1] : is_closed ? path[0] : from;
    const auto part_count = static_cast<int>(std::ceil(count_parts(from, to)));
    result.push_back(from);
    for (int part = 1; part < part_count; ++part) {
      const double fraction = static_cast<double>(part) / part_count;
      result.push_back({std::lerp(from.x, to.x, fraction), std::lerp(from.y, to.y, fraction)});
    }
  }
  return result;
}

}  // namespace tessar::regrid
