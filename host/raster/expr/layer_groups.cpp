// Implements the grouping of layers for stack and time functions.
#include "raster/expr/layer_groups.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <ranges>
#include <set>

#include "core/error.hpp"
#include "raster/expr/conditionals.hpp"

namespace tessar::expr {
namespace {

/// Returns whether `layer` has a date, or a position on a time axis without dates.
bool has_time(const Layer& layer) {
  return (layer.origin != nullptr && layer.origin->date) || find_undated_time(layer) != nullptr;
}

/// Returns whether `layer` has no coordinate that differs from those of `group`.
bool is_compatible(const Layer& layer, const LayerGroup& group) {
  return std::ranges::all_of(group.coordinates, [&](const LayerCoordinate& coordinate) {
    const LayerCoordinate* own = find_layer_coordinate(layer, coordinate.dimension->name);
    return own == nullptr || (own->value == coordinate.value && own->text == coordinate.text);
  });
}

/// Groups `layers` along the dimensions `names`, and keeps their order within each group.
std::vector<LayerGroup> partition_along(std::span<const Layer> layers,
                                        const std::vector<std::string>& names) {
  std::vector<LayerGroup> groups;
  std::map<CoordinateKey, std::size_t> indices;
  for (const Layer& layer : layers) {
    const auto key = get_coordinate_key(layer, names);
    if (!key || !indices.emplace(*key, groups.size()).second) continue;
    LayerGroup& group = groups.emplace_back();
    for (const std::string& name : names) {
      group.coordinates.push_back(*find_layer_coordinate(layer, name));
    }
  }
  if (groups.empty()) {
    throw UsageError("the layers have different dimensions ({}); remove them with select",
                     fmt::join(names, ", "));
  }
  for (const Layer& layer : layers) {
    if (const auto key = get_coordinate_key(layer, names)) {
      groups[indices.at(*key)].layers.push_back(layer);
      continue;
    }
    for (LayerGroup& group : groups) {
      if (is_compatible(layer, group)) group.layers.push_back(layer);
    }
  }
  return groups;
}

/// Returns the dimensions of `layers` that separate groups. A dimension that does not vary is
/// included only if all layers have it.
std::vector<std::string> list_group_dimensions(std::span<const Layer> layers) {
  const std::vector<std::string> varying = list_dimensions(layers, true);
  std::vector<std::string> names = list_dimensions(layers, false);
  std::erase_if(names, [&](const std::string& name) {
    const auto has_it = [&](const Layer& layer) {
      return find_layer_coordinate(layer, name) != nullptr;
    };
    return name == version_dimension ||
           (!std::ranges::contains(varying, name) && !std::ranges::all_of(layers, has_it));
  });
  return names;
}

/// Mosaics the layers of `group` that have one date and different versions.
void merge_versions(Graph& graph, LayerGroup& group) {
  std::vector<Layer> merged;
  std::map<std::pair<int, Date>, std::size_t> indices;
  for (const Layer& layer : group.layers) {
    const bool has_version = find_layer_coordinate(layer, version_dimension) != nullptr;
    const std::optional<Date> date = has_version ? layer.origin->date : std::nullopt;
    const std::size_t index =
        date ? indices.try_emplace({layer.origin->file, *date}, merged.size()).first->second
             : merged.size();
    if (index == merged.size() || merged[index].origin == layer.origin) {
      merged.push_back(layer);
    } else {
      merged[index].value = select_first_valid(graph, std::array{merged[index].value, layer.value});
    }
  }
  group.layers = std::move(merged);
}

/// Returns the distinct coordinates of `layers` along the dimension `name`, for a message.
std::string format_dimension_values(std::span<const Layer> layers, const std::string& name) {
  constexpr std::size_t max_count = 40;
  std::vector<std::string> values;
  for (const Layer& layer : layers) {
    const LayerCoordinate* coordinate = find_layer_coordinate(layer, name);
    if (coordinate == nullptr || std::ranges::contains(values, coordinate->format_value())) {
      continue;
    }
    values.push_back(values.size() < max_count ? coordinate->format_value() : "...");
    if (values.size() > max_count) break;
  }
  return fmt::format("{}", fmt::join(values, ", "));
}

}  // namespace

const LayerCoordinate* find_layer_coordinate(const Layer& layer, const std::string& name) {
  return layer.origin != nullptr ? find_coordinate(layer.origin->band, name) : nullptr;
}

const LayerCoordinate* find_undated_time(const Layer& layer) {
  return layer.origin != nullptr && !layer.origin->date ? find_time_coordinate(layer.origin->band)
                                                        : nullptr;
}

std::vector<std::string> list_dimensions(std::span<const Layer> layers, bool only_varying) {
  std::vector<const LayerCoordinate*> firsts;
  std::set<std::string> varying;
  const auto get_name = [](const LayerCoordinate* first) -> const std::string& {
    return first->dimension->name;
  };
  for (const Layer& layer : layers) {
    if (layer.origin == nullptr) continue;
    for (const LayerCoordinate& coordinate : get_coordinates(layer.origin->band)) {
      if (coordinate.dimension->is_time) continue;
      const auto first = std::ranges::find(firsts, coordinate.dimension->name, get_name);
      if (first == firsts.end()) {
        firsts.push_back(&coordinate);
      } else if ((*first)->value != coordinate.value || (*first)->text != coordinate.text) {
        varying.insert(coordinate.dimension->name);
      }
    }
  }
  std::vector<std::string> names;
  for (const LayerCoordinate* first : firsts) {
    if (!only_varying || varying.contains(get_name(first))) names.push_back(get_name(first));
  }
  return names;
}

std::optional<CoordinateKey> get_coordinate_key(const Layer& layer,
                                                std::span<const std::string> names) {
  CoordinateKey key;
  for (const std::string& name : names) {
    const LayerCoordinate* coordinate = find_layer_coordinate(layer, name);
    if (coordinate == nullptr) return std::nullopt;
    key.emplace_back(coordinate->value, coordinate->text);
  }
  return key;
}

std::vector<LayerGroup> partition_by_coordinates(std::span<const Layer> layers) {
  return partition_along(layers, list_group_dimensions(layers));
}

std::vector<LayerGroup> partition_for_reduction(ScriptValues arguments) {
  std::vector<Layer> layers;
  std::vector<Layer> stacked;
  for (const ScriptValue& argument : arguments) {
    if (argument.is_layer()) {
      layers.push_back({argument.layers[0].value});
      continue;
    }
    const std::vector<Layer> own = argument.collect_layers();
    for (const LayerGroup& group :
         argument.layers.empty() ? std::vector<LayerGroup>{} : partition_by_coordinates(own)) {
      collect_reduction_layers(std::array{ScriptValue{ScriptValue::Kind::stack, group.layers}});
    }
    layers.append_range(own);
    stacked.append_range(own);
  }
  std::vector<std::string> names = list_group_dimensions(stacked);
  const std::vector<std::string> varying = list_dimensions(stacked, true);
  // Several files or arguments with the same coordinates are reduced like times.
  if (!varying.empty() && std::ranges::none_of(stacked, has_time) &&
      partition_along(stacked, varying).size() == stacked.size()) {
    std::erase(names, varying[0]);
  }
  return partition_along(layers, names);
}

const InputLayer* add_group_origin(Compiler& compiler, const LayerGroup& group,
                                   std::optional<Date> date) {
  if (!date && group.coordinates.empty()) return nullptr;
  InputLayer origin{.label = date ? date->format_iso() : "", .date = date, .file = -1, .number = 0};
  if (group.coordinates.empty()) return compiler.add_origin(std::move(origin));
  origin.label += (date ? ", " : "") + format_coordinates(group.coordinates);
  set_coordinates(origin.band, group.coordinates);
  return compiler.add_origin(std::move(origin));
}

Layer remove_dimension(Compiler& compiler, Layer layer, const std::string& name) {
  if (find_layer_coordinate(layer, name) == nullptr) return layer;
  InputLayer origin = *layer.origin;
  std::vector<LayerCoordinate> coordinates = origin.band.labels->coordinates;
  std::erase_if(coordinates,
                [&](const auto& coordinate) { return coordinate.dimension->name == name; });
  set_coordinates(origin.band, std::move(coordinates));
  layer.origin = compiler.add_origin(std::move(origin));
  return layer;
}

std::vector<Layer> select_coordinates(const Call& call, std::span<const Layer> layers,
                                      const std::string& name, const ScriptValue& requested) {
  const std::string values = format_dimension_values(layers, name);
  if (values.empty()) {
    const std::vector<std::string> names = list_dimensions(layers, false);
    throw UsageError("'{}' is neither a parameter of select nor a dimension of the stack{}{}", name,
                     names.empty() ? "" : ", which has ", fmt::join(names, ", "));
  }
  const bool is_list = requested.kind == ScriptValue::Kind::list;
  std::vector<bool> is_selected(layers.size());
  for (const ScriptValue& item : is_list ? requested.items : std::vector{requested}) {
    const std::string text =
        item.kind == ScriptValue::Kind::text ? item.text : fmt::format("{}", call.get_number(item));
    bool is_found = false;
    for (std::size_t i = 0; i < layers.size(); ++i) {
      const LayerCoordinate* coordinate = find_layer_coordinate(layers[i], name);
      if (coordinate != nullptr && coordinate->format_value() == text) {
        is_selected[i] = true;
        is_found = true;
      }
    }
    if (!is_found) throw UsageError("no layer has {}={}; the values are {}", name, text, values);
  }
  std::vector<Layer> selected;
  for (std::size_t i = 0; i < layers.size(); ++i) {
    if (is_selected[i]) {
      selected.push_back(is_list ? layers[i] : remove_dimension(call.compiler, layers[i], name));
    }
  }
  if (selected.empty()) throw UsageError("the list for {} is empty", name);
  return selected;
}

ScriptValue stack_named_values(const Call& call) {
  if (!call.leading.empty()) {
    throw UsageError("name all arguments or none, as in stack(mean=a, peak=b)");
  }
  const auto dimension = std::make_shared<const Dimension>(variable_dimension);
  ScriptValue result{ScriptValue::Kind::stack};
  for (const auto& [name, argument] : call.keywords) {
    for (Layer layer : argument.collect_layers()) {
      InputLayer origin = layer.origin != nullptr ? *layer.origin : InputLayer{.file = -1};
      std::vector<LayerCoordinate> coordinates{{dimension, 0, name}};
      if (argument.is_layer()) {
        origin.label = origin.band.name = name;
        origin.band.colour.clear();
        origin.date.reset();
        origin.file = -1;
        origin.number = static_cast<int>(result.layers.size()) + 1;
        origin.is_colour_band = false;
      } else if (find_layer_coordinate(layer, variable_dimension) != nullptr) {
        throw UsageError("the layers of {} already have names; take one with select(s, {}='{}')",
                         name, variable_dimension, get_variable_coordinate(origin.band));
      } else {
        coordinates.append_range(get_coordinates(origin.band));
      }
      set_coordinates(origin.band, std::move(coordinates));
      layer.origin = call.compiler.add_origin(std::move(origin));
      result.layers.push_back(layer);
    }
  }
  return result;
}

ScriptValue reduce_layer_groups(const Call& call, const std::function<Value(Values)>& reduce) {
  std::vector<LayerGroup> groups = partition_for_reduction(call.leading);
  ScriptValue result{groups.size() > 1 ? ScriptValue::Kind::stack : ScriptValue::Kind::layer};
  for (LayerGroup& group : groups) {
    merge_versions(call.get_graph(), group);
    result.layers.push_back(
        {reduce(get_values(group.layers)), add_group_origin(call.compiler, group)});
  }
  return result;
}

}  // namespace tessar::expr
