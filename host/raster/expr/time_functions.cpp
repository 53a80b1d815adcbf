// The functions that select layers by date or group them by calendar periods.
#include <algorithm>
#include <array>
#include <chrono>
#include <map>
#include <memory>
#include <ranges>
#include <set>

#include "core/error.hpp"
#include "raster/expr/arithmetic.hpp"
#include "raster/expr/conditionals.hpp"
#include "raster/expr/reducers.hpp"
#include "raster/expr/timelines.hpp"

namespace tessar::expr {
namespace {

/// The maximum number of time windows in a temporal function; each becomes a band.
constexpr std::int64_t max_window_count = 20'000;

/// Implements temporal_*(): applies the stack function `reducer` to each time window's layers.
ScriptValue reduce_time_windows(const Call& call, const std::string& reducer) {
  const CalendarDuration span = parse_calendar_duration(Call::get_duration_text(call.leading[1]));
  const Timelines timelines(call.compiler, call.leading[0].collect_layers(), call.leading[2],
                            call.leading[3]);
  const Date start =
      timelines.start ? timelines.start->first : span.truncate_to_unit(timelines.first);
  const Date end = timelines.end ? timelines.end->last : timelines.last;
  ScriptValue result{ScriptValue::Kind::stack};
  for (std::int64_t window = 0; span.add_to(start, window) <= end; ++window) {
    if (window == max_window_count) {
      throw UsageError("the span gives over {} windows; use a longer span", max_window_count);
    }
    const Date window_start = span.add_to(start, window);
    const Date window_end = span.add_to(start, window + 1);
    for (const auto& [group, layers] : timelines.all) {
      ScriptValue members{ScriptValue::Kind::stack};
      for (auto next = std::ranges::lower_bound(layers, window_start, {}, &DatedLayer::date);
           next != layers.end() && next->date < window_end; ++next) {
        members.layers.push_back({next->layer.value});
      }
      if (members.layers.empty()) {
        members.layers.push_back(
            {select_where(call.get_graph(), Value{false_id}, group.layers[0].value, nodata)});
      }
      std::vector arguments{std::move(members)};
      arguments.insert(arguments.end(), call.leading.begin() + 4, call.leading.end());
      const Value value =
          call.compiler.call_function(reducer, std::move(arguments)).layers[0].value;
      result.layers.push_back({value, add_group_origin(call.compiler, group, window_start)});
    }
  }
  return result;
}

/// Returns the numbers in the `months` argument of select(), or none if it is None.
std::set<double> parse_months(const Call& call, const ScriptValue& argument) {
  std::set<double> months;
  for (const Layer& month : argument.is_none() ? std::vector<Layer>{} : argument.collect_layers()) {
    const double number = *months.insert(call.get_number(ScriptValue::make_layer(month))).first;
    if (number < 1 || number > 12 || number != std::floor(number)) {
      throw UsageError("months must be integers from 1 to 12");
    }
  }
  return months;
}

/// Returns those of `layers` that are dated from `start` to `end` and in the months that `call`
/// gives, sorted by date.
std::vector<Layer> select_dates(const Call& call, std::span<const Layer> layers,
                                const ScriptValue& start, const ScriptValue& end) {
  const std::set<double> months = parse_months(call, call.leading[3]);
  std::vector<Layer> selected;
  for (const Timeline& timeline : Timelines(call.compiler, layers, start, end).all) {
    for (const auto& [date, layer] : timeline.layers) {
      if (months.empty() || months.contains(date.to_civil().month)) selected.push_back(layer);
    }
  }
  if (selected.empty()) throw UsageError("no layer has a date in the given months");
  std::ranges::stable_sort(selected, {}, require_date);
  return selected;
}

/// Implements select(): keeps the layers that have the given coordinates and dates.
ScriptValue select_layers(const Call& call) {
  std::vector<Layer> layers = call.leading[0].collect_layers();
  for (const auto& [name, requested] : call.keywords) {
    const bool is_date = name == "time" && find_undated_time(layers[0]) == nullptr;
    layers = is_date ? select_dates(call, layers, requested, requested)
                     : select_coordinates(call, layers, name, requested);
  }
  if (call.keywords.empty() ||
      !std::ranges::all_of(call.leading | std::views::drop(1), &ScriptValue::is_none)) {
    layers = select_dates(call, layers, call.leading[1], call.leading[2]);
  }
  const bool is_layer = layers.size() == 1 && !layers[0].origin->date;
  return {is_layer ? ScriptValue::Kind::layer : ScriptValue::Kind::stack, std::move(layers)};
}

/// Implements time(): each layer's date in days since 1970, in its own calendar.
ScriptValue compute_layer_times(const Call& call) {
  Graph& graph = call.get_graph();
  ScriptValue result{call.leading[0].is_layer() ? ScriptValue::Kind::layer
                                                : ScriptValue::Kind::stack};
  for (const Layer& layer : call.leading[0].collect_layers()) {
    const std::chrono::duration<double, std::chrono::days::period> days =
        require_date(layer).time.time_since_epoch();
    result.layers.push_back(
        {to_float64(graph, make_float_literal(graph, days.count())), layer.origin});
  }
  return result;
}

/// A division of the year into months, seasons or days, which is a dimension of a climatology.
class AnnualCycle {
 public:
  /// Throws a UsageError unless `argument` is the name of a division.
  explicit AnnualCycle(const ScriptValue& argument)
      : dimension_(std::make_shared<const Dimension>(
            Dimension{.name = to_lower_case(argument.text), .type = CellType::i32})) {
    if (!std::ranges::contains(period_dimensions, dimension_->name)) {
      throw UsageError("period must be 'month', 'season' or 'dayofyear', in quotes");
    }
  }

  /// Returns the number of the month or day of `date` from 1, or of its season from 0.
  [[nodiscard]] int locate_date(const Date& date) const {
    const CivilTime civil = date.to_civil();
    if (dimension_->name == "month") return civil.month;
    if (dimension_->name == "season") return civil.month % 12 / 3;
    const Date new_year = Date::from_civil({.year = civil.year}, date.calendar);
    return 1 + static_cast<int>((date.time - new_year.time) / std::chrono::days(1));
  }

  /// Returns the coordinate for a result of `locate_date`.
  [[nodiscard]] LayerCoordinate make_coordinate(int number) const {
    constexpr std::array seasons{"DJF", "MAM", "JJA", "SON"};
    if (dimension_->name == "season") return {dimension_, 0, seasons.at(number)};
    return {dimension_, static_cast<double>(number)};
  }

  /// Returns the mean of the layers of `timeline` for each result of `locate_date` among them.
  [[nodiscard]] std::map<int, Value> compute_means(Graph& graph, const Timeline& timeline) const {
    std::map<int, std::vector<Value>> members;
    for (const auto& [date, layer] : timeline.layers) {
      members[locate_date(date)].push_back(layer.value);
    }
    std::map<int, Value> means;
    for (const auto& [number, values] : members) {
      Value& mean = means[number] = reduce::compute_mean(graph, values);
      mean.metadata.band = reduce::find_common_unit(values);
    }
    return means;
  }

 private:
  std::shared_ptr<const Dimension> dimension_;
};

/// Implements climatology(): the mean of each period of the year, along a new first dimension.
ScriptValue compute_climatology(const Call& call) {
  const AnnualCycle cycle(call.leading[1]);
  const Timelines base(call.compiler, call.leading[0].collect_layers(), call.leading[2],
                       call.leading[3]);
  std::multimap<int, Layer> layers;
  for (const Timeline& timeline : base.all) {
    for (const auto& [number, mean] : cycle.compute_means(call.get_graph(), timeline)) {
      LayerGroup group{{cycle.make_coordinate(number)}};
      group.coordinates.append_range(timeline.group.coordinates);
      layers.emplace(number, Layer{mean, add_group_origin(call.compiler, group)});
    }
  }
  return {ScriptValue::Kind::stack, std::vector(std::from_range, std::views::values(layers))};
}

/// Implements anomaly(): each layer minus the mean of its period of the year in the base period.
ScriptValue compute_anomalies(const Call& call) {
  Graph& graph = call.get_graph();
  const AnnualCycle cycle(call.leading[1]);
  const std::vector<Layer> layers = call.leading[0].collect_layers();
  const Timelines base(call.compiler, layers, call.leading[2], call.leading[3]);
  const Timelines timelines(call.compiler, layers);
  ScriptValue result{ScriptValue::Kind::stack};
  for (const auto& [base_timeline, timeline] : std::views::zip(base.all, timelines.all)) {
    const std::map<int, Value> means = cycle.compute_means(graph, base_timeline);
    for (const auto& [date, layer] : timeline.layers) {
      const auto mean = means.find(cycle.locate_date(date));
      Value anomaly =
          apply_binary(graph, "-", layer.value, mean != means.end() ? mean->second : nodata);
      anomaly.metadata.band = reduce::find_common_unit({&layer.value, 1});
      result.layers.push_back({anomaly, layer.origin});
    }
  }
  std::ranges::stable_sort(result.layers, {}, require_date);
  return result;
}

}  // namespace

std::vector<Function> make_time_functions() {
  std::vector<Function> all;
  for (const std::string reducer :
       {"mean", "sum", "min", "max", "median", "variance", "std", "count"}) {
    const bool has_ddof = reducer == "variance" || reducer == "std";
    all.push_back({"Time",
                   fmt::format("temporal_{}(s, span, start=None, end=None{})", reducer,
                               has_ddof ? ", ddof=0" : ""),
                   reducer == "mean" ? "A layer for each window of a span such as '10 days' or '3 "
                                       "months': the mean of its layers"
                                     : fmt::format("The {} of each time window's layers", reducer),
                   [reducer](const Call& call) { return reduce_time_windows(call, reducer); }});
  }
  all.push_back({"Time", "select(s, start=None, end=None, months=None)",
                 "The layers from start to end, both included, in months such as [6, 7, 8], "
                 "or at a coordinate, as in select(s, level=500)",
                 select_layers, "", true});
  all.push_back({"Time", "time(s)", "Each layer's time, in days since 1970", compute_layer_times});
  all.push_back(
      {"Time", "climatology(s, period='month', start=None, end=None)",
       "The mean of each 'month', 'season' or 'dayofyear', over the years from start to end",
       compute_climatology});
  all.push_back({"Time", "anomaly(s, period='month', start=None, end=None)",
                 "Each layer minus the climatology of its period", compute_anomalies});
  return all;
}  // NOLINT(*NewDeleteLeaks): the analyser loses track of what a std::function owns

}  // namespace tessar::expr
