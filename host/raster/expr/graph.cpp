// Builds and simplifies the instruction graph.
#include "raster/expr/graph.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <string_view>
#include <utility>

#include "core/error.hpp"

namespace tessar::expr {
namespace {

bool is_commutative(Op op) {
  return op == Op::add || op == Op::multiply || op == Op::bit_and || op == Op::bit_or ||
         op == Op::bit_xor || op == Op::equal || op == Op::not_equal;
}

/// Returns whether `to` exactly represents each value of type `from` in `range`.
bool is_exact_cast(CellType to, CellType from, const ValueRange& range) {
  if (is_floating_point(from)) return to >= from;
  if (is_floating_point(to)) {
    return range.get_max_magnitude() <= (to == CellType::f32 ? 0x1p24 : 0x1p53);
  }
  return range.is_representable(to);
}

/// Returns the range of values in `range` after a cast to `to`.
ValueRange cast_range(const ValueRange& range, CellType to) {
  if (range.low > range.high) return is_floating_point(to) ? range : ValueRange::make_range(to);
  if (is_floating_point(to)) {
    return {decode_cell(to, encode_cell(to, range.low)),
            decode_cell(to, encode_cell(to, range.high)), range.may_be_nan};
  }
  return range.is_representable(to) ? ValueRange{std::trunc(range.low), std::trunc(range.high)}
                                    : ValueRange::make_range(to);
}

}  // namespace

std::size_t Graph::Hash::operator()(const Instruction& node) const {
  const auto [a, b, c] = node.operands;
  const int kind = std::to_underlying(node.op) << 8U | std::to_underlying(node.type);
  const auto bytes = std::bit_cast<std::array<char, 16>>(std::array{kind, a, b, c});
  return std::hash<std::string_view>{}({bytes.data(), bytes.size()}) ^ node.bits;
}

Graph::Graph(bool only_double) : only_double_(only_double) {
  make_constant(CellType::u8, 0);
  make_constant(CellType::u8, 1);
}

InstructionId Graph::insert_node(const Instruction& node, const NodeAttributes& attributes) {
  const auto [found, inserted] =
      ids_.try_emplace(node, static_cast<InstructionId>(instructions_.size()));
  if (!inserted) return found->second;
  if (found->second >= max_instruction_count) {
    throw Error(
        "the expression needs more than {} instructions per cell; reduce the stack in parts",
        max_instruction_count);
  }
  instructions_.push_back(node);
  attributes_.push_back(attributes);
  return found->second;
}

InstructionId Graph::insert_node(const Instruction& node, const ValueRange& range) {
  const std::span used(node.operands.begin(), std::ranges::find(node.operands, no_instruction));
  NodeAttributes attributes{range, get_common_looks(used)};
  for (const InstructionId operand : used) {
    attributes.window_depth = std::max(attributes.window_depth, attributes_[operand].window_depth);
  }
  return insert_node(node, attributes);
}

Shape Graph::get_common_looks(std::span<const InstructionId> ids) const {
  Shape common;
  for (const InstructionId id : ids) {
    if (is_uniform(id) || get_looks(id) == common) continue;
    if (common != Shape{}) {
      throw UsageError(
          "operands have different looks ({} and {}); apply the same multilook() to both",
          common.to_string(), get_looks(id).to_string());
    }
    common = get_looks(id);
  }
  return common;
}

std::optional<ScalarValue> Graph::get_constant(InstructionId id) const {
  if (instructions_[id].op != Op::constant) return std::nullopt;
  return decode_cell(get_type(id), instructions_[id].bits);
}

InstructionId Graph::make_constant(CellType type, ScalarValue value) {
  const std::uint64_t bits = encode_cell(type, value);
  const ScalarValue stored = decode_cell(type, bits);
  if (std::isinf(stored) && std::isfinite(value)) has_folded_overflow_ = true;
  return insert_node(make_leaf(Op::constant, type, bits), ValueRange::make_range(stored));
}

InstructionId Graph::add_input(int plane, CellFormat format, Op part) {
  planes_[plane] = format;
  return insert_node(make_leaf(part, format.type, plane),
                     NodeAttributes{ValueRange::make_range(format.type), {1, 1}});
}

InstructionId Graph::add_position(Op axis, const ValueRange& range, Shape looks) {
  return insert_node(make_leaf(axis, CellType::i32, looks.rows << 32 | looks.columns),
                     NodeAttributes{range, looks});
}

InstructionId Graph::add_derived_plane(const DerivedPlane& derived, CellType type,
                                       const ValueRange& range) {
  const auto [first, end] = planes_from_.equal_range(derived.cells);
  const auto existing = std::find_if(
      first, end, [&](const auto& entry) { return derived_[-1 - entry.second] == derived; });
  const int plane = existing != end ? existing->second : -1 - static_cast<int>(derived_.size());
  if (existing == end) {
    derived_.push_back(derived);
    planes_from_.emplace(derived.cells, plane);
    planes_[plane] = {type};
  }
  attributes_[derived.cells].is_stored = true;
  return insert_node(make_leaf(Op::input, type, plane),
                     NodeAttributes{range, derived.get_result_looks(),
                                    get_next_window_depth({&derived.cells, 1})});
}

int Graph::get_next_window_depth(std::span<const InstructionId> cells) const {
  int depth = 0;
  for (const InstructionId id : cells) depth = std::max(depth, get_window_depth(id) + 1);
  if (depth > max_window_depth) {
    throw UsageError("more than {} window operations are chained", max_window_depth);
  }
  return depth;
}

std::vector<InstructionId> Graph::add_series(SeriesOperation operation,
                                             std::vector<InstructionId> steps,
                                             const ValueRange& range) {
  const CellType type = operation.get_result_type();
  const NodeAttributes attributes{ValueRange::make_range(type), get_common_looks(steps),
                                  get_next_window_depth(steps)};
  const auto is_same = [&](const SeriesLoop& loop) {
    return loop.steps == steps && loop.operation == operation;
  };
  const std::size_t index = std::ranges::find_if(series_, is_same) - series_.begin();
  if (index == series_.size()) {
    for (const InstructionId step : steps) attributes_[step].is_stored = true;
    std::vector<int> planes(operation.has_result_per_step() ? steps.size() : 1);
    for (int& plane : planes) {
      plane = -1 - static_cast<int>(derived_.size());
      derived_.push_back({.series = index});
      planes_[plane] = {type};
    }
    series_.push_back(
        {std::move(operation), std::move(steps), std::move(planes), attributes.looks});
  }
  std::vector<InstructionId> results;
  results.reserve(series_[index].planes.size());
  const ValueRange result_range = cast_range(range, type);
  for (const int plane : series_[index].planes) {
    results.push_back(
        assert_range(insert_node(make_leaf(Op::input, type, plane), attributes), result_range));
  }
  return results;
}

InstructionId Graph::add_shifted(InstructionId cells, Offset offset, Shape looks) {
  if (offset == Offset{}) return cells;
  const ValueRange outside_range = ValueRange::make_range(is_float(cells) ? not_a_number : 0);
  return add_derived_plane({cells, looks, offset}, get_type(cells),
                           get_range(cells).merge_with(outside_range));
}

InstructionId Graph::add_filter(InstructionId cells, Filter filter, const ValueRange& range,
                                Shape looks) {
  const CellType result = filter.get_result_type();
  const InstructionId filtered = add_derived_plane({cells, looks, {}, std::move(filter)}, result,
                                                   ValueRange::make_range(result));
  return assert_range(filtered, cast_range(range, result));
}

std::optional<int> Graph::find_source_plane(InstructionId cells) const {
  while (instructions_[cells].op == Op::alias) cells = instructions_[cells].operands[0];
  const auto plane = static_cast<int>(instructions_[cells].bits);
  if (instructions_[cells].op != Op::input || planes_.at(plane).complex ||
      (plane < 0 && !derived_[-1 - plane].has_own_stage())) {
    return std::nullopt;
  }
  return plane;
}

InstructionId Graph::add_parameter(int number, const ValueRange& range) {
  return insert_node(make_leaf(Op::parameter, CellType::f64, number), range);
}

InstructionId Graph::assert_range(InstructionId id, const ValueRange& range) {
  if (get_constant(id)) return id;
  Instruction alias = make_unary(Op::alias, get_type(id), get_type(id), id);
  const std::string key = fmt::format("{:a} {:a} {}", range.low, range.high, range.may_be_nan);
  alias.bits = std::hash<std::string>{}(key);
  return insert_node(alias, range);
}

InstructionId Graph::add_cast(InstructionId id, CellType to) {
  const ValueRange result = cast_range(get_range(id), to);
  if (const auto value = get_constant(id)) {
    if (is_floating_point(to) || get_range(id).is_representable(to)) {
      return make_constant(to, std::isnan(*value) && !is_floating_point(to) ? 0 : *value);
    }
    if (is_float(id)) return make_constant(to, 0);
    // Encoding in 64 bits extends the sign of a narrower negative constant.
    return make_constant(
        to, decode_cell(to, encode_cell(*value < 0 ? CellType::i64 : CellType::u64, *value)));
  }
  if (get_type(id) == to) return id;
  if (const InstructionId inner = instructions_[id].operands[0];
      instructions_[id].op == Op::cast &&
      is_exact_cast(get_type(id), get_type(inner), get_range(inner))) {
    id = inner;
  }
  if (get_type(id) == to) return id;
  return insert_node(make_unary(Op::cast, to, get_type(id), id), result);
}

InstructionId Graph::find_boolean_equivalent(const Instruction& node) const {
  const auto [a, b, unused] = node.operands;
  const auto find_other_operand = [&](InstructionId outer, InstructionId part) {
    const Instruction& inner = instructions_[outer];
    return inner.op != node.op         ? no_instruction
           : inner.operands[0] == part ? inner.operands[1]
           : inner.operands[1] == part ? inner.operands[0]
                                       : no_instruction;
  };
  // The operands are sorted by id, so a constant is `a`.
  if (node.op == Op::bit_xor) {
    return a == b ? false_id : a == false_id ? b : find_other_operand(b, a);
  }
  const InstructionId neutral = node.op == Op::bit_and ? true_id : false_id;
  if (a == neutral || a == b || find_other_operand(b, a) != no_instruction) return b;
  return a <= true_id ? a : no_instruction;
}

InstructionId Graph::find_equivalent(const Instruction& node) const {
  const auto [a, b, c] = node.operands;
  const auto first_if = [&](bool condition) { return condition ? a : no_instruction; };
  const auto skip_identity = [&](ScalarValue identity) {
    return get_constant(a) == identity ? b : first_if(get_constant(b) == identity);
  };
  switch (node.op) {
    case Op::select:
      if (b == true_id && c == false_id) return a;
      return a == true_id || b == c ? b : a == false_id ? c : no_instruction;
    case Op::bit_and:
    case Op::bit_or:
    case Op::bit_xor:
      return node.type == CellType::u8 ? find_boolean_equivalent(node) : no_instruction;
    case Op::add:
      return is_floating_point(node.type) ? no_instruction : skip_identity(0);
    case Op::multiply:
      return skip_identity(1);
    case Op::divide:
      return first_if(get_constant(b) == 1);
    case Op::replace_nan:
      return first_if(!get_range(a).may_be_nan);
    case Op::negate_if_nan:
      return first_if(!get_range(b).may_be_nan);
    case Op::unchecked_min:
      return first_if(!get_range(a).may_be_nan && get_range(a).high <= get_range(b).low);
    case Op::unchecked_max:
      return first_if(!get_range(a).may_be_nan && get_range(a).low >= get_range(b).high);
    default:
      return no_instruction;
  }
}

InstructionId Graph::apply_op(Op op, std::span<const InstructionId> operands) {
  const CellType operand_type = get_type(operands.back());
  Instruction node{op, get_result_type(op, operand_type), operand_type};
  std::ranges::copy(operands, node.operands.begin());
  if (is_commutative(op) && node.operands[0] > node.operands[1]) {
    std::swap(node.operands[0], node.operands[1]);
  }
  if (const InstructionId existing = find_equivalent(node); existing != no_instruction) {
    return existing;
  }
  if (const auto found = ids_.find(node); found != ids_.end()) return found->second;

  std::vector<ScalarValue> values;
  std::vector<ValueRange> ranges;
  for (const InstructionId operand : operands) {
    if (const auto value = get_constant(operand)) values.push_back(*value);
    ranges.push_back(get_range(operand));
  }
  if (values.size() == operands.size()) {
    const ScalarValue folded = evaluate_op(op, operand_type, values);
    if (std::isinf(folded) &&
        std::ranges::all_of(values, [](ScalarValue value) { return std::isfinite(value); })) {
      has_folded_overflow_ = true;
    }
    return make_constant(node.type, folded);
  }
  ValueRange result = compute_bounds(op, operand_type, ranges);
  if (!is_floating_point(node.type)) {
    if (!result.is_representable(node.type) || result.low > result.high) {
      result = ValueRange::make_range(node.type);
    }
    if (result.low == result.high) return make_constant(node.type, result.low);
  }
  return insert_node(node, result);
}

std::optional<DerivedPlane> Graph::find_derived_plane(int plane) const {
  if (plane >= 0) return std::nullopt;
  if (plane > get_stored_plane(0)) return derived_[-1 - plane];
  const InstructionId cells = get_stored_plane(0) - plane;
  return DerivedPlane{cells, get_looks(cells)};
}

void Graph::copy_dependencies(Program& roots, std::span<const InstructionId> being_stored) const {
  const auto get_instruction = [&](InstructionId id) {
    const Instruction& node = instructions_[id];
    const bool is_loaded = attributes_[id].is_stored && !is_uniform(id) &&
                           node.operands[0] != no_instruction && node.op != Op::alias &&
                           !std::ranges::binary_search(being_stored, id);
    return is_loaded ? make_leaf(Op::input, node.type, get_stored_plane(id)) : node;
  };
  std::unordered_map<InstructionId, InstructionId> new_ids;
  std::vector<InstructionId> ids;
  const auto add_id = [&](InstructionId id) {
    if (id != no_instruction && new_ids.try_emplace(id).second) ids.push_back(id);
  };
  roots.for_each_root(add_id);
  for (std::size_t next = 0; next < ids.size();) {
    std::ranges::for_each(get_instruction(ids[next++]).operands, add_id);
  }
  std::ranges::sort(ids);
  const auto renumber = [&](InstructionId& id) {
    if (id != no_instruction) id = new_ids.at(id);
  };
  roots.instructions.reserve(ids.size());
  for (const InstructionId id : ids) {
    new_ids[id] = static_cast<InstructionId>(roots.instructions.size());
    std::ranges::for_each(roots.instructions.emplace_back(get_instruction(id)).operands, renumber);
  }
  roots.for_each_root(renumber);
}

Subgraph Graph::extract_subgraph(Program roots, std::span<const InstructionId> being_stored) const {
  for (auto& flags : roots.exception_flags) std::erase(flags, false_id);
  copy_dependencies(roots, being_stored);
  Subgraph subgraph{schedule_instructions(std::move(roots))};
  for (const Instruction& node : subgraph.program.instructions) {
    if (node.op == Op::input || node.op == Op::imaginary) {
      subgraph.planes.push_back(static_cast<int>(node.bits));
    }
  }
  std::ranges::sort(subgraph.planes);
  subgraph.planes.erase(std::ranges::unique(subgraph.planes).begin(), subgraph.planes.end());
  for (const int plane : subgraph.planes) {
    const InstructionId stored = get_stored_plane(0) - plane;
    subgraph.program.inputs.push_back(stored < 0 ? planes_.at(plane)
                                                 : CellFormat{get_type(stored)});
  }

  for (Instruction& node : subgraph.program.instructions) {
    const auto number = static_cast<int>(node.bits);
    if (node.op == Op::input || node.op == Op::imaginary) {
      node.bits = std::ranges::lower_bound(subgraph.planes, number) - subgraph.planes.begin();
    } else if (node.op == Op::parameter && parameter_values_.contains(number)) {
      node.op = Op::constant;
      node.bits = encode_cell(node.type, parameter_values_.at(number));
    } else if (node.op == Op::parameter) {
      subgraph.parameters.push_back(number);
    }
  }
  return subgraph;
}

}  // namespace tessar::expr
