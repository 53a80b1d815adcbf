// Applies table ops (the per-cell operations in `op_table`) and Python's operators to values.
#pragma once

#include <initializer_list>
#include <string_view>

#include "raster/expr/value.hpp"

namespace tessar::expr {

/// Applies a table op: selects its working type, and derives the result's validity and overflow.
/// Throws a UsageError for unsupported operand types.
Value apply_op(Graph& graph, Op op, Values operands);

// NOLINTNEXTLINE(misc-no-recursion): an op is built from simpler ops
inline Value apply_op(Graph& graph, Op op, std::initializer_list<Value> operands) {
  return apply_op(graph, op, Values(operands));
}

/// Applies the operator `symbol`, which is a Python operator or "xor".
Value apply_binary(Graph& graph, std::string_view symbol, const Value& a, const Value& b);
/// Applies the unary operator `symbol`, which is "+", "-", "~" or "not".
Value apply_unary(Graph& graph, std::string_view symbol, const Value& a);

/// Converts to a storage format. Floats are truncated, and out-of-range values saturate.
Value cast_value(Graph& graph, const Value& value, CellFormat format);

/// Converts to float64, which then promotes any operand that it is combined with.
Value to_float64(Graph& graph, const Value& value);

}  // namespace tessar::expr
