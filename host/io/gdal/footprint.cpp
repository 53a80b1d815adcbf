// Computes the window that a raster occupies on another grid.
#include <algorithm>
#include <cmath>
#include <vector>

#include "core/error.hpp"
#include "core/regrid/alignment.hpp"
#include "io/gdal/grid_transformer.hpp"
#include "io/gdal/inputs.hpp"

namespace tessar::geo {
namespace {

/// Returns the bounding box on the target of a lattice over a source of `shape` cells. Where the
/// target's columns repeat, the box is continuous across the seam.
regrid::Bounds compute_lattice_bounds(GridTransformer& transformer, Shape shape,
                                      const regrid::Periodicity& columns) {
  constexpr int steps = 32;
  regrid::Bounds bounds;
  double row_start = NAN;
  for (int down = 0; down <= steps; ++down) {
    std::vector<double> x(steps + 1);
    std::vector<double> y(x.size(), static_cast<double>(shape.rows) * down / steps);
    for (int i = 0; i <= steps; ++i) x[i] = static_cast<double>(shape.columns) * i / steps;
    transformer.to_target_cells(x, y);
    double previous = row_start;
    bool is_first = true;
    for (std::size_t i = 0; i < x.size(); ++i) {
      if (!(std::abs(x[i]) + std::abs(y[i]) < 2e9)) continue;
      previous = std::isnan(previous) ? x[i] : columns.wrap_near(x[i], previous);
      if (is_first) row_start = previous;
      is_first = false;
      bounds = bounds.extend_to_cover({{previous, y[i]}, {previous, y[i]}});
    }
  }
  return bounds;
}

/// Returns `bounds` extended to each pole of a geographic target that a source of `shape` cells
/// contains.
regrid::Bounds extend_to_poles(regrid::Bounds bounds, GridTransformer& transformer, Shape shape) {
  const regrid::MapTransform& target = transformer.get_target_transform();
  const double period_columns = target.compute_period_columns();
  if (!target.get_periodicity().is_geographic || period_columns == 0) return bounds;
  const regrid::Bounds interior =
      regrid::Bounds::from_window({0, 0, shape}).expand_by({-0.51, -0.51});
  for (const double sign : {-1, 1}) {
    const Point pole = target.to_cell_coordinates({0, sign * target.get_periodicity().get_pole()});
    Point cell = pole;
    transformer.to_source_cells({&cell.x, 1}, {&cell.y, 1});
    if (!interior.contains_point(cell)) continue;
    bounds =
        bounds.extend_to_cover({{bounds.low.x, pole.y}, {bounds.low.x + period_columns, pole.y}});
  }
  return bounds;
}

}  // namespace

Window compute_footprint(const Grid& source_grid, const Grid& grid) {
  GridTransformer transformer(source_grid, grid);
  const regrid::Periodicity columns{transformer.get_target_transform().compute_period_columns()};
  regrid::Bounds bounds = compute_lattice_bounds(transformer, source_grid.shape, columns);
  if (bounds.empty()) throw Error("an input cannot be transformed to the grid's CRS");
  bounds = extend_to_poles(bounds, transformer, source_grid.shape);
  if (columns.period > 0) {
    const double middle = static_cast<double>(grid.shape.columns) / 2;
    const double width = std::min(bounds.get_size().x, columns.period);
    const double centre =
        width < columns.period ? columns.wrap_near(bounds.get_centre().x, middle) : middle;
    bounds.low.x = centre - width / 2;
    bounds.high.x = centre + width / 2;
  }
  const auto round_down = [](double position) {
    return static_cast<Index>(std::floor(position + regrid::grid_tolerance));
  };
  const Index row = round_down(bounds.low.y);
  const Index column = round_down(bounds.low.x);
  return {row, column, {-round_down(-bounds.high.y) - row, -round_down(-bounds.high.x) - column}};
}

}  // namespace tessar::geo
