// Evaluates table ops on scalars and on intervals.
#include "raster/expr/range.hpp"

#include <array>
#include <numbers>
#include <stdexcept>
#include <tuple>
#include <utility>
#include <vector>

namespace tessar::expr {
namespace {

namespace cell {
#include "kernels/cell/ops_inl.hpp"
}

/// An op's scalar function, instantiated for one type.
struct ScalarOp {
  ScalarValue (*call)(const ScalarValue* operands) = nullptr;
  CellType result = CellType::u8;
  int arity = 0;
};

/// Wraps the cell function `Function` as a ScalarOp.
template <auto Function, class Result, class... Types>
constexpr ScalarOp describe_function(Result (* /*function*/)(Types...)) {
  const auto call = [](const ScalarValue* operands) {
    return [&]<std::size_t... Indices>(std::index_sequence<Indices...>) -> ScalarValue {
      return Function(static_cast<Types>(operands[Indices])...);
    }(std::index_sequence_for<Types...>{});
  };
  return {call, get_cell_type<Result>(), sizeof...(Types)};
}

/// Returns the function of `op` for `T`. `T = ScalarValue` models integers that cannot overflow.
template <class T>
ScalarOp find_scalar_op(Op op) {
  switch (op) {
#define TESSAR_ROW(name, types, ...)                                   \
  case Op::name:                                                       \
    if constexpr (supports_type(OpTypes::types, get_cell_type<T>())) { \
      return describe_function<&cell::name<T>>(&cell::name<T>);        \
    }                                                                  \
    break;
    TESSAR_CELL_OPS(TESSAR_ROW, TESSAR_ROW)  // NOLINT(bugprone-branch-clone)
#undef TESSAR_ROW
    default:
      break;
  }
  throw std::logic_error("an op is applied to a type that it lacks");
}

/// Returns the scalar function of `op` for operands of `type`.
ScalarOp find_scalar_op(Op op, CellType type) {
  return visit_cell_type(type, [&]<class T>(T) { return find_scalar_op<T>(op); });
}

/// Returns the values at which an op can have an extremum: the limits, -1, 0, 1 and NaN.
std::vector<ScalarValue> list_corners(const ValueRange& range) {
  std::vector<ScalarValue> corners;
  if (range.low <= range.high) corners.push_back(range.low);
  if (range.low < range.high) corners.push_back(range.high);
  for (const ScalarValue turning_point : {-1, 0, 1}) {
    if (range.low < turning_point && turning_point < range.high) corners.push_back(turning_point);
  }
  if (range.may_be_nan) corners.push_back(not_a_number);
  return corners;
}

/// Returns the range of `function` over all combinations of each operand's `list_corners` values.
ValueRange evaluate_corners(const ScalarOp& function, std::span<const ValueRange> operands) {
  std::array<std::vector<ScalarValue>, 3> corners{{{0}, {0}, {0}}};
  std::ranges::transform(operands, corners.begin(), list_corners);
  ValueRange range;
  for (const ScalarValue a : corners[0]) {
    for (const ScalarValue b : corners[1]) {
      for (const ScalarValue c : corners[2]) {
        const ScalarValue result = function.call(std::array{a, b, c}.data());
        // The interval crosses the edge of the function's domain, near which it is unbounded.
        if (std::isnan(result) && !std::isnan(a) && !std::isnan(b) && !std::isnan(c)) {
          return ValueRange::make_range(CellType::f64);
        }
        range = range.merge_with(ValueRange::make_range(result));
      }
    }
  }
  return range;
}

/// Returns the range of a bitwise AND, OR or XOR of integers in `a` and `b`.
ValueRange compute_bitwise_bounds(Op op, const ValueRange& a, const ValueRange& b) {
  if (op == Op::bit_and && (a.low >= 0 || b.low >= 0)) {
    return {0, std::min(a.low >= 0 ? a.high : infinity, b.low >= 0 ? b.high : infinity)};
  }
  const ValueRange both = a.merge_with(b);
  ScalarValue size = 1;
  while (size <= both.high || size < -both.low) size *= 2;
  return {both.low < 0 ? -size : 0, size - 1};
}

/// Returns the range of the remainder of a dividend in `a` and a divisor in `b`.
ValueRange compute_remainder_bounds(Op op, const ValueRange& a, const ValueRange& b) {
  if (op == Op::modulo) {
    return {std::min<ScalarValue>(0, b.low + 1), std::max<ScalarValue>(0, b.high - 1)};
  }
  return {a.low < 0 ? -b.get_max_magnitude() : 0, a.high > 0 ? b.get_max_magnitude() : 0,
          a.may_be_nan || b.may_be_nan || b.contains_value(0) || std::isinf(a.get_max_magnitude())};
}

/// Returns the range of `a == b` or `a != b`: 0 to 1, or one value if the ranges are disjoint.
ValueRange compute_equality_bounds(Op op, const ValueRange& a, const ValueRange& b) {
  if (a.high >= b.low && b.high >= a.low) return {0, 1};
  return ValueRange::make_range(op == Op::equal ? 0 : 1);
}

/// Widens `range`, because math libraries differ in the last digits.
ValueRange add_tolerance(const ValueRange& range, CellType type) {
  constexpr ScalarValue tolerance = 1e-6;
  const auto stored = [&](ScalarValue end, ScalarValue side) {
    return std::isinf(end)
               ? end
               : decode_cell(type, encode_cell(type, end + side * tolerance * std::abs(end)));
  };
  return {stored(range.low, -1), stored(range.high, 1), range.may_be_nan};
}

/// Returns the range of the results of `op`, without a tolerance for the math library's error.
ValueRange compute_exact_bounds(Op op, CellType type, std::span<const ValueRange> operands) {
  const ValueRange& a = operands.front();
  const ValueRange& b = operands.back();
  const OpBounds rule = get_op_descriptor(op).bounds;
  if (rule == OpBounds::sinusoid) return {-1, 1, a.may_be_nan || std::isinf(a.get_max_magnitude())};
  if (rule == OpBounds::angle) {
    return {-std::numbers::pi, std::numbers::pi, a.may_be_nan || b.may_be_nan};
  }
  if (rule == OpBounds::remainder) return compute_remainder_bounds(op, a, b);
  if (rule == OpBounds::bits) return compute_bitwise_bounds(op, a, b);
  if (rule == OpBounds::equality) return compute_equality_bounds(op, a, b);
  if (rule == OpBounds::unbounded) return ValueRange::make_range(type);
  if (is_floating_point(type) || !supports_type(get_op_descriptor(op).types, CellType::f64)) {
    const bool is_unbounded =
        rule == OpBounds::power && (a.low < 0 || (a.contains_value(0) && b.low < 0));
    return is_unbounded ? ValueRange::make_range(type)
                        : evaluate_corners(find_scalar_op(op, type), operands);
  }
  if (rule == OpBounds::power) {
    const ScalarValue limit =
        std::max<ScalarValue>(1, std::ceil(std::pow(a.get_max_magnitude(), b.high)));
    return {a.low < 0 ? -limit : 0, limit};
  }
  // No quotient of integers is larger than its dividend.
  if (get_op_descriptor(op).nodata_rule == OpNodataRule::divisor && b.contains_value(0)) {
    return {a.low < 0 || b.low < 0 ? -a.get_max_magnitude() : 0, a.get_max_magnitude()};
  }
  return evaluate_corners(find_scalar_op<ScalarValue>(op), operands);
}

/// Returns whether `a` and `b` are equal, including the signs of their zeros.
bool is_same_range(const ValueRange& a, const ValueRange& b) {
  const auto get_fields = [](const ValueRange& range) {
    return std::tuple(range.low, range.high, std::signbit(range.low), std::signbit(range.high),
                      range.may_be_nan);
  };
  return get_fields(a) == get_fields(b);
}

/// The operands and the result of one call of `compute_bounds`.
struct CachedBounds {
  CellType type = CellType::u8;
  std::vector<ValueRange> operands;
  ValueRange result;
};

}  // namespace

CellType get_result_type(Op op, CellType type) { return find_scalar_op(op, type).result; }

int get_arity(Op op) {
  const bool takes_floats = supports_type(get_op_descriptor(op).types, CellType::f64);
  return find_scalar_op(op, takes_floats ? CellType::f64 : CellType::i64).arity;
}

ScalarValue evaluate_op(Op op, CellType type, std::span<const ScalarValue> operands) {
  return find_scalar_op(op, type).call(operands.data());
}

ValueRange compute_bounds(Op op, CellType type, std::span<const ValueRange> operands) {
  // The layers of a stack repeat the same ops on the same ranges, so each op keeps its last result.
  thread_local std::vector<CachedBounds> cache(op_table.size());
  CachedBounds& last = cache.at(std::to_underlying(op));
  if (last.type == type && std::ranges::equal(last.operands, operands, is_same_range)) {
    return last.result;
  }
  const ValueRange range = compute_exact_bounds(op, type, operands);
  const bool exact = !get_op_descriptor(op).uses_math_library || !is_floating_point(type) ||
                     get_op_descriptor(op).bounds == OpBounds::sinusoid;
  last.type = type;
  last.operands.assign_range(operands);
  last.result = exact ? range : add_tolerance(range, type);
  return last.result;
}

}  // namespace tessar::expr
