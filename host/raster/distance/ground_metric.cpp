#include "raster/distance/ground_metric.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <numbers>
#include <string>

#include "core/error.hpp"
#include "core/regrid/longitude.hpp"
#include "core/regrid/sphere.hpp"
#include "core/text.hpp"
#include "io/gdal/geographic_transform.hpp"
#include "kernels/regions/distance_transform.hpp"
#include "raster/expr/functions.hpp"

namespace tessar::distance {
namespace {

using regrid::radians_per_degree;

/// The relative distortion up to which map distances count as ground distances.
constexpr double max_distortion = 0.01;

/// Returns the circle of `latitude`, in radians, on the ellipsoid of `crs`.
regions::Parallel make_parallel(double latitude, const Crs::Metrics& crs) {
  const double clamped = std::clamp(latitude, -std::numbers::pi / 2, std::numbers::pi / 2);
  const double e2 = crs.eccentricity * crs.eccentricity;
  const double sine = std::sin(clamped);
  const double normal = crs.radius / std::sqrt(1 - e2 * sine * sine);
  const double radius = normal * std::cos(clamped);
  const double height = normal * (1 - e2) * sine;
  return {radius, height, std::hypot(radius, height)};
}

/// Returns the metric of a grid whose rows have the latitudes `centres[i].y`. One unit of those is
/// `unit_size` radians, and `column_step` is in radians.
GroundMetric make_ellipsoid_metric(const std::vector<Point>& centres, double unit_size,
                                   double column_step, const Crs::Metrics& crs) {
  GroundMetric metric{{column_step, 0, 2 * std::numbers::pi / column_step}};
  for (const Point& centre : centres) {
    const auto [radius, height, centre_distance] = make_parallel(centre.y * unit_size, crs);
    metric.table.insert(metric.table.end(), {radius, height, centre_distance});
  }
  return metric;
}

/// Returns the (column, row) position of the first cell's centre in each row of `grid`.
std::vector<Point> list_row_centres(const Grid& grid) {
  std::vector<Point> centres(grid.shape.rows);
  for (double y = 0.5; Point& centre : centres) centre = {0.5, y++};
  return centres;
}

/// How a projection distorts a grid, as measured at a lattice of cells.
struct Distortion {
  double min_area_scale = HUGE_VAL;  ///< The square root of the ratio of ground area to map area.
  double max_area_error = 0;         ///< With `max_length_error`, relative to the map's measure.
  double max_length_error = 0;
  double max_anisotropy = 1;  ///< The ratio of the largest to the smallest scale at one point.
  double longitude_step = 0;  ///< The radians per column at the last sample.
  bool is_cylindrical = true;
};

/// Measures the distortion of the projected `grid`, whose cells measure `map_metric` on the map.
Distortion measure_distortion(const Grid& grid, const geo::GeographicTransform& transform,
                              const regions::PlanarMetric& map_metric, const Crs::Metrics& crs) {
  constexpr int interval_count = 8;
  std::vector<Point> points;
  for (int i = 0; i <= interval_count; ++i) {
    for (int j = 0; j <= interval_count; ++j) {
      const double x = static_cast<double>(grid.shape.columns - 1) * j / interval_count;
      const double y = static_cast<double>(grid.shape.rows - 1) * i / interval_count;
      points.insert(points.end(), {{x, y}, {x + 1, y}, {x, y + 1}});
    }
  }
  transform.to_degrees(points);
  // Returns the Earth-centred Cartesian vector from `a` to `b`, per `map_length`.
  const auto compute_step = [&](Point a, Point b, double map_length) {
    const regions::Parallel from = make_parallel(a.y * radians_per_degree, crs);
    const regions::Parallel to = make_parallel(b.y * radians_per_degree, crs);
    const double angle = (b.x - a.x) * radians_per_degree;
    return std::array{(to.radius * std::cos(angle) - from.radius) / map_length,
                      to.radius * std::sin(angle) / map_length,
                      (to.height - from.height) / map_length};
  };
  Distortion distortion;
  for (std::size_t i = 0; i < points.size(); i += 3) {
    const auto u = compute_step(points[i], points[i + 1], map_metric.column_step);
    const auto v = compute_step(points[i], points[i + 2], map_metric.row_step);
    const double area =
        std::hypot(u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]);
    const double step =
        std::abs(std::remainder(points[i + 1].x - points[i].x, 360)) * radians_per_degree;
    distortion.is_cylindrical =
        distortion.is_cylindrical && std::isfinite(area) &&
        std::abs(points[i + 1].y - points[i].y) * radians_per_degree < 1e-6 * step &&
        (i == 0 || std::abs(step / distortion.longitude_step - 1) < 1e-6);
    distortion.longitude_step = step;
    if (!std::isfinite(area)) continue;
    distortion.min_area_scale = std::min(distortion.min_area_scale, std::sqrt(area));
    distortion.max_area_error = std::max(distortion.max_area_error, std::abs(area - 1));
    const double width = std::hypot(u[0], u[1], u[2]);
    const double height = std::hypot(v[0], v[1], v[2]);
    distortion.max_length_error =
        std::max({distortion.max_length_error, std::abs(width - 1), std::abs(height - 1)});
    // This is the mean of the anisotropy and its reciprocal.
    const double mean = std::max(1.0, (width * width + height * height) / (2 * area));
    distortion.max_anisotropy =
        std::max(distortion.max_anisotropy, mean + std::sqrt(mean * mean - 1));
  }
  return distortion;
}

/// Returns the metric of the projected `grid`, whose cells measure `map_metric` on the map.
GroundMetric make_projected_metric(const Grid& grid, const regions::PlanarMetric& map_metric,
                                   const Crs::Metrics& crs) {
  GroundMetric metric{{map_metric.column_step, map_metric.row_step, 0}};
  std::optional<geo::GeographicTransform> transform;
  Distortion distortion;
  try {
    distortion = measure_distortion(grid, transform.emplace(grid), map_metric, crs);
  } catch (const Error&) {
    return metric;  // A local or planetary CRS has no longitudes and latitudes on the Earth.
  }
  if (distortion.is_cylindrical &&
      std::max(distortion.max_length_error, distortion.max_area_error) > max_distortion) {
    std::vector<Point> centres = list_row_centres(grid);
    transform->to_degrees(centres);
    return make_ellipsoid_metric(centres, radians_per_degree, distortion.longitude_step, crs);
  }
  if (distortion.max_anisotropy > 1.2) {
    throw UsageError(
        "this projection stretches one direction up to {:.1f} times as much as another, so its "
        "distances are not metres; choose another with {}, or give a buffer's radius in cells",
        distortion.max_anisotropy, option_reference("target-crs"));
  }
  // The factor allows for a smaller scale between the samples.
  if (distortion.max_area_error > max_distortion) {
    metric.min_scale = 0.9 * distortion.min_area_scale;
  }
  return metric;
}

}  // namespace

GroundMetric GroundMetric::make_for_grid(const Grid& grid) {
  expr::require_ground_units(grid);
  if (!grid.transform) return make_for_cells(grid);
  const Transform& transform = *grid.transform;
  const auto& t = transform.coefficients;
  const Crs::Metrics crs = grid.crs ? grid.crs->get_metrics() : Crs::Metrics{};
  const double width = std::hypot(t[1], t[4]);
  const double height = std::hypot(t[2], t[5]);
  if (crs.is_geographic
          ? transform.is_rotated()
          : !(std::abs(t[1] * t[2] + t[4] * t[5]) < max_distortion * width * height)) {
    throw UsageError("distances need a grid that is not {}; warp it with {}",
                     crs.is_geographic ? "rotated against the meridians" : "sheared",
                     option_reference("target-crs"));
  }
  if (crs.is_geographic) {
    std::vector<Point> centres = list_row_centres(grid);
    std::ranges::transform(centres, centres.begin(), transform);
    return make_ellipsoid_metric(centres, crs.unit_size, width * crs.unit_size, crs);
  }
  if (!grid.crs) return {{width, height, 0}};
  return make_projected_metric(grid, {width * crs.unit_size, height * crs.unit_size}, crs);
}

GroundMetric GroundMetric::make_for_cells(const Grid& grid) {
  return {{1, 1, static_cast<double>(regrid::MapTransform(grid).count_wrap_columns())}};
}

double GroundMetric::compute_distance(Index row, Index other_row, double column_gap) const {
  return regions::visit_metric(table.data(), [&](const auto& metric) {
    const auto target_row = static_cast<int>(other_row);
    return metric.compute_distance(static_cast<int>(row),
                                   {metric.compute_term(target_row, column_gap), target_row});
  });
}

std::optional<Shape> GroundMetric::find_window_radius(double distance, Shape shape) const {
  const double column_step = table[regions::column_step_index];
  double row_step = table[regions::row_step_index];
  double columns = distance / column_step;
  if (row_step == 0) {
    row_step = HUGE_VAL;
    for (Index row = 1; row < shape.rows; ++row) {
      row_step = std::min(row_step, compute_distance(row - 1, row, 0));
    }
    const double min_radius = std::min(table[regions::parallels_index],
                                       table[regions::parallels_index + 3 * (shape.rows - 1)]);
    columns = distance < 2 * min_radius ? 2 * std::asin(distance / (2 * min_radius)) / column_step
                                        : HUGE_VAL;
  }
  // The factor allows for rounding, and for arcs that are shorter than the sum of their parts.
  const auto to_radius = [](double cells, Index length) {
    return static_cast<Index>(std::fmin(cells * 1.001, static_cast<double>(length - 1)));
  };
  const Shape radius{to_radius(distance / row_step, shape.rows), to_radius(columns, shape.columns)};
  const double period = table[regions::period_index];
  const bool crosses_seam = period > 0 &&
                            period < static_cast<double>(shape.columns + radius.columns) + 0.5 &&
                            period < 2.0 * static_cast<double>(shape.columns - 1);
  return crosses_seam ? std::nullopt : std::optional(radius);
}

Length parse_length(std::string_view text) {
  // A value of 0 stands for cells.
  static const std::map<std::string, double> metres_per_unit{{"m", 1},
                                                             {"metre", 1},
                                                             {"meter", 1},
                                                             {"km", 1000},
                                                             {"kilometre", 1000},
                                                             {"kilometer", 1000},
                                                             {"ft", 0.3048},
                                                             {"foot", 0.3048},
                                                             {"feet", 0.3048},
                                                             {"mi", 1609.344},
                                                             {"mile", 1609.344},
                                                             {"cell", 0},
                                                             {"pixel", 0},
                                                             {"px", 0}};
  const auto trim_spaces = [](std::string_view part) {
    part.remove_prefix(std::min(part.size(), part.find_first_not_of(' ')));
    return part.substr(0, part.find_last_not_of(' ') + 1);
  };
  const std::string_view trimmed = trim_spaces(text);
  double number = 0;
  const auto [end, error] = std::from_chars(trimmed.begin(), trimmed.end(), number);
  std::string unit = to_lower_case(trim_spaces({end, trimmed.end()}));
  if (unit.size() > 3 && unit.ends_with('s')) unit.pop_back();
  const auto entry = metres_per_unit.find(unit);
  if (error != std::errc{} || entry == metres_per_unit.end()) {
    throw UsageError("'{}' is not a length; expected a number with the unit m, km, ft, mi or cells",
                     text);
  }
  return entry->second == 0 ? Length{number, true} : Length{number * entry->second, false};
}

}  // namespace tessar::distance
