// Selects among values, with their validity and exceptions.
#include "raster/expr/conditionals.hpp"

#include <array>

#include "raster/expr/arithmetic.hpp"

namespace tessar::expr {
namespace {

/// Converts both values to one type. A value that is never valid adopts the other's cells, so that
/// it does not widen the range.
std::array<Value, 2> convert_to_common_type(Graph& graph, Value a, Value b, PromotionRank rank) {
  for (const auto& [empty, other] : {std::pair{&a, &b}, std::pair{&b, &a}}) {
    if (empty->valid != false_id) continue;
    const PerException<InstructionId> exceptions = empty->exceptions;
    *empty = *other;
    empty->valid = false_id;
    empty->exceptions = exceptions;
  }
  const CellType type = select_common_type(graph, std::array{a, b, Value{.rank = rank}});
  std::array both{convert_value(graph, a, type), convert_value(graph, b, type)};
  for (Value& value : both) {
    if (has_complex(both) && !value.is_complex()) value.imaginary = graph.make_constant(type, 0);
  }
  return both;
}

/// Returns `first` where the boolean `flag` is true, and `second` where it is false.
Value select_by_flag(Graph& graph, const Value& flag, const Value& first, const Value& second) {
  const auto [a, b] = convert_to_common_type(graph, first, second, flag.rank);
  Value result = flag.replace_cells(graph.add_select(flag.real, a.real, b.real));
  if (a.is_complex()) result.imaginary = graph.add_select(flag.real, a.imaginary, b.imaginary);
  result.valid = graph.add_and(flag.valid, graph.add_select(flag.real, a.valid, b.valid));
  for (std::size_t kind = 0; kind < result.exceptions.size(); ++kind) {
    const InstructionId chosen =
        graph.add_select(flag.real, a.exceptions.at(kind), b.exceptions.at(kind));
    result.exceptions.at(kind) =
        graph.add_or(flag.exceptions.at(kind), graph.add_and(flag.valid, chosen));
  }
  result.rank = std::max({flag.rank, a.rank, b.rank});
  result.metadata = merge_metadata(graph, std::array{first, second});
  return result;
}

/// Returns `a` where it is valid, and `b` elsewhere.
Value select_valid_or(Graph& graph, const Value& a, const Value& b) {
  Value flag = a.replace_cells(compute_validity(graph, a));
  flag.valid = true_id;
  Value valid_a = a;
  if (a.valid != false_id) valid_a.valid = true_id;
  for (InstructionId* part : {&valid_a.real, &valid_a.imaginary}) {
    if (*part == no_instruction || !graph.get_range(*part).may_be_nan) continue;
    *part = graph.assert_range(*part, {graph.get_range(*part).low, graph.get_range(*part).high});
  }
  return select_by_flag(graph, flag, valid_a, b);
}

}  // namespace

Value select_where(Graph& graph, const Value& condition, const Value& a, const Value& b) {
  const Value flag = to_boolean(graph, condition);
  // where(defined(a), a, b) is a coalesce, whose range is known to exclude the NaN of `a`.
  if (flag.valid == true_id && flag.exceptions == nodata.exceptions) {
    if (flag.real > true_id && flag.real == compute_validity(graph, a)) {
      return select_valid_or(graph, a, b);
    }
    if (flag.real > true_id && graph.add_not(flag.real) == compute_validity(graph, b)) {
      return select_valid_or(graph, b, a);
    }
  }
  return select_by_flag(graph, flag, a, b);
}

Value select_first_valid(Graph& graph, Values values) {
  Value result = values.front();
  for (const Value& value : values.subspan(1)) result = select_valid_or(graph, result, value);
  return result;
}

Value match_values(Graph& graph, const Value& a, const Value& b) {
  Value result = apply_binary(graph, "==", a, b);
  const InstructionId neither =
      graph.add_not(graph.add_or(compute_validity(graph, a), compute_validity(graph, b)));
  result.real = graph.add_or(graph.add_and(result.valid, result.real), neither);
  result.valid = true_id;
  return result;
}

Value select_by_index(Graph& graph, Values layers, const Value& index) {
  Value result = nodata;
  for (std::size_t i = 0; i < layers.size(); ++i) {
    result = select_by_flag(graph, apply_binary(graph, "==", index, make_integer_literal(graph, i)),
                            layers[i], result);
  }
  return result;
}

}  // namespace tessar::expr
