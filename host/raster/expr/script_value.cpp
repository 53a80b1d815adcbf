// Pairs the layers of stacks by coordinates, by date or by position.
#include "raster/expr/script_value.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "core/error.hpp"
#include "raster/expr/layer_groups.hpp"

namespace tessar::expr {
namespace {

using Layers = std::vector<Layer>;

std::optional<Date> get_date(const Layer& layer) {
  return layer.origin != nullptr ? layer.origin->date : std::nullopt;
}

/// Returns the name of `layers[index]` for messages: its input's label, or "layer N".
std::string get_label(const Layers& layers, std::size_t index) {
  const InputLayer* origin = layers[index].origin;
  return origin != nullptr ? origin->label : fmt::format("layer {}", index);
}

/// Returns whether every one of `layers` has a date.
bool has_dates(const Layers& layers) {
  return std::ranges::all_of(layers,
                             [](const Layer& layer) { return get_date(layer).has_value(); });
}

using LayersByDay = std::map<CivilTime, std::vector<std::size_t>>;

/// Returns the layer indices of each day, sorted by time and then by position.
LayersByDay partition_by_day(const Layers& layers) {
  const auto time = [&](std::size_t index) { return get_date(layers[index]).value_or(Date{}); };
  std::vector<std::size_t> order(layers.size());
  std::ranges::iota(order, 0);
  std::ranges::stable_sort(order, {}, time);
  LayersByDay days;
  for (const std::size_t index : order) {
    CivilTime day = time(index).to_civil();
    day.second = 0;
    days[day].push_back(index);
  }
  return days;
}

/// Throws an Error that names a layer of `layers` without a partner of the same day in `others`.
void require_partners(const Layers& layers, const LayersByDay& days, const Layers& others,
                      LayersByDay& other_days) {
  for (const auto& [day, indices] : days) {
    const std::vector<std::size_t>& partners = other_days[day];
    std::set<std::optional<Date>> times;
    for (const std::size_t partner : partners) times.insert(get_date(others[partner]));
    const auto matched = [&](std::size_t index) { return times.contains(get_date(layers[index])); };
    // Pairing in order must not separate two layers that have the same time.
    const auto is_aligned = [&](std::size_t index, std::size_t partner) {
      return !matched(index) || get_date(layers[index]) == get_date(others[partner]);
    };
    if (partners.size() > indices.size() || std::ranges::equal(indices, partners, is_aligned)) {
      continue;
    }
    const auto unmatched = std::ranges::find_if_not(indices.rbegin(), indices.rend(), matched);
    throw Error("{} has no partner of {} in the stack of {}",
                get_label(layers, unmatched != indices.rend() ? *unmatched : indices.back()),
                fmt::format("{:04}-{:02}-{:02}", day.year, day.month, day.day),
                get_label(others, 0));
  }
}

/// Throws an Error if a time axis of `layers` did not parse, unless `others` have the same axis or
/// have no times at all.
void require_comparable_times(const Layers& layers, const Layers& others) {
  const LayerCoordinate* time = find_undated_time(layers[0]);
  if (time == nullptr || time->dimension->date_error.empty() ||
      (!get_date(others[0]) && find_undated_time(others[0]) == nullptr)) {
    return;
  }
  const auto is_same_time = [](const Layer& a, const Layer& b) {
    const std::array times{find_undated_time(a), find_undated_time(b)};
    return times[0] != nullptr && times[1] != nullptr &&
           times[0]->format_value() == times[1]->format_value() &&
           times[0]->dimension->attributes == times[1]->dimension->attributes;
  };
  if (std::ranges::equal(layers, others, is_same_time)) return;
  throw Error("{} cannot be paired by date: {}; {} gives dates", get_label(layers, 0),
              time->dimension->date_error, option_reference("times"));
}

/// Returns, for each layer of `lead`, the index of its partner in `other`, ignoring coordinates.
std::vector<std::size_t> match_series(const Layers& lead, const Layers& other) {
  require_comparable_times(lead, other);
  require_comparable_times(other, lead);
  std::vector<std::size_t> partners(lead.size());
  if (has_dates(lead) && has_dates(other)) {
    LayersByDay days = partition_by_day(lead);
    LayersByDay other_days = partition_by_day(other);
    require_partners(lead, days, other, other_days);
    require_partners(other, other_days, lead, days);
    for (const auto& [day, indices] : days) {
      for (std::size_t i = 0; i < indices.size(); ++i) partners[indices[i]] = other_days[day][i];
    }
  } else if (lead.size() != other.size()) {
    const Layers& longer = lead.size() > other.size() ? lead : other;
    throw Error(
        "{} has no partner: stacks of {} and {} layers pair by position, as not all have dates",
        get_label(longer, std::min(lead.size(), other.size())), lead.size(), other.size());
  } else {
    std::ranges::iota(partners, 0);
  }
  return partners;
}

/// The layers of a stack that have the same coordinates, and their indices in that stack.
struct Series {
  Layers layers;
  std::vector<std::size_t> indices;
};

/// Splits `layers`, which must all have the dimensions `names`, along those.
std::map<CoordinateKey, Series> partition_into_series(const Layers& layers,
                                                      const std::vector<std::string>& names) {
  std::map<CoordinateKey, Series> all;
  for (std::size_t index = 0; index < layers.size(); ++index) {
    Series& series = all[get_coordinate_key(layers[index], names).value_or(CoordinateKey{})];
    series.layers.push_back(layers[index]);
    series.indices.push_back(index);
  }
  return all;
}

/// Returns the dimensions that all `layers` have and along which they differ.
std::vector<std::string> list_pairing_dimensions(const Layers& layers) {
  std::vector<std::string> names = list_dimensions(layers, true);
  std::erase_if(names, [&](const std::string& name) {
    return std::ranges::any_of(
        layers, [&](const Layer& layer) { return find_layer_coordinate(layer, name) == nullptr; });
  });
  return names;
}

/// Returns whether only positions identify `layers`, whose dimensions are `names`: they have no
/// dates, and at most one dimension, which numbers them.
bool has_only_positions(const Layers& layers, const std::vector<std::string>& names) {
  if (has_dates(layers) || find_undated_time(layers[0]) != nullptr || names.size() > 1) {
    return false;
  }
  return names.empty() || names[0] == "band" ||
         !find_layer_coordinate(layers[0], names[0])->dimension->has_coordinates;
}

[[noreturn]] void throw_unmatched_coordinates(const Layer& layer, const Layers& others) {
  throw Error("{} has no partner of {} in the stack of {}", layer.origin->label,
              format_coordinates(get_coordinates(layer.origin->band)), get_label(others, 0));
}

/// Returns, for each layer of `lead`, the index of its partner in `other`.
std::vector<std::size_t> match_layers(const Layers& lead, const Layers& other) {
  const std::vector<std::string> lead_names = list_pairing_dimensions(lead);
  const std::vector<std::string> names = list_pairing_dimensions(other);
  const auto is_in_lead = [&](const std::string& name) {
    return std::ranges::contains(lead_names, name);
  };
  const bool shares_dimensions = std::ranges::all_of(names, is_in_lead);
  const bool is_positional =
      has_only_positions(other, names) || has_only_positions(lead, lead_names);
  if ((lead_names.empty() && names.empty()) ||
      (is_positional && (!shares_dimensions || names.empty()) && lead.size() == other.size())) {
    return match_series(lead, other);
  }
  if (!shares_dimensions) {
    throw Error(
        "the stack of {} has the dimensions ({}), which that of {} lacks; remove them with select",
        get_label(other, 0), fmt::join(names, ", "), get_label(lead, 0));
  }
  const auto candidates = partition_into_series(other, names);
  std::set<CoordinateKey> used_keys;
  std::vector<std::size_t> partners(lead.size());
  for (const auto& [lead_key, series] : partition_into_series(lead, lead_names)) {
    const auto found =
        candidates.find(get_coordinate_key(series.layers[0], names).value_or(CoordinateKey{}));
    if (found == candidates.end()) throw_unmatched_coordinates(series.layers[0], other);
    used_keys.insert(found->first);
    const Series& candidate = found->second;
    const bool is_broadcast =
        !names.empty() && candidate.layers.size() == 1 && !has_dates(candidate.layers);
    const std::vector<std::size_t> matches = is_broadcast
                                                 ? std::vector<std::size_t>(series.layers.size())
                                                 : match_series(series.layers, candidate.layers);
    for (std::size_t i = 0; i < matches.size(); ++i) {
      partners[series.indices[i]] = candidate.indices[matches[i]];
    }
  }
  for (const auto& [key, series] : candidates) {
    if (!used_keys.contains(key)) throw_unmatched_coordinates(series.layers[0], lead);
  }
  return partners;
}

/// Returns the index in `layers` of the stack that gives the result its layers: the first of
/// `stacks` among those with the most dimensions, counting dates as one.
std::size_t find_lead_stack(const std::vector<Layers>& layers,
                            const std::vector<std::size_t>& stacks) {
  if (stacks.size() < 2) return stacks.empty() ? 0 : stacks[0];
  return std::ranges::max(stacks, {}, [&](std::size_t i) {
    const bool is_dated = has_dates(layers[i]);
    const bool has_time = is_dated || find_undated_time(layers[i][0]) != nullptr;
    return std::pair(list_pairing_dimensions(layers[i]).size() + (has_time ? 1 : 0), is_dated);
  });
}

}  // namespace

std::vector<Layer> ScriptValue::collect_layers() const {  // NOLINT(misc-no-recursion)
  if (kind == Kind::text) throw UsageError("expected cells or a number, not the string '{}'", text);
  if (kind == Kind::shape) throw UsageError("expected cells or a number, not a shape");
  std::vector<Layer> all = layers;
  for (const ScriptValue& item : items) all.append_range(item.collect_layers());
  if (all.empty()) throw UsageError("expected cells or a number, not an empty list or None");
  return all;
}

std::vector<Value> get_values(std::span<const Layer> layers) {
  std::vector<Value> values;
  for (const Layer& layer : layers) values.push_back(layer.value);
  return values;
}

std::vector<Value> collect_reduction_layers(ScriptValues arguments) {
  std::vector<Value> values;
  for (const ScriptValue& argument : arguments) {
    std::set<int> files;
    std::set<int> numbers;
    for (const Layer& layer : argument.layers) {
      if (layer.origin == nullptr || !layer.origin->is_colour_band) continue;
      files.insert(layer.origin->file);
      numbers.insert(layer.origin->number);
    }
    if (files.size() > 1 && numbers.size() > 1) {
      throw UsageError("this would mix the bands of {} files; take one, as in band(s, 1)",
                       files.size());
    }
    values.append_range(get_values(argument.collect_layers()));
  }
  return values;
}

ScriptValue map_layers(ScriptValues arguments, const std::function<Value(Values)>& op,
                       LayerPairs& pairs) {
  std::vector<Layers> layers;
  std::vector<std::size_t> stacks;
  for (const ScriptValue& argument : arguments) {
    if (!argument.is_layer()) stacks.push_back(layers.size());
    layers.push_back(argument.collect_layers());
  }
  const Layers& lead = layers[find_lead_stack(layers, stacks)];
  std::vector partners(layers.size(), std::vector<std::size_t>(lead.size()));
  for (const std::size_t stack : stacks) partners[stack] = match_layers(lead, layers[stack]);

  ScriptValue result{stacks.empty() ? ScriptValue::Kind::layer : ScriptValue::Kind::stack};
  for (std::size_t index = 0; index < lead.size(); ++index) {
    std::vector<Value> operands;
    operands.reserve(layers.size());
    for (std::size_t i = 0; i < layers.size(); ++i) {
      operands.push_back(layers[i][partners[i][index]].value);
    }
    result.layers.push_back({op(operands), lead[index].origin});
    std::vector<std::string> labels;
    for (const std::size_t i : stacks) {
      std::string label = get_label(layers[i], partners[i][index]);
      if (!std::ranges::contains(labels, label)) labels.push_back(std::move(label));
    }
    std::ranges::sort(labels);
    if (labels.size() > 1) pairs.insert(std::move(labels));
  }
  return result;
}

}  // namespace tessar::expr
