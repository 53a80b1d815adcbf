#include "raster/engine/tile_grid.hpp"

#include <limits>

#include "core/error.hpp"

namespace tessar::raster {

std::pair<Index, Index> TileGrid::locate_slot_cell(Index slot) const {
  const Window tile = get_window(slot / border_slot_count);
  const Index edge = slot % border_slot_count / side;
  const Index offset = slot % side;
  if (edge < 2) return {edge == 0 ? tile.row : tile.get_end_row() - 1, tile.column + offset};
  return {tile.row + offset, edge == 2 ? tile.column : tile.get_end_column() - 1};
}

runtime::FunctionStage TileGrid::make_stage(runtime::TaskFunction task_function,
                                            std::string serialized_config) const {
  constexpr double bytes_per_cell = 32;
  runtime::FunctionStage stage{
      task_function, std::move(serialized_config), {}, bytes_per_cell * side * side, true};
  stage.task_sizes.reserve(get_tile_count());
  for (Index tile = 0; tile < get_tile_count(); ++tile) {
    stage.task_sizes.push_back(static_cast<double>(get_window(tile).shape.count_cells()));
  }
  return stage;
}

DisjointSets::Member DisjointSets::add_members(std::size_t count) {
  const Member first = size();
  if (count > std::numeric_limits<Member>::max() - first) {
    throw Error("the raster has more than 4 billion regions that touch tile borders");
  }
  while (size() < first + count) parents_.push_back(size());
  return first;
}

}  // namespace tessar::raster
