// Transforms a geometry's vertices directly where the reprojection is smooth on its bounding box,
// and passes all other polygons to the quadtree.
#include "core/regrid/geometry_projector.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "core/error.hpp"
#include "core/geolocation.hpp"

namespace tessar::regrid {
namespace {

/// The relative deviation from an affine mapping up to which vertices are transformed directly.
constexpr double max_direct_deviation = 0.1;

/// Removes the rounding error of a coordinate that lies on a cell's centre or border, so that the
/// result does not depend on the grid's origin.
double snap_to_half_cell(double coordinate) {
  const double nearest = std::floor(2 * coordinate + 0.5) / 2;
  return std::abs(coordinate - nearest) < 1e-6 ? nearest : coordinate;
}

/// Applies `map` to `points`, unless it is empty, and gives NaN for those that `inverse` does not
/// restore: some projections fold the far side of the Earth, or points beyond it, onto the near
/// side. `periodicity` is that of the original points.
void transform_invertibly(std::span<Point> points, const PointMapper& map,
                          const PointMapper& inverse, const Periodicity& periodicity) {
  if (!map) return;
  const Ring originals(points.begin(), points.end());
  map(points);
  Ring round_trips(points.begin(), points.end());
  inverse(round_trips);
  // The limit, about 10 km, allows for datum shifts that are not exactly invertible.
  const double max_error = periodicity.is_geographic ? periodicity.period / 4000 : 1e4;
  for (auto [point, original, round_trip] : std::views::zip(points, originals, round_trips)) {
    const bool is_at_pole = std::abs(original.y) > periodicity.get_pole() - max_error;
    const double dx = is_at_pole ? 0 : periodicity.wrap_near(round_trip.x, original.x) - original.x;
    if (!(std::hypot(dx, round_trip.y - original.y) < max_error)) point = {NAN, NAN};
  }
}

void shift_points(std::span<Point> points, double shift) {
  for (Point& point : points) point.x += shift;
}

/// Extends `ring` from each edge along a pole to the edge of `extent`, where rows of cells are
/// centred on the pole and so reach beyond it.
void extend_beyond_poles(Ring& ring, const Bounds& extent, double pole) {
  if (extent.high.y <= pole && extent.low.y >= -pole) return;
  Ring extended;
  for (std::size_t i = 0; i < ring.size(); ++i) {
    const Point from = ring[i];
    const Point to = ring[(i + 1) % ring.size()];
    extended.push_back(from);
    if (from.y != to.y || std::abs(from.y) != pole) continue;
    const double y = from.y > 0 ? std::max(pole, extent.high.y) : std::min(-pole, extent.low.y);
    extended.insert(extended.end(), {{from.x, y}, {to.x, y}});
  }
  ring = std::move(extended);
}

/// Splits `line` at its middle vertex, or else at the middle of its only edge.
std::pair<Ring, Ring> split_line(Ring line) {
  if (line.size() == 2) line.insert(line.begin() + 1, Bounds::from_points(line).get_centre());
  const auto middle = line.begin() + std::ssize(line) / 2;
  return {{line.begin(), middle + 1}, {middle, line.end()}};
}

}  // namespace

GeometryProjector::GeometryProjector(const Grid& grid, const Window& area,
                                     Reprojection reprojection, RepeatedColumns repeated_columns)
    : transform_(grid, reprojection.grid_periodicity),
      reprojection_(std::move(reprojection)),
      area_(area) {
  if (grid.geolocation) {
    const bool has_axes = grid.geolocation->get_layout() == Geolocation::Layout::axes;
    regularity_ =
        has_axes ? CellQuadtree::Regularity::monotonic : CellQuadtree::Regularity::arbitrary;
  }
  const auto terms = grid.transform.value_or(Transform{}).coefficients;
  tolerance_ = 1e-4 * std::min(std::hypot(terms[1], terms[4]), std::hypot(terms[2], terms[5]));
  const double west = transform_.get_west();
  period_range_ = {{west, -HUGE_VAL}, {west + transform_.get_periodicity().period, HUGE_VAL}};
  if (repeated_columns == RepeatedColumns::covered) {
    period_range_ = period_range_.extend_to_cover(transform_.get_extent());
  } else if (const Index count = transform_.count_wrap_columns(); count > 0) {
    area_ = area.intersect_with({0, 0, {grid.shape.rows, count}});
  }
}

AffineFit GeometryProjector::fit_reprojection(const Bounds& bounds) const {
  return {bounds, [this](std::span<Point> points) { reproject_points(points); },
          transform_.get_periodicity(), 0};
}

void GeometryProjector::reproject_points(std::span<Point> points) const {
  transform_invertibly(points, reprojection_.to_grid_crs, reprojection_.to_layer_crs,
                       reprojection_.layer_periodicity);
}

bool GeometryProjector::try_reproject_paths(std::vector<Ring>& paths, bool are_closed,
                                            const AffineFit& fit) const {
  const Periodicity& periodicity = transform_.get_periodicity();
  Bounds image = fit.image_bounds.expand_by({2 * fit.deviation.x, 2 * fit.deviation.y});
  if (periodicity.period > 0) image = {{-HUGE_VAL, image.low.y}, {HUGE_VAL, image.high.y}};
  const double tolerance = image.has_overlap(transform_.get_extent())
                               ? tolerance_
                               : std::max(tolerance_, 1e-3 * fit.image_bounds.compute_diagonal());
  // The error of a chord grows with the square of its length. The factor 10 covers cubic terms.
  const double parts_across =
      std::min(1e6, std::sqrt(10 * std::hypot(fit.deviation.x, fit.deviation.y) / tolerance));
  const Point size = fit.domain.get_size();
  const auto count_parts = [&](Point a, Point b) {
    return parts_across * std::max(size.x > 0 ? std::abs(b.x - a.x) / size.x : 0,
                                   size.y > 0 ? std::abs(b.y - a.y) / size.y : 0);
  };
  std::vector<Ring> images;
  for (const Ring& path : paths) {
    const Ring dense = subdivide_edges(path, are_closed, count_parts);
    Ring& points = images.emplace_back(dense);
    reprojection_.to_grid_crs(points);
    for (auto [point, original] : std::views::zip(points, dense)) {
      if (std::isnan(point.x)) return false;
      point.x = periodicity.wrap_near(point.x, fit.map_point(original).x);
    }
  }
  paths = std::move(images);
  return true;
}

bool GeometryProjector::try_reproject_polygon(Polygon& polygon) const {
  if (regularity_ != CellQuadtree::Regularity::analytic) return false;
  if (!reprojection_.to_grid_crs) return true;
  // Rounding would open a gap between two parts that meet at the antimeridian.
  if (reprojection_.layer_periodicity.is_geographic && transform_.get_periodicity().period == 0 &&
      has_antimeridian_edge(polygon[0])) {
    return false;
  }
  const AffineFit fit = fit_reprojection(Bounds::from_points(polygon[0]));
  return fit.is_smooth(max_direct_deviation, tolerance_) && try_reproject_paths(polygon, true, fit);
}

std::vector<double> GeometryProjector::list_shifts(const Bounds& bounds) const {
  const double period = transform_.get_periodicity().period;
  if (period == 0) return {0};
  std::vector<double> shifts;
  for (Index count = std::llround(std::ceil((period_range_.low.x - bounds.high.x) / period));
       bounds.low.x + static_cast<double>(count) * period < period_range_.high.x; ++count) {
    shifts.push_back(static_cast<double>(count) * period);
  }
  return shifts;
}

void GeometryProjector::convert_to_cells(std::span<Point> points) const {
  for (Point& point : points) {
    const Point cell = transform_.to_cell_coordinates(point);
    point = {snap_to_half_cell(cell.x), snap_to_half_cell(cell.y)};
  }
}

void GeometryProjector::add_points(std::vector<Point> points, Geometry& result) const {
  if (points.empty()) return;
  reproject_points(points);
  for (const Point point : points) {
    if (std::isnan(point.x)) continue;
    for (const double shift : list_shifts({point, point})) {
      Point cell{point.x + shift, point.y};
      convert_to_cells({&cell, 1});
      // A pole on the grid's last border belongs to the last row.
      if (std::abs(point.y) == transform_.get_periodicity().get_pole() &&
          cell.y == static_cast<double>(area_.get_end_row())) {
        cell.y -= 0.5;
      }
      if (!std::isnan(cell.x)) result.points.push_back(cell);
    }
  }
}

void GeometryProjector::add_line(Ring line, Geometry& result) const {
  if (regularity_ != CellQuadtree::Regularity::analytic) {
    throw UsageError(
        "lines cannot be drawn on a grid with uneven or two-dimensional coordinates; buffer them, "
        "or warp the raster with {}",
        option_reference("like"));
  }
  const double diagonal = Bounds::from_points(line).compute_diagonal();
  std::vector<Ring> pending{std::move(line)};
  while (!pending.empty()) {
    std::vector<Ring> part{std::move(pending.back())};
    pending.pop_back();
    if (reprojection_.to_grid_crs) {
      const AffineFit fit = fit_reprojection(Bounds::from_points(part[0]));
      if (!fit.is_smooth(max_direct_deviation, tolerance_) ||
          !try_reproject_paths(part, false, fit)) {
        // Bisection ends at a seam, or in a region that the grid's CRS cannot represent.
        const double min_fraction = fit.image_bounds.empty() ? 1e-2 : 1e-9;
        if (part[0].size() > 1 && fit.domain.compute_diagonal() > min_fraction * diagonal) {
          auto [first, second] = split_line(std::move(part[0]));
          pending.push_back(std::move(first));
          pending.push_back(std::move(second));
        }
        continue;
      }
    }
    for (const double shift : list_shifts(Bounds::from_points(part[0]))) {
      shift_points(result.lines.emplace_back(part[0]), shift);
      convert_to_cells(result.lines.back());
    }
  }
}

void GeometryProjector::add_reprojected_polygon(Polygon polygon, Geometry& result) const {
  const auto add_polygon = [&](Polygon part) {
    for (Ring& ring : part) convert_to_cells(ring);
    if (!part.empty()) result.polygons.push_back(std::move(part));
  };
  if (transform_.get_periodicity().period == 0) return add_polygon(std::move(polygon));
  extend_beyond_poles(polygon[0], transform_.get_extent(), transform_.get_periodicity().get_pole());
  const Bounds bounds = Bounds::from_points(polygon[0]);
  for (const double shift : list_shifts(bounds)) {
    if (bounds.high.x + shift <= period_range_.low.x && bounds.get_size().x > 0) continue;
    Polygon copy = polygon;
    for (Ring& ring : copy) shift_points(ring, shift);
    add_polygon(clip_polygon(copy, period_range_));
  }
}

void GeometryProjector::add_by_quadtree(const std::vector<Polygon>& polygons, Geometry& result) {
  if (!quadtree_) {
    const auto to_layer = [transform = transform_,
                           mappers = reprojection_](std::span<Point> points) {
      const double pole = transform.get_periodicity().get_pole();
      for (Point& point : points) {
        point = transform.to_map_coordinates(point);
        point.y = std::clamp(point.y, -pole, pole);
      }
      transform_invertibly(points, mappers.to_layer_crs, mappers.to_grid_crs,
                           transform.get_periodicity());
    };
    quadtree_.emplace(area_, to_layer, reprojection_.layer_periodicity, regularity_);
  }
  CellQuadtree::Coverage coverage = quadtree_->intersect_polygons(polygons);
  Geometry vertices;
  for (const Polygon& polygon : polygons) add_points(polygon[0], vertices);
  const Bounds area = Bounds::from_window(area_);
  const auto inside_count =
      std::ranges::count_if(vertices.points, [&](Point p) { return area.contains_point(p); });
  const auto vertex_count = std::ranges::fold_left(
      polygons, Index{0}, [](Index sum, const Polygon& part) { return sum + std::ssize(part[0]); });
  // The estimate is not exactly 0 for polygons that lie entirely on the grid.
  const bool is_on_grid =
      inside_count >= vertex_count && coverage.outside_cell_count < 0.05 * coverage.cell_count;
  if (coverage.pieces.empty() && inside_count >= vertex_count) {
    // A polygon that is too thin to cover any sample keeps its vertices.
    for (const Point vertex : vertices.points) result.polygons.push_back({Ring(3, vertex)});
  } else if (!is_on_grid) {
    result.omitted_cell_count += coverage.outside_cell_count;
  }
  result.polygons.append_range(coverage.pieces | std::views::as_rvalue);
}

Geometry GeometryProjector::project_geometry(Geometry geometry) {
  Geometry result;
  std::vector<Polygon> remaining;
  for (Polygon& polygon : geometry.polygons) {
    if (try_reproject_polygon(polygon)) {
      add_reprojected_polygon(std::move(polygon), result);
    } else {
      remaining.push_back(std::move(polygon));
    }
  }
  if (!remaining.empty()) add_by_quadtree(remaining, result);
  for (Ring& line : geometry.lines) add_line(std::move(line), result);
  add_points(std::move(geometry.points), result);
  return result;
}

}  // namespace tessar::regrid
