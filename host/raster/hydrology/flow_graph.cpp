#include "raster/hydrology/flow_graph.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>
#include <tuple>

#include "core/error.hpp"

namespace tessar::hydrology {
namespace {

using raster::TileGrid;

[[noreturn]] void fail_on_cycle(Index row, Index column) {
  throw Error("the flow directions form a cycle through row {}, column {}", row, column);
}

/// Returns the direction from 0 to 7, or nothing for a sink. HydroSHEDS marks inland sinks with -1,
/// or with 255 in a byte raster. Throws an Error for any other code.
std::optional<int> decode_direction(double code, Index row, Index column) {
  const auto bits = code >= 0 && code <= 255 ? static_cast<unsigned>(code) : 0;
  if (std::has_single_bit(bits) && bits == code) return std::countr_zero(bits);
  if (code == 0 || code == -1 || code == 255) return std::nullopt;
  throw Error(
      "{} at row {}, column {} is not a D8 flow direction; expected 1, 2, 4... 128, or 0 for a "
      "sink",
      code, row, column);
}

/// Returns whether a step in `direction` from the tile's cell (`row`, `column`) leaves the tile. If
/// it enters another tile, appends the cell and the entered slot to `graph.exits`.
bool record_exit(TileFlowGraph& graph, const DirectionFormat& format, Index row, Index column,
                 int direction) {
  const Index next_row = graph.tile.row + row + format.d8.get_row_offset(direction);
  const Index next_column = graph.tile.column + column + format.d8.get_column_offset(direction);
  if (contains_cell(graph.tile, next_row, next_column)) return false;
  if (contains_cell({0, 0, format.raster}, next_row, next_column)) {
    graph.exits.emplace_back(row * graph.tile.shape.columns + column,
                             TileGrid(format.raster).locate_border_slot(next_row, next_column));
  }
  return true;
}

/// Sets `graph.targets` and `graph.exits`.
template <class T>
void link_cells(TileFlowGraph& graph, const DirectionFormat& format, std::span<const T> codes,
                std::span<const double> marks) {
  const auto [top, left, shape] = graph.tile;
  const std::array<int, 8> steps = format.d8.get_index_offsets(shape.columns);
  for (Index row = 0, cell = 0; row < shape.rows; ++row) {
    for (Index column = 0; column < shape.columns; ++column, ++cell) {
      if (std::isnan(codes[cell]) || (!marks.empty() && !std::isnan(marks[cell]))) continue;
      const std::optional<int> direction = decode_direction(codes[cell], top + row, left + column);
      const bool inner =
          row > 0 && row < shape.rows - 1 && column > 0 && column < shape.columns - 1;
      if (direction && (inner || !record_exit(graph, format, row, column, *direction))) {
        graph.targets[cell] = static_cast<int>(cell) + steps[*direction];
      }
    }
  }
}

}  // namespace

TileFlowGraph::TileFlowGraph(const DirectionFormat& format, const Window& window,
                             const std::string& codes, std::span<const double> marks)
    : tile(window), targets(window.shape.count_cells(), no_target) {
  raster::visit_floating_type(
      format.type, [&]<class T>(T) { link_cells(*this, format, to_value_span<T>(codes), marks); });
  constexpr std::uint8_t done = 255;
  std::vector<std::uint8_t> inflows(targets.size());
  for (const int target : targets) {
    if (target >= 0) ++inflows[target];
  }
  order.reserve(targets.size());
  for (int source = 0; source < std::ssize(targets); ++source) {
    for (int cell = source; cell >= 0 && inflows[cell] == 0; cell = targets[cell]) {
      inflows[cell] = done;
      order.push_back(cell);
      if (targets[cell] >= 0) --inflows[targets[cell]];
    }
  }
  const Index unsorted =
      std::ranges::find_if(inflows, [](auto count) { return count != done; }) - inflows.begin();
  if (unsorted < std::ssize(inflows)) {
    fail_on_cycle(tile.row + unsorted / tile.shape.columns,
                  tile.column + unsorted % tile.shape.columns);
  }
}

Index count_slots(const raster::GlobalOperationContext& context) {
  const Index count = TileGrid(context.grid.shape).get_tile_count() * slots_per_tile;
  if (std::cmp_greater_equal(count, no_slot)) {
    throw Error("flow routing supports at most {} cells",
                Index{no_slot} / slots_per_tile * TileGrid::side * TileGrid::side);
  }
  context.memory.require_bytes(20.0 * static_cast<double>(count), "linking the flow between tiles");
  return count;
}

std::vector<Slot> sort_linked_nodes(const TileGrid& tiles, std::span<const Slot> links) {
  std::vector<Slot> inflows(links.size());
  for (const Slot link : links) {
    if (link != no_slot) ++inflows[link];
  }
  std::vector<Slot> order;
  for (Slot source = 0; source < links.size(); ++source) {
    for (Slot node = source; links[node] != no_slot && inflows[node] == 0; node = links[node]) {
      inflows[node] = no_slot;
      --inflows[links[node]];
      order.push_back(node);
    }
  }
  for (Slot slot = 0; slot < links.size(); ++slot) {
    if (links[slot] != no_slot && inflows[slot] != no_slot) {
      std::apply(fail_on_cycle, tiles.locate_slot_cell(slot));
    }
  }
  return order;
}

}  // namespace tessar::hydrology
