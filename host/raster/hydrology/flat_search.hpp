// Measures distances across the flats that span several tiles.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "core/progress.hpp"
#include "raster/engine/tile_grid.hpp"

namespace tessar::hydrology {

/// The distances in cells across a flat from its outlets and from higher ground. Zero means that no
/// path is known.
using Distances = std::array<std::int32_t, 2>;

/// The raster position and the `Distances` of a flat's cell on a tile's border.
struct BorderDistances {
  std::int32_t row = 0;
  std::int32_t column = 0;
  Distances distances{};
};

/// One bit per cell of a tile, in rows of `TileGrid::side` bits. It is empty if none is set.
using TileBits = std::vector<std::uint64_t>;

/// The flat cells of one tile.
struct TileFlats {
  std::vector<BorderDistances> border;  ///< In row-major order.
  TileBits cells;                       ///< Empty if `border` is.
};

/// Replaces the border distances of `flats`, which consider only paths within each tile, by those
/// over all paths. It is one breadth-first search per distance, so its time is proportional to the
/// flat cells however they wind through the tiles. It consumes `TileFlats::cells`.
void search_flats(const raster::TileGrid& tiles, std::span<TileFlats> flats, Progress& progress);

}  // namespace tessar::hydrology
