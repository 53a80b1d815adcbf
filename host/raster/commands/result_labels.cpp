// Derives the names, the units and the variable of a result from the job's inputs.
#include "raster/commands/result_labels.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <utility>

#include "core/layer_labels.hpp"
#include "io/gdal/date_metadata.hpp"
#include "raster/expr/layer_groups.hpp"

namespace tessar::calc {
namespace {

const VariableInfo* find_variable_info(const Band& band) {
  return band.labels ? band.labels->variable.get() : nullptr;
}

/// Returns the name that the script assigns in its last statement, or "".
std::string get_assigned_name(const CalcOptions& options) {
  if (options.expressions.size() != 1 || !options.script_file.empty()) return "";
  return expr::parse_script(options.expressions[0], options.dialect).statements.back().label;
}

/// Returns the variable of the input that `layers` derive from. A computed result keeps the name
/// only if all input variables have it, and loses the attributes that describe the quantity.
VariableInfo find_input_variable(std::span<const expr::Layer> layers, const CalcJob& calc) {
  const VariableInfo* found =
      layers[0].origin != nullptr ? find_variable_info(layers[0].origin->band) : nullptr;
  const auto is_copy = [&](const expr::Layer& layer) {
    const VariableInfo* own =
        layer.is_unmodified ? find_variable_info(layer.origin->band) : nullptr;
    return own != nullptr && own->name == found->name;
  };
  if (found != nullptr && std::ranges::all_of(layers, is_copy)) return *found;
  std::set<std::string> names;
  for (const raster::Binding& binding : calc.inputs.bindings) {
    const VariableInfo* own =
        binding.files.empty() ? nullptr : find_variable_info(binding.files[0].source->bands[0]);
    if (own != nullptr) names.insert(own->name);
    if (found == nullptr) found = own;
  }
  VariableInfo info = found != nullptr ? *found : VariableInfo{};
  info.attributes.clear();
  if (names.size() > 1) info.name.clear();
  return info;
}

/// Returns the date of `layer`, unless it is one of the colours of a scene.
std::optional<Date> get_band_date(const expr::Layer& layer) {
  return layer.origin != nullptr && !layer.origin->is_colour_band ? layer.origin->date
                                                                  : std::nullopt;
}

std::string get_stack_name(const expr::Layer& layer) {
  return layer.origin != nullptr ? get_variable_coordinate(layer.origin->band) : "";
}

/// Returns the parts of the label of `layer`. `varying` has the dimensions to include. With
/// `uses_band_name`, the name of its input band stands in for a missing date.
std::vector<std::string> list_label_parts(const expr::Layer& layer,
                                          std::span<const std::string> varying,
                                          bool uses_band_name) {
  if (layer.origin == nullptr) return {};
  const Band& band = layer.origin->band;
  std::vector parts{get_stack_name(layer)};
  if (const std::optional<Date> date = get_band_date(layer)) {
    parts.push_back(date->format_iso());
  } else if (uses_band_name && band.name != parts[0]) {
    parts.push_back(band.name);
  }
  for (const LayerCoordinate& coordinate : get_coordinates(band)) {
    const std::string& name = coordinate.dimension->name;
    if (std::ranges::contains(varying, name) && (name != variable_dimension || parts[0].empty())) {
      parts.push_back(format_coordinates({&coordinate, 1}));
    }
  }
  std::erase(parts, "");
  return parts;
}

/// Returns the labels of `layers`, whose parts `list_label_parts` gives.
std::vector<std::string> join_label_parts(std::span<const expr::Layer> layers,
                                          std::string_view separator, bool uses_band_name) {
  const std::vector<std::string> varying = expr::list_dimensions(layers, true);
  std::vector<std::string> labels;
  labels.reserve(layers.size());
  for (const expr::Layer& layer : layers) {
    labels.push_back(
        fmt::to_string(fmt::join(list_label_parts(layer, varying, uses_band_name), separator)));
  }
  return labels;
}

/// Splits an item of `CalcOptions::units` into its name, which may be empty, and its unit.
std::pair<std::string, std::string> split_unit_option(const std::string& item) {
  const std::size_t position = item.find('=');
  if (position == std::string::npos) return {"", item};
  return {item.substr(0, position), item.substr(position + 1)};
}

/// Returns the unit that `options` give to the name of `layer`, else to `result_name`, else to all.
std::optional<std::string> find_requested_unit(const expr::Layer& layer,
                                               const std::string& result_name,
                                               const CalcOptions& options) {
  if (options.units.empty()) return std::nullopt;
  for (const std::string& name : {get_stack_name(layer), result_name}) {
    for (const std::string& item : options.units) {
      const auto [own_name, unit] = split_unit_option(item);
      if (!name.empty() && own_name == name) return unit;
    }
  }
  const auto unnamed =
      std::ranges::find_if(options.units, [](const auto& item) { return !item.contains('='); });
  return unnamed != options.units.end() ? std::optional(*unnamed) : std::nullopt;
}

/// Returns whether `band` stores packed integers as they are, rather than their physical values.
bool stores_packed_cells(const Band& band, const expr::Value& value) {
  return !is_floating_point(band.format.type) && band.scale == 1 &&
         value.metadata.band != nullptr && value.metadata.band->scale != 1;
}

}  // namespace

std::vector<std::string> format_layer_labels(std::span<const expr::Layer> layers,
                                             std::string_view separator) {
  return join_label_parts(layers, separator, false);
}

std::vector<std::string> make_band_names(std::span<const expr::Layer> layers,
                                         const std::string& result_name) {
  if (layers.size() > 1) return join_label_parts(layers, ", ", true);
  if (std::string name = get_stack_name(layers[0]); !name.empty()) return {std::move(name)};
  const Band* source = layers[0].is_unmodified ? layers[0].value.metadata.band : nullptr;
  return {result_name.empty() && source != nullptr ? source->name : result_name};
}

std::string get_layer_unit(const expr::Layer& layer, const std::string& result_name,
                           const CalcOptions& options) {
  const expr::ValueMetadata& metadata = layer.value.metadata;
  if (auto unit = find_requested_unit(layer, result_name, options)) return std::move(*unit);
  if (metadata.decibels) return "dB";
  return metadata.band != nullptr ? metadata.band->unit : "";
}

void check_unit_names(std::span<const RasterOutput> results, const CalcOptions& options) {
  if (options.units.empty()) return;
  std::set<std::string> names{""};
  for (const RasterOutput& result : results) {
    for (const Band& band : result.layout.bands) {
      names.insert(get_variable_coordinate(band));
      if (const VariableInfo* info = find_variable_info(band)) names.insert(info->name);
    }
  }
  for (const std::string& item : options.units) {
    if (!names.contains(split_unit_option(item).first)) {
      throw UsageError("{}: no result or band has that name", option_reference("unit", item));
    }
  }
}

void label_output_bands(RasterOutput& result, std::span<const expr::Layer> layers,
                        const CalcJob& calc) {
  VariableInfo info = find_input_variable(layers, calc);
  const std::string name = result.name.empty() ? get_assigned_name(calc.options) : result.name;
  if (!name.empty()) info.name = name;
  const auto variable = std::make_shared<const VariableInfo>(std::move(info));
  std::vector<std::string> band_names = make_band_names(layers, result.name);
  geo::RasterLayout& layout = result.layout;
  for (std::size_t i = 0; i < layers.size(); ++i) {
    Band& band = layout.bands[i];
    band.name = std::move(band_names[i]);
    band.date = get_band_date(layers[i]);
    band.unit = stores_packed_cells(band, layers[i].value)
                    ? find_requested_unit(layers[i], variable->name, calc.options).value_or("")
                    : get_layer_unit(layers[i], variable->name, calc.options);
    std::vector<LayerCoordinate> coordinates;
    if (layers[i].origin != nullptr) {
      coordinates.append_range(get_coordinates(layers[i].origin->band));
    }
    std::erase_if(coordinates,
                  [&](const auto& one) { return band.date && one.dimension->is_time; });
    band.labels = std::make_shared<const LayerLabels>(variable, std::move(coordinates));
    if (result.format.is_cf()) continue;
    std::vector<std::string> items = geo::make_layer_items(band);
    if (items.empty()) continue;
    layout.metadata.resize(layers.size() + 1);
    layout.metadata[i + 1][""] = std::move(items);
  }
}

}  // namespace tessar::calc
