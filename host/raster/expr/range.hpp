// Interval analysis of cell values, which determines result types and unused NoData values.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "compute/program.hpp"

namespace tessar::expr {

inline constexpr ScalarValue infinity = std::numeric_limits<ScalarValue>::infinity();
inline constexpr ScalarValue not_a_number = std::numeric_limits<ScalarValue>::quiet_NaN();

/// The closed interval of an instruction's values, empty by default, and whether it can be NaN.
struct ValueRange {
  ScalarValue low = infinity;
  ScalarValue high = -infinity;
  bool may_be_nan = false;

  /// Returns the range that contains only `value`.
  static ValueRange make_range(ScalarValue value) {
    return std::isnan(value) ? ValueRange{.may_be_nan = true} : ValueRange{value, value};
  }

  /// Returns the range of all values of `type`.
  static ValueRange make_range(CellType type) {
    return is_floating_point(type) ? ValueRange{-infinity, infinity, true}
                                   : ValueRange{get_type_min(type), get_type_max(type)};
  }

  [[nodiscard]] bool contains_value(ScalarValue value) const {
    return low <= value && value <= high;
  }
  [[nodiscard]] ScalarValue get_max_magnitude() const {
    return low > high ? 0 : std::max(-low, high);
  }

  [[nodiscard]] bool is_representable(CellType type) const {
    return low >= get_type_min(type) && high <= get_type_max(type);
  }

  /// Returns the smallest range that contains both ranges.
  [[nodiscard]] ValueRange merge_with(const ValueRange& other) const {
    return {std::min(low, other.low), std::max(high, other.high), may_be_nan || other.may_be_nan};
  }

  /// Returns the range of a sum of up to `count` values.
  [[nodiscard]] ValueRange get_sum_range(ScalarValue count) const {
    return {std::min<ScalarValue>(0, count * low), std::max<ScalarValue>(0, count * high)};
  }

  /// Returns the intersection with the finite range of `type`.
  [[nodiscard]] ValueRange clamp_to(CellType type) const {
    return {std::max(low, get_type_min(type)), std::min(high, get_type_max(type)), may_be_nan};
  }
};

/// Returns the result type of `op` for operands of `type`.
CellType get_result_type(Op op, CellType type);
int get_arity(Op op);
/// Applies `op` to constant `operands` of `type`, for constant folding.
ScalarValue evaluate_op(Op op, CellType type, std::span<const ScalarValue> operands);

/// Returns the range of the op's mathematical results, which may exceed an integer type.
ValueRange compute_bounds(Op op, CellType type, std::span<const ValueRange> operands);

}  // namespace tessar::expr
