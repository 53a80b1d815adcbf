// The peephole rules: direct casts, narrow integer ops, and NoData replacement.
#include "cpu/raster/peephole_optimizer.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <span>

namespace tessar::cpu {
namespace {

using enum CellType;

/// Rebuilds a program's instructions one at a time, substituting cheaper equivalents.
class PeepholeOptimizer {
 public:
  /// Adds `node` or a cheaper equivalent, and returns the id of its result.
  InstructionId add_optimized(const Instruction& node) {
    const InstructionId replacement = node.op == Op::cast ? try_direct_cast(node)
                                      : node.operand_type == i32 && has_narrow_loops(node.op)
                                          ? try_narrow_op(node)
                                      : node.op == Op::select ? try_nodata_to_nan(node)
                                                              : no_instruction;
    changed = changed || replacement != no_instruction;
    return replacement != no_instruction ? replacement : append_node(node);
  }

  std::vector<Instruction> instructions;
  bool changed = false;

 private:
  InstructionId append_node(const Instruction& node) {
    instructions.push_back(node);
    return static_cast<InstructionId>(instructions.size()) - 1;
  }

  [[nodiscard]] std::optional<ScalarValue> get_constant(InstructionId id) const {
    const Instruction& node = instructions[id];
    return node.op == Op::constant ? std::optional(decode_cell(node.type, node.bits))
                                   : std::nullopt;
  }

  /// Returns the operand of `id` if that only widens a narrow integer, and `id` otherwise.
  [[nodiscard]] InstructionId skip_widening(InstructionId id) const {
    const Instruction& node = instructions[id];
    return node.op == Op::cast && node.type == i32 && get_type_size(node.operand_type) < 4
               ? node.operands[0]
               : id;
  }

  /// Returns whether every possible value of instruction `id` is within the range of `type`.
  [[nodiscard]] bool is_representable(InstructionId id, CellType type) const {
    const CellType source_type = instructions[skip_widening(id)].type;
    return get_constant(id).value_or(get_type_min(source_type)) >= get_type_min(type) &&
           get_constant(id).value_or(get_type_max(source_type)) <= get_type_max(type);
  }

  /// Returns the id of the value `id` converted to `to`, and reuses an earlier cast if there is
  /// one.
  InstructionId add_cast(InstructionId id, CellType to) {
    if (instructions[id].type == to) return id;
    const auto [found, inserted] = casts_.try_emplace({id, to});
    if (!inserted) return found->second;
    const auto value = get_constant(id);
    return found->second = append_node(value ? make_leaf(Op::constant, to, encode_cell(to, *value))
                                             : make_unary(Op::cast, to, instructions[id].type, id));
  }

  /// Replaces a cast of a widened narrow integer with one cast of the narrow integer.
  InstructionId try_direct_cast(const Instruction& node) {
    const InstructionId from = skip_widening(node.operands[0]);
    return from != node.operands[0] ? add_cast(from, node.type) : no_instruction;
  }

  /// Runs the op in 8 or 16 bits if its operands fit, for up to 4 times the cells per vector.
  InstructionId try_narrow_op(Instruction node) {
    const std::span numbers(node.operands.begin() + (node.op == Op::select ? 1 : 0),
                            std::ranges::find(node.operands, no_instruction));
    for (const CellType type : {u8, i8, u16, i16}) {
      const auto fits = [&](InstructionId id) { return is_representable(id, type); };
      if (!std::ranges::all_of(numbers, fits)) continue;
      for (InstructionId& operand : numbers) operand = add_cast(skip_widening(operand), type);
      node.operand_type = type;
      if (node.type != i32) return append_node(node);
      node.type = type;
      return add_cast(append_node(node), i32);
    }
    return no_instruction;
  }

  /// Replaces `x != marker ? x : NaN`, which follows a logarithm for example, with one op.
  InstructionId try_nodata_to_nan(const Instruction& node) {
    const auto [flag, cells, fallback] = node.operands;
    const auto [a, b, unused] = instructions[flag].operands;
    if (instructions[flag].op != Op::not_equal || (a != cells && b != cells) ||
        !std::isnan(get_constant(fallback).value_or(0))) {
      return no_instruction;
    }
    return append_node({Op::nodata_to_nan,
                        node.type,
                        node.operand_type,
                        {cells, a == cells ? b : a, no_instruction}});
  }

  std::map<std::pair<InstructionId, CellType>, InstructionId> casts_;
};

}  // namespace

Program apply_peephole_rules(Program program) {
  PeepholeOptimizer optimizer;
  std::vector<InstructionId> new_ids;
  new_ids.reserve(program.instructions.size());
  const auto remap = [&](InstructionId& id) { id = id == no_instruction ? id : new_ids[id]; };
  for (Instruction node : program.instructions) {
    std::ranges::for_each(node.operands, remap);
    new_ids.push_back(optimizer.add_optimized(node));
  }
  if (!optimizer.changed) return program;
  program.instructions = std::move(optimizer.instructions);
  program.for_each_root(remap);
  return schedule_instructions(std::move(program));
}

}  // namespace tessar::cpu
