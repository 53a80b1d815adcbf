#include "raster/expr/wide_integers.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <ranges>
#include <vector>

#include "raster/expr/expression.hpp"
#include "raster/expr/windows.hpp"

namespace tessar::expr {
namespace {

/// Returns the integer `value` divided by 2^`bit_count`, rounded down.
Expression get_upper_bits(const Expression& value, int bit_count) {
  return value(Op::shift_right, bit_count);
}

/// Returns the lowest `bit_count` bits of the integer `value`.
Expression get_lower_bits(const Expression& value, int bit_count) {
  return value(Op::bit_and, make_integer_literal(*value.graph, std::ldexp(1.0L, bit_count) - 1));
}

/// Returns `upper * 2^bit_count + lower`.
Expression join_bits(const Expression& upper, const Expression& lower, int bit_count) {
  return upper * make_integer_literal(*upper.graph, std::ldexp(1.0L, bit_count)) + lower;
}

/// Reduces `get_part(layer)` of all `layers` to an integer. `term_count` such parts add up to it.
Expression reduce_parts(Graph& graph, Values layers, const IntegerReducer& reduce,
                        ScalarValue term_count,
                        const std::function<Expression(const Expression&)>& get_part) {
  std::vector<Value> parts;
  for (const Value& layer : layers) parts.push_back(get_part({&graph, layer}).value);
  const Value result = reduce(parts);
  if (!graph.is_float(result.real)) return {&graph, result};
  return {&graph,
          to_integers(graph, result, get_value_range(graph, parts).get_sum_range(term_count))};
}

}  // namespace

bool has_integers_beyond(const Graph& graph, Values layers, ScalarValue limit) {
  return !has_float(graph, layers) && get_value_range(graph, layers).get_max_magnitude() > limit;
}

Value compute_exact_extremum(Graph& graph, Values layers, const IntegerReducer& reduce) {
  constexpr int bit_count = 32;
  const Expression upper = reduce_parts(graph, layers, reduce, 1, [](const Expression& layer) {
    return get_upper_bits(layer, bit_count);
  });
  const Expression lower = reduce_parts(graph, layers, reduce, 1, [&](const Expression& layer) {
    return get_upper_bits(layer, bit_count)("==", upper)
        .select_from(get_lower_bits(layer, bit_count), nodata);
  });
  return join_bits(upper, lower, bit_count).value;
}

Value compute_exact_sum(Graph& graph, Values layers, Index cell_count,
                        const IntegerReducer& reduce) {
  const auto term_count = static_cast<std::uint64_t>(cell_count) * layers.size();
  const int bit_count = std::clamp(53 - std::bit_width(term_count), 1, 32);
  // Each group's sum passes its carry on, so that no partial result overflows unless the sum does.
  std::vector<Expression> digits;
  Expression sum{&graph, make_integer_literal(graph, 0)};
  for (int shift = 0;; shift += bit_count) {
    const bool is_last = !has_integers_beyond(graph, layers, std::ldexp(1.0L, shift + bit_count));
    sum = sum + reduce_parts(graph, layers, reduce, term_count, [&](const Expression& layer) {
            const Expression bits = get_upper_bits(layer, shift);
            return is_last ? bits : get_lower_bits(bits, bit_count);
          });
    if (is_last) break;
    digits.push_back(get_lower_bits(sum, bit_count));
    sum = get_upper_bits(sum, bit_count);
  }
  for (const Expression& digit : std::views::reverse(digits)) {
    sum = join_bits(sum, digit, bit_count);
  }
  return sum.value;
}

Value require_exact_in_float64(Graph& graph, Value value) {
  constexpr ScalarValue limit = 0x1p53;
  if (!has_integers_beyond(graph, {&value, 1}, limit)) return value;
  const Expression cells{&graph, value};
  const Expression is_outside = (cells > make_integer_literal(graph, limit))(
      "or", cells < make_integer_literal(graph, -limit));
  add_exception(graph, value, CellException::integer_overflow, is_outside.value.real);
  const ValueRange range = graph.get_range(value.real);
  value.real =
      graph.assert_range(value.real, {std::max(range.low, -limit), std::min(range.high, limit)});
  return value;
}

}  // namespace tessar::expr
