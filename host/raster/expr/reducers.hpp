// Cell-by-cell reductions over layers. They skip NoData, and yield NoData where no layer is valid.
#pragma once

#include "raster/expr/value.hpp"

namespace tessar::expr::reduce {

/// Returns the number of valid layers in each cell, which is 0 rather than NoData if none is.
Value compute_count(Graph& graph, Values layers);

Value compute_sum(Graph& graph, Values layers);
Value compute_product(Graph& graph, Values layers);
Value compute_mean(Graph& graph, Values layers);
/// Returns each cell's variance over `layers`, with the divisor `count - ddof`.
Value compute_variance(Graph& graph, Values layers, double ddof);
Value compute_std(Graph& graph, Values layers, double ddof);
Value compute_min(Graph& graph, Values layers);
Value compute_max(Graph& graph, Values layers);

/// Returns the zero-based index of the smallest layer in each cell. The first layer wins a tie.
Value compute_argmin(Graph& graph, Values layers);
Value compute_argmax(Graph& graph, Values layers);

// The following reductions sort. Ranks start at 1, and the smallest value wins a tie.

Value compute_median(Graph& graph, Values layers);

/// Returns each cell's percentile (0 to 100) over `layers`, interpolated linearly as in NumPy.
Value compute_percentile(Graph& graph, Values layers, double percent);

Value select_nth_smallest(Graph& graph, Values layers, double rank);
Value select_nth_largest(Graph& graph, Values layers, double rank);
Value count_distinct(Graph& graph, Values layers);
/// Returns each cell's `rank`-th most frequent value among `layers`.
Value compute_majority(Graph& graph, Values layers, double rank);
/// Returns each cell's `rank`-th least frequent value among `layers`.
Value compute_minority(Graph& graph, Values layers, double rank);

/// Returns `cells` with the exceptions of `layers`, valid where any layer is valid.
Value make_reduction_result(Graph& graph, Values layers, InstructionId cells);

/// Returns a band that has the unit of all `layers`, or null if they have none in common.
const Band* find_common_unit(Values layers);

/// Returns the results of `operation` on each cell's series of `layers`, whose `type` it sets.
/// The results are floats within `range`. Throws a UsageError if a layer is complex.
std::vector<Value> apply_series(Graph& graph, SeriesOperation operation, Values layers,
                                ValueRange range);

/// Returns `layer` as `type`, with `filler` in its NoData cells.
InstructionId fill_nodata(Graph& graph, const Value& layer, CellType type, InstructionId filler);

}  // namespace tessar::expr::reduce
