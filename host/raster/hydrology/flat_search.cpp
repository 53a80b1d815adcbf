#include "raster/hydrology/flat_search.hpp"

#include <algorithm>
#include <utility>

#include "core/parallel.hpp"
#include "cpu/raster/cancellation_poller.hpp"
#include "raster/hydrology/d8_offsets.hpp"

namespace tessar::hydrology {
namespace {

/// The search for one of the two distances. It starts at each border cell when it reaches the
/// distance that the cell has within its own tile.
class FlatSearch {
 public:
  /// `kind` is the index into `Distances`, and `unvisited` holds each tile's flat cells.
  FlatSearch(const raster::TileGrid& tiles, std::span<TileFlats> flats, int kind,
             std::vector<TileBits> unvisited)
      : tiles_(tiles), flats_(flats), kind_(kind), unvisited_(std::move(unvisited)) {}

  void run_search(Progress& progress) {
    std::vector<const BorderDistances*> seeds;
    for (const TileFlats& tile : flats_) {
      for (const BorderDistances& cell : tile.border) {
        if (cell.distances[kind_] > 0) seeds.push_back(&cell);
      }
    }
    // A seed's distance changes only once the search has visited it, and then it is not needed.
    const auto get_distance = [&](const BorderDistances* cell) { return cell->distances[kind_]; };
    std::ranges::sort(seeds, std::greater{}, get_distance);
    cpu::CancellationPoller poller(progress);
    std::vector<Cell> frontier;
    for (std::int32_t distance = 0; !next_.empty() || !seeds.empty();) {
      distance = next_.empty() ? std::max(distance, get_distance(seeds.back())) : distance + 1;
      for (; !seeds.empty() && get_distance(seeds.back()) <= distance; seeds.pop_back()) {
        visit_raster_cell(seeds.back()->row, seeds.back()->column);
      }
      frontier.swap(next_);
      next_.clear();
      for (const Cell& cell : frontier) expand_cell(cell, distance);
      poller.add_work(8 * std::ssize(frontier));
    }
  }

 private:
  static constexpr int side = raster::TileGrid::side;

  struct Cell {
    std::int32_t tile;
    std::int32_t index;  ///< In the tile's `TileBits`.
  };

  /// Adds `cell` to the next frontier if it is unvisited. `bits` are those of its tile.
  void visit_cell(std::uint64_t* bits, Cell cell) {
    const auto index = static_cast<unsigned>(cell.index);
    const std::uint64_t bit = std::uint64_t{1} << index % 64;
    if ((bits[index / 64] & bit) == 0) return;
    bits[index / 64] &= ~bit;
    next_.push_back(cell);
  }

  /// Calls `visit_cell` for a position in the raster. No flat cell is on the raster's edge, so the
  /// neighbours of all are inside.
  void visit_raster_cell(int row, int column) {
    const auto tile = static_cast<std::int32_t>(tiles_.locate_tile(row, column));
    if (unvisited_[tile].empty()) return;
    visit_cell(unvisited_[tile].data(), {tile, row % side * side + column % side});
  }

  /// Visits the neighbours of `cell`, and records its `distance` if it is on its tile's border.
  void expand_cell(Cell cell, std::int32_t distance) {
    const int row = cell.index / side;
    const int column = cell.index % side;
    if (row > 0 && row < side - 1 && column > 0 && column < side - 1) {
      std::uint64_t* bits = unvisited_[cell.tile].data();
      for (const int step : steps_) visit_cell(bits, {cell.tile, cell.index + step});
      return;
    }
    const Window tile = tiles_.get_window(cell.tile);
    const std::pair position{static_cast<int>(tile.row + row),
                             static_cast<int>(tile.column + column)};
    std::ranges::lower_bound(
        flats_[cell.tile].border, position, {},
        [](const BorderDistances& other) { return std::pair{other.row, other.column}; })
        ->distances[kind_] = distance;
    for (int i = 0; i < 9; ++i) {
      visit_raster_cell(position.first + i / 3 - 1, position.second + i % 3 - 1);
    }
  }

  const raster::TileGrid& tiles_;
  std::span<TileFlats> flats_;
  int kind_;
  std::vector<TileBits> unvisited_;
  std::vector<Cell> next_;
  std::array<int, 8> steps_ = D8Offsets{}.get_index_offsets(side);
};

}  // namespace

void search_flats(const raster::TileGrid& tiles, std::span<TileFlats> flats, Progress& progress) {
  std::array<std::vector<TileBits>, 2> unvisited;
  for (TileFlats& tile : flats) unvisited[0].push_back(std::move(tile.cells));
  unvisited[1] = unvisited[0];
  for_each_index(2, tiles.get_raster_shape().count_cells() / 4, [&](Index kind) {
    FlatSearch(tiles, flats, static_cast<int>(kind), std::move(unvisited.at(kind)))
        .run_search(progress);
  });
}

}  // namespace tessar::hydrology
