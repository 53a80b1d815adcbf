// Splits windows until each spans at most a quarter of the Earth in the source's longitudes.
#include "io/gdal/warp_plan.hpp"

#include <algorithm>
#include <cmath>

namespace tessar::geo {
namespace {

/// Returns the bounding box on the source of the centres of a lattice of `shape` over `window`.
/// `columns` moves them near to the first valid one.
regrid::Bounds compute_source_bounds(GridTransformer& transformer, const Window& window,
                                     Shape shape, const regrid::Periodicity& columns) {
  const regrid::Bounds box = regrid::Bounds::from_window(window);
  const auto get_fraction = [](Index index, Index count) {
    return (static_cast<double>(index) + 0.5) / static_cast<double>(count);
  };
  std::vector<double> x;
  std::vector<double> y;
  for (Index i = 0; i < shape.count_cells(); ++i) {
    x.push_back(std::lerp(box.low.x, box.high.x, get_fraction(i % shape.columns, shape.columns)));
    y.push_back(std::lerp(box.low.y, box.high.y, get_fraction(i / shape.columns, shape.rows)));
  }
  transformer.to_source_cells(x, y);
  regrid::Bounds bounds;
  for (std::size_t i = 0; i < x.size(); ++i) {
    const Point cell{bounds.empty() ? x[i] : columns.wrap_near(x[i], bounds.get_centre().x), y[i]};
    bounds = bounds.extend_to_cover({cell, cell});
  }
  return bounds;
}

/// Appends the non-empty quarters of `window` to `windows`.
void append_quarters(const Window& window, std::vector<Window>& windows) {
  const Shape half{ceil_div(window.shape.rows, 2), ceil_div(window.shape.columns, 2)};
  for (const Index row : {window.row, window.row + half.rows}) {
    for (const Index column : {window.column, window.column + half.columns}) {
      const Window quarter = window.intersect_with({row, column, half});
      if (!quarter.empty()) windows.push_back(quarter);
    }
  }
}

}  // namespace

Index count_wrap_padding(const GridTransformer& transformer, const Grid& source) {
  const Index count = transformer.get_source_transform().count_wrap_columns();
  return source.shape.columns >= count ? count : 0;
}

std::vector<WarpPiece> plan_warp(GridTransformer& transformer, const Grid& source,
                                 const Window& window) {
  const regrid::Periodicity columns{transformer.get_source_transform().compute_period_columns()};
  if (columns.period == 0) return {{window}};
  const auto width = static_cast<double>(source.shape.columns);
  const bool is_global = count_wrap_padding(transformer, source) > 0;
  std::vector<WarpPiece> pieces;
  for (std::vector pending{window}; !pending.empty();) {
    const Window part = pending.back();
    pending.pop_back();
    const regrid::Bounds bounds = compute_source_bounds(transformer, part, {7, 7}, columns);
    if (bounds.get_size().x > columns.period / 4 && part.shape.count_cells() > 1) {
      append_quarters(part, pending);
      continue;
    }
    const double centre =
        bounds.empty() ? width / 2 : columns.wrap_near(bounds.get_centre().x, width / 2);
    pieces.push_back({part, centre});
    const double other = centre + std::copysign(columns.period, width / 2 - centre);
    if (!is_global && other > -columns.period / 4 && other < width + columns.period / 4) {
      pieces.push_back({part, other});
    }
  }
  return pieces;
}

}  // namespace tessar::geo
