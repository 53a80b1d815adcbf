// The functions that run along each cell's time series: differences, running and rolling
// statistics, interpolation and trends.
#include <algorithm>
#include <array>
#include <cmath>
#include <compare>
#include <functional>
#include <map>
#include <ranges>
#include <utility>

#include "core/error.hpp"
#include "raster/expr/arithmetic.hpp"
#include "raster/expr/conditionals.hpp"
#include "raster/expr/reducers.hpp"
#include "raster/expr/timelines.hpp"
#include "raster/expr/wide_integers.hpp"

namespace tessar::expr {
namespace {

/// The layers of a stack that have the same coordinates, in the order of time.
struct TimeSeries {
  LayerGroup group;
  std::vector<Date> dates;  ///< One for each layer, or none if the stack has no dates.

  [[nodiscard]] std::vector<Value> get_cells() const { return get_values(group.layers); }

  /// Returns the time of each layer, in seconds since 1970.
  [[nodiscard]] std::vector<long long> get_seconds() const {
    const auto to_seconds = [](const Date& date) { return date.time.time_since_epoch().count(); };
    return {std::from_range, std::views::transform(dates, to_seconds)};
  }
};

/// Returns the series of the first argument of `call`. Unless `needs_dates` is set, layers without
/// dates keep their order, as in a stack function.
std::vector<TimeSeries> partition_time_series(const Call& call, bool needs_dates) {
  const std::vector<Layer> layers = call.leading[0].collect_layers();
  const auto has_date = [](const Layer& layer) {
    return layer.origin != nullptr && layer.origin->date;
  };
  std::vector<TimeSeries> all;
  if (!needs_dates && !std::ranges::all_of(layers, has_date)) {
    for (LayerGroup& group : partition_for_reduction(ScriptValues(call.leading).first(1))) {
      all.push_back({std::move(group)});
    }
    return all;
  }
  for (const Timeline& timeline : Timelines(call.compiler, layers).all) {
    TimeSeries& one = all.emplace_back(LayerGroup{timeline.group.coordinates});
    for (const auto& [date, layer] : timeline.layers) {
      one.group.layers.push_back(layer);
      one.dates.push_back(date);
    }
  }
  return all;
}

/// Applies `compute` to each series of the first argument of `call`. Its results replace the last
/// layers of that series, and keep their dates and their unit. The stack is in the order of time.
ScriptValue map_time_series(const Call& call, bool needs_dates,
                            const std::function<std::vector<Value>(const TimeSeries&)>& compute) {
  std::multimap<std::pair<Date, std::size_t>, Layer> layers;
  for (const TimeSeries& one : partition_time_series(call, needs_dates)) {
    const Band* unit = reduce::find_common_unit(one.get_cells());
    std::vector<Value> values = compute(one);
    for (std::size_t step = one.group.layers.size() - values.size(); Value& value : values) {
      if (unit != nullptr) value.metadata.band = unit;
      layers.emplace(one.dates.empty() ? std::pair(Date{}, step) : std::pair(one.dates[step], 0UZ),
                     Layer{value, one.group.layers[step].origin});
      ++step;
    }
  }
  if (layers.empty()) throw UsageError("expected a stack of at least two time steps");
  return {ScriptValue::Kind::stack, std::vector(std::from_range, std::views::values(layers))};
}

/// Implements diff(): each layer minus the one before it.
ScriptValue compute_differences(const Call& call) {
  return map_time_series(call, false, [&](const TimeSeries& one) {
    const std::vector<Value> cells = one.get_cells();
    std::vector<Value> differences;
    for (std::size_t step = 1; step < cells.size(); ++step) {
      differences.push_back(apply_binary(call.get_graph(), "-", cells[step], cells[step - 1]));
    }
    return differences;
  });
}

/// Implements cumsum(): the sum of the valid layers so far. Floats are summed in float64.
ScriptValue compute_running_sums(const Call& call) {
  return map_time_series(call, false, [&graph = call.get_graph()](const TimeSeries& one) {
    std::vector<Value> cells = one.get_cells();
    const bool is_float = has_float(graph, cells);
    const CellType float_type = select_float_type(graph, cells);
    const Value zero = make_integer_literal(graph, 0);
    Value total = zero;
    InstructionId has_valid = false_id;
    for (Value& layer : cells) {
      const Value term = select_first_valid(graph, std::array{layer, zero});
      total = apply_op(graph, Op::add, {total, is_float ? to_float64(graph, term) : term});
      has_valid = graph.add_or(has_valid, compute_validity(graph, layer));
      layer = is_float ? convert_value(graph, total, float_type) : total;
      layer.valid = has_valid;
    }
    return cells;
  });
}

/// The length of a window or a gap, as a duration or as a number of layers.
class SeriesSpan {
 public:
  /// Throws a UsageError that names `parameter` unless `argument` is a duration or a count.
  SeriesSpan(const Call& call, const ScriptValue& argument, std::string_view parameter) {
    if (argument.kind == ScriptValue::Kind::text) {
      duration_ = parse_calendar_duration(argument.text);
      return;
    }
    step_count_ = argument.is_layer() ? call.get_number(argument) : 0;
    if (step_count_ < 1 || step_count_ != std::floor(step_count_)) {
      throw UsageError(
          "{} must be a span of time in quotes, such as '10 days', or a positive number of layers",
          parameter);
    }
  }

  [[nodiscard]] bool needs_dates() const { return duration_.has_value(); }

  /// Returns, for each step of `one`, the earliest step that is less than this span before it, or
  /// exactly that far if `is_inclusive` is set.
  [[nodiscard]] std::vector<long long> find_first_steps(const TimeSeries& one,
                                                        bool is_inclusive) const {
    const auto compare_distance = [&](long long first, long long step) -> std::partial_ordering {
      if (!duration_) return static_cast<double>(step - first) <=> step_count_;
      return duration_->add_to(one.dates[step], -1).time <=> one.dates[first].time;
    };
    std::vector<long long> first_steps(one.group.layers.size());
    for (long long step = 0, first = 0; step < std::ssize(first_steps); ++step) {
      while (first < step && (is_inclusive ? std::is_gt(compare_distance(first, step))
                                           : std::is_gteq(compare_distance(first, step)))) {
        ++first;
      }
      first_steps[step] = first;
    }
    return first_steps;
  }

 private:
  std::optional<CalendarDuration> duration_;
  double step_count_ = 0;
};

/// A rolling statistic, and the stack function that computes it for one window.
struct RollingStatistic {
  const char* name;
  series::Kind kind;
  Value (*reduce_window)(Graph&, Values);
};

constexpr auto rolling_statistics = std::to_array<RollingStatistic>(
    {{"mean", series::Kind::rolling_mean, reduce::compute_mean},
     {"sum", series::Kind::rolling_sum, reduce::compute_sum},
     {"min", series::Kind::rolling_min, reduce::compute_min},
     {"max", series::Kind::rolling_max, reduce::compute_max},
     {"median", series::Kind::rolling_median, reduce::compute_median}});

/// Returns `statistic` of the window from `first_steps[i]` to i of `layers`, for each i.
std::vector<Value> reduce_rolling_windows(Graph& graph, const RollingStatistic& statistic,
                                          Values layers, std::vector<long long> first_steps) {
  using enum series::Kind;
  long long max_length = 1;
  for (const auto [step, first] : std::views::enumerate(first_steps)) {
    max_length = std::max(max_length, step - first + 1);
  }
  std::vector<Value> results;
  // The loop works on floats, which hold neither complex cells nor integer sums beyond 2^53.
  if (has_complex(layers) || has_integers_beyond(graph, layers, 0x1p53L / max_length)) {
    for (const auto [step, first] : std::views::enumerate(first_steps)) {
      results.push_back(statistic.reduce_window(graph, layers.subspan(first, step - first + 1)));
    }
    return results;
  }
  ValueRange range = get_value_range(graph, layers);
  if (statistic.kind == rolling_sum) range = range.get_sum_range(max_length);
  results = reduce::apply_series(
      graph, {.kind = statistic.kind, .first_steps = std::move(first_steps)}, layers, range);
  const bool is_selection = statistic.kind == rolling_min || statistic.kind == rolling_max;
  const bool is_integer =
      !has_float(graph, layers) && (is_selection || statistic.kind == rolling_sum);
  const CellType float_type = select_float_type(graph, layers);
  const ValueMetadata metadata = is_selection ? merge_metadata(graph, layers) : ValueMetadata{};
  for (Value& result : results) {
    result =
        is_integer ? to_integers(graph, result, range) : convert_value(graph, result, float_type);
    result.metadata = metadata;
  }
  return results;
}

/// Implements rolling_*(): `statistic` over the span that ends at each layer.
ScriptValue compute_rolling_statistic(const RollingStatistic& statistic, const Call& call) {
  const SeriesSpan span(call, call.leading[1], "span");
  return map_time_series(call, span.needs_dates(), [&](const TimeSeries& one) {
    return reduce_rolling_windows(call.get_graph(), statistic, one.get_cells(),
                                  span.find_first_steps(one, false));
  });
}

/// Implements interpolate(): fills NoData between two valid layers linearly in time.
ScriptValue interpolate_in_time(const Call& call) {
  std::optional<SeriesSpan> max_gap;
  if (!call.leading[1].is_none()) max_gap.emplace(call, call.leading[1], "max_gap");
  return map_time_series(call, true, [&, &graph = call.get_graph()](const TimeSeries& one) {
    const std::vector<Value> cells = one.get_cells();
    return reduce::apply_series(graph,
                                {.kind = series::Kind::interpolation,
                                 .seconds = one.get_seconds(),
                                 .first_steps = max_gap ? max_gap->find_first_steps(one, true)
                                                        : std::vector<long long>(cells.size())},
                                cells, get_value_range(graph, cells));
  });
}

/// Returns a band whose unit is that of `layers` per year, or null if they have no unit.
const Band* add_rate_unit(Compiler& compiler, Values layers) {
  const Band* source = reduce::find_common_unit(layers);
  if (source == nullptr) return nullptr;
  const std::string prefix = source->unit == "1" ? "" : source->unit + ' ';
  return &compiler.add_origin({.band{.unit = prefix + "year-1"}})->band;
}

/// Implements trend(): the slope per year of each series.
ScriptValue compute_trend(const Call& call) {
  Graph& graph = call.get_graph();
  const std::string method = to_lower_case(call.leading[1].text);
  if (method != "ols" && method != "theil_sen") {
    throw UsageError("method must be 'ols' or 'theil_sen', in quotes");
  }
  const series::Kind kind =
      method == "ols" ? series::Kind::least_squares_slope : series::Kind::theil_sen_slope;
  ScriptValue result{ScriptValue::Kind::layer};
  for (const TimeSeries& one : partition_time_series(call, true)) {
    const std::vector<Value> cells = one.get_cells();
    const Value wide = reduce::apply_series(graph, {.kind = kind, .seconds = one.get_seconds()},
                                            cells, ValueRange::make_range(CellType::f64))[0];
    Value slope = convert_value(graph, wide, select_float_type(graph, cells));
    slope.metadata.band = add_rate_unit(call.compiler, cells);
    result.layers.push_back({slope, add_group_origin(call.compiler, one.group)});
  }
  if (result.layers.size() > 1) result.kind = ScriptValue::Kind::stack;
  return result;
}

}  // namespace

std::vector<Function> make_series_functions() {
  std::vector<Function> all{
      {"Time", "diff(s)", "Each layer minus the one before it, with the later date",
       compute_differences},
      {"Time", "cumsum(s)", "The sum of the valid layers up to each layer", compute_running_sums}};
  for (const RollingStatistic& statistic : rolling_statistics) {
    all.push_back({"Time", fmt::format("rolling_{}(s, span)", statistic.name),
                   statistic.kind == series::Kind::rolling_mean
                       ? "The mean of the valid layers in the span that ends at each layer: a "
                         "time such as '30 days', or a number of layers"
                       : fmt::format("The {} over that span", statistic.name),
                   std::bind_front(compute_rolling_statistic, statistic)});
  }
  all.push_back({"Time", "interpolate(s, max_gap=None)",
                 "NoData filled linearly in time, between valid layers at most max_gap apart",
                 interpolate_in_time});
  all.push_back({"Time", "trend(s, method='ols')",
                 "The slope per year, by least squares or by 'theil_sen'", compute_trend});
  return all;
}  // NOLINT(*NewDeleteLeaks): the analyser loses track of what a std::function owns

}  // namespace tessar::expr
