#include "raster/distance/domain.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <variant>

#include "core/error.hpp"
#include "raster/engine/calculation.hpp"
#include "raster/expr/expression.hpp"

namespace tessar::distance {
namespace {

using expr::Call;
using expr::Expression;
using expr::ScriptValue;
using expr::Value;
using raster::StoredOperation;

/// The largest radius, in cells, at which a distance is computed in each tile's halo.
constexpr Index max_filter_radius = 256;

/// Returns a length argument: a number of metres, or a text with a unit. Throws a UsageError if it
/// is negative, or has a ground unit although the grid has no cell size.
Length get_length(const Call& call, const ScriptValue& argument) {
  const bool is_text = argument.kind == ScriptValue::Kind::text;
  const Length length = is_text ? parse_length(argument.text) : Length{call.get_number(argument)};
  if (std::isnan(length.value) || length.value < 0) {
    throw UsageError("a distance must be at least 0, but is {}", length.value);
  }
  if (is_text && !length.is_in_cells && !call.compiler.get_environment().grid.is_georeferenced()) {
    throw UsageError(
        "this grid has no cell size; give the distance as in '3 cells', georeference the file, or "
        "give an array transform= or even coordinates");
  }
  return length;
}

/// Returns a boolean that is true where `value` is valid and not 0. It is valid in every cell.
Value find_targets(expr::Graph& graph, const Value& value) {
  const Value flag = expr::to_boolean(graph, value);
  return {.real = graph.add_and(flag.real, flag.valid), .exceptions = flag.exceptions};
}

/// Returns the projection's ground metres per map metre in each cell of the grid with `looks`.
Expression compute_local_scale(const Call& call, const GroundMetric& metric, Shape looks) {
  expr::Graph& graph = call.get_graph();
  Value area = call.compiler.call_function("cell_area", {}).layers[0].value;
  if (looks != Shape{1, 1}) area = expr::apply_multilook(graph, area, looks);
  const double map_area = metric.compute_distance(0, 0, 1) * metric.compute_distance(0, 1, 0);
  return (Expression{&graph, area} *
          (static_cast<double>(looks.count_cells()) / map_area))(Op::sqrt);
}

/// Compiles the distance to the nearest target for each layer of one call.
class DistanceCompiler {
 public:
  /// Prepares for results that are NoData beyond `max_length`.
  DistanceCompiler(const Call& call, Length max_length)
      : call_(call),
        type_(call.get_graph().is_double_only() ? CellType::f64 : CellType::f32),
        is_in_cells_(max_length.is_in_cells),
        // The factor keeps a cell at exactly that distance although the cell size is rounded.
        max_distance_(max_length.value * (1 + 1e-9)) {}

  Value compile_layer(const Value& value) {
    expr::Graph& graph = call_.get_graph();
    const Shape looks = expr::get_looks(graph, value);
    if (looks != looks_) prepare_grid(looks);
    const Value targets = find_targets(graph, value);
    const Value result =
        filter_ ? apply_distance_filter(targets, *filter_) : apply_transform(targets);
    if (!metric_->min_scale) return result;
    const Expression scaled = compute_local_scale(call_, *metric_, looks) * result;
    return expr::convert_value(
        graph, (scaled <= max_distance_).select_from(scaled, expr::nodata).value, type_);
  }

 private:
  [[nodiscard]] double get_map_limit() const {
    return max_distance_ / metric_->min_scale.value_or(1);
  }

  /// Computes the metric of the grid with `looks`, and the filter if the halo is small enough.
  void prepare_grid(Shape looks) {
    looks_ = looks;
    const Grid grid = call_.compiler.get_environment().grid.to_coarser_grid(looks);
    metric_ = std::make_shared<const GroundMetric>(
        is_in_cells_ ? GroundMetric::make_for_cells(grid) : GroundMetric::make_for_grid(grid));
    filter_.reset();
    const std::optional<Shape> radius = metric_->find_window_radius(get_map_limit(), grid.shape);
    // Global operations do not accept multilooked cells.
    const Index max_radius = looks == Shape{1, 1} ? max_filter_radius : max_window_radius;
    if (!radius || std::max(radius->rows, radius->columns) > max_radius) return;
    filter_ = Filter{.kind = Filter::Kind::distance,
                     .type = type_,
                     .window = Neighbourhood::make_box(*radius),
                     .parameter = get_map_limit(),
                     .weights = metric_->table};
  }

  [[nodiscard]] Value apply_distance_filter(const Value& targets, const Filter& filter) const {
    expr::Graph& graph = call_.get_graph();
    const InstructionId cells = graph.add_select(targets.real, graph.make_constant(type_, 0),
                                                 graph.make_constant(type_, expr::not_a_number));
    return targets.replace_cells(graph.add_filter(cells, filter, get_result_range(), looks_));
  }

  [[nodiscard]] Value apply_transform(const Value& targets) const {
    Value result = expr::apply_global(
        call_, StoredOperation{DistanceTransform{{metric_}, get_map_limit(), type_}}, {&targets, 1},
        Band{{type_}}, CellType::u8);
    result.real = call_.get_graph().assert_range(result.real, get_result_range());
    return result;
  }

  [[nodiscard]] static expr::ValueRange get_result_range() { return {0, 1e18, true}; }

  const Call& call_;
  CellType type_;
  bool is_in_cells_;
  double max_distance_;
  Shape looks_;  ///< The multilook factors to which the members below apply.
  std::shared_ptr<const GroundMetric> metric_;
  std::optional<Filter> filter_;
};

ScriptValue compile_distance(const Call& call) {
  const ScriptValue& argument = call.leading[1];
  const Length max_length = argument.is_none() ? Length{HUGE_VAL} : get_length(call, argument);
  if (max_length.is_in_cells && call.compiler.get_environment().grid.is_georeferenced()) {
    throw UsageError("distance gives metres, so max must be a length such as '500 m'");
  }
  DistanceCompiler compiler(call, max_length);
  return call.map_first([&](const Value& value) { return compiler.compile_layer(value); });
}

ScriptValue compile_buffer(const Call& call) {
  DistanceCompiler compiler(call, get_length(call, call.leading[1]));
  return call.map_first([&](const Value& value) {
    const Value distance = compiler.compile_layer(value);
    return Value{.real = expr::compute_validity(call.get_graph(), distance),
                 .exceptions = distance.exceptions};
  });
}

ScriptValue compile_cost_distance(const Call& call) {
  const auto metric = std::make_shared<const GroundMetric>(
      GroundMetric::make_for_grid(call.compiler.get_environment().grid));
  return call.map_leading(2, [&, &graph = call.get_graph()](expr::Values layers) {
    const Value cost = metric->min_scale
                           ? (compute_local_scale(call, *metric, {1, 1}) * layers[0]).value
                           : layers[0];
    const Value result =
        expr::apply_global(call, StoredOperation{CostDistance{{metric}}},
                           std::array{cost, find_targets(graph, layers[1])}, Band{{CellType::f64}});
    return expr::convert_like(graph, result, layers[0]);
  });
}

ScriptValue compile_fill_nodata(const Call& call) {
  const double max_distance = call.get_number(1);
  if (std::isnan(max_distance) || max_distance < 0) {
    throw UsageError("max_distance must be at least 0 cells, but is {}", max_distance);
  }
  return call.map_first([&](const Value& value) {
    const CellType type = expr::get_operand_type(call.get_graph(), {&value, 1});
    Value result = expr::apply_global(call, StoredOperation{NodataFill{max_distance}}, {&value, 1},
                                      Band{{type}});
    result.metadata.decibels = value.metadata.decibels;
    return result;
  });
}

}  // namespace

raster::Domain make_domain() {
  // clang-format off
  return {.functions = {
    {"Distances", "distance(v, max=None)", "The metres to the nearest cell that is valid and not 0; NoData beyond max", compile_distance},
    {"Distances", "buffer(v, radius)", "Whether such a cell is within radius, as in '60 m', '2 km' or '3 cells'", compile_buffer},
    {"Distances", "cost_distance(cost, sources)", "The least sum of cost times metres along a path from a source, over 8 neighbours", compile_cost_distance},
    {"Distances", "fill_nodata(v, max_distance=100)", "NoData interpolated from the valid cells within max_distance cells", compile_fill_nodata}},
    .stage_factories = runtime::make_stage_factories(std::array{distance_task, cost_task, nodata_fill_task})};
  // clang-format on
}  // NOLINT(*NewDeleteLeaks): the analyser loses track of what a std::function owns

}  // namespace tessar::distance
