#include "raster/zonal/domain.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/error.hpp"
#include "raster/expr/arithmetic.hpp"
#include "raster/expr/wide_integers.hpp"
#include "raster/zonal/class_percentages.hpp"
#include "raster/zonal/zonal_sink.hpp"

namespace tessar::zonal {
namespace {

using raster::visit_floating_type;

/// Returns the weight of `value` among the sorted `classes`, or NaN if it is absent. Classes are
/// usually consecutive integers, which need no search.
double find_class_weight(double value, std::span<const WeightedValue> classes) {
  if (classes.empty() || std::isnan(value)) return std::nan("");
  const double offset = value - classes[0].value;
  auto entry = classes.begin();
  if (offset > 0 && offset < static_cast<double>(classes.size())) {
    entry += static_cast<Index>(offset);
  }
  if (entry->value != value) {
    entry = std::ranges::lower_bound(classes, value, {}, &WeightedValue::value);
  }
  return entry != classes.end() && entry->value == value ? entry->weight : std::nan("");
}

/// Gives each cell its zone's statistic or, if `values` is not empty, the weight of the cell's own
/// value among the zone's classes.
template <class Zone, class Value, class Result>
void broadcast_statistic(const ZoneSummaries& summaries, std::span<const Zone> zones,
                         std::span<const Value> values, Result* results) {
  for (std::size_t first = 0, end = 0; first < zones.size(); first = end) {
    for (end = first + 1; end < zones.size() && zones[end] == zones[first];) ++end;
    const auto zone = std::isnan(zones[first]) ? summaries.end() : summaries.find(zones[first]);
    if (zone == summaries.end() || values.empty()) {
      std::fill(results + first, results + end,
                zone != summaries.end() ? zone->second[0].numbers[0] : std::nan(""));
      continue;
    }
    const std::span classes(zone->second[0].classes);
    for (std::size_t i = first; i < end; ++i) {
      results[i] = static_cast<Result>(find_class_weight(values[i], classes));
    }
  }
}

/// The global operation that gives each cell a statistic of its zone. Operands: values and zones.
struct ZonalStatistic {
  Statistic statistic;
  bool has_few_classes = false;  ///< The values are integers with at most 256 distinct values.

  bool operator==(const ZonalStatistic&) const = default;

  [[nodiscard]] regions::RegionOperation to_region_operation() const {
    using enum Statistic::Kind;
    // In the order of `RegionOperation::Kind`.
    constexpr std::array kinds{count,    sum,      product,   min,        max,
                               mean,     variance, deviation, percentile, variety,
                               majority, minority, percentage};
    return {static_cast<regions::RegionOperation::Kind>(std::ranges::find(kinds, statistic.kind) -
                                                        kinds.begin()),
            statistic.parameter};
  }

  std::shared_ptr<Source> compute(const expr::GlobalOperands& operands,
                                  raster::Calculation& calculation) const {
    expr::Graph& graph = calculation.get_graph();
    const InstructionId values = operands.steps[0];
    const InstructionId zones = operands.steps[1];
    const auto zone_cells = calculation.store_cells(zones, operands.exceptions);
    const bool needs_values = statistic.kind == Statistic::Kind::percentage;
    const bool stores_classes = needs_values && !has_few_classes;
    ZoneSummaries summaries = compute_zone_summaries(
        {.area = calculation.get_area({1, 1}).shape,
         .type = graph.get_type(values),
         .has_zone_raster = true,
         .statistics = {stores_classes ? Statistic{Statistic::Kind::count} : statistic}},
        {{{values}, {graph.add_cast(zones, CellType::f64)}}, {{.exceptions = operands.exceptions}}},
        calculation);
    const auto cells =
        needs_values ? calculation.store_cells(values, operands.exceptions) : nullptr;
    const CellType type = operands.result.format.type;
    if (stores_classes) {
      raster::GlobalOperationContext context = calculation.make_operation_context();
      context.operands = {cells, zone_cells};
      return compute_class_percentages(context, calculation.get_area({1, 1}), summaries, type);
    }
    auto compute_window = [=, summaries = std::move(summaries)](const Window& window,
                                                                std::byte* out) {
      const std::string zone_bytes = zone_cells->read_cells(window);
      const std::string value_bytes = cells ? cells->read_cells(window) : "";
      visit_floating_type(zone_cells->get_cell_type(), [&]<class Zone>(Zone) {
        visit_floating_type(cells ? cells->get_cell_type() : type, [&]<class Value>(Value) {
          visit_floating_type(type, [&]<class Result>(Result) {
            broadcast_statistic(summaries, to_value_span<Zone>(zone_bytes),
                                to_value_span<Value>(value_bytes), reinterpret_cast<Result*>(out));
          });
        });
      });
    };
    return raster::make_computed_layer(zone_cells->grid.shape, {type}, std::move(compute_window));
  }
};

/// Adds the operation that gives each cell `statistic` of `values` over the cell's zone.
expr::Value apply_zonal_statistic(Statistic statistic, const expr::Call& call,
                                  const expr::Value& values, const expr::Value& zones) {
  using enum Statistic::Kind;
  const Statistic::Kind kind = statistic.kind;
  const expr::ValueRange range = get_value_range(call.get_graph(), {&values, 1});
  const ZonalStatistic operation{
      statistic, !has_float(call.get_graph(), {&values, 1}) && range.high - range.low < 256};
  const std::array operands{values, call.compiler.apply_clip(zones)};
  if (kind == count || kind == variety) return apply_global_count(call, operation, operands, 0);
  if (kind == min || kind == max || kind == majority || kind == minority) {
    return apply_global_selection(call, operation, operands, values);
  }
  const bool is_wide = kind == sum || kind == product;
  const auto type =
      is_wide ? CellType::f64 : expr::get_operand_type(call.get_graph(), {&values, 1});
  return apply_global(call, operation, operands, Band{{type}});
}

/// Implements zonal_*(v, zones).
expr::ScriptValue compile_zonal_statistic(Statistic statistic, const expr::Call& call) {
  using enum Statistic::Kind;
  if (call.leading.size() > 2) statistic.parameter = call.get_number(call.leading[2]);
  const Statistic::Kind kind = statistic.kind;
  if (kind == percentile && (statistic.parameter < 0 || statistic.parameter > 100)) {
    throw UsageError("a percentile lies from 0 to 100");
  }
  const auto apply = [&](expr::Values layers) {
    expr::Graph& graph = call.get_graph();
    const expr::Values values = layers.first(1);
    const auto reduce = [&](expr::Values parts) {
      return apply_zonal_statistic(statistic, call, parts[0], layers[1]);
    };
    if (kind == sum && has_integers_beyond(graph, values, 0x1p32)) {
      const Index cell_count = call.compiler.get_environment().grid.shape.count_cells();
      return compute_exact_sum(graph, values, cell_count, reduce);
    }
    if (!has_integers_beyond(graph, values, 0x1p53)) return reduce(values);
    if (kind == min || kind == max) return compute_exact_extremum(graph, values, reduce);
    // Rounding would merge classes, which `apply_global` reports, but does not harm the others.
    const bool compares_classes =
        kind == majority || kind == minority || kind == variety || kind == percentage;
    return compares_classes ? reduce(values) : reduce(std::array{to_float64(graph, values[0])});
  };
  return call.compiler.map_cells(expr::ScriptValues(call.leading).first(2), apply);
}

/// Returns whether the connectivity in argument `index` includes diagonal neighbours.
bool has_diagonals(const expr::Call& call, int index) {
  const double connectivity = call.get_number(index);
  if (connectivity != 4 && connectivity != 8) throw UsageError("connectivity is 4 or 8");
  return connectivity == 8;
}

/// Adds `sieve` of `value`. Classes that fit are passed as bytes, which is much faster than floats.
expr::Value apply_sieve(const expr::Call& call, Sieve sieve, const expr::Value& value) {
  expr::Graph& graph = call.get_graph();
  const expr::ValueRange range = get_value_range(graph, {&value, 1});
  std::optional<ScalarValue> marker = value.metadata.unused_value;
  if (!range.contains_value(0)) marker = 0;
  if (!range.contains_value(255)) marker = 255;
  const bool has_marker = marker && *marker >= 0 && *marker <= 255;
  if (has_float(graph, {&value, 1}) || !range.is_representable(CellType::u8) ||
      (!has_marker && value.valid != expr::true_id)) {
    return apply_global_selection(call, raster::StoredOperation{sieve}, {&value, 1}, value);
  }
  sieve.nodata_byte = has_marker ? static_cast<int>(*marker) : -1;
  const InstructionId codes =
      graph.add_select(value.valid, graph.add_cast(value.real, CellType::i32),
                       graph.make_constant(CellType::i32, sieve.nodata_byte));
  const expr::Value bytes = value.replace_cells(graph.add_cast(codes, CellType::u8));
  expr::Value result = apply_global(
      call, raster::StoredOperation{sieve}, {&bytes, 1},
      Band{{CellType::u8}, Band::Role::data, value.valid != expr::true_id ? marker : std::nullopt},
      CellType::u8);
  result.real = graph.assert_range(result.real, range);
  result.metadata = value.metadata;
  return result;
}

/// Implements sieve(): merges each small patch into its largest neighbour.
expr::ScriptValue compile_sieve(const expr::Call& call) {
  const Sieve sieve{call.get_number(1), has_diagonals(call, 2)};
  if (sieve.min_size < 0 || sieve.min_size != std::floor(sieve.min_size)) {
    throw UsageError("cells must be an integer of at least 0, but is {}", sieve.min_size);
  }
  return call.map_first([&, &graph = call.get_graph()](const expr::Value& value) {
    const expr::Value result = apply_sieve(call, sieve, value);
    return graph.get_type(value.real) == CellType::u8 ? to_boolean(graph, result) : result;
  });
}

/// Implements patch_size(): gives each cell the size of its connected region of equal values.
expr::ScriptValue compile_patch_size(const expr::Call& call) {
  const PatchSize operation{has_diagonals(call, 1)};
  return call.map_first([&](const expr::Value& value) {
    return apply_global_count(call, raster::StoredOperation{operation}, {&value, 1}, 1);
  });
}

}  // namespace

raster::Domain make_domain() {
  using enum Statistic::Kind;
  raster::Domain domain{.mapper_factories = {{ZonalMapper::kind, ZonalMapper::make_mapper}},
                        .stage_factories = runtime::make_stage_factories(
                            std::array{class_task, patch_task, sieve_task})};
  const auto add = [&](const char* usage, Statistic statistic, const char* help) {
    domain.functions.push_back(
        {"Zones", usage, help, std::bind_front(compile_zonal_statistic, statistic)});
  };
  // clang-format off
  add("zonal_mean(v, zones)", {mean}, "In each cell, the mean of v over the cell's zone");
  add("zonal_sum(v, zones)", {sum}, "The sum over the zone");
  add("zonal_product(v, zones)", {product}, "The product over the zone");
  add("zonal_min(v, zones)", {min}, "The minimum of the zone");
  add("zonal_max(v, zones)", {max}, "The maximum of the zone");
  add("zonal_median(v, zones)", {percentile, 50}, "The exact median of the zone");
  add("zonal_percentile(v, zones, q)", {percentile}, "The exact percentile q, from 0 to 100");
  add("zonal_variance(v, zones, ddof=0)", {variance}, "The variance of the zone");
  add("zonal_std(v, zones, ddof=0)", {deviation}, "The standard deviation of the zone");
  add("zonal_count(v, zones)", {count}, "The number of valid cells in the zone");
  add("zonal_variety(v, zones)", {variety}, "The number of distinct values in the zone");
  add("zonal_majority(v, zones)", {majority}, "The most frequent value; ties go to the smallest");
  add("zonal_minority(v, zones)", {minority}, "The least frequent value");
  add("zonal_percentage(v, zones)", {percentage}, "The percentage of the zone's valid cells that have this cell's value");
  domain.functions.push_back({"Zones", "patch_size(v, connectivity=8)", "The number of cells in the connected patch of equal values that contains this cell", compile_patch_size});
  domain.functions.push_back({"Zones", "sieve(v, cells, connectivity=4)", "Each patch of fewer than so many cells takes the value of its largest neighbour", compile_sieve});
  // clang-format on
  return domain;
}  // NOLINT(*NewDeleteLeaks): the analyser loses track of what a std::function owns

}  // namespace tessar::zonal
