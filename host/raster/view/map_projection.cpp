#include "raster/view/map_projection.hpp"

#include <bit>
#include <cmath>

#include "core/error.hpp"
#include "core/regrid/sphere.hpp"

namespace tessar::view {
namespace {

constexpr double degree = regrid::radians_per_degree;

constexpr double max_latitude = 85.0511287798;  // The limit of Web Mercator.

/// Converts longitude and latitude to Web Mercator map coordinates, which run from 0 to 1.
Point to_mercator(Point point) {
  const double latitude = std::clamp(point.y, -max_latitude, max_latitude) * degree;
  return {point.x / 360 + 0.5, 0.5 - std::asinh(std::tan(latitude)) / (360 * degree)};
}

/// Returns the value of `key` in the default metadata domain, or `fallback`.
std::string get_metadata_item(const Metadata& metadata, const std::string& key,
                              const std::string& fallback) {
  const auto domain = metadata.find("");
  if (domain == metadata.end()) return fallback;
  const auto found = std::ranges::find_if(
      domain->second, [&](const std::string& line) { return line.starts_with(key + '='); });
  return found != domain->second.end() ? found->substr(key.size() + 1) : fallback;
}

Point lerp_points(Point a, Point b, double fraction) {
  return {a.x + (b.x - a.x) * fraction, a.y + (b.y - a.y) * fraction};
}

}  // namespace

Point invert_mercator(Point point) {
  return {(point.x - 0.5) * 360, std::atan(std::sinh((0.5 - point.y) * 360 * degree)) / degree};
}

MapProjection::MapProjection(Grid grid, const Window& area, const Metadata& metadata)
    : grid_(std::move(grid)) {
  is_mercator_ = grid_.is_georeferenced() && grid_.crs && try_use_mercator(area);
  if (!is_mercator_) set_raster_axes(area, metadata);
}

/// Positions `area` in Web Mercator. Returns false if the grid is polar or has no WGS 84 transform.
bool MapProjection::try_use_mercator(const Window& area) try {
  geographic_transform_.emplace(grid_);
  geo::Ring outline = geo::GeographicTransform(grid_.crop_to(area)).compute_outline();
  for (std::size_t i = 1; i < outline.size(); ++i) {
    outline[i].x = outline[i - 1].x + std::remainder(outline[i].x - outline[i - 1].x, 360);
  }
  const auto [south, north] = std::ranges::minmax(outline, {}, &Point::y);
  const bool polar =
      std::abs(outline.back().x - outline[0].x) > 180 || std::max(-south.y, north.y) > max_latitude;
  if (polar && north.y - south.y < 60 &&
      (!grid_.crs->get_metrics().is_geographic || south.y > 80 || north.y < -80)) {
    return false;
  }
  const auto [west, east] = std::ranges::minmax(outline, {}, &Point::x);
  bounds_ = {to_mercator({west.x, north.y}), to_mercator({east.x, south.y})};
  cells_across_ = std::sqrt(static_cast<double>(area.shape.count_cells()) /
                            (bounds_[1].x - bounds_[0].x) / (bounds_[1].y - bounds_[0].y));
  return std::isfinite(cells_across_);
} catch (const Error&) {
  geographic_transform_.reset();
  return false;
}

/// Fits `area` to the map without reprojection, and labels the axes from `metadata`.
void MapProjection::set_raster_axes(const Window& area, const Metadata& metadata) {
  const bool has_scale = grid_.transform && !grid_.transform->is_rotated();
  const Transform transform = has_scale ? *grid_.transform : Transform{};
  const auto columns = static_cast<double>(area.shape.columns);
  const auto rows = static_cast<double>(area.shape.rows);
  const std::string unit = !has_scale ? "" : grid_.crs ? grid_.crs->get_unit_name() : "map units";
  const std::array units{get_metadata_item(metadata, "X_UNIT", unit),
                         get_metadata_item(metadata, "Y_UNIT", unit)};
  // Axes with the same unit get the same scale, up to an aspect ratio of 16.
  const double true_aspect =
      units[0] == units[1]
          ? std::abs(columns * transform.coefficients[1] / rows / transform.coefficients[5])
          : 1;
  const double aspect = std::clamp(true_aspect, 1.0 / 16, 16.0);
  bounds_ = {Point{}, Point{std::min(1.0, aspect), std::min(1.0, 1 / aspect)}};
  const bool south_up = has_scale && transform.coefficients[5] > 0;
  map_to_cells_ = {{static_cast<double>(area.column), columns / bounds_[1].x, 0,
                    static_cast<double>(south_up ? area.get_end_row() : area.row), 0,
                    (south_up ? -rows : rows) / bounds_[1].y}};
  cells_across_ = std::min(columns / bounds_[1].x, rows / bounds_[1].y);
  const Point start = transform(map_to_cells_({0, 0}));
  const Point end = transform(map_to_cells_({1, 1}));
  const auto add_axis = [&](const std::string& name, const std::string& axis_unit, double from,
                            double to) {
    axes_.push_back({{"name", name}, {"unit", axis_unit}, {"start", from}, {"end", to}});
  };
  add_axis(get_metadata_item(metadata, "X_AXIS", has_scale ? "x" : "column"), units[0], start.x,
           end.x);
  add_axis(get_metadata_item(metadata, "Y_AXIS", has_scale ? "y" : "row"), units[1], start.y,
           end.y);
}

void MapProjection::to_cells(std::span<Point> points) const {
  for (Point& p : points) p = is_mercator_ ? invert_mercator(p) : map_to_cells_(p);
  if (!is_mercator_ || !geographic_transform_) return;
  for (Point& point : points) point.x = std::remainder(point.x, 360);
  geographic_transform_->to_cells(points);
}

void MapProjection::to_degrees(std::span<Point> points) const {
  if (!geographic_transform_) throw UsageError("this raster has no geographic location");
  for (Point& p : points) p = is_mercator_ ? invert_mercator(p) : map_to_cells_(p);
  if (!is_mercator_) geographic_transform_->to_degrees(points);
}

std::vector<Point> MapProjection::compute_tile_cells(int zoom, Index x, Index y) const {
  constexpr Index side = 16;
  constexpr Index blocks = tile_size / side;
  const auto get_pixel_centre = [&](Index column, Index row) {
    const double pixels = std::ldexp(tile_size, zoom);
    return Point{(static_cast<double>(x * tile_size + column) + 0.5) / pixels,
                 (static_cast<double>(y * tile_size + row) + 0.5) / pixels};
  };
  // Transforms the corners of 16 x 16 pixel blocks, and their centres to test the interpolation.
  std::vector<Point> knots;
  knots.reserve((blocks + 1) * (blocks + 1) + blocks * blocks);
  for (Index i = 0; i < (blocks + 1) * (blocks + 1); ++i) {
    knots.push_back(get_pixel_centre(i % (blocks + 1) * side, i / (blocks + 1) * side));
  }
  for (Index i = 0; i < blocks * blocks; ++i) {
    knots.push_back(get_pixel_centre(i % blocks * side + side / 2, i / blocks * side + side / 2));
  }
  to_cells(knots);
  const double tolerance = cells_across_ / std::ldexp(tile_size, zoom) / 8;

  std::vector<Point> cells(tile_size * tile_size);
  std::vector<Point> exact;
  for (Index block = 0; block < blocks * blocks; ++block) {
    const Point* top = &knots[block / blocks * (blocks + 1) + block % blocks];
    const Point* bottom = top + blocks + 1;
    const auto blend = [&](Index column, Index row) {
      const double down = static_cast<double>(row) / side;
      return lerp_points(lerp_points(top[0], bottom[0], down), lerp_points(top[1], bottom[1], down),
                         static_cast<double>(column) / side);
    };
    const Point centre = knots[(blocks + 1) * (blocks + 1) + block];
    const Point estimate = blend(side / 2, side / 2);
    const bool smooth = std::hypot(estimate.x - centre.x, estimate.y - centre.y) < tolerance;
    const Index left = block % blocks * side;
    const Index first_row = block / blocks * side;
    exact.clear();
    for (Index i = 0; !smooth && i < side * side; ++i) {
      exact.push_back(get_pixel_centre(left + i % side, first_row + i / side));
    }
    if (!smooth) to_cells(exact);
    for (Index i = 0; i < side * side; ++i) {
      cells[(first_row + i / side) * tile_size + left + i % side] =
          smooth ? blend(i % side, i / side) : exact[i];
    }
  }
  return cells;
}

Index MapProjection::get_overview_factor(int zoom) const {
  const double cells = std::clamp(cells_across_ / std::ldexp(tile_size, zoom), 1.0, 0x1p30);
  return static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(cells)));
}

runtime::Json MapProjection::to_json() const {
  int exact_zoom = 0;
  while (get_overview_factor(exact_zoom) > 1) ++exact_zoom;
  return {{"mercator", is_mercator_},
          {"on_earth", geographic_transform_.has_value()},
          {"bounds", {{bounds_[0].x, bounds_[0].y}, {bounds_[1].x, bounds_[1].y}}},
          {"exact_zoom", exact_zoom},
          {"axes", axes_}};
}

}  // namespace tessar::view
