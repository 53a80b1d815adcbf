// Combines GDAL's image transformer with geolocations and the wrapping of longitudes.
#include "io/gdal/grid_transformer.hpp"

#include <gdal_alg.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <ranges>
#include <utility>
#include <vector>

#include "io/gdal/dataset_properties.hpp"
#include "io/gdal/geographic_transform.hpp"
#include "io/gdal/reprojection.hpp"

namespace tessar::geo {
namespace {

bool is_coordinate_grid(const Grid& grid) {
  const Grid expected = make_coordinate_grid(nullptr);
  return grid.shape == expected.shape && grid.transform && expected.transform &&
         grid.transform->coefficients == expected.transform->coefficients;
}

Grid assume_crs(Grid grid, const Grid& other) {
  if (!grid.crs) grid.crs = other.crs;
  return grid;
}

/// Makes the longitudes of `points` continuous if they lie on both sides of the antimeridian.
void unwrap_control_points(std::vector<ControlPoint>& points,
                           const regrid::Periodicity& longitude) {
  const auto get_width = [](const std::vector<ControlPoint>& list) {
    const auto [west, east] = std::ranges::minmax(
        list | std::views::transform([](const ControlPoint& point) { return point.ground.x; }));
    return east - west;
  };
  std::vector<ControlPoint> unwrapped = points;
  for (ControlPoint& point : unwrapped) {
    point.ground.x = longitude.wrap_near(point.ground.x, points[0].ground.x);
  }
  if (get_width(unwrapped) < get_width(points) / 2 - 1e-9) points = std::move(unwrapped);
}

}  // namespace

GridTransformer::Endpoint::Endpoint(Grid endpoint_grid)
    : grid(std::move(endpoint_grid)),
      periodicity(is_coordinate_grid(grid) ? regrid::Periodicity{}
                                           : find_periodicity(grid.crs.get())),
      transform(grid, periodicity),
      uses_spline(periodicity.period > 0 && !grid.control_points.empty()) {
  if (uses_spline) unwrap_control_points(grid.control_points, periodicity);
  proxy = uses_spline || grid.geolocation ? make_coordinate_grid(grid.crs) : grid;
}

void GridTransformer::Endpoint::convert_to_proxy(std::span<double> x, std::span<double> y) {
  if (uses_spline) apply_gdal_transformer(splines, grid, proxy, false, x, y);
  for (std::size_t i = 0; grid.geolocation && i < x.size(); ++i) {
    const Point point = transform.to_map_coordinates({x[i], y[i]});
    x[i] = point.x;
    y[i] = -point.y;
  }
}

void GridTransformer::Endpoint::convert_from_proxy(std::span<double> x, std::span<double> y) {
  if (uses_spline) {
    const double centre =
        std::midpoint(grid.control_points.front().ground.x, grid.control_points.back().ground.x);
    for (double& longitude : x) longitude = periodicity.wrap_near(longitude, centre);
    return apply_gdal_transformer(splines, grid, proxy, true, x, y);
  }
  if (!grid.geolocation && transform.get_periodicity().period == 0) return;
  const regrid::Bounds extent = regrid::Bounds::from_window(grid.get_full_extent());
  for (auto [column, row] : std::views::zip(x, y)) {
    const bool is_inside = extent.contains_point({column, row}) && column < extent.high.x - 1e-8;
    if (!grid.geolocation && is_inside) continue;
    const Point cell = transform.locate_point(
        grid.geolocation ? Point{column, -row} : transform.to_map_coordinates({column, row}));
    column = cell.x;
    row = cell.y;
  }
}

void GridTransformer::apply_gdal_transformer(Pool<GdalTransformer>& pool, const Grid& from,
                                             const Grid& to, bool is_inverse, std::span<double> x,
                                             std::span<double> y) {
  const GdalErrorScope errors;
  const auto transformer = pool.acquire_object([&] {
    const Dataset from_dataset = create_memory_dataset(from.shape);
    const Dataset to_dataset = create_memory_dataset(to.shape);
    apply_grid(from, *from_dataset);
    apply_grid(to, *to_dataset);
    // A thin-plate spline passes through the control points, whereas a polynomial fits a swath
    // poorly.
    CPLStringList options;
    if (!from.control_points.empty()) options.SetNameValue("SRC_METHOD", "GCP_TPS");
    if (!to.control_points.empty()) options.SetNameValue("DST_METHOD", "GCP_TPS");
    GdalTransformer created(
        GDALCreateGenImgProjTransformer2(from_dataset.get(), to_dataset.get(), options.List()),
        GDALDestroyGenImgProjTransformer);
    errors.check_status(created != nullptr, "cannot warp the raster", ErrorKind::general);
    return created;
  });
  if (x.empty()) return;
  std::vector<double> z(x.size());
  std::vector<int> succeeded(x.size());
  GDALGenImgProjTransform(transformer->get(), is_inverse ? TRUE : FALSE, static_cast<int>(x.size()),
                          x.data(), y.data(), z.data(), succeeded.data());
  for (std::size_t i = 0; i < x.size(); ++i) {
    if (succeeded[i] == 0) x[i] = y[i] = std::nan("");
  }
}

GridTransformer::GridTransformer(Grid source, Grid target)
    : source_(assume_crs(std::move(source), target)), target_(std::move(target)) {
  to_source_cells({}, {});  // Reports an invalid transformation now, not on a read.
}

void GridTransformer::to_source_cells(std::span<double> x, std::span<double> y) {
  target_.convert_to_proxy(x, y);
  apply_gdal_transformer(transformers_, source_.proxy, target_.proxy, true, x, y);
  source_.convert_from_proxy(x, y);
}

void GridTransformer::to_target_cells(std::span<double> x, std::span<double> y) {
  source_.convert_to_proxy(x, y);
  apply_gdal_transformer(transformers_, source_.proxy, target_.proxy, false, x, y);
  target_.convert_from_proxy(x, y);
}

std::vector<Point> GridTransformer::list_overlap_samples() {
  constexpr int side = 9;
  std::vector<Point> samples;
  for (const bool is_on_target : {true, false}) {
    const Shape shape = (is_on_target ? target_ : source_).grid.shape;
    const Shape other = (is_on_target ? source_ : target_).grid.shape;
    const auto get_position = [](int index, Index size) {
      return std::floor((index + 0.5) / side * static_cast<double>(size));
    };
    for (int i = 0; i < side * side; ++i) {
      const Point point{get_position(i % side, shape.columns), get_position(i / side, shape.rows)};
      Point image = point;
      is_on_target ? to_source_cells({&image.x, 1}, {&image.y, 1})
                   : to_target_cells({&image.x, 1}, {&image.y, 1});
      if (regrid::Bounds::from_window({0, 0, other}).contains_point(image)) {
        samples.push_back(is_on_target ? point : image);
      }
    }
    if (!samples.empty()) return samples;
  }
  return {regrid::Bounds::from_window(target_.grid.get_full_extent()).get_centre()};
}

Point GridTransformer::estimate_scale() {
  const regrid::Periodicity source_columns{source_.transform.compute_period_columns()};
  std::array<std::vector<double>, 2> scales;
  for (const auto [column, row] : list_overlap_samples()) {
    std::array x{column, column + 1, column};
    std::array y{row, row, row + 1};
    to_source_cells(x, y);
    const double across = std::hypot(source_columns.wrap_near(x[1] - x[0], 0),
                                     source_columns.wrap_near(x[2] - x[0], 0));
    const double down = std::hypot(y[1] - y[0], y[2] - y[0]);
    if (!std::isnormal(across) || !std::isnormal(down)) continue;
    scales[0].push_back(1 / across);
    scales[1].push_back(1 / down);
  }
  if (scales[0].empty()) return {1, 1};
  std::ranges::for_each(scales, std::ranges::sort);
  return {scales[0][scales[0].size() / 2], scales[1][scales[1].size() / 2]};
}

}  // namespace tessar::geo
