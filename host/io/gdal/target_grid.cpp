// Chooses the cell size and the extent of a target grid by sampling the source on it.
#include "io/gdal/target_grid.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <numbers>
#include <vector>

#include "core/error.hpp"
#include "core/regrid/alignment.hpp"
#include "io/gdal/dataset_properties.hpp"
#include "io/gdal/geographic_transform.hpp"
#include "io/gdal/grid_transformer.hpp"
#include "io/gdal/reprojection.hpp"

namespace tessar::geo {
namespace {

/// A cell of a source, measured in another CRS.
struct ProjectedCell {
  double size = 0;  ///< The side of a square with the same diagonal, in the CRS's unit.
  Point centre;
};

/// Returns the cell of median size in `crs` among a lattice of cells of `source`.
ProjectedCell find_median_cell(const Grid& source, const std::shared_ptr<const Crs>& crs) {
  constexpr int side = 7;
  GridTransformer transformer(source, make_coordinate_grid(crs));
  const regrid::Periodicity longitude = find_periodicity(crs.get());
  const auto get_position = [](int index, Index size) {
    return (index + 0.5) / side * static_cast<double>(size - 1);
  };
  std::vector<ProjectedCell> cells;
  for (int i = 0; i < side * side; ++i) {
    const double column = get_position(i % side, source.shape.columns);
    const double row = get_position(i / side, source.shape.rows);
    std::array x{column, column + 1, column};
    std::array y{row, row, row + 1};
    transformer.to_target_cells(x, y);
    const double diagonal =
        std::hypot(std::hypot(longitude.wrap_near(x[1] - x[0], 0), y[1] - y[0]),
                   std::hypot(longitude.wrap_near(x[2] - x[0], 0), y[2] - y[0]));
    if (std::isnormal(diagonal)) cells.push_back({diagonal / std::numbers::sqrt2, {x[0], -y[0]}});
  }
  if (cells.empty()) throw Error("no cell can be transformed to the target CRS");
  std::ranges::sort(cells, {}, &ProjectedCell::size);
  return cells[cells.size() / 2];
}

/// Returns the CRS that `options` name, or else that of the georeferencing of `source`.
std::shared_ptr<const Crs> choose_target_crs(const Grid& source, const TargetGridOptions& options) {
  if (!source.is_georeferenced()) {
    throw UsageError("a raster without georeferencing cannot be warped onto a target grid");
  }
  const bool uses_rpc = !source.transform && source.control_points.empty() && !source.geolocation;
  if (options.crs.empty()) return uses_rpc ? get_wgs84_grid().crs : source.crs;
  if (!source.crs && !uses_rpc) {
    throw UsageError("it has no CRS to transform from; give {}",
                     option_reference("input", "NAME:crs=CRS"));
  }
  return add_error_context(option_reference("target-crs"), [&] { return parse_crs(options.crs); });
}

/// Returns a round cell size near `estimate`: that of `source` if it is within 1%, and otherwise
/// `estimate` to three significant digits.
double round_cell_size(double estimate, const Grid& source) {
  const double width = source.transform ? std::abs(source.transform->coefficients[1]) : 0;
  return std::abs(width / estimate - 1) < 0.01 ? width : std::stod(fmt::format("{:.3g}", estimate));
}

/// Returns `count` rounded to a number of rows or columns, which is at least 1.
Index round_cell_count(double count) {
  constexpr double max_count = std::numeric_limits<int>::max();
  if (count > max_count) {
    throw UsageError("the target grid has {:.0f} cells along one side, and the limit is {}; {}",
                     count, max_count, "give a larger " + option_reference("resolution"));
  }
  return std::max<Index>(1, std::llround(count));
}

/// Returns the grid of `bounds` in `crs`, with cells of `size`. If `is_size_exact` is false, the
/// cells are stretched to fill `bounds`; otherwise the eastern and southern edges move.
Grid make_bounded_grid(const std::array<double, 4>& bounds, const std::shared_ptr<const Crs>& crs,
                       Point size, bool is_size_exact) {
  const auto [west, south, east, north] = bounds;
  const regrid::Periodicity longitude = find_periodicity(crs.get());
  const Point extent{east - west + (east < west ? longitude.period : 0), north - south};
  const std::string reference = option_reference("bounds", fmt::to_string(fmt::join(bounds, ",")));
  if (extent.x <= 0 || extent.y <= 0) {
    throw UsageError("{}: expected west, south, east and north, in that order", reference);
  }
  if (std::max(-south, north) > longitude.get_pole() + size.y ||
      (is_size_exact && (extent.x < size.x / 2 || extent.y < size.y / 2))) {
    throw UsageError("{} does not fit cells of {:.6g} x {:.6g} {}; give both in the target CRS",
                     reference, size.x, size.y, crs ? crs->get_unit_name() : "units");
  }
  const Shape shape{round_cell_count(extent.y / size.y), round_cell_count(extent.x / size.x)};
  if (!is_size_exact) {
    size = {extent.x / static_cast<double>(shape.columns),
            extent.y / static_cast<double>(shape.rows)};
  }
  return {shape, Transform{{west, size.x, 0, north, 0, -size.y}}, crs};
}

/// Returns the grid in `crs` that covers `source` with cells of `size`, whose borders are at
/// multiples of `size`. A grid of all longitudes is centred on `centre`.
Grid make_aligned_grid(const Grid& source, const std::shared_ptr<const Crs>& crs, Point size,
                       Point centre) {
  const auto make_grid = [&](const Window& window) {
    const double west = std::round(centre.x / size.x) + static_cast<double>(window.column - 1);
    const double north = std::round(centre.y / size.y) - static_cast<double>(window.row);
    return Grid{window.shape, Transform{{west * size.x, size.x, 0, north * size.y, 0, -size.y}},
                crs};
  };
  return make_grid(compute_covering_window(source, make_grid({0, 0, {1, 2}})));
}

/// Returns the area of use of `crs` as a grid of one cell in WGS 84, if it has one.
std::optional<Grid> find_area_of_use(const Crs& crs) {
  const GdalErrorScope errors;
  double west = 0;
  double south = 0;
  double east = 0;
  double north = 0;
  if (!to_spatial_reference(crs).GetAreaOfUse(&west, &south, &east, &north, nullptr) ||
      west < -180) {
    return std::nullopt;
  }
  const double width = east - west + (east < west ? 360 : 0);
  return Grid{{1, 1}, Transform{{west, width, 0, north, 0, south - north}}, get_wgs84_grid().crs};
}

}  // namespace

double compute_period_columns(const Grid& grid) {
  return regrid::MapTransform(grid, find_periodicity(grid.crs.get())).compute_period_columns();
}

Window compute_covering_window(const Grid& source, const Grid& grid) {
  Window window = compute_footprint(source, grid);
  const Transform transform = grid.transform.value_or(Transform{});
  if (const double period = compute_period_columns(grid); period > 0) {
    window.shape.columns = std::min(window.shape.columns,
                                    static_cast<Index>(std::ceil(period - regrid::grid_tolerance)));
  }
  if (const auto longitude = regrid::Periodicity::from_crs(grid.crs.get());
      longitude.is_geographic) {
    const double top = transform.to_cell_coordinates({0, longitude.get_pole()}).y;
    const double bottom = transform.to_cell_coordinates({0, -longitude.get_pole()}).y;
    const auto first = static_cast<Index>(std::floor(top + regrid::grid_tolerance));
    const auto end = static_cast<Index>(std::ceil(bottom - regrid::grid_tolerance));
    return window.intersect_with({first, window.column, {end - first, window.shape.columns}});
  }
  if (!grid.crs) return window;
  const double diagonal =
      std::hypot(source.shape.rows, source.shape.columns) * find_median_cell(source, grid.crs).size;
  const double extent =
      std::max(static_cast<double>(window.shape.columns - 2) * transform.coefficients[1],
               static_cast<double>(window.shape.rows - 2) * -transform.coefficients[5]);
  if (extent <= 3 * diagonal) return window;
  const std::optional<Grid> area = find_area_of_use(*grid.crs);
  window = area ? window.intersect_with(compute_footprint(*area, grid)) : Window{};
  if (window.empty()) {
    throw UsageError("it has no bounded extent in the target CRS; give {}",
                     option_reference("bounds"));
  }
  return window;
}

Grid make_target_grid(const Grid& source, const TargetGridOptions& options) {
  const std::shared_ptr<const Crs> crs = choose_target_crs(source, options);
  const Transform transform = source.transform.value_or(Transform{});
  const bool keeps_axes =
      source.transform && !transform.is_rotated() && (!crs || crs->is_equivalent_to(*source.crs));
  ProjectedCell cell;
  Point size{transform.coefficients[1], -transform.coefficients[5]};
  if (keeps_axes) {
    if (!options.resolution && !options.bounds && size.x > 0 && size.y > 0) return source;
    size = {std::abs(size.x), std::abs(size.y)};
    cell.centre = regrid::MapTransform(source).get_extent().get_centre();
  } else if (!options.resolution || !options.bounds) {
    cell = find_median_cell(source, crs);
    if (find_periodicity(crs.get()).period > 0) cell.centre.x = 0;
    size.x = size.y = round_cell_size(cell.size, source);
  }
  if (options.bounds) {
    return make_bounded_grid(*options.bounds, crs, options.resolution.value_or(size),
                             options.resolution.has_value());
  }
  const Point resolution = options.resolution.value_or(size);
  // Degrees that are mistaken for metres give about 100,000 times too many cells along each side.
  const double source_cells = std::hypot(source.shape.rows, source.shape.columns);
  if (resolution.x < size.x / 2000 && source_cells * size.x / resolution.x > 1e5) {
    throw UsageError("{} is in {}, in which the input's cells measure {:.6g}; give {} for a part",
                     option_reference("resolution", fmt::to_string(resolution.x)),
                     crs ? crs->get_unit_name() : "map units", size.x, option_reference("bounds"));
  }
  return make_aligned_grid(source, crs, resolution, cell.centre);
}

}  // namespace tessar::geo
