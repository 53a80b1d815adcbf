// Implements the transform to WGS 84 and the outline of a grid.
#include "io/gdal/geographic_transform.hpp"

#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "io/gdal/inputs.hpp"

namespace tessar::geo {
namespace {

/// Applies `map` to `points` in place. y is multiplied by `input_y_sign` before and by
/// `output_y_sign` after, because a coordinate grid's row is the negated map y.
void transform_points(const regrid::CoordinateMapper& map, std::span<Point> points,
                      double input_y_sign, double output_y_sign) {
  std::vector<double> x(points.size());
  std::vector<double> y(points.size());
  for (std::size_t i = 0; i < points.size(); ++i) {
    x[i] = points[i].x;
    y[i] = input_y_sign * points[i].y;
  }
  map(x, y);
  for (std::size_t i = 0; i < points.size(); ++i) points[i] = {x[i], output_y_sign * y[i]};
}

}  // namespace

Grid get_wgs84_grid() {
  static const auto crs = parse_crs("EPSG:4326");
  return make_coordinate_grid(crs);
}

Grid make_coordinate_grid(std::shared_ptr<const Crs> crs) {
  return {{1, 1}, Transform{{0, 1, 0, 0, 0, -1}}, std::move(crs)};
}

GeographicTransform::GeographicTransform(Grid grid) : grid_(std::move(grid)) {
  if (!grid_.is_georeferenced() || (!grid_.crs && grid_.rpc.empty())) {
    throw Error("{}", grid_.is_georeferenced()
                          ? "it has no CRS; set one with " + option_reference("crs")
                          : "the raster has no georeferencing");
  }
  to_degrees_ = make_coordinate_mapper(get_wgs84_grid(), grid_);
  to_cells_ = make_coordinate_mapper(grid_, get_wgs84_grid());
}

void GeographicTransform::to_degrees(std::span<Point> cells) const {
  transform_points(to_degrees_, cells, 1, -1);
}
void GeographicTransform::to_cells(std::span<Point> points) const {
  transform_points(to_cells_, points, -1, 1);
}
void GeographicTransform::transform_map_coordinates(std::span<Point> points) const {
  transform_points(to_degrees_, points, -1, -1);
}

Ring GeographicTransform::transform_invertible_points(const Ring& cells) const {
  Ring points = cells;
  to_degrees(points);
  Ring round_trip = points;
  if (!grid_.is_unrectified()) to_cells(round_trip);
  Ring valid_points;
  for (std::size_t i = 0; i < cells.size(); ++i) {
    // The left and right edges of a global raster are the same meridian.
    const double column_error =
        std::remainder(round_trip[i].x - cells[i].x, static_cast<double>(grid_.shape.columns));
    const bool is_invertible =
        grid_.is_unrectified() || std::hypot(column_error, round_trip[i].y - cells[i].y) < 0.25;
    if (is_invertible && std::abs(points[i].y) <= 90) valid_points.push_back(points[i]);
  }
  return valid_points;
}

Ring GeographicTransform::compute_outline() const {
  constexpr int steps = 32;
  const auto cell = [&](int across, int down) {
    return Point{static_cast<double>(grid_.shape.columns) * across / steps,
                 static_cast<double>(grid_.shape.rows) * down / steps};
  };
  Ring cells(std::size_t{4} * steps);
  for (int i = 0; i < steps; ++i) {
    cells[i] = cell(i, 0);
    cells[steps + i] = cell(steps, i);
    cells[2 * steps + i] = cell(steps - i, steps);
    cells[3 * steps + i] = cell(0, steps - i);
  }
  Ring ring = transform_invertible_points(cells);
  const bool may_be_folded =
      grid_.geolocation && regrid::Bounds::from_points(ring).get_size().y > 100;
  if (ring.size() == cells.size() && !may_be_folded) return ring;

  // Part of the grid lies outside the Earth, or its border may fold over a pole, as that of a
  // global ocean model does. The outline is then the bounding box of the valid samples, with a
  // margin for the area between samples.
  for (int i = 0; i < steps * steps; ++i) cells.push_back(cell(i % steps, i / steps));
  const Ring points = transform_invertible_points(cells);
  if (points.empty()) {
    throw Error("no cell can be transformed to longitude and latitude; check the CRS");
  }
  const auto [west, east] = std::ranges::minmax(points, {}, &Point::x);
  const auto [south, north] = std::ranges::minmax(points, {}, &Point::y);
  const double margin = std::max(east.x - west.x, north.y - south.y) / 8;
  const double width = std::min(360.0, east.x - west.x + 2 * margin);
  Ring box(8);
  for (int i = 0; i < 4; ++i) {
    box[i] = {west.x - margin + width * i / 3, std::max(-90.0, south.y - margin)};
    box[7 - i] = {box[i].x, std::min(90.0, north.y + margin)};
  }
  return box;
}

}  // namespace tessar::geo
