// Exact sums, minima and maxima of 64-bit integers, from reductions that work in float64.
#pragma once

#include <functional>

#include "raster/expr/value.hpp"

namespace tessar::expr {

/// Reduces integer layers, over the entire area or over zones. It is exact up to 2^53.
using IntegerReducer = std::function<Value(Values)>;

/// Returns whether `layers` are integers whose magnitude can exceed `limit`.
bool has_integers_beyond(const Graph& graph, Values layers, ScalarValue limit);

/// Returns the exact minimum or maximum of `layers`. `reduce` finds that of the upper 32 bits, and
/// then that of the lower bits among the cells that have those upper bits.
Value compute_exact_extremum(Graph& graph, Values layers, const IntegerReducer& reduce);

/// Returns the exact sum of `layers`, which have `cell_count` cells each. `reduce` sums groups of
/// bits that are narrow enough for their sums to be exact. Beyond 64 bits the sum overflows.
Value compute_exact_sum(Graph& graph, Values layers, Index cell_count,
                        const IntegerReducer& reduce);

/// Flags the cells of `value` that float64 cannot tell from their neighbours as integer overflows.
Value require_exact_in_float64(Graph& graph, Value value);

}  // namespace tessar::expr
