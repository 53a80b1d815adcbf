// Computes Strahler's stream order. Each tile first reduces its streams to a forest of nodes: its
// border cells, and the confluences whose order can depend on what enters the tile. The orders of
// all nodes are resolved together, and each tile is then computed again from those of its border.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "core/error.hpp"
#include "raster/hydrology/domain.hpp"
#include "raster/hydrology/flow_graph.hpp"

namespace tessar::hydrology {
namespace {

/// The highest order among the streams that enter a cell, and whether several have it.
struct Inflows {
  std::uint8_t max_order = 0;
  bool is_repeated = false;

  void add_stream(std::uint8_t order) {
    is_repeated = order == max_order || (is_repeated && order < max_order);
    max_order = std::max(max_order, order);
  }

  [[nodiscard]] std::uint8_t get_order() const {
    return max_order + (is_repeated || max_order == 0 ? 1 : 0);
  }
};

/// A node of a tile's forest. The first `slots_per_tile` nodes are the border slots.
struct StreamNode {
  Slot next = no_slot;  ///< The next node downstream in the tile, or the slot in another tile.
  Inflows inflows;      ///< From the streams that have no node upstream.
  std::uint16_t is_exit = 0;  ///< 1 if `next` is in another tile.
};

/// Returns 1 for each cell of `codes` that is not NaN, which makes it a stream, and else 0.
std::vector<std::uint8_t> find_streams(const std::string& codes, CellType type) {
  return raster::visit_floating_type(type, [&]<class T>(T) {
    std::vector<std::uint8_t> flags;
    for (const T code : to_value_span<T>(codes)) flags.push_back(std::isnan(code) ? 0 : 1);
    return flags;
  });
}

/// Builds the forest of one tile.
class ForestBuilder {
 public:
  ForestBuilder(const TileFlowGraph& graph, std::span<const std::uint8_t> is_stream)
      : cells_(is_stream.size()) {
    graph.for_each_border_slot(
        [&](Index slot, Index cell) { cells_[cell].node = static_cast<Slot>(slot); });
    for (const int cell : graph.order) {
      if (is_stream[cell] == 0) continue;
      finish_cell(cells_[cell]);
      const int target = graph.targets[cell];
      if (target >= 0 && is_stream[target] != 0) drain_into(cells_[cell], cells_[target]);
    }
    for (const auto& [cell, slot] : graph.exits) {
      nodes_[cells_[cell].node].next = slot;
      nodes_[cells_[cell].node].is_exit = 1;
    }
  }

  [[nodiscard]] const std::vector<StreamNode>& get_nodes() const { return nodes_; }

 private:
  struct StreamCell {
    Slot node = no_slot;              ///< Set if the cell is a node.
    Slot upstream = no_slot;          ///< Otherwise, the one node whose stream passes through it.
    std::uint8_t upstream_order = 0;  ///< That stream's order if nothing enters the tile.
    Inflows fixed;                    ///< From the streams that have no node upstream.
    Inflows all;                      ///< From all streams, if nothing enters the tile.
  };

  void add_node(StreamCell& cell) {
    cell.node = nodes_[cell.upstream].next = static_cast<Slot>(nodes_.size());
    nodes_.emplace_back();
  }

  /// Completes a cell whose inflows are known. Streams that enter the tile can only raise an order,
  /// so a tributary below the order without them never matters, and needs no node.
  void finish_cell(StreamCell& cell) {
    if (cell.node == no_slot && cell.upstream != no_slot &&
        cell.fixed.max_order >= cell.upstream_order) {
      add_node(cell);
    }
    if (cell.node != no_slot) nodes_[cell.node].inflows = cell.fixed;
  }

  void drain_into(const StreamCell& cell, StreamCell& target) {
    const std::uint8_t order = cell.all.get_order();
    target.all.add_stream(order);
    const Slot node = cell.node != no_slot ? cell.node : cell.upstream;
    if (node == no_slot) return target.fixed.add_stream(order);
    if (target.node == no_slot && target.upstream != no_slot) add_node(target);
    nodes_[node].next = target.node;
    target.upstream = node;
    target.upstream_order = order;
  }

  std::vector<StreamCell> cells_;
  std::vector<StreamNode> nodes_ = std::vector<StreamNode>(slots_per_tile);
};

/// Runs one tile of either stage. The parts of `input` are its window, its codes and, in the second
/// stage, the order of each border slot. Returns the StreamNodes, or else the orders of the cells.
Payload run_stream_task(std::string_view serialized_config, const Payload& input) {
  const auto format = deserialize_as<DirectionFormat>(serialized_config);
  const TileFlowGraph graph(format, deserialize_as<Window>(input.at(0)), input.at(1));
  const std::vector<std::uint8_t> is_stream = find_streams(input[1], format.type);
  if (input.size() < 3) return {to_payload_part(ForestBuilder(graph, is_stream).get_nodes())};

  std::vector<std::uint8_t> orders(is_stream.size());
  graph.for_each_border_slot([&](Index slot, Index cell) {
    orders[cell] = is_stream[cell] != 0 ? to_value_span<std::uint8_t>(input[2])[slot] : 0;
  });
  std::vector<Inflows> inflows(is_stream.size());
  for (const int cell : graph.order) {
    if (is_stream[cell] == 0) continue;
    if (orders[cell] == 0) orders[cell] = inflows[cell].get_order();
    if (graph.targets[cell] >= 0) inflows[graph.targets[cell]].add_stream(orders[cell]);
  }
  return {to_payload_part(orders)};
}

}  // namespace

const runtime::TaskFunction stream_task{"streams", run_stream_task};

std::shared_ptr<Source> StreamOrder::compute_raster(const GlobalOperationContext& context) {
  ScratchRaster& directions = *context.operands[0];
  const raster::TileGrid tiles(context.grid.shape);
  // The slots of all tiles come first, and then the other nodes of each tile.
  std::vector<Slot> links(count_slots(context));
  std::vector<Inflows> inflows(links.size());
  const auto read_tile = [&](Index tile) {
    return Payload{serialize_values(tiles.get_window(tile)),
                   directions.read_cells(tiles.get_window(tile))};
  };
  context.progress.begin_stage("ordering streams");
  runtime::FunctionStage stage = tiles.make_stage(
      stream_task,
      serialize_values(DirectionFormat{context.grid.shape, D8Offsets::make_for_grid(context.grid),
                                       directions.get_cell_type()}));
  stage.progress_fraction = 0.5;
  stage.make_input = read_tile;
  stage.merge = [&](Index tile, const Payload& result) {
    const std::span nodes = to_value_span<StreamNode>(result.at(0));
    const Index offset = std::ssize(links) - slots_per_tile;
    const Index count = offset + std::ssize(nodes);
    if (std::cmp_greater_equal(count, no_slot)) {
      throw Error("the streams have more than 4 billion confluences that depend on other tiles");
    }
    context.memory.require_bytes(20.0 * static_cast<double>(count),
                                 "linking the flow between tiles");
    links.resize(count);
    inflows.resize(count);
    const auto to_global = [&](Index node) {
      return static_cast<Slot>(node + (node < slots_per_tile ? tile * slots_per_tile : offset));
    };
    for (Index index = 0; const StreamNode& node : nodes) {
      const Slot global = to_global(index++);
      links[global] = node.next == no_slot || node.is_exit != 0 ? node.next : to_global(node.next);
      inflows[global] = node.inflows;
    }
  };
  runtime::run_function_stage(context.executor, stage, context.progress);
  for (const Slot node : sort_linked_nodes(tiles, links)) {
    inflows[links[node]].add_stream(inflows[node].get_order());
  }

  auto orders = context.make_scratch(CellType::u8);
  stage.make_input = [&](Index tile) {
    std::vector<std::uint8_t> border_orders(slots_per_tile);
    std::ranges::transform(std::span(inflows).subspan(tile * slots_per_tile, slots_per_tile),
                           border_orders.begin(), &Inflows::get_order);
    Payload input = read_tile(tile);
    input.push_back(to_payload_part(border_orders));
    return input;
  };
  stage.merge = [&](Index tile, const Payload& result) {
    orders->write_cells(tiles.get_window(tile), result.at(0).data());
  };
  runtime::run_function_stage(context.executor, stage, context.progress);
  return orders;
}

}  // namespace tessar::hydrology
