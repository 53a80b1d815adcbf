// Implements the shoelace formula, the crossing test and Sutherland-Hodgman clipping.
#include "core/regrid/polygon.hpp"

#include <utility>

namespace tessar::regrid {
namespace {

/// Returns twice the signed area of the triangle `origin`, `a`, `b`.
double compute_cross_product(Point origin, Point a, Point b) {
  return (a.x - origin.x) * (b.y - origin.y) - (a.y - origin.y) * (b.x - origin.x);
}

double compute_ring_area(const Ring& ring) {
  double doubled_area = 0;
  for (std::size_t i = 2; i < ring.size(); ++i) {
    doubled_area += compute_cross_product(ring[0], ring[i - 1], ring[i]);
  }
  return std::abs(doubled_area) / 2;
}

/// Returns the part of `ring` in which `sign` times the coordinate `axis` is at most that of
/// `limit`.
Ring clip_to_half_plane(const Ring& ring, double Point::* axis, double limit, double sign) {
  const auto is_inside = [&](Point point) { return sign * (point.*axis) <= sign * limit; };
  Ring clipped;
  for (std::size_t i = 0; i < ring.size(); ++i) {
    Point inner = ring[i];
    Point outer = ring[i + 1 < ring.size() ? i + 1 : 0];
    if (is_inside(inner)) clipped.push_back(inner);
    if (is_inside(inner) == is_inside(outer)) continue;
    // The order of the end points makes the rounding independent of the ring's orientation.
    if (is_inside(outer)) std::swap(inner, outer);
    const double fraction = (limit - inner.*axis) / (outer.*axis - inner.*axis);
    Point crossing{std::lerp(inner.x, outer.x, fraction), std::lerp(inner.y, outer.y, fraction)};
    crossing.*axis = limit;
    clipped.push_back(crossing);
  }
  return clipped;
}

Ring clip_ring(const Ring& ring, const Bounds& bounds) {
  const Bounds extent = Bounds::from_points(ring);
  if (!extent.has_overlap(bounds)) return {};
  Ring clipped = ring;
  for (const auto axis : {&Point::x, &Point::y}) {
    if (extent.low.*axis < bounds.low.*axis) {
      clipped = clip_to_half_plane(clipped, axis, bounds.low.*axis, -1);
    }
    if (extent.high.*axis > bounds.high.*axis) {
      clipped = clip_to_half_plane(clipped, axis, bounds.high.*axis, 1);
    }
  }
  return clipped;
}

}  // namespace

Bounds Bounds::from_window(const Window& window) {
  return {
      {static_cast<double>(window.column), static_cast<double>(window.row)},
      {static_cast<double>(window.get_end_column()), static_cast<double>(window.get_end_row())}};
}

Bounds Bounds::from_points(std::span<const Point> points) {
  Bounds bounds;
  for (const Point point : points) bounds = bounds.extend_to_cover({point, point});
  return bounds;
}

double compute_polygon_area(const Polygon& polygon) {
  double area = 0;
  for (std::size_t i = 0; i < polygon.size(); ++i) {
    area += (i == 0 ? 1 : -1) * compute_ring_area(polygon[i]);
  }
  return area;
}

bool contains_point(const Polygon& polygon, Point point) {
  bool is_inside = false;
  for (const Ring& ring : polygon) {
    for (std::size_t i = 0; i < ring.size(); ++i) {
      const Point a = ring[i];
      const Point b = ring[(i + 1) % ring.size()];
      if ((a.y <= point.y) == (b.y <= point.y)) continue;
      if (std::lerp(a.x, b.x, (point.y - a.y) / (b.y - a.y)) < point.x) is_inside = !is_inside;
    }
  }
  return is_inside;
}

Polygon clip_polygon(const Polygon& polygon, const Bounds& bounds) {
  Polygon clipped;
  for (const Ring& ring : polygon) {
    Ring part = clip_ring(ring, bounds);
    if (part.size() >= 3) clipped.push_back(std::move(part));
    if (clipped.empty()) break;
  }
  return clipped;
}

bool is_star_shaped(const Ring& ring) {
  Point centre;
  const auto count = static_cast<double>(ring.size());
  for (const Point point : ring) centre = {centre.x + point.x / count, centre.y + point.y / count};
  Index orientation_sum = 0;
  Index crossing_count = 0;
  for (std::size_t i = 0; i < ring.size(); ++i) {
    const Point next = ring[i + 1 < ring.size() ? i + 1 : 0];
    const double cross_product = compute_cross_product(centre, ring[i], next);
    orientation_sum += (cross_product > 0 ? 1 : 0) - (cross_product < 0 ? 1 : 0);
    crossing_count += (ring[i].y <= centre.y) != (next.y <= centre.y) ? 1 : 0;
  }
  return std::abs(orientation_sum) == std::ssize(ring) && crossing_count == 2;
}

}  // namespace tessar::regrid
