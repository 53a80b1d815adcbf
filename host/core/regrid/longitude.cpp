// Implements the unwrapping of rings, and the periodic transform of a grid.
#include "core/regrid/longitude.hpp"

#include <algorithm>
#include <limits>
#include <numbers>
#include <vector>

#include "core/geolocation.hpp"
#include "core/regrid/alignment.hpp"

namespace tessar::regrid {
namespace {

/// Returns the number of revolutions to add to each vertex of `ring`, and then to the first again.
std::vector<int> count_revolutions(const Ring& ring, double max_span) {
  std::vector<int> revolutions{0};
  for (std::size_t i = 0; i < ring.size(); ++i) {
    const double step = ring[(i + 1) % ring.size()].x - ring[i].x;
    const auto jump = std::abs(step) > max_span ? static_cast<int>(std::lround(step / 360)) : 0;
    revolutions.push_back(revolutions.back() - jump);
  }
  return revolutions;
}

/// Returns the latitude of the pole in the hemisphere of the mean latitude of `ring`.
double find_nearer_pole(const Ring& ring, const std::vector<int>& revolutions) {
  double latitude_integral = 0;
  for (std::size_t i = 0; i < ring.size(); ++i) {
    const Point next = ring[(i + 1) % ring.size()];
    latitude_integral +=
        (ring[i].y + next.y) * (next.x - ring[i].x + 360 * (revolutions[i + 1] - revolutions[i]));
  }
  return latitude_integral * revolutions.back() >= 0 ? 90 : -90;
}

}  // namespace

Periodicity Periodicity::from_crs(const Crs* crs) {
  const Crs::Metrics metrics = crs != nullptr ? crs->get_metrics() : Crs::Metrics{};
  if (!metrics.is_geographic) return {};
  // The size of a degree is stored with limited precision, but its period must be exactly 360.
  const double period = 2 * std::numbers::pi / metrics.unit_size;
  return {std::abs(period - std::round(period)) < 1e-4 ? std::round(period) : period, true};
}

bool has_antimeridian_edge(const Ring& ring) {
  for (std::size_t i = 0; i < ring.size(); ++i) {
    const Point a = ring[i];
    const Point b = ring[(i + 1) % ring.size()];
    if (a.x == b.x && a.y != b.y && (std::abs(a.x) == 180 || a.x == 360)) return true;
  }
  return false;
}

Ring unwrap_ring(Ring ring, double max_span, int shift) {
  std::vector<int> revolutions = count_revolutions(ring, max_span);
  if (revolutions.back() != 0) {
    const double pole = find_nearer_pole(ring, revolutions);
    // From the vertex that is nearest to the pole, the path to the pole crosses no edge.
    std::ranges::rotate(ring,
                        std::ranges::max_element(ring, {}, [&](Point p) { return p.y * pole; }));
    revolutions = count_revolutions(ring, max_span);
    const Point first = ring[0];
    const int total = revolutions.back();
    ring.insert(ring.end(), {first, {first.x, pole}, {first.x, pole}});
    revolutions.insert(revolutions.end(), {total, 0});
  }
  for (std::size_t i = 0; i < ring.size(); ++i) ring[i].x += 360.0 * (revolutions[i] + shift);
  return ring;
}

MapTransform::MapTransform(const Grid& grid, Periodicity periodicity)
    : shape_(grid.shape),
      transform_(grid.transform.value_or(Transform{})),
      geolocation_(grid.geolocation),
      periodicity_(periodicity) {
  if (geolocation_ && geolocation_->get_layout() == Geolocation::Layout::arrays) return;
  if (!geolocation_ && !grid.transform) periodicity_ = {};
  Ring corners = Bounds::from_window(grid.get_full_extent()).to_ring();
  for (Point& corner : corners) corner = to_map_coordinates(corner);
  extent_ = Bounds::from_points(corners);
  const double period = periodicity_.period;
  west_ = extent_.get_centre().x - period / 2;
  if (extent_.get_size().x > period) {
    west_ = corners[0].x <= corners[1].x ? extent_.low.x : extent_.high.x - period;
  }
}

Point MapTransform::to_map_coordinates(Point cell) const {
  return geolocation_ ? geolocation_->to_map_coordinates(cell) : transform_(cell);
}

Point MapTransform::to_cell_coordinates(Point point) const {
  return geolocation_ ? geolocation_->to_cell_coordinates(point)
                      : transform_.to_cell_coordinates(point);
}

Point MapTransform::locate_point(Point point) const {
  const double period = periodicity_.period;
  if (period == 0 || extent_.empty()) return to_cell_coordinates(point);
  if (point.x < extent_.low.x || point.x >= extent_.high.x) {
    point.x -= period * std::floor((point.x - west_) / period);
  }
  Point cell = to_cell_coordinates(point);
  // A global grid's width is rounded, which could leave a gap at its seam.
  if (const auto columns = static_cast<double>(shape_.columns);
      std::abs(extent_.get_size().x / period - 1) * columns < grid_tolerance &&
      !transform_.is_rotated() && (cell.x < 0 || cell.x > columns - 1e-8)) {
    cell.x = 0;
  }
  return cell;
}

double MapTransform::compute_period_columns() const {
  if (periodicity_.period == 0 || extent_.empty() || transform_.is_rotated()) return 0;
  const double columns = std::abs(to_cell_coordinates({west_ + periodicity_.period, 0}).x -
                                  to_cell_coordinates({west_, 0}).x);
  return std::isfinite(columns) ? columns : 0;
}

Index MapTransform::count_wrap_columns() const {
  const double count = std::round(compute_period_columns());
  if (count < 1 || count > std::numeric_limits<int>::max()) return 0;
  // Uneven longitudes do not repeat, because they are extrapolated from the outermost cells.
  for (const double column : {-count, 0.0, static_cast<double>(shape_.columns)}) {
    const double span =
        std::abs(to_map_coordinates({column + count, 0}).x - to_map_coordinates({column, 0}).x);
    if (std::abs(span / periodicity_.period - 1) * count > grid_tolerance) return 0;
  }
  return static_cast<Index>(count);
}

}  // namespace tessar::regrid
