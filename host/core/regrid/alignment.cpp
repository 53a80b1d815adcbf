// Implements the comparison of grids by their CRS, geotransform or control points.
#include "core/regrid/alignment.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/error.hpp"
#include "core/geolocation.hpp"
#include "core/regrid/longitude.hpp"

namespace tessar::regrid {
namespace {

bool are_points_near(Point a, Point b, double tolerance = grid_tolerance) {
  return std::abs(a.x - b.x) <= tolerance && std::abs(a.y - b.y) <= tolerance;
}

std::string format_size_mismatch(const Grid& a, const Grid& b) {
  return fmt::format("{} x {} cells against {} x {}", a.shape.columns, a.shape.rows,
                     b.shape.columns, b.shape.rows);
}

/// Compares two grids of which at least one has no geotransform.
GridAlignment compare_unrectified_grids(const Grid& grid, const Grid& reference) {
  if (grid.shape != reference.shape) return {{}, format_size_mismatch(grid, reference)};
  if (!grid.is_georeferenced() || !reference.is_georeferenced()) return {grid.get_full_extent()};
  if (grid.transform || reference.transform) {
    return {{},
            fmt::format("only one is on a map grid, and the other has {}",
                        describe_georeferencing(grid.transform ? reference : grid))};
  }
  if (grid.geolocation || reference.geolocation) {
    if (grid.geolocation && reference.geolocation &&
        grid.geolocation->has_same_centres(*reference.geolocation, grid.shape)) {
      return {grid.get_full_extent()};
    }
    return {{}, "their coordinate arrays differ"};
  }
  const auto are_equal = [](const ControlPoint& a, const ControlPoint& b) {
    const double size = std::max(std::abs(a.ground.x), std::abs(a.ground.y));
    return are_points_near(a.cell, b.cell) && are_points_near(a.ground, b.ground, 1e-9 * size);
  };
  if (!std::ranges::equal(grid.control_points, reference.control_points, are_equal)) {
    return {{}, "their control points differ"};
  }
  if (grid.control_points.empty() && grid.rpc != reference.rpc) return {{}, "their RPCs differ"};
  return {grid.get_full_extent()};
}

/// Rounds a cell coordinate to an integer. Throws a UsageError if it exceeds the range of int.
Index round_to_index(double position) {
  constexpr double max_index = std::numeric_limits<int>::max();
  if (!(std::abs(position) < max_index)) {
    throw UsageError("the area is more than {} cells from the grid's origin", max_index);
  }
  return std::llround(position);
}

/// Returns the geotransform of `grid`, moved by whole periods of longitude towards `reference`.
Transform move_towards_grid(const Grid& grid, const Grid& reference, const Periodicity& longitude) {
  const double centre = MapTransform(grid, longitude).get_extent().get_centre().x;
  const double target = MapTransform(reference, longitude).get_extent().get_centre().x;
  Transform transform = grid.transform.value_or(Transform{});
  if (longitude.period > 0 && std::abs(centre - target) > longitude.period / 2) {
    transform.coefficients[0] +=
        longitude.period * std::round((target - centre) / longitude.period);
  }
  return transform;
}

/// Returns whether `window` also overlaps `reference` one period of longitude away, where their
/// cells do not coincide.
bool has_misaligned_copy(const Window& window, const Grid& reference,
                         const Periodicity& longitude) {
  const MapTransform transform(reference, longitude);
  const double period_columns = transform.compute_period_columns();
  const Index span = std::max(window.get_end_column(), reference.shape.columns - window.column);
  return period_columns > 0 && transform.count_wrap_columns() == 0 &&
         static_cast<double>(span) > period_columns + 1;
}

}  // namespace

GridAlignment compare_grids(const Grid& grid, const Grid& reference) {
  if (grid.crs && reference.crs && !grid.crs->is_equivalent_to(*reference.crs)) {
    return {
        {},
        fmt::format("its CRS is {} against {}", grid.crs->get_name(), reference.crs->get_name())};
  }
  if (!grid.transform || !reference.transform) return compare_unrectified_grids(grid, reference);
  const auto longitude = Periodicity::from_crs((reference.crs ? reference : grid).crs.get());
  const Transform transform = move_towards_grid(grid, reference, longitude);
  const Transform& target = *reference.transform;
  const auto to_target = [&](Point cell) { return target.to_cell_coordinates(transform(cell)); };
  const Point corner = to_target({0, 0});
  const auto columns = static_cast<double>(grid.shape.columns);
  const auto rows = static_cast<double>(grid.shape.rows);
  if (!are_points_near(to_target({columns, 0}), {corner.x + columns, corner.y}) ||
      !are_points_near(to_target({0, rows}), {corner.x, corner.y + rows})) {
    if (transform.is_rotated() || target.is_rotated()) {
      return {{}, "its cells have another size or rotation"};
    }
    return {{},
            fmt::format("its cells are {:.9g} x {:.9g} against {:.9g} x {:.9g}",
                        transform.coefficients[1], transform.coefficients[5],
                        target.coefficients[1], target.coefficients[5])};
  }
  const std::string offset_text = fmt::format(
      "it starts {:.6g} columns and {:.6g} rows away, at ({:.10g}, {:.10g})", corner.x + 0.0,
      corner.y + 0.0, grid.transform->coefficients[0], transform.coefficients[3]);
  if (!are_points_near(corner, {std::round(corner.x), std::round(corner.y)})) {
    return {{}, offset_text};
  }
  const Window window{round_to_index(corner.y), round_to_index(corner.x), grid.shape};
  if (window.column != 0 && has_misaligned_copy(window, reference, longitude)) {
    return {{}, offset_text};
  }
  if (window.row != 0 || window.column != 0) return {window, offset_text};
  return {window, grid.shape == reference.shape ? "" : format_size_mismatch(grid, reference)};
}

Window compute_box_window(const Grid& grid, const std::array<double, 4>& box) {
  const MapTransform transform(grid);
  const Bounds& extent = transform.get_extent();
  if (grid.transform ? grid.transform->is_rotated() : !grid.geolocation || extent.empty()) {
    throw UsageError("{} needs a map grid that is not rotated{}", option_reference("projwin"),
                     grid.is_unrectified()
                         ? fmt::format(", but this one has {}", describe_georeferencing(grid))
                         : "");
  }
  const Periodicity& longitude = transform.get_periodicity();
  const double east = box[2] < box[0] ? box[2] + longitude.period : box[2];
  const Index wrap_count = transform.count_wrap_columns();
  const bool is_global = wrap_count > 0 && grid.shape.columns >= wrap_count;
  const double centre = (box[0] + east) / 2;
  const double shift = is_global || (box[0] < extent.high.x && east > extent.low.x)
                           ? 0
                           : longitude.wrap_near(centre, extent.get_centre().x) - centre;
  const Point a = transform.to_cell_coordinates({box[0] + shift, box[1]});
  const Point b = transform.to_cell_coordinates({east + shift, box[3]});
  const Index left = round_to_index(std::floor(std::min(a.x, b.x) + grid_tolerance));
  const Index top = round_to_index(std::floor(std::min(a.y, b.y) + grid_tolerance));
  return {top,
          left,
          {round_to_index(std::ceil(std::max(a.y, b.y) - grid_tolerance)) - top,
           round_to_index(std::ceil(std::max(a.x, b.x) - grid_tolerance)) - left}};
}

std::string_view describe_georeferencing(const Grid& grid) {
  if (!grid.geolocation) return "control points";
  return grid.geolocation->get_layout() == Geolocation::Layout::axes
             ? "uneven coordinates"
             : "two-dimensional coordinates";
}

}  // namespace tessar::regrid
