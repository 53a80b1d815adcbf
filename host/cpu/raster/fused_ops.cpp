// Recognizes the chains that saturating casts, NoData masks and clip() compile to.
#include "cpu/raster/fused_ops.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

namespace tessar::cpu {
namespace {

using Operands = std::array<InstructionId, 3>;

/// Returns the value of the floating-point `type` that is furthest from zero among those that
/// truncate to `limit`. `direction` is 1 for an upper limit and -1 for a lower one.
ScalarValue find_truncation_limit(CellType type, ScalarValue limit, int direction) {
  const auto find_limit = [&]<class T>(T zero) -> ScalarValue {
    const auto next_integer = static_cast<T>(limit + direction);
    return next_integer == limit ? limit : std::nextafter(next_integer, zero);
  };
  return type == CellType::f32 ? find_limit(0.0F) : find_limit(0.0);
}

/// Rebuilds a program's instructions one at a time, and matches chains among those it has added.
class OpFuser {
 public:
  /// Adds `node` or a fused equivalent, and returns the id of its result.
  InstructionId add_fused(const Instruction& node) {
    const InstructionId id = append_node(node);
    for (const auto rule :
         {&OpFuser::fuse_clip, &OpFuser::fuse_nan_test, &OpFuser::fuse_nan_fallback,
          &OpFuser::fuse_nan_mask, &OpFuser::fuse_range_test, &OpFuser::fuse_saturation,
          &OpFuser::fuse_nodata_value, &OpFuser::skip_round_trip}) {
      if (const std::optional<InstructionId> fused = (this->*rule)(id)) {
        is_changed = true;
        return *fused;
      }
    }
    return id;
  }

  std::vector<Instruction> instructions;
  bool is_changed = false;

 private:
  using Match = std::optional<InstructionId>;

  InstructionId append_node(const Instruction& node) {
    instructions.push_back(node);
    return static_cast<InstructionId>(instructions.size()) - 1;
  }

  InstructionId append_fused(FusedOp op, CellType type, const Operands& operands) {
    return append_node({Op::cast, type, get_type(operands[0]), operands, std::to_underlying(op)});
  }

  InstructionId append_constant(CellType type, ScalarValue value) {
    return append_node(make_leaf(Op::constant, type, encode_cell(type, value)));
  }

  /// Appends a saturating cast of `cells` to `limits`, and returns it converted to `type`.
  InstructionId append_saturation(InstructionId cells, CellType limits, ScalarValue fallback,
                                  CellType type) {
    const CellType wide_type = get_type_size(limits) < 4 ? CellType::i32 : limits;
    const InstructionId id = append_fused(
        FusedOp::saturate, limits, {cells, append_constant(wide_type, fallback), no_instruction});
    return type == limits ? id : append_node(make_unary(Op::cast, type, limits, id));
  }

  [[nodiscard]] CellType get_type(InstructionId id) const { return instructions[id].type; }

  [[nodiscard]] std::optional<ScalarValue> get_constant(InstructionId id) const {
    const Instruction& node = instructions[id];
    if (node.op != Op::constant) return std::nullopt;
    return decode_cell(node.type, node.bits);
  }

  /// Returns the operands of `id` if it is the ordinary op `op`.
  [[nodiscard]] std::optional<Operands> match_op(InstructionId id, Op op) const {
    const Instruction& node = instructions[id];
    if (node.op != op || get_fused_op(node) != FusedOp::none) return std::nullopt;
    return node.operands;
  }

  /// Matches a commutative `op` of which one operand is `inner_op`. Returns that operand first.
  [[nodiscard]] std::optional<Operands> match_nested(InstructionId id, Op op, Op inner_op) const {
    std::optional<Operands> operands = match_op(id, op);
    if (!operands) return std::nullopt;
    if (!match_op((*operands)[0], inner_op)) std::swap((*operands)[0], (*operands)[1]);
    return match_op((*operands)[0], inner_op) ? operands : std::nullopt;
  }

  /// Returns the operand of `id` if it is `op`, and otherwise `id`.
  [[nodiscard]] InstructionId skip_op(InstructionId id, Op op) const {
    return match_op(id, op) ? instructions[id].operands[0] : id;
  }

  /// Returns whether `flag` tests that `cells`, or the value that they round, are not NaN.
  [[nodiscard]] bool is_validity_flag(InstructionId flag, InstructionId cells) const {
    return match_op(flag, Op::is_number) &&
           instructions[flag].operands[0] == skip_op(skip_op(cells, Op::trunc), Op::round_away);
  }

  /// Matches `minimum(maximum(x, low), high)` with constant limits.
  Match fuse_clip(InstructionId id) {
    const auto outer = match_nested(id, Op::minimum, Op::maximum);
    const auto inner = outer ? match_nested((*outer)[0], Op::maximum, Op::constant) : std::nullopt;
    if (!outer || !inner || !is_floating_point(get_type(id))) return std::nullopt;
    const Operands operands{(*inner)[1], (*inner)[0], (*outer)[1]};
    const auto is_limit = [&](InstructionId limit) {
      return !std::isnan(get_constant(limit).value_or(NAN));
    };
    if (!is_limit(operands[1]) || !is_limit(operands[2])) return std::nullopt;
    return append_fused(FusedOp::clip, get_type(id), operands);
  }

  /// Matches the negation of `is_number(x)`.
  Match fuse_nan_test(InstructionId id) {
    const auto operands = match_nested(id, Op::bit_xor, Op::is_number);
    if (!operands || get_constant((*operands)[1]) != 1) return std::nullopt;
    return append_fused(FusedOp::is_nan, CellType::u8, instructions[(*operands)[0]].operands);
  }

  /// Replaces `select(is_number(x), x, fallback)` with `replace_nan(x, fallback)`.
  Match fuse_nan_fallback(InstructionId id) {
    const auto operands = match_op(id, Op::select);
    if (!operands) return std::nullopt;
    const auto [flag, cells, fallback] = *operands;
    if (match_op(flag, Op::is_number) != Operands{cells, no_instruction, no_instruction}) {
      return std::nullopt;
    }
    return append_node(
        {Op::replace_nan, get_type(id), get_type(id), {cells, fallback, no_instruction}});
  }

  /// Matches `select(is_number(a) & is_number(b), x, NaN)`, also with only one test.
  Match fuse_nan_mask(InstructionId id) {
    const auto operands = match_op(id, Op::select);
    if (!operands || !std::isnan(get_constant((*operands)[2]).value_or(0))) return std::nullopt;
    const InstructionId flag = (*operands)[0];
    const Operands tests = match_op(flag, Op::bit_and).value_or(Operands{flag, flag});
    Operands fused{(*operands)[1]};
    for (std::size_t i = 0; i < 2; ++i) {
      const auto tested = match_op(tests.at(i), Op::is_number);
      if (!tested || get_type((*tested)[0]) != get_type(id)) return std::nullopt;
      fused.at(i + 1) = (*tested)[0];
    }
    return append_fused(FusedOp::mask_unordered, get_type(id), fused);
  }

  /// Matches `is_number(x) & (clamp(x, low, high) != x)`, where `x` may have been rounded.
  Match fuse_range_test(InstructionId id) {
    const auto flags = match_nested(id, Op::bit_and, Op::not_equal);
    const auto compared =
        flags ? match_nested((*flags)[0], Op::not_equal, Op::clamp) : std::nullopt;
    if (!flags || !compared) return std::nullopt;
    auto [cells, low, high] = instructions[(*compared)[0]].operands;
    const auto low_value = get_constant(low);
    const auto high_value = get_constant(high);
    if (cells != (*compared)[1] || !is_validity_flag((*flags)[1], cells) || !low_value ||
        !high_value || *low_value > 0 || *high_value < 0) {
      return std::nullopt;
    }
    if (const CellType type = get_type(cells); match_op(cells, Op::trunc)) {
      cells = skip_op(cells, Op::trunc);
      low = append_constant(type, find_truncation_limit(type, std::trunc(*low_value), -1));
      high = append_constant(type, find_truncation_limit(type, std::trunc(*high_value), 1));
    }
    return append_fused(FusedOp::is_outside, CellType::u8, {cells, low, high});
  }

  /// Matches `cast(clamp(x, low, high))` with the limits of an integer type. If floating point
  /// cannot hold the type's maximum, the chain ends in `select(high < x, maximum, ...)`.
  Match fuse_saturation(InstructionId id) {
    const auto selected = match_op(id, Op::select);
    const auto converted = match_op(selected ? (*selected)[2] : id, Op::cast);
    const auto clamped = converted ? match_op((*converted)[0], Op::clamp) : std::nullopt;
    if (!clamped) return std::nullopt;
    const auto [cells, low, high] = *clamped;
    const auto high_value = get_constant(high);
    if (!is_floating_point(get_type(cells)) || is_floating_point(get_type(id)) || !high_value) {
      return std::nullopt;
    }
    if (selected && match_op((*selected)[0], Op::less) != Operands{high, cells, no_instruction}) {
      return std::nullopt;
    }
    using enum CellType;
    for (const CellType limits : {u8, i8, u16, i16, u32, i32, u64, i64}) {
      const ScalarValue max = get_type_max(limits);
      const ScalarValue max_convertible = find_truncation_limit(get_type(cells), max, 1);
      if (get_constant(low) == get_type_min(limits) && *high_value == std::floor(max_convertible) &&
          get_constant(selected ? (*selected)[1] : high) == max) {
        return append_saturation(skip_op(cells, Op::trunc), limits, get_type_min(limits),
                                 get_type(id));
      }
    }
    return std::nullopt;
  }

  /// Matches `select(is_number(x), saturate(x), constant)`, which stores a NoData value.
  Match fuse_nodata_value(InstructionId id) {
    const auto operands = match_op(id, Op::select);
    if (!operands) return std::nullopt;
    const Instruction saturation = instructions[skip_op((*operands)[1], Op::cast)];
    const auto fallback = get_constant((*operands)[2]);
    if (get_fused_op(saturation) != FusedOp::saturate || !fallback ||
        !is_validity_flag((*operands)[0], saturation.operands[0]) ||
        is_floating_point(get_type(id)) || !try_convert_value(saturation.type, *fallback)) {
      return std::nullopt;
    }
    return append_saturation(saturation.operands[0], saturation.type, *fallback, get_type(id));
  }

  /// Matches a cast that undoes the widening of an integer.
  Match skip_round_trip(InstructionId id) {
    const InstructionId wide = skip_op(id, Op::cast);
    const InstructionId source = skip_op(wide, Op::cast);
    const bool is_round_trip = source != wide && get_type(source) == get_type(id) &&
                               !is_floating_point(get_type(id)) &&
                               !is_floating_point(get_type(wide)) &&
                               get_type_size(get_type(wide)) > get_type_size(get_type(id));
    return is_round_trip ? Match(source) : std::nullopt;
  }
};

}  // namespace

Program fuse_ops(Program program) {
  OpFuser fuser;
  std::vector<InstructionId> new_ids;
  new_ids.reserve(program.instructions.size());
  const auto remap = [&](InstructionId& id) { id = id == no_instruction ? id : new_ids[id]; };
  for (Instruction node : program.instructions) {
    std::ranges::for_each(node.operands, remap);
    new_ids.push_back(fuser.add_fused(node));
  }
  if (!fuser.is_changed) return program;
  program.instructions = std::move(fuser.instructions);
  program.for_each_root(remap);
  return schedule_instructions(std::move(program));
}

}  // namespace tessar::cpu
