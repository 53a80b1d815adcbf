// The graph that D8 directions form within one tile, and among the border cells of all tiles.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "raster/engine/domain.hpp"
#include "raster/engine/tile_grid.hpp"
#include "raster/hydrology/d8_offsets.hpp"

namespace tessar::hydrology {

/// The index of a border cell among those of all tiles; see `TileGrid::locate_border_slot`.
using Slot = std::uint32_t;

inline constexpr Index slots_per_tile = raster::TileGrid::border_slot_count;
inline constexpr Slot no_slot = std::numeric_limits<Slot>::max();

/// The properties of a raster of D8 codes.
struct DirectionFormat {
  Shape raster;
  D8Offsets d8;
  CellType type = CellType::f32;  ///< Floating point, with NaN for NoData.
};
TESSAR_SERIALIZABLE(DirectionFormat, raster, d8, type)

/// The links between the cells of one tile, which are indexed in row-major order.
struct TileFlowGraph {
  static constexpr int no_target = -1;

  Window tile;
  std::vector<int> targets;                   ///< Each cell's downstream cell in the tile.
  std::vector<std::pair<Index, Slot>> exits;  ///< Each cell that drains into another tile's slot.
  std::vector<int> order;                     ///< Each cell follows all cells that drain into it.

  /// Links the cells of `window` by their `codes`. A cell that has a number in `marks`, which may
  /// be empty, drains nowhere. Throws an Error on a cycle, or on a value that is not a D8 code.
  TileFlowGraph(const DirectionFormat& format, const Window& window, const std::string& codes,
                std::span<const double> marks = {});

  /// Calls `visit(slot, cell_index)` for each border cell. Both indices are local to the tile.
  template <class Visit>
  void for_each_border_slot(const Visit& visit) const {
    raster::TileGrid::for_each_border_cell(tile.shape, [&](Index row, Index column) {
      visit(raster::TileGrid::locate_border_slot(tile.shape, row, column),
            row * tile.shape.columns + column);
    });
  }
};

/// Returns the number of slots of `context.grid`. Throws an Error if a `Slot` cannot index them,
/// and a MemoryError if their tables do not fit.
Index count_slots(const raster::GlobalOperationContext& context);

/// Returns the nodes that have a link, each after all nodes that link to it. `links` gives each
/// node's next node downstream, and starts with the slots of `tiles`. Throws an Error on a cycle.
std::vector<Slot> sort_linked_nodes(const raster::TileGrid& tiles, std::span<const Slot> links);

}  // namespace tessar::hydrology
