// Implements CF's rules for time and for the other dimensions of layers.
#include "io/cf/layers.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "core/error.hpp"

namespace tessar::cf {
namespace {

/// The dates of a time coordinate's values, or the reason why they have none.
struct DecodedTimes {
  std::vector<Date> dates;
  std::string error;
};

/// Converts ISO 8601 texts to dates. An underscore may precede the time of day, as in WRF's files.
DecodedTimes decode_time_texts(const CoordinateVariable& time) {
  DecodedTimes result;
  for (std::string text : time.texts) {
    std::ranges::replace(text, '_', 'T');
    const auto period = parse_iso_date(text);
    if (!period) return {{}, fmt::format("{} has the value '{}'", time.name, text)};
    result.dates.push_back(period->first);
  }
  return result;
}

DecodedTimes decode_times(const CoordinateVariable& time) {
  if (!time.read_stored_values) return decode_time_texts(time);
  const std::string units = get_attribute_text(time.attributes, "units");
  const std::string calendar = get_attribute_text(time.attributes, "calendar");
  if (units.empty()) return {};
  if (!calendar.empty() && !find_calendar(calendar)) {
    return {{}, fmt::format("{} has the unknown calendar '{}'", time.name, calendar)};
  }
  const std::optional<TimeAxis> axis = TimeAxis::parse_units(units, calendar);
  if (!axis) {
    return {{},
            fmt::format("{} has the units '{}', and not such as 'days since 2000-01-01'", time.name,
                        units)};
  }
  DecodedTimes result;
  std::map<Date, double> values;
  for (const double value : time.read_values()) {
    const std::optional<Date> date = axis->to_date(value);
    if (!date) {
      return {{}, fmt::format("value {} of {} is missing", result.dates.size() + 1, time.name)};
    }
    if (values.emplace(*date, value).first->second != value) {
      return {{}, fmt::format("{} has steps of less than a second", time.name)};
    }
    result.dates.push_back(*date);
  }
  return result;
}

/// Returns the coordinate that dates the layers, or null. A valid time precedes a forecast's
/// reference time, and a dimension's own coordinate precedes auxiliary and scalar ones.
const CoordinateVariable* find_time_variable(const Variable& variable, SpatialAxes axes) {
  const CoordinateVariable* best = nullptr;
  int best_rank = 0;
  for (const CoordinateVariable& coordinate : variable.coordinates) {
    const Attributes& attributes = coordinate.attributes;
    if (coordinate.axes.size() > 1 || std::ranges::contains(coordinate.axes, axes.x) ||
        std::ranges::contains(coordinate.axes, axes.y) ||
        !is_time_coordinate(coordinate.name, attributes)) {
      continue;
    }
    const bool is_reference =
        get_attribute_text(attributes, "standard_name") == "forecast_reference_time";
    const bool has_epoch = TimeAxis::parse_units(get_attribute_text(attributes, "units"), "") ||
                           !coordinate.texts.empty();
    const int rank =
        (coordinate.axes.empty() ? 4 : 0) + (has_epoch ? 0 : 2) + (is_reference ? 1 : 0);
    if (best == nullptr || rank < best_rank) {
      best = &coordinate;
      best_rank = rank;
    }
  }
  return best;
}

/// Returns the coordinate of each index along dimension `axis`. `coordinate` may be null.
std::vector<LayerCoordinate> read_axis_coordinates(const Variable& variable, std::size_t axis,
                                                   const CoordinateVariable* coordinate,
                                                   std::optional<std::string> date_error) {
  Dimension dimension = coordinate != nullptr ? coordinate->make_dimension()
                                              : Dimension{.name = variable.dimension_names[axis],
                                                          .has_coordinates = false};
  dimension.is_time = date_error.has_value();
  dimension.date_error = std::move(date_error).value_or("");
  const auto shared = std::make_shared<const Dimension>(std::move(dimension));
  const std::vector<double> values = coordinate != nullptr && coordinate->read_stored_values
                                         ? coordinate->read_values()
                                         : std::vector<double>{};
  std::vector<LayerCoordinate> coordinates(variable.shape[axis], {shared});
  for (std::size_t i = 0; i < coordinates.size(); ++i) {
    if (coordinate == nullptr) {
      coordinates[i].value = static_cast<double>(i);
    } else if (values.empty()) {
      coordinates[i].text = coordinate->texts[i];
    } else {
      coordinates[i].value = to_decimal_value(values[i], shared->type);
    }
  }
  return coordinates;
}

/// Returns whether `coordinates` identify their layers: none is missing or repeated.
bool are_distinct(const std::vector<LayerCoordinate>& coordinates) {
  std::set<std::pair<double, std::string>> seen;
  return std::ranges::all_of(coordinates, [&](const LayerCoordinate& coordinate) {
    return !std::isnan(coordinate.value) && seen.emplace(coordinate.value, coordinate.text).second;
  });
}

/// Returns the properties that the layers of `variable` share, except for the time.
VariableInfo describe_variable(const Variable& variable, const SpatialLayout& layout) {
  VariableInfo info{variable.name, variable.attributes, variable.dimension_names, layout.x,
                    layout.y};
  info.crs_is_implied = layout.crs_is_implied;
  std::erase_if(info.attributes, [](const auto& entry) {
    return !is_listed_name(entry.first, " long_name standard_name cell_methods comment ");
  });
  return info;
}

/// One of the dimensions that make up the layers. It has either coordinates or the dates.
struct LayerAxis {
  Index length = 1;
  std::vector<LayerCoordinate> coordinates;
};

/// Returns the dimensions other than `axes`. `time`, which may be null, has given `times`.
std::vector<LayerAxis> read_layer_axes(const Variable& variable, SpatialAxes axes,
                                       const CoordinateVariable* time, const DecodedTimes& times) {
  std::vector<LayerAxis> layer_axes;
  for (std::size_t axis = 0; axis < variable.shape.size(); ++axis) {
    if (axis == axes.x || axis == axes.y) continue;
    LayerAxis& layer_axis = layer_axes.emplace_back(variable.shape[axis]);
    const bool is_time = time != nullptr ? std::ranges::contains(time->axes, axis)
                                         : is_time_coordinate(variable.dimension_names[axis], {});
    if (is_time && !times.dates.empty()) continue;
    const std::optional<std::string> date_error =
        is_time ? std::optional(times.error) : std::nullopt;
    layer_axis.coordinates = read_axis_coordinates(
        variable, axis, is_time ? time : variable.find_dimension_coordinate(axis), date_error);
    if (!are_distinct(layer_axis.coordinates)) {
      layer_axis.coordinates = read_axis_coordinates(variable, axis, nullptr, date_error);
    }
  }
  return layer_axes;
}

}  // namespace

Index count_layers(const Variable& variable, SpatialAxes axes) {
  if (std::ranges::contains(variable.shape, 0)) throw IoError("{} has no cells", variable.name);
  double count = 1;
  for (std::size_t axis = 0; axis < variable.shape.size(); ++axis) {
    if (axis != axes.x && axis != axes.y) count *= static_cast<double>(variable.shape[axis]);
  }
  if (count > max_layer_count) {
    throw IoError("{} has {} layers, and the limit is {}", variable.name, count, max_layer_count);
  }
  return static_cast<Index>(count);
}

bool label_layers(const Variable& variable, const SpatialLayout& layout, std::span<Band> bands) {
  const CoordinateVariable* time = find_time_variable(variable, layout.axes);
  DecodedTimes times = time != nullptr ? decode_times(*time) : DecodedTimes{};
  // An auxiliary time that repeats does not identify the layers, which may differ in other ways.
  if (time != nullptr && !std::ranges::contains(variable.dimension_names, time->name) &&
      std::set(std::from_range, times.dates).size() < times.dates.size()) {
    time = nullptr;
    times = {};
  }
  std::vector<LayerAxis> axes = read_layer_axes(variable, layout.axes, time, times);
  VariableInfo info = describe_variable(variable, layout);
  if (!times.dates.empty()) info.time = std::make_shared<const Dimension>(time->make_dimension());
  info.has_scalar_time = time != nullptr && time->axes.empty();
  const auto shared_info = std::make_shared<const VariableInfo>(std::move(info));

  // A single dimension without coordinates may be anything, so its layers are ordinary bands.
  if (axes.size() == 1 && !axes[0].coordinates.empty()) {
    const Dimension& dimension = *axes[0].coordinates[0].dimension;
    if (!dimension.has_coordinates && !dimension.is_time) axes.clear();
  }
  for (std::size_t layer = 0; layer < bands.size(); ++layer) {
    Band& band = bands[layer];
    if (!times.dates.empty()) band.date = times.dates[0];
    std::vector<LayerCoordinate> coordinates;
    auto remainder = static_cast<Index>(layer);
    for (const LayerAxis& axis : std::views::reverse(axes)) {
      const Index index = remainder % axis.length;
      remainder /= axis.length;
      if (axis.coordinates.empty()) {
        band.date = times.dates[index];
      } else {
        coordinates.insert(coordinates.begin(), axis.coordinates[index]);
      }
    }
    band.labels = std::make_shared<const LayerLabels>(shared_info, std::move(coordinates));
  }
  return !axes.empty() || bands.size() == 1;
}

void label_listed_layers(const Variable& variable, std::span<Band> bands) {
  const CoordinateVariable* time = find_time_variable(variable, {2, 1});
  const DecodedTimes times = time != nullptr ? decode_times(*time) : DecodedTimes{};
  VariableInfo info = describe_variable(variable, {});
  std::vector<std::vector<LayerCoordinate>> columns;
  for (const CoordinateVariable& coordinate : variable.coordinates) {
    if (&coordinate == time && !times.dates.empty()) {
      info.time = std::make_shared<const Dimension>(coordinate.make_dimension());
      continue;
    }
    columns.push_back(read_axis_coordinates(
        variable, 0, &coordinate, &coordinate == time ? std::optional(times.error) : std::nullopt));
  }
  const auto shared_info = std::make_shared<const VariableInfo>(std::move(info));
  for (std::size_t layer = 0; layer < bands.size(); ++layer) {
    if (!times.dates.empty()) bands[layer].date = times.dates[layer];
    LayerLabels labels{shared_info};
    for (const auto& column : columns) labels.coordinates.push_back(column[layer]);
    bands[layer].labels = std::make_shared<const LayerLabels>(std::move(labels));
  }
}

}  // namespace tessar::cf
