#include "raster/hydrology/domain.hpp"

#include "core/error.hpp"
#include "core/text.hpp"
#include "raster/engine/calculation.hpp"
#include "raster/expr/arithmetic.hpp"
#include "raster/expr/conditionals.hpp"

namespace tessar::hydrology {
namespace {

using expr::Call;
using expr::ScriptValue;
using expr::Value;
using expr::Values;
using raster::StoredOperation;

/// Returns the expression value for the number of cells that drain through each cell.
Value apply_accumulation(const Call& call, const Value& directions) {
  return apply_global_count(call, StoredOperation{FlowTrace{.marks = false}}, {&directions, 1}, 1);
}

/// Returns an expression value that gives each cell the first valid value of `marks` found by
/// following the flow `directions` downstream from it.
Value apply_downstream(const Call& call, const Value& directions, const Value& marks) {
  return apply_global_selection(call, StoredOperation{FlowTrace{.marks = true}},
                                std::array{directions, marks}, marks);
}

/// Compiles the expression function `fill(dem)`, which fills a DEM's depressions.
ScriptValue compile_fill(const Call& call) {
  return call.map_first([&](const Value& dem) {
    return apply_global_selection(call, StoredOperation{DepressionFill{}}, {&dem, 1}, dem);
  });
}

ScriptValue compile_flow_direction(const Call& call) {
  const std::string distance = to_lower_case(call.leading[1].text);
  const bool in_metres = distance == "metres" || distance == "meters";
  if (!in_metres && distance != "cells") throw UsageError("distance is 'metres' or 'cells'");
  if (in_metres) expr::require_ground_units(call.compiler.get_environment().grid);
  return call.map_first([&](const Value& dem) {
    Value codes = apply_global(call, StoredOperation{FlowDirection{in_metres}}, {&dem, 1},
                               Band{{CellType::u8}, Band::Role::data, 255});
    codes.real = call.get_graph().assert_range(codes.real, {0, 128});
    return codes;
  });
}

ScriptValue compile_flow_accumulation(const Call& call) {
  if (call.leading[1].kind == ScriptValue::Kind::none) {
    return call.map_first([&](const Value& codes) { return apply_accumulation(call, codes); });
  }
  return call.compiler.map_cells(call.leading, [&](Values layers) {
    return apply_global(call, StoredOperation{FlowTrace{.marks = false}}, layers,
                        Band{{CellType::f64}});
  });
}

/// Compiles `watershed`, which gives each cell the value of the first outlet downstream of it.
ScriptValue compile_watershed(const Call& call) {
  constexpr double max_radius = 1000;
  const double radius = call.get_number(call.leading[2]);
  if (radius < 0 || radius > max_radius) {
    throw UsageError("snap is a distance of 0 to {} cells", max_radius);
  }
  return call.compiler.map_cells(expr::ScriptValues(call.leading).first(2), [&](Values layers) {
    // Makes 0 NoData in a raster of outlets. In a rasterized vector attribute, 0 is a valid outlet.
    Value outlets = layers[1];
    if (outlets.metadata.band == nullptr || !outlets.metadata.band->is_vector_field) {
      outlets = select_where(call.get_graph(), outlets, outlets, expr::nodata);
    }
    if (radius > 0) {
      const std::array operands{outlets, apply_accumulation(call, layers[0])};
      outlets =
          apply_global_selection(call, StoredOperation{OutletSnap{radius}}, operands, outlets);
    }
    return apply_downstream(call, layers[0], outlets);
  });
}

ScriptValue compile_height_above_drainage(const Call& call) {
  return call.compiler.map_cells(call.leading, [&, &graph = call.get_graph()](Values layers) {
    const Value stream_heights = select_where(graph, layers[2], layers[0], expr::nodata);
    return apply_binary(graph, "-", layers[0], apply_downstream(call, layers[1], stream_heights));
  });
}

ScriptValue compile_stream_order(const Call& call) {
  return call.compiler.map_cells(call.leading, [&, &graph = call.get_graph()](Values layers) {
    const Value codes = select_where(graph, layers[1], layers[0], expr::nodata);
    return apply_global(call, StoredOperation{StreamOrder{}}, {&codes, 1},
                        Band{{CellType::u8}, Band::Role::data, 0});
  });
}

}  // namespace

raster::Domain make_domain() {
  // clang-format off
  return {.functions = {
    {"Water", "fill(dem)", "The DEM with each depression raised to its spill level", compile_fill},
    {"Water", "flow_direction(dem, distance='metres')", "The D8 code: 1 east, 2 south-east... 128 north-east, and 0 in a pit", compile_flow_direction},
    {"Water", "flow_accumulation(directions, weights=None)", "The number of cells, or the sum of their weights, that drain through this cell, including itself", compile_flow_accumulation},
    {"Water", "watershed(directions, outlets, snap=0)", "The value of the first outlet downstream. Each outlet first moves to the highest accumulation within snap cells", compile_watershed},
    {"Water", "hand(dem, directions, streams)", "The height above the first stream cell downstream", compile_height_above_drainage},
    {"Water", "stream_order(directions, streams)", "Strahler's order of each stream cell; NoData elsewhere", compile_stream_order}},
    .stage_factories = runtime::make_stage_factories(std::array{fill_task, direction_task, flow_task, stream_task})};
  // clang-format on
}  // NOLINT(*NewDeleteLeaks): the analyser loses track of what a std::function owns

}  // namespace tessar::hydrology
