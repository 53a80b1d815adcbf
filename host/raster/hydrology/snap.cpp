// Moves watershed outlets to nearby cells of high flow accumulation.
#include <cmath>
#include <map>

#include "core/error.hpp"
#include "raster/engine/tile_grid.hpp"
#include "raster/hydrology/domain.hpp"

namespace tessar::hydrology {
namespace {

using CellPosition = std::pair<Index, Index>;  ///< The row and the column.

/// Returns the nearest cell with the maximum `flow` within `radius` cells of `outlet`.
CellPosition find_max_flow(ScratchRaster& flow, CellPosition outlet, double radius) {
  const Window window =
      Window{outlet.first, outlet.second, {1, 1}}.expand_by(static_cast<Index>(radius));
  const std::string bytes = flow.read_cells(window);
  std::pair best{-HUGE_VAL, 0.0};
  CellPosition best_position = outlet;
  for (Index i = 0; i < window.shape.count_cells(); ++i) {
    const CellPosition position{window.row + i / window.shape.columns,
                                window.column + i % window.shape.columns};
    const double amount = flow.get_cell_type() == CellType::f32 ? to_value_span<float>(bytes)[i]
                                                                : to_value_span<double>(bytes)[i];
    const std::pair candidate{
        amount, -std::hypot(position.first - outlet.first, position.second - outlet.second)};
    if (std::isnan(amount) || -candidate.second > radius || candidate <= best) continue;
    best = candidate;
    best_position = position;
  }
  return best_position;
}

/// Returns a raster in which each outlet of the first operand has moved to the highest flow
/// accumulation, the second operand, within `radius` cells. All other cells are NaN.
template <class T>
std::shared_ptr<Source> snap_outlets(double radius, const GlobalOperationContext& context) {
  ScratchRaster& outlets = *context.operands[0];
  ScratchRaster& flow = *context.operands[1];
  const raster::TileGrid tiles(context.grid.shape);
  std::map<CellPosition, T> snapped;
  for (Index tile = 0; tile < tiles.get_tile_count(); ++tile) {
    const Window window = tiles.get_window(tile);
    const std::string bytes = outlets.read_cells(window);
    for (Index i = 0; i < window.shape.count_cells(); ++i) {
      const T value = to_value_span<T>(bytes)[i];
      if (std::isnan(value)) continue;
      context.progress.report_progress(0);
      const CellPosition position = find_max_flow(
          flow, {window.row + i / window.shape.columns, window.column + i % window.shape.columns},
          radius);
      if (const T other = snapped.emplace(position, value).first->second; other != value) {
        throw Error("the outlets {} and {} both snap to row {}, column {}; reduce snap", other,
                    value, position.first, position.second);
      }
    }
    context.memory.require_bytes(64.0 * static_cast<double>(snapped.size()),
                                 "the table of snapped outlets");
  }
  return raster::make_computed_layer(
      tiles.get_raster_shape(), {outlets.get_cell_type()},
      [snapped = std::move(snapped)](const Window& window, std::byte* bytes) {
        const std::span cells(reinterpret_cast<T*>(bytes), window.shape.count_cells());
        std::ranges::fill(cells, std::numeric_limits<T>::quiet_NaN());
        for (Index row = window.row; row < window.get_end_row(); ++row) {
          for (const auto& [position, value] :
               std::ranges::subrange(snapped.lower_bound({row, window.column}),
                                     snapped.lower_bound({row, window.get_end_column()}))) {
            cells[(row - window.row) * window.shape.columns + position.second - window.column] =
                value;
          }
        }
      });
}

}  // namespace

std::shared_ptr<Source> OutletSnap::compute_raster(const GlobalOperationContext& context) const {
  return raster::visit_floating_type(context.operands[0]->get_cell_type(),
                                     [&]<class T>(T) { return snap_outlets<T>(radius, context); });
}

}  // namespace tessar::hydrology
