// One layer's cells with their validity, and the typing rules that all ops share.
#pragma once

#include <optional>
#include <span>

#include "core/raster.hpp"
#include "raster/expr/graph.hpp"

namespace tessar::expr {

/// Properties that cells keep as long as they are only copied or selected.
struct ValueMetadata {
  const Band* band = nullptr;               ///< The band that they were read from.
  std::optional<ScalarValue> unused_value;  ///< A value that no valid cell has.
  std::optional<CellType> cast_type;        ///< The type of an explicit cast.
  bool decibels = false;
};

/// How a value affects the floating-point type of a result. A literal adopts the other operand's
/// type. A global statistic does not widen the result either, but the op is computed in float64.
enum class PromotionRank : std::uint8_t { literal, statistic, cells };

/// The instructions that compute one layer. A cell is valid where `valid` is true and no part is
/// NaN. An invalid cell may hold any value.
struct Value {
  InstructionId real = false_id;
  InstructionId imaginary = no_instruction;
  InstructionId valid = true_id;
  PerException<InstructionId> exceptions{};
  PromotionRank rank = PromotionRank::cells;
  ValueMetadata metadata;

  [[nodiscard]] bool is_complex() const { return imaginary != no_instruction; }

  /// Returns a non-complex value with new `cells`, the same validity and no metadata.
  [[nodiscard]] Value replace_cells(InstructionId cells) const {
    return {cells, no_instruction, valid, exceptions, rank};
  }
};

using Values = std::span<const Value>;

/// The literal that is NoData in every cell.
inline constexpr Value nodata{.valid = false_id, .rank = PromotionRank::literal};

Value make_integer_literal(Graph& graph, ScalarValue number);
Value make_float_literal(Graph& graph, ScalarValue number);

/// Returns a boolean that is true where the mask or alpha band in `plane` is positive.
InstructionId read_mask(Graph& graph, int plane, CellType type);

/// Returns a band's cells without scale and offset. They are valid where the boolean `mask` is
/// true.
Value read_stored_value(Graph& graph, const Band& band, int plane, InstructionId mask);

/// Wraps `cells`, which were computed from `operands`, as a Value. It is valid where all operands
/// are, and has all their exceptions and their highest promotion rank.
Value combine_operands(Graph& graph, Values operands, InstructionId cells = false_id);

/// Flags `exception` in the valid cells of `value` where the boolean `condition` is true.
void add_exception(Graph& graph, Value& value, CellException exception, InstructionId condition);

/// Returns the grid cells per cell of `value`, or 1 x 1 if it is uniform.
Shape get_looks(const Graph& graph, const Value& value);

/// Returns a boolean that is true where `value` is valid and not NaN.
InstructionId compute_validity(Graph& graph, const Value& value);

/// Returns a boolean that is true where `value` is not zero.
Value to_boolean(Graph& graph, const Value& value);

/// Returns the real part as the floating-point `type`, with NaN in the invalid cells.
InstructionId to_nan_masked(Graph& graph, const Value& value, CellType type);

bool has_float(const Graph& graph, Values values);
bool has_complex(Values values);

/// Returns the range of the real parts, ignoring values that are never valid.
ValueRange get_value_range(const Graph& graph, Values values);

/// Returns the first of i32, i64 and u64 that holds `range`.
std::optional<CellType> select_integer_type(const ValueRange& range);

/// Returns float32 if it exactly represents each value's type or range, and float64 otherwise.
CellType select_float_type(const Graph& graph, Values values);

/// Returns a type that can hold any of `values`.
CellType select_common_type(const Graph& graph, Values values);

/// Converts `value` to `type`, and flags the cells that `type` cannot hold as overflows.
Value convert_value(Graph& graph, const Value& value, CellType type);

/// Rounds floats with the op `rounding`, and saturates to the range of the integer type `limits`.
Value convert_saturating(Graph& graph, const Value& value, CellType limits, Op rounding);

/// Returns the metadata of a result whose cells are each selected from one of `values`.
ValueMetadata merge_metadata(const Graph& graph, Values values);

}  // namespace tessar::expr
