// Builds the timelines of a stack.
#include "raster/expr/timelines.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "core/error.hpp"
#include "raster/expr/conditionals.hpp"

namespace tessar::expr {
namespace {

/// Returns the period that an ISO date names, such as all of June for '2024-06'; nothing for None.
std::optional<DateRange> parse_period(const ScriptValue& argument, Calendar calendar) {
  if (argument.is_none()) return std::nullopt;
  const std::optional<DateRange> period = parse_iso_date(argument.text, calendar);
  if (!period || argument.text.find_first_not_of("0123456789") < 4) {
    throw UsageError(
        "expected a date in quotes, such as '2024-06-30', '2024-06' or '2024-06-30T12:00'");
  }
  return period;
}

/// Returns `layers` sorted by date, with those of one date mosaicked.
std::vector<DatedLayer> sort_by_date(Compiler& compiler, const std::vector<Layer>& layers) {
  collect_reduction_layers(std::array{ScriptValue{ScriptValue::Kind::stack, layers}});
  std::map<Date, std::vector<Layer>> by_date;
  for (const Layer& layer : layers) {
    const Date date = require_date(layer);
    const InputLayer* origin = layer.origin;
    if (!by_date.empty() && !by_date.begin()->first.has_same_calendar(date)) {
      throw UsageError("{} has a different calendar from the preceding layers", origin->label);
    }
    std::vector<Layer>& same = by_date[date];
    if (!same.empty() && origin->is_colour_band && same.back().origin != origin &&
        same.back().origin->file == origin->file) {
      throw UsageError(
          "{} and another of its file's bands have one time; choose among them with band or stack",
          origin->label);
    }
    same.push_back(layer);
  }
  std::vector<DatedLayer> all;
  all.reserve(by_date.size());
  for (const auto& [date, same] : by_date) {
    const Layer layer =
        same.size() == 1
            ? same[0]
            : Layer{select_first_valid(compiler.get_graph(), get_values(same)), same[0].origin};
    all.push_back({date, remove_dimension(compiler, layer, version_dimension)});
  }
  return all;
}

}  // namespace

Date require_date(const Layer& layer) {
  if (layer.origin != nullptr && layer.origin->date) return *layer.origin->date;
  const LayerCoordinate* time = find_undated_time(layer);
  const std::string cause = time != nullptr ? time->dimension->date_error : "";
  throw UsageError("{} has no date{}{}; {} gives dates",
                   layer.origin != nullptr ? layer.origin->label : "a layer",
                   cause.empty() ? "" : ": ", cause, option_reference("times"));
}

Timelines::Timelines(Compiler& compiler, std::span<const Layer> layers,
                     const ScriptValue& start_text, const ScriptValue& end_text) {
  for (LayerGroup& group : partition_by_coordinates(layers)) {
    std::vector<DatedLayer> sorted = sort_by_date(compiler, group.layers);
    all.push_back({std::move(group), std::move(sorted)});
  }
  update_span();
  start = parse_period(start_text, first.calendar);
  end = parse_period(end_text, first.calendar);
  std::size_t count = 0;
  for (Timeline& timeline : all) {
    std::erase_if(timeline.layers, [&](const DatedLayer& dated) {
      return (start && dated.date < start->first) || (end && dated.date > end->last);
    });
    count += timeline.layers.size();
  }
  if (count == 0) {
    throw UsageError("no layer is between start and end: their dates run from {} to {}",
                     first.format_iso(), last.format_iso());
  }
  update_span();
}

void Timelines::update_span() {
  first = {Time::max()};
  last = {Time::min()};
  for (const Timeline& timeline : all) {
    if (timeline.layers.empty()) continue;
    first = std::min(first, timeline.layers.front().date);
    last = std::max(last, timeline.layers.back().date);
  }
}

std::vector<DatedLayer> build_timeline(const Call& call) {
  const std::vector<Layer> layers = call.leading[0].collect_layers();
  const std::vector<LayerGroup> groups = partition_by_coordinates(layers);
  if (groups.size() > 1) {
    throw UsageError("the stack has another dimension than time; choose as in select(s, {})",
                     format_coordinates(groups[0].coordinates));
  }
  return sort_by_date(call.compiler, layers);
}

}  // namespace tessar::expr
