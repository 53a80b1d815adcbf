// Implements mosaic(), and the searches and the rewriting of syntax trees for it and warp().
#include "raster/commands/grid_functions.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <utility>

#include "core/error.hpp"
#include "io/gdal/resample.hpp"
#include "raster/expr/conditionals.hpp"
#include "raster/expr/layer_groups.hpp"

namespace tessar::calc {
namespace {

constexpr const char* warp_usage = "warp(v, resample='bilinear')";

/// Returns the nodes below `root`, which may be const, that satisfy `predicate` and have no
/// ancestor that does.
template <class Node, class Predicate>
std::vector<Node*> find_outermost_nodes(Node& root, const Predicate& predicate) {
  std::vector<Node*> found;
  for (std::vector<Node*> pending{&root}; !pending.empty();) {
    Node& node = *pending.back();
    pending.pop_back();
    if (predicate(node)) {
      found.push_back(&node);
      continue;
    }
    for (Node& child : node.children) pending.push_back(&child);
  }
  return found;
}

template <class Node>
std::vector<Node*> find_outermost_calls(Node& root, std::string_view function) {
  return find_outermost_nodes(root, [&](const expr::AstNode& node) {
    return node.kind == expr::AstNode::Kind::call && node.text == function;
  });
}

/// Adds the names that `root` reads to `names`.
void add_read_names(const expr::AstNode& root, std::set<std::string>& names) {
  const auto is_name = [](const expr::AstNode& node) {
    return node.kind == expr::AstNode::Kind::name;
  };
  for (const expr::AstNode* node : find_outermost_nodes(root, is_name)) names.insert(node->text);
}

/// Returns the resampling method of `call`, a call of warp() in `script`, in lower case.
std::string parse_warp_method(const expr::Script& script, const expr::AstNode& call) {
  const std::vector<expr::AstNode>& arguments = call.children;
  const auto has_keyword = [&](std::size_t index, std::string_view keyword) {
    return arguments[index].label.empty() || arguments[index].label == keyword;
  };
  if (arguments.empty() || arguments.size() > 2 || !has_keyword(0, "v")) {
    script.throw_error_at(call.offset, fmt::format("expected {}", warp_usage));
  }
  if (arguments.size() == 1) return "bilinear";
  if (!has_keyword(1, "resample") || arguments[1].kind != expr::AstNode::Kind::string) {
    script.throw_error_at(arguments[1].offset,
                          fmt::format("expected a method in quotes, as in {}", warp_usage));
  }
  std::string method = to_lower_case(arguments[1].text);
  try {
    geo::check_resampling(method);
  } catch (const UsageError& error) {
    script.throw_error_at(arguments[1].offset, error.what());
  }
  return method;
}

/// The index of a script, and that of one of its statements.
using StatementIndex = std::pair<std::size_t, std::size_t>;

/// Returns scripts that compute `operand`, which is a part of the statement `position` of
/// `scripts`. The earlier statements that they contain are added to `copied`.
std::vector<expr::Script> slice_scripts(std::span<const expr::Script> scripts,
                                        StatementIndex position, expr::AstNode operand,
                                        std::set<StatementIndex>& copied) {
  std::set<std::string> needed;
  add_read_names(operand, needed);
  operand.label.clear();
  std::vector<expr::Script> slices;
  for (std::size_t script = position.first + 1; script-- > 0;) {
    const auto& [text, statements] = scripts[script];
    std::vector<expr::AstNode> kept(script == position.first ? 1 : 0, operand);
    for (std::size_t i = script == position.first ? position.second : statements.size(); i-- > 0;) {
      if (needed.erase(statements[i].label) == 0) continue;
      add_read_names(kept.emplace_back(statements[i]), needed);
      copied.emplace(script, i);
    }
    std::ranges::reverse(kept);
    if (!kept.empty()) slices.push_back({text, std::move(kept)});
  }
  std::ranges::reverse(slices);
  return slices;
}

/// Returns the first valid value of `layers` in each cell. If they are cells of bands with one
/// type and unit, it keeps those.
expr::Value select_mosaic_value(expr::Graph& graph, expr::Values layers) {
  expr::Value result = expr::select_first_valid(graph, layers);
  const Band* first = layers[0].metadata.band;
  const auto is_like_first = [&](const expr::Value& layer) {
    const Band* band = layer.metadata.band;
    return band != nullptr && band->format == first->format && band->unit == first->unit &&
           band->scale == 1 && band->offset == 0 &&
           (result.metadata.band != nullptr || !band->classes);
  };
  if (first == nullptr || !std::ranges::all_of(layers, is_like_first)) return result;
  result.metadata.band = first;
  if (graph.get_range(result.real).is_representable(first->format.type) &&
      !graph.is_float(result.real)) {
    result.metadata.cast_type = first->format.type;
  }
  return result;
}

/// Returns `layers` grouped by band if they are colour bands, or equal series from several files.
/// Otherwise returns no group. Throws a UsageError if files have different colour bands.
std::vector<std::vector<expr::Layer>> partition_by_band(std::span<const expr::Layer> layers) {
  if (std::ranges::contains(layers, nullptr, &expr::Layer::origin)) return {};
  std::map<std::pair<int, std::string>, std::size_t> indices;
  std::vector<std::vector<expr::Layer>> bands;
  for (const expr::Layer& layer : layers) {
    const std::pair key(layer.origin->number,
                        format_coordinates(get_coordinates(layer.origin->band)));
    const auto [entry, is_new] = indices.emplace(key, bands.size());
    (is_new ? bands.emplace_back() : bands[entry->second]).push_back(layer);
  }
  const std::size_t file_count = bands[0].size();
  const bool has_colours =
      std::ranges::any_of(layers, [](const auto& layer) { return layer.origin->is_colour_band; });
  const auto is_in_each_file = [&](const std::vector<expr::Layer>& band) {
    const auto has_same_date = [&](const expr::Layer& layer) {
      return layer.origin->date == band[0].origin->date;
    };
    return band.size() == file_count && (has_colours || std::ranges::all_of(band, has_same_date));
  };
  const bool is_regular = std::ranges::all_of(bands, is_in_each_file);
  if (has_colours && !is_regular) {
    throw UsageError("the files have different numbers of bands; take one, as in band(s, 1)");
  }
  if (bands.size() == 1 || !is_regular || (!has_colours && file_count == 1)) return {};
  return bands;
}

expr::ScriptValue compile_mosaic(const expr::Call& call) {
  const auto select = [&](expr::Values layers) {
    return select_mosaic_value(call.get_graph(), layers);
  };
  std::vector<expr::Layer> layers;
  for (const expr::ScriptValue& argument : call.leading) {
    layers.append_range(argument.collect_layers());
  }
  expr::ScriptValue result{expr::ScriptValue::Kind::stack};
  for (const std::vector<expr::Layer>& band : partition_by_band(layers)) {
    result.layers.push_back({select(expr::get_values(band)), band[0].origin});
  }
  return result.layers.empty() ? expr::reduce_layer_groups(call, select) : result;
}

/// The body of warp(), which is reached only from text that `extract_warp_calls` has not seen.
expr::ScriptValue reject_unextracted_warp(const expr::Call& /*call*/) {
  throw UsageError("warp() can be used only in the expression; assign its result to a name there");
}

}  // namespace

raster::Domain make_grid_domain() {
  // clang-format off
  return {.functions = {
    {"Grids", warp_usage, "v computed on its inputs' own grid, and then warped onto the output grid", reject_unextracted_warp},
    {"Grids", "mosaic(s, ...)", "The first valid layer, on the union of the files' extents. Files of several bands are combined band by band", compile_mosaic}}};
  // clang-format on
}

bool contains_call(std::span<const expr::Script> scripts, std::string_view function) {
  return std::ranges::any_of(
      scripts | std::views::transform(&expr::Script::statements) | std::views::join,
      [&](const expr::AstNode& node) { return !find_outermost_calls(node, function).empty(); });
}

std::set<std::string> collect_free_names(std::span<const expr::Script> scripts) {
  std::set<std::string> names;
  for (const expr::Script& script : scripts | std::views::reverse) {
    for (const expr::AstNode& statement : script.statements) names.erase(statement.label);
    names.merge(script.find_free_names());
  }
  return names;
}

std::set<std::string> collect_mosaicked_names(std::span<const expr::Script> scripts) {
  std::set<std::string> names;
  for (const expr::Script& script : scripts | std::views::reverse) {
    for (const expr::AstNode& statement : script.statements | std::views::reverse) {
      if (names.erase(statement.label) > 0) add_read_names(statement, names);
      for (const expr::AstNode* call : find_outermost_calls(statement, "mosaic")) {
        add_read_names(*call, names);
      }
    }
  }
  return names;
}

std::vector<WarpCall> extract_warp_calls(std::vector<expr::Script>& scripts,
                                         const std::set<std::string>& result_names) {
  std::vector<WarpCall> calls;
  std::set<StatementIndex> copied;
  std::set<std::string> needed = result_names;
  // Going backwards leaves the statements that an operand depends on unchanged until it is sliced.
  for (std::size_t script = scripts.size(); script-- > 0;) {
    std::vector<expr::AstNode>& statements = scripts[script].statements;
    for (std::size_t i = statements.size(); i-- > 0;) {
      const bool is_needed = needed.erase(statements[i].label) > 0 || i + 1 == statements.size();
      if (!is_needed && copied.contains({script, i})) {
        statements.erase(statements.begin() + static_cast<std::ptrdiff_t>(i));
        continue;
      }
      for (expr::AstNode* call : find_outermost_calls(statements[i], "warp")) {
        std::string method = parse_warp_method(scripts[script], *call);
        calls.push_back({fmt::format("warp {}", calls.size() + 1), std::move(method),
                         slice_scripts(scripts, {script, i}, call->children[0], copied)});
        call->kind = expr::AstNode::Kind::name;
        call->text = calls.back().input_name;
        call->children.clear();
      }
      add_read_names(statements[i], needed);
    }
  }
  std::ranges::reverse(calls);
  return calls;
}

}  // namespace tessar::calc
