// The reductions that accumulate one layer at a time.
#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "core/error.hpp"
#include "raster/expr/arithmetic.hpp"
#include "raster/expr/complex.hpp"
#include "raster/expr/conditionals.hpp"
#include "raster/expr/reducers.hpp"

namespace tessar::expr::reduce {
namespace {

using enum CellType;

/// Wraps `cells` as a Value with the exceptions of `layers`, in which only NaN marks NoData.
Value make_nan_result(Graph& graph, Values layers, InstructionId cells) {
  Value result = combine_operands(graph, layers, cells);
  result.valid = true_id;
  return result;
}

/// Converts the float64 `cells` to the floating-point type of `layers`. Only NaN marks NoData.
Value finish_float64(Graph& graph, Values layers, InstructionId cells) {
  return convert_value(graph, make_nan_result(graph, layers, cells),
                       select_float_type(graph, layers));
}

/// Returns each of `layers` as the floating-point `type`, with NaN for NoData.
std::vector<InstructionId> to_float_layers(Graph& graph, Values layers, CellType type) {
  std::vector<InstructionId> ids;
  for (const Value& layer : layers) ids.push_back(to_nan_masked(graph, layer, type));
  return ids;
}

/// Sums `terms` in float64, skipping NaN. With `compensated`, rounding errors are accumulated too.
InstructionId sum_in_float64(Graph& graph, std::span<const InstructionId> terms, bool compensated) {
  const InstructionId zero = graph.make_constant(f64, 0);
  InstructionId sum = zero;
  InstructionId error = zero;
  for (const InstructionId term : terms) {
    if (!compensated) {
      sum = graph.apply_op(Op::nan_add, {sum, term});
      continue;
    }
    const InstructionId number = graph.apply_op(Op::replace_nan, {term, zero});
    error = graph.apply_op(Op::nan_add, {error, graph.apply_op(Op::rounding_error, {sum, number})});
    sum = graph.apply_op(Op::add, {sum, number});
  }
  if (!compensated) return sum;
  const ValueRange range = graph.get_range(sum);
  const ScalarValue limit = 2 * range.get_max_magnitude();
  const InstructionId corrected = graph.apply_op(Op::add, {sum, error});
  return std::isfinite(limit) && !range.may_be_nan ? graph.assert_range(corrected, {-limit, limit})
                                                   : corrected;
}

/// Adds or multiplies the valid `layers` from the left, in float64 if `wide` is set.
Value fold_layers(Graph& graph, Op op, Values layers, bool wide) {
  const Value neutral = make_integer_literal(graph, op == Op::add ? 0 : 1);
  Value result = neutral;
  for (const Value& layer : layers) {
    const Value term = select_first_valid(graph, std::array{layer, neutral});
    result = apply_op(graph, op, {result, wide ? to_float64(graph, term) : term});
  }
  result.valid = make_reduction_result(graph, layers, false_id).valid;
  return result;
}

/// Returns the float64 sum of non-complex layers.
InstructionId sum_in_float64(Graph& graph, Values layers) {
  if (!has_float(graph, layers) && get_value_range(graph, layers).get_max_magnitude() <= 0x1p32) {
    return graph.add_cast(fold_layers(graph, Op::add, layers, false).real, f64);
  }
  const CellType type = select_float_type(graph, layers);
  return sum_in_float64(graph, to_float_layers(graph, layers, type), type == f64);
}

/// Applies `reducer` separately to the real and the imaginary parts of `layers`.
Value reduce_complex_parts(Graph& graph, Values layers, Value (*reducer)(Graph&, Values)) {
  std::vector<Value> reals;
  std::vector<Value> imaginaries;
  for (const Value& layer : layers) {
    reals.push_back(get_real_part(graph, layer));
    imaginaries.push_back(get_imaginary_part(graph, layer));
  }
  return make_complex(graph, reducer(graph, reals), reducer(graph, imaginaries));
}

/// Returns the variance in two passes. Shifting by the first valid layer makes equal values give 0.
InstructionId compute_float64_variance(Graph& graph, Values layers, double ddof) {
  reject_complex(layers);
  if (ddof < 0) throw UsageError("ddof cannot be negative");
  const InstructionId valid = graph.add_cast(compute_count(graph, layers).real, f64);
  std::vector<InstructionId> terms = to_float_layers(graph, layers, f64);
  const auto subtract = [&](InstructionId centre) {
    for (InstructionId& term : terms) term = graph.apply_op(Op::subtract, {term, centre});
  };
  InstructionId centre = sum_in_float64(graph, layers);
  if (select_float_type(graph, layers) == f64) {
    subtract(to_nan_masked(graph, select_first_valid(graph, layers), f64));
    centre = sum_in_float64(graph, terms, false);
  }
  centre = graph.apply_op(Op::divide, {centre, valid});
  subtract(centre);
  for (InstructionId& term : terms) term = graph.apply_op(Op::multiply, {term, term});
  const InstructionId divisor =
      graph.apply_scalar(Op::unchecked_max, graph.apply_scalar(Op::subtract, valid, ddof), 0);
  InstructionId result = graph.apply_op(Op::divide, {sum_in_float64(graph, terms, false), divisor});
  // The variance is undefined if a cell is infinite, but the sum above has skipped that NaN.
  const InstructionId size = graph.apply_op(Op::abs, {sum_in_float64(graph, layers)});
  result = graph.add_select(graph.apply_scalar(Op::less, size, infinity), result,
                            graph.make_constant(f64, not_a_number));
  return graph.assert_range(result,
                            {0, graph.get_range(result).high, graph.get_range(result).may_be_nan});
}

/// Returns each cell's minimum over the valid `layers` if `smallest` is set, and else its maximum.
Value compute_extremum(Graph& graph, Values layers, bool smallest) {
  reject_complex(layers);
  const CellType type = select_common_type(graph, layers);
  const ValueRange range = get_value_range(graph, layers);
  const Op op = is_floating_point(type) ? (smallest ? Op::nan_min : Op::nan_max)
                : type == u8            ? (smallest ? Op::bit_and : Op::bit_or)
                                        : (smallest ? Op::unchecked_min : Op::unchecked_max);
  std::vector<Value> converted;
  InstructionId best = no_instruction;
  for (const Value& layer : layers) {
    converted.push_back(convert_value(graph, layer, type));
    const ValueRange type_range = range.clamp_to(type);
    const InstructionId cells =
        is_floating_point(type)
            ? to_nan_masked(graph, layer, type)
            : fill_nodata(graph, converted.back(), type,
                          graph.make_constant(type, smallest ? type_range.high : type_range.low));
    best = best == no_instruction ? cells : graph.apply_op(op, {best, cells});
  }
  Value result = is_floating_point(type) ? make_nan_result(graph, converted, best)
                                         : make_reduction_result(graph, converted, best);
  result.metadata = merge_metadata(graph, layers);
  return result;
}

/// Returns, in each cell, the index of the first layer that equals `best`.
Value find_layer_index(Graph& graph, Values layers, const Value& best) {
  Value result = best.replace_cells(graph.make_constant(i32, 0));
  result.valid = compute_validity(graph, best);
  for (auto i = std::ssize(layers) - 1; i >= 0; --i) {
    const Value same = apply_binary(graph, "==", layers[i], best);
    result.real = graph.add_select(graph.add_and(same.valid, same.real),
                                   graph.make_constant(i32, i), result.real);
  }
  return result;
}

}  // namespace

Value make_reduction_result(Graph& graph, Values layers, InstructionId cells) {
  Value result = compute_count(graph, layers);
  result.valid = graph.add_nonzero(std::exchange(result.real, cells));
  return result;
}

const Band* find_common_unit(Values layers) {
  const Band* first = layers[0].metadata.band;
  const auto has_same_unit = [&](const Value& layer) {
    const Band* band = layer.metadata.band;
    return band != nullptr && !band->unit.empty() && !band->classes && band->unit == first->unit;
  };
  return std::ranges::all_of(layers, has_same_unit) ? first : nullptr;
}

std::vector<Value> apply_series(Graph& graph, SeriesOperation operation, Values layers,
                                ValueRange range) {
  reject_complex(layers);
  operation.type = select_float_type(graph, layers);
  std::vector<InstructionId> steps = to_float_layers(graph, layers, operation.type);
  for (const InstructionId step : steps) {
    const ValueRange own = graph.get_range(step);
    range.may_be_nan = range.may_be_nan || own.may_be_nan || std::isinf(own.get_max_magnitude());
  }
  const bool has_result_per_step = operation.has_result_per_step();
  Value result = make_nan_result(graph, layers, false_id);
  std::vector<Value> results;
  for (const InstructionId id : graph.add_series(std::move(operation), std::move(steps), range)) {
    result.real = id;
    // Saturated cells are counted for a warning, so each is counted with its own layer only.
    if (has_result_per_step) {
      result.exceptions.get(CellException::saturation) =
          layers[results.size()].exceptions.get(CellException::saturation);
    }
    results.push_back(result);
  }
  return results;
}

InstructionId fill_nodata(Graph& graph, const Value& layer, CellType type, InstructionId filler) {
  if (is_floating_point(type)) {
    return graph.apply_op(Op::replace_nan, {to_nan_masked(graph, layer, type), filler});
  }
  return graph.add_select(layer.valid, graph.add_cast(layer.real, type), filler);
}

Value compute_count(Graph& graph, Values layers) {
  InstructionId valid = graph.make_constant(i32, 0);
  for (const Value& layer : layers) {
    if (layer.valid == true_id && !layer.is_complex() && graph.get_range(layer.real).may_be_nan) {
      valid = graph.apply_op(Op::nan_count, {valid, layer.real});
    } else {
      valid = graph.apply_op(Op::add, {valid, graph.add_cast(compute_validity(graph, layer), i32)});
    }
  }
  return make_nan_result(graph, layers, valid);
}

Value compute_sum(Graph& graph, Values layers) {
  if (has_complex(layers)) return reduce_complex_parts(graph, layers, compute_sum);
  if (!has_float(graph, layers)) return fold_layers(graph, Op::add, layers, false);
  return convert_value(graph, make_reduction_result(graph, layers, sum_in_float64(graph, layers)),
                       select_float_type(graph, layers));
}

Value compute_product(Graph& graph, Values layers) {
  const bool real = has_float(graph, layers);
  const Value result = fold_layers(graph, Op::multiply, layers, real);
  return real ? convert_value(graph, result, select_float_type(graph, layers)) : result;
}

Value compute_mean(Graph& graph, Values layers) {
  if (has_complex(layers)) return reduce_complex_parts(graph, layers, compute_mean);
  const InstructionId valid = graph.add_cast(compute_count(graph, layers).real, f64);
  const InstructionId quotient = graph.apply_op(Op::divide, {sum_in_float64(graph, layers), valid});
  ValueRange range = get_value_range(graph, layers);
  range.may_be_nan = graph.get_range(quotient).may_be_nan;
  const InstructionId cells = graph.add_cast(quotient, select_float_type(graph, layers));
  return make_nan_result(graph, layers,
                         has_float(graph, layers) ? cells : graph.assert_range(cells, range));
}

Value compute_variance(Graph& graph, Values layers, double ddof) {
  return finish_float64(graph, layers, compute_float64_variance(graph, layers, ddof));
}

Value compute_std(Graph& graph, Values layers, double ddof) {
  const InstructionId variance = compute_float64_variance(graph, layers, ddof);
  return finish_float64(graph, layers, graph.apply_op(Op::sqrt, {variance}));
}

Value compute_min(Graph& graph, Values layers) { return compute_extremum(graph, layers, true); }
Value compute_max(Graph& graph, Values layers) { return compute_extremum(graph, layers, false); }
Value compute_argmin(Graph& graph, Values layers) {
  return find_layer_index(graph, layers, compute_min(graph, layers));
}
Value compute_argmax(Graph& graph, Values layers) {
  return find_layer_index(graph, layers, compute_max(graph, layers));
}

}  // namespace tessar::expr::reduce
