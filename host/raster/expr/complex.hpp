// Lowers complex arithmetic to pairs of floats. The back ends only load and store complex cells.
#pragma once

#include "raster/expr/value.hpp"

namespace tessar::expr {

/// Returns the real part of `value`, which is NoData wherever the complex cell is.
Value get_real_part(Graph& graph, const Value& value);
/// Returns the imaginary part of `value`, or 0 if it is real. NoData cells remain NoData.
Value get_imaginary_part(Graph& graph, const Value& value);

Value make_complex(Graph& graph, const Value& real, const Value& imaginary);

/// Applies `op` to operands of which one is complex. Throws a UsageError if that is not defined.
Value apply_complex_op(Graph& graph, Op op, Values operands);

/// Throws a UsageError if any of `values` is complex.
void reject_complex(Values values);

}  // namespace tessar::expr
