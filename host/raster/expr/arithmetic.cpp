// The type promotion, validity and overflow rules of arithmetic.
#include "raster/expr/arithmetic.hpp"

#include <algorithm>
#include <cfloat>
#include <map>
#include <vector>

#include "core/error.hpp"
#include "raster/expr/complex.hpp"
#include "raster/expr/expression.hpp"

// NOLINTBEGIN(misc-no-recursion): an op is made of simpler ones
namespace tessar::expr {
namespace {

/// Returns the real part of each of `values`, cast to `type`.
std::vector<InstructionId> cast_operands(Graph& graph, Values values, CellType type) {
  std::vector<InstructionId> ids;
  for (const Value& value : values) ids.push_back(graph.add_cast(value.real, type));
  return ids;
}

/// Returns the range of each of `values`, limited to the finite range of `type`.
std::vector<ValueRange> clamp_ranges(const Graph& graph, Values values, CellType type) {
  std::vector<ValueRange> ranges;
  for (const Value& value : values) ranges.push_back(graph.get_range(value.real).clamp_to(type));
  return ranges;
}

/// Returns the type in which a floating-point op is computed.
CellType select_working_type(const Graph& graph, Values operands) {
  const bool statistic = std::ranges::any_of(operands, [&](const Value& value) {
    return value.rank == PromotionRank::statistic && graph.is_float(value.real);
  });
  return statistic ? CellType::f64 : select_float_type(graph, operands);
}

/// Returns a boolean that is false where the op's `OpNodataRule` makes `result` NoData.
InstructionId compute_op_validity(Graph& graph, Op op, std::span<const InstructionId> operands,
                                  InstructionId result) {
  const InstructionId a = operands.front();
  const InstructionId b = operands.back();
  const OpNodataRule rule = get_op_descriptor(op).nodata_rule;
  if (rule == OpNodataRule::pole) return graph.apply_scalar(Op::not_equal, result, -infinity);
  if (rule == OpNodataRule::divisor) return graph.add_nonzero(b);
  if (rule != OpNodataRule::power || !graph.is_float(a)) return true_id;
  const InstructionId pole =
      graph.add_and(graph.apply_scalar(Op::equal, a, 0), graph.apply_scalar(Op::less, b, 0));
  return graph.add_and(
      graph.add_and(graph.apply_op(Op::is_number, {a}), graph.apply_op(Op::is_number, {b})),
      graph.add_not(pole));
}

/// Applies `op` in floating point, and flags the cells that overflow float32.
Value apply_float_op(Graph& graph, Op op, Values operands) {
  const CellType type = select_working_type(graph, operands);
  const std::vector<InstructionId> ids = cast_operands(graph, operands, type);
  Value result = combine_operands(graph, operands, graph.apply_op(op, ids));
  result.valid = graph.add_and(result.valid, compute_op_validity(graph, op, ids, result.real));
  if (type == CellType::f32 && can_overflow(get_op_descriptor(op).bounds) &&
      compute_bounds(op, type, clamp_ranges(graph, operands, type)).get_max_magnitude() > FLT_MAX) {
    InstructionId overflow = graph.apply_op(Op::is_infinite, {result.real});
    for (const InstructionId id : ids) {
      overflow = graph.add_and(overflow, graph.add_not(graph.apply_op(Op::is_infinite, {id})));
    }
    add_exception(graph, result, CellException::float32_overflow, overflow);
  }
  return convert_value(graph, result, select_float_type(graph, operands));
}

/// Returns a boolean that is true where the integer `result` wrapped around. Such a result is wrong
/// by a multiple of 2^64, which even a float64 estimate detects.
InstructionId detect_wraparound(Graph& graph, Op op, Values operands, InstructionId result) {
  const InstructionId estimate = graph.apply_op(op, cast_operands(graph, operands, CellType::f64));
  const InstructionId error =
      graph.apply_op(Op::subtract, {graph.add_cast(result, CellType::f64), estimate});
  return graph.add_not(graph.apply_scalar(Op::less, graph.apply_op(Op::abs, {error}), 0x1p62));
}

/// Applies `op` in an integer type that holds its result, or flags the cells that overflow 64 bits.
Value apply_integer_op(Graph& graph, Op op, Values operands) {
  std::vector<ValueRange> ranges;
  for (const Value& operand : operands) ranges.push_back(graph.get_range(operand.real));
  const ValueRange range =
      compute_bounds(op, ranges[0].low < 0 ? CellType::i64 : CellType::u64, ranges);
  const ValueRange all = std::ranges::fold_left(ranges, range, &ValueRange::merge_with);
  const CellType common = select_common_type(graph, operands);
  const bool flags = common == CellType::u8 && supports_type(get_op_descriptor(op).types, common);
  const CellType target =
      flags ? common
            : select_integer_type(all).value_or(range.low < 0 ? CellType::i64 : CellType::u64);

  // Modular ops give the same bits whether their operands are signed or unsigned.
  const bool modular = op == Op::add || op == Op::subtract || op == Op::multiply ||
                       op == Op::negate || op == Op::pow;
  const CellType type = modular || select_integer_type(all) ? target : common;
  std::vector<Value> converted;
  for (const Value& operand : operands) {
    converted.push_back(modular ? operand : convert_value(graph, operand, type));
  }
  const std::vector<InstructionId> ids = cast_operands(graph, converted, type);
  Value result =
      combine_operands(graph, converted, graph.add_cast(graph.apply_op(op, ids), target));
  result.valid = graph.add_and(result.valid, compute_op_validity(graph, op, ids, result.real));
  if (select_integer_type(all)) return result;
  if (!range.is_representable(target) && can_overflow(get_op_descriptor(op).bounds)) {
    const InstructionId wrapped = detect_wraparound(graph, op, operands, result.real);
    if (wrapped == true_id && result.rank == PromotionRank::literal) {
      return apply_float_op(graph, op, operands);
    }
    add_exception(graph, result, CellException::integer_overflow, wrapped);
  }
  result.real = graph.assert_range(result.real, range.clamp_to(target));
  return result;
}

/// Compares an integer exactly with a float constant, or with an integer of any signedness.
InstructionId compare_exactly(Graph& graph, Op op, const Value& a, const Value& b) {
  const ValueRange left = graph.get_range(a.real);
  const ValueRange right = graph.get_range(b.real);

  const auto outcome = [&](ScalarValue x, ScalarValue y) {
    const bool is_true = op == Op::less         ? x < y
                         : op == Op::less_equal ? x <= y
                                                : (x == y) == (op == Op::equal);
    return is_true ? true_id : false_id;
  };
  if (left.high < right.low || right.high < left.low) return outcome(left.low, right.low);
  if (const auto type = select_integer_type(left.merge_with(right))) {
    InstructionId x = a.real;
    InstructionId y = b.real;
    InstructionId& real = graph.is_float(x) ? x : y;
    if (const ScalarValue number = graph.get_constant(real).value_or(0);
        number != std::floor(number)) {
      if (op == Op::equal || op == Op::not_equal) return outcome(0, 1);
      const bool up = (&real == &y) == (op == Op::less);
      real = graph.make_constant(*type, up ? std::ceil(number) : std::floor(number));
    }
    return graph.apply_op(op, {graph.add_cast(x, *type), graph.add_cast(y, *type)});
  }
  const bool first = left.low < 0;
  return graph.add_select(graph.apply_scalar(Op::less, (first ? a : b).real, 0),
                          first ? outcome(-1, 0) : outcome(0, -1),
                          graph.apply_op(op, {graph.add_cast(a.real, CellType::u64),
                                              graph.add_cast(b.real, CellType::u64)}));
}

/// Returns the boolean result of the comparison `op`, which is NoData where `a` or `b` is.
Value compare_values(Graph& graph, Op op, const Value& a, const Value& b) {
  const std::array operands{a, b};
  if (has_complex(operands)) return apply_complex_op(graph, op, operands);
  const auto is_integer = [&](const Value& v) { return !graph.is_float(v.real); };
  const auto number = [&](const Value& v) {
    return !std::isnan(graph.get_constant(v.real).value_or(not_a_number));
  };
  const bool exact =
      (is_integer(a) && (is_integer(b) || number(b))) || (is_integer(b) && number(a));
  const CellType type = select_working_type(graph, operands);
  Value result = combine_operands(graph, operands,
                                  exact ? compare_exactly(graph, op, a, b)
                                        : graph.apply_op(op, cast_operands(graph, operands, type)));
  result.valid = graph.add_and(compute_validity(graph, a), compute_validity(graph, b));
  return result;
}

/// Squares `value`, and records that the result is not negative, which interval analysis misses.
Value compute_square(Graph& graph, const Value& value) {
  Value result = apply_op(graph, Op::multiply, {value, value});
  ValueRange range = graph.get_range(result.real);
  if (range.low < 0 && !result.is_complex()) {
    range.low = 0;
    result.real = graph.assert_range(result.real, range);
  }
  return result;
}

/// Returns `base ** exponent`. Small constant exponents become multiplications or a square root.
Value compute_power(Graph& graph, const Value& base, const Value& exponent) {
  const std::array operands{base, exponent};
  const ScalarValue n = exponent.is_complex() || exponent.valid != true_id
                            ? 0
                            : graph.get_constant(exponent.real).value_or(0);
  const bool exact = !has_float(graph, operands);
  if (!exact && !has_complex(operands) && base.rank == PromotionRank::literal &&
      base.valid == true_id && graph.get_constant(base.real) == 10) {
    return apply_op(graph, Op::exp10, {exponent});
  }
  // Each floating-point multiplication adds a rounding error, so only small powers are expanded.
  const ScalarValue limit = exact || base.is_complex() ? 64 : 4;
  if (n != 0.5 && (n < 1 || n > limit || n != std::floor(n))) {
    return apply_op(graph, Op::pow, operands);
  }
  Value factor = exact ? base : convert_value(graph, base, select_float_type(graph, operands));
  if (n == 0.5) return apply_op(graph, Op::sqrt, {factor});
  std::optional<Value> result;
  for (auto rest = static_cast<int>(n); rest > 0; rest /= 2) {
    if (rest % 2 == 1) result = result ? apply_op(graph, Op::multiply, {*result, factor}) : factor;
    if (rest > 1) factor = compute_square(graph, factor);
  }
  return result.value_or(factor);
}

/// Returns Python's `a % b`, which has the sign of `b`.
Value compute_remainder(Graph& graph, const Value& a, const Value& b) {
  if (!has_float(graph, std::array{a, b})) return apply_op(graph, Op::modulo, {a, b});
  Value rest = apply_op(graph, Op::fmod, {a, b});
  const InstructionId divisor = graph.add_cast(b.real, graph.get_type(rest.real));
  const InstructionId side =
      graph.apply_op(Op::multiply, {rest.real, graph.apply_op(Op::sign, {divisor})});
  rest.real = graph.add_select(graph.apply_scalar(Op::less, side, 0),
                               graph.apply_op(Op::add, {rest.real, divisor}), rest.real);
  return rest;
}

void require_integers(const Graph& graph, Values operands) {
  if (has_float(graph, operands)) {
    throw UsageError(
        "bitwise operations need integers or booleans, not real numbers; cast with int32(...)");
  }
}

/// Shifts `a` left or right by `count` bits. A negative count gives NoData.
Value shift_bits(Graph& graph, bool left, const Value& a, Value count) {
  require_integers(graph, std::array{a, count});
  const Value zero = make_integer_literal(graph, 0);
  count.valid = graph.add_and(count.valid, compare_values(graph, Op::less_equal, zero, count).real);
  count = apply_op(graph, Op::maximum, {count, zero});
  const Expression x{&graph, a};
  if (!left) return x(Op::shift_right, x.wrap(count)(Op::minimum, 64)).value;
  // A left shift multiplies by 2^count. Use a count of 0 where `a` is 0, to avoid a false overflow.
  Value bits = select_where(graph, a, count, zero);
  bits.valid = count.valid;
  const bool small = graph.get_range(count.real).high < 63;
  return (x * x.wrap(2)(Op::pow, small ? count : bits)).value;
}

}  // namespace

Value apply_op(Graph& graph, Op op, Values operands) {
  const OpDescriptor& descriptor = get_op_descriptor(op);
  if (!supports_type(descriptor.types, CellType::f32)) require_integers(graph, operands);
  if (has_complex(operands)) return apply_complex_op(graph, op, operands);
  if (has_float(graph, operands)) return apply_float_op(graph, op, operands);
  if (descriptor.nodata_rule == OpNodataRule::rounding) return operands.front();
  const bool fraction = op == Op::pow && graph.get_range(operands.back().real).low < 0;
  if (descriptor.types == OpTypes::floats || fraction) return apply_float_op(graph, op, operands);
  return apply_integer_op(graph, op, operands);
}

Value apply_binary(Graph& graph, std::string_view symbol, const Value& a, const Value& b) {
  static const std::map<std::string_view, Op> direct_ops{
      {"+", Op::add},     {"-", Op::subtract}, {"*", Op::multiply},  {"/", Op::divide},
      {"&", Op::bit_and}, {"|", Op::bit_or},   {"xor", Op::bit_xor}, {"//", Op::floor_divide}};
  if (const auto found = direct_ops.find(symbol); found != direct_ops.end()) {
    return apply_op(graph, found->second, {a, b});
  }
  if (symbol == "==") return compare_values(graph, Op::equal, a, b);
  if (symbol == "!=") return compare_values(graph, Op::not_equal, a, b);
  if (symbol == "<") return compare_values(graph, Op::less, a, b);
  if (symbol == "<=") return compare_values(graph, Op::less_equal, a, b);
  if (symbol == ">") return compare_values(graph, Op::less, b, a);
  if (symbol == ">=") return compare_values(graph, Op::less_equal, b, a);
  if (symbol == "<<" || symbol == ">>") return shift_bits(graph, symbol == "<<", a, b);
  if (symbol == "**") return compute_power(graph, a, b);
  if (symbol == "%") return compute_remainder(graph, a, b);
  if (symbol != "and" && symbol != "or") throw UsageError("'{}' is not an operator", symbol);
  return apply_op(graph, symbol == "and" ? Op::bit_and : Op::bit_or,
                  {to_boolean(graph, a), to_boolean(graph, b)});
}

Value apply_unary(Graph& graph, std::string_view symbol, const Value& a) {
  if (symbol == "+") return a;
  if (symbol == "-") return apply_op(graph, Op::negate, {a});
  if (symbol == "not" || graph.get_type(a.real) == CellType::u8) {
    const Value flag = to_boolean(graph, a);
    return flag.replace_cells(graph.add_not(flag.real));
  }
  require_integers(graph, {&a, 1});
  return apply_op(graph, Op::subtract, {make_integer_literal(graph, -1), a});
}

Value cast_value(Graph& graph, const Value& value, CellFormat format) {
  if (value.is_complex() && !format.complex) {
    throw UsageError("{} cannot hold complex cells; take abs(...) or real(...)", format.get_name());
  }
  Value result = is_floating_point(format.type)
                     ? convert_value(graph, value, format.type)
                     : convert_saturating(graph, value, format.type, Op::trunc);
  if (format.complex && !value.is_complex()) {
    result.imaginary = graph.make_constant_like(result.real, 0);
  }
  result.rank = PromotionRank::cells;
  result.metadata.cast_type = format.type;
  return result;
}

Value to_float64(Graph& graph, const Value& value) {
  Value wide = convert_value(graph, value, CellType::f64);
  wide.rank = PromotionRank::cells;
  return wide;
}

}  // namespace tessar::expr
// NOLINTEND(misc-no-recursion)
