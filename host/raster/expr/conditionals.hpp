// Ops that select among values, so that only the selected value needs to be valid.
#pragma once

#include "raster/expr/value.hpp"

namespace tessar::expr {

/// Returns `a` where `condition` is nonzero, `b` where it is zero, and NoData where it is NoData.
Value select_where(Graph& graph, const Value& condition, const Value& a, const Value& b);

/// Returns, in each cell, the first of `values` that is valid.
Value select_first_valid(Graph& graph, Values values);

/// Returns an always valid boolean: true where both values are NoData, or both are valid and equal.
Value match_values(Graph& graph, const Value& a, const Value& b);

/// Returns `layers[index]` in each cell, or NoData where the index is out of range.
Value select_by_index(Graph& graph, Values layers, const Value& index);

}  // namespace tessar::expr
