// Ops on the window around each cell. Windows end at the raster's edge, and skip NoData.
#pragma once

#include "raster/expr/value.hpp"

namespace tessar::expr {

/// The cells that receive a window's result. The other cells keep their value.
enum class WindowTarget : std::uint8_t { data, all, nodata_cells };

/// Returns the cell that is `offset` away, or NoData outside the raster.
Value shift_value(Graph& graph, const Value& value, Offset offset);

/// Converts to floats with NaN for NoData, which is the cheapest form for reading neighbours.
Value to_filter_input(Graph& graph, const Value& value);

/// Converts `result` to the floating-point type in which the cells of `model` are filtered.
Value convert_like(Graph& graph, const Value& result, const Value& model);

/// Applies `filter` to a non-complex value, and sets `filter.type`. `range` bounds the results.
Value apply_filter(Graph& graph, const Value& value, Filter filter, ValueRange range);

/// Converts floats that are known to be integral and within `range` to integers.
Value to_integers(Graph& graph, const Value& value, const ValueRange& range);

/// Returns `result` in the cells that `target` selects, and `value` in the others.
Value restrict_to_target(Graph& graph, const Value& value, const Value& result,
                         WindowTarget target);

/// Computes a reduction or an order statistic of `window`. `parameter` is a variance's ddof or the
/// percentile. A variance is returned as float64.
Value compute_focal(Graph& graph, const Value& value, Filter::Kind kind,
                    const Neighbourhood& window, WindowTarget target, double parameter = 0);

/// Returns the mean of the valid cells in each block of `looks`, on a coarser grid.
Value apply_multilook(Graph& graph, const Value& value, Shape looks);

}  // namespace tessar::expr
