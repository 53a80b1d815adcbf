// Evaluates scripts abstractly, tracking which stacks of tiles each value still has the layers of.
#include "raster/commands/tile_stacks.hpp"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "raster/expr/functions.hpp"

namespace tessar::calc {
namespace {

/// Returns whether `node` is a reduction that skips NoData, and that depends neither on the indices
/// of the layers nor, as a rank would, on their number.
bool is_packable_reduction(const expr::AstNode& node) {
  constexpr auto names = std::to_array<std::string_view>({"sum", "product", "min", "max", "mean",
                                                          "median", "percentile", "variance", "std",
                                                          "count", "variety", "mosaic"});
  const bool is_mode =
      (node.text == "majority" || node.text == "minority") && node.children.size() == 1;
  return node.kind == expr::AstNode::Kind::call &&
         (is_mode || std::ranges::contains(names, node.text));
}

/// The abstract value of an expression.
struct StackUse {
  StackKind kind = StackKind::layer;
  std::set<std::string> inputs;  ///< The inputs of tiles whose layers it has.
};

/// Returns whether `node` is cell-wise, and NoData wherever the `operands` that are tiles all are.
bool keeps_tile_extents(const expr::AstNode& node, std::span<const StackUse> operands) {
  using Kind = expr::AstNode::Kind;
  if (node.kind != Kind::call) {
    return node.kind == Kind::unary || node.kind == Kind::chain || node.kind == Kind::comparisons;
  }
  const auto is_tiles = [](const StackUse& use) { return !use.inputs.empty(); };
  const auto is_absent = [&](const StackUse& use) {
    return is_tiles(use) || use.kind == StackKind::nodata;
  };
  if (std::ranges::any_of(node.children, [](const auto& child) { return !child.label.empty(); })) {
    return false;
  }
  const std::string& name = node.text;
  if (name == "where") {
    return is_tiles(operands[0]) || std::ranges::all_of(operands.subspan(1), is_absent);
  }
  if (name == "mask" || name == "inverse_mask") return is_tiles(operands[0]) && operands.size() < 4;
  if (name == "clip") return is_tiles(operands[0]);
  if (name == "isin" || name == "band") return std::ranges::none_of(operands.subspan(1), is_tiles);
  const expr::Function* function = expr::find_function(name, expr::Dialect::native);
  constexpr std::array categories{"Unary", "Binary", "Casts", "Complex"};
  return function != nullptr && std::ranges::contains(categories, function->category) &&
         name != "defined" && name != "undefined";
}

/// Returns the kind of `node`, none of whose `operands` has the layers of tiles.
StackKind get_plain_kind(const expr::AstNode& node, std::span<const StackUse> operands) {
  const expr::Function* function = node.kind == expr::AstNode::Kind::call
                                       ? expr::find_function(node.text, expr::Dialect::native)
                                       : nullptr;
  const bool may_build_stack =
      node.kind == expr::AstNode::Kind::list || node.kind == expr::AstNode::Kind::slice ||
      (function != nullptr && (function->category == "Stack" || function->category == "Time"));
  return may_build_stack || std::ranges::contains(operands, StackKind::other, &StackUse::kind)
             ? StackKind::other
             : StackKind::layer;
}

class StackUseAnalyser {
 public:
  explicit StackUseAnalyser(const std::map<std::string, StackKind>& inputs) {
    for (const auto& [name, kind] : inputs) {
      const bool is_tiles = kind == StackKind::tiles || kind == StackKind::banded_tiles;
      names_[name] = {kind, is_tiles ? std::set{name} : std::set<std::string>{}};
    }
  }

  void add_script(const expr::Script& script) {
    StackUse last;
    for (const expr::AstNode& statement : script.statements) {
      last = evaluate_node(statement);
      if (!statement.label.empty()) names_[statement.label] = last;
    }
    excluded_.merge(last.inputs);
  }

  void add_result(const std::string& name) { excluded_.insert_range(names_[name].inputs); }

  /// Returns the groups of which no input is used in another way.
  std::vector<std::set<std::string>> list_groups() {
    std::erase_if(groups_, [&](const std::set<std::string>& group) {
      return std::ranges::any_of(group, [&](const auto& name) { return excluded_.contains(name); });
    });
    return groups_;
  }

 private:
  // NOLINTNEXTLINE(misc-no-recursion): no deeper than the script
  StackUse evaluate_node(const expr::AstNode& node) {
    if (node.kind == expr::AstNode::Kind::name) {
      if (const auto found = names_.find(node.text); found != names_.end()) return found->second;
      return {to_lower_case(node.text) == "nodata" ? StackKind::nodata : StackKind::layer};
    }
    std::vector<StackUse> operands;
    StackUse result{StackKind::tiles};
    for (const expr::AstNode& child : node.children) {
      result.inputs.insert_range(operands.emplace_back(evaluate_node(child)).inputs);
    }
    if (result.inputs.empty()) return {get_plain_kind(node, operands)};
    const std::string_view function =
        node.kind == expr::AstNode::Kind::call ? node.text : std::string_view();
    const bool has_bands =
        std::ranges::contains(operands, StackKind::banded_tiles, &StackUse::kind);
    // The second operand of isin() is a list of numbers, and not a stack.
    const bool has_other =
        std::ranges::contains(operands, StackKind::other, &StackUse::kind) && function != "isin";
    if (is_packable_reduction(node) && (!has_bands || function == "mosaic")) {
      for (const StackUse& operand : operands) add_group(operand.inputs);
      return {has_bands || has_other ? StackKind::other : StackKind::layer};
    }
    if (has_other || !keeps_tile_extents(node, operands)) {
      excluded_.merge(result.inputs);
      return {StackKind::other};
    }
    if (has_bands && function != "band") result.kind = StackKind::banded_tiles;
    add_group(result.inputs);
    return result;
  }

  /// Adds `group`, merged with each group that shares an input with it.
  void add_group(std::set<std::string> group) {
    if (group.empty()) return;
    std::erase_if(groups_, [&](const std::set<std::string>& other) {
      const bool is_shared =
          std::ranges::any_of(other, [&](const auto& name) { return group.contains(name); });
      if (is_shared) group.insert_range(other);
      return is_shared;
    });
    groups_.push_back(std::move(group));
  }

  std::map<std::string, StackUse> names_;
  std::set<std::string> excluded_;
  std::vector<std::set<std::string>> groups_;
};

}  // namespace

std::vector<std::set<std::string>> find_packable_stacks(
    std::span<const expr::Script> scripts, const std::map<std::string, StackKind>& inputs,
    const std::set<std::string>& result_names) {
  StackUseAnalyser analyser(inputs);
  for (const expr::Script& script : scripts) analyser.add_script(script);
  for (const std::string& name : result_names) analyser.add_result(name);
  return analyser.list_groups();
}

}  // namespace tessar::calc
