// Follows D8 directions downstream, as in Barnes, "Parallel non-divergent flow accumulation for
// trillion cell digital elevation models" (2017). Each tile reports where the path from each of its
// border cells leaves it. These links are resolved across all tiles, and each tile is then computed
// again with the resulting border values.
#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

#include "core/serialization.hpp"
#include "raster/engine/tile_grid.hpp"
#include "raster/hydrology/domain.hpp"
#include "raster/hydrology/flow_graph.hpp"

namespace tessar::hydrology {
namespace {

using raster::TileGrid;

constexpr double no_value = std::numeric_limits<double>::quiet_NaN();

/// The configuration that all tasks of a flow stage share. A stage either sums weights downstream
/// or copies marks, such as outlet ids, to all cells upstream of them.
struct FlowConfig {
  DirectionFormat directions;
  std::optional<CellType> values;  ///< The type of the weights or the marks, if there are any.
  bool marks = false;              ///< Propagate marks upstream instead of accumulating weights.
};
TESSAR_SERIALIZABLE(FlowConfig, directions, values, marks)

/// The accumulated flow that leaves a tile at one cell, and the slot of the cell that it enters.
struct Outflow {
  double amount = 0;
  std::uint64_t slot = 0;
};

std::vector<double> convert_to_doubles(const std::string& bytes, CellType type) {
  return raster::visit_floating_type(type, [&]<class T>(T) {
    return std::vector<double>(std::from_range, to_value_span<T>(bytes));
  });
}

/// Carries values along the flow paths of one tile. The parts of `input` are its window, its codes
/// and its values.
class TileFlowTracer {
 public:
  TileFlowTracer(const FlowConfig& config, const Payload& input)
      : config_(config),
        values_(config.values
                    ? convert_to_doubles(input.at(2), *config.values)
                    : std::vector(input.at(1).size() / get_type_size(config.directions.type), 1.0)),
        graph_(config.directions, deserialize_as<Window>(input[0]), input[1],
               std::span(values_).first(config.marks ? values_.size() : 0)) {
    if (config.marks) return;
    raster::visit_floating_type(config.directions.type, [&]<class T>(T) {
      std::ranges::transform(to_value_span<T>(input[1]), values_, values_.begin(), get_cell_weight);
    });
  }

  /// Traces the flow paths through the tile. Returns two parts: for each border cell, the slot at
  /// which its path enters another tile; and either the border cells' marks or the tile's Outflows.
  Payload compute_links() && {
    config_.marks ? propagate_marks_upstream() : accumulate_downstream();
    std::vector<Slot> exits(graph_.targets.size(), no_slot);
    for (const auto& [cell, slot] : graph_.exits) exits[cell] = slot;
    for (const int cell : std::views::reverse(graph_.order)) {
      if (graph_.targets[cell] >= 0) exits[cell] = exits[graph_.targets[cell]];
    }
    std::vector<Slot> links(slots_per_tile, no_slot);
    std::vector<double> marks(slots_per_tile, no_value);
    graph_.for_each_border_slot([&](Index slot, Index cell) {
      links[slot] = exits[cell];
      marks[slot] = values_[cell];
    });
    std::vector<Outflow> outflows;
    outflows.reserve(graph_.exits.size());
    for (const auto& [cell, slot] : graph_.exits) outflows.push_back({values_[cell], slot});
    return {to_payload_part(links),
            config_.marks ? to_payload_part(marks) : to_payload_part(outflows)};
  }

  /// Returns the final accumulation or mark of each cell of the tile. `border_values` holds each
  /// border cell's inflow from other tiles, or its mark.
  Payload compute_cells(std::span<const double> border_values) && {
    graph_.for_each_border_slot([&](Index slot, Index cell) {
      values_[cell] = config_.marks ? border_values[slot] : values_[cell] + border_values[slot];
    });
    config_.marks ? propagate_marks_upstream() : accumulate_downstream();
    if (!config_.marks || config_.values == CellType::f64) return {to_payload_part(values_)};
    return {to_payload_part(std::vector<float>(values_.begin(), values_.end()))};
  }

 private:
  /// Returns what a cell adds to the accumulation: `weight`, or 0 if `weight` is NaN, or NaN if its
  /// direction `code` is NaN.
  static double get_cell_weight(double code, double weight) {
    return std::isnan(code) ? no_value : std::isnan(weight) ? 0 : weight;
  }

  /// Adds each cell's value to its downstream cell, so that each holds its total within the tile.
  void accumulate_downstream() {
    for (const int cell : graph_.order) {
      if (graph_.targets[cell] >= 0) values_[graph_.targets[cell]] += values_[cell];
    }
  }

  /// Gives each cell the value of the cell at which its flow path in this tile ends.
  void propagate_marks_upstream() {
    for (const int cell : std::views::reverse(graph_.order)) {
      if (graph_.targets[cell] >= 0) values_[cell] = values_[graph_.targets[cell]];
    }
  }

  FlowConfig config_;
  std::vector<double> values_;
  TileFlowGraph graph_;
};

/// Runs one tile of a flow stage. Returns the result of `compute_links` or, if `input` has the
/// border values as a fourth part, that of `compute_cells`.
Payload run_flow_task(std::string_view serialized_config, const Payload& input) {
  TileFlowTracer tracer(deserialize_as<FlowConfig>(serialized_config), input);
  return input.size() > 3 ? std::move(tracer).compute_cells(to_value_span<double>(input[3]))
                          : std::move(tracer).compute_links();
}

/// Resolves the flow across tiles: sums `border_values` downstream or, with `marks`, copies them
/// upstream. `links` gives each border slot's next slot downstream. Throws an Error on a cycle.
void propagate_between_tiles(const TileGrid& tiles, const std::vector<Slot>& links,
                             std::vector<double>& border_values, bool marks) {
  const std::vector<Slot> order = sort_linked_nodes(tiles, links);
  if (!marks) {
    for (const Slot slot : order) border_values[links[slot]] += border_values[slot];
    return;
  }
  for (const Slot slot : std::views::reverse(order)) {
    border_values[slot] = border_values[links[slot]];
  }
}

}  // namespace

const runtime::TaskFunction flow_task{"flow", run_flow_task};

std::shared_ptr<Source> FlowTrace::compute_raster(const GlobalOperationContext& context) const {
  ScratchRaster& directions = *context.operands[0];
  ScratchRaster* values = context.operands.size() > 1 ? context.operands[1].get() : nullptr;
  const TileGrid tiles(context.grid.shape);
  const Index slots = count_slots(context);
  const FlowConfig config{{tiles.get_raster_shape(), D8Offsets::make_for_grid(context.grid),
                           directions.get_cell_type()},
                          values != nullptr ? std::optional(values->get_cell_type()) : std::nullopt,
                          marks};
  const auto input = [&](Index tile) {
    const Window window = tiles.get_window(tile);
    return Payload{serialize_values(window), directions.read_cells(window),
                   values != nullptr ? values->read_cells(window) : ""};
  };
  std::vector<Slot> links(slots);
  std::vector<double> border_values(slots);
  context.progress.begin_stage("following the flow");
  runtime::FunctionStage stage = tiles.make_stage(flow_task, serialize_values(config));
  stage.progress_fraction = 0.5;
  stage.make_input = input;
  stage.merge = [&](Index tile, const Payload& result) {
    std::ranges::copy(to_value_span<Slot>(result.at(0)), &links[tile * slots_per_tile]);
    if (marks) {
      return void(std::ranges::copy(to_value_span<double>(result.at(1)),
                                    &border_values[tile * slots_per_tile]));
    }
    for (const auto& [amount, slot] : to_value_span<Outflow>(result.at(1))) {
      border_values.at(slot) += amount;
    }
  };
  runtime::run_function_stage(context.executor, stage, context.progress);
  propagate_between_tiles(tiles, links, border_values, marks);

  auto cells = context.make_scratch(marks ? values->get_cell_type() : CellType::f64);
  stage.make_input = [&](Index tile) {
    Payload payload = input(tile);
    payload.emplace_back(to_byte_view(
        std::span<const double>(border_values).subspan(tile * slots_per_tile, slots_per_tile)));
    return payload;
  };
  stage.merge = [&](Index tile, const Payload& result) {
    cells->write_cells(tiles.get_window(tile), result.at(0).data());
  };
  runtime::run_function_stage(context.executor, stage, context.progress);
  return cells;
}

}  // namespace tessar::hydrology
