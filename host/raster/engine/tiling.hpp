// Divides an area into shards that follow the storage blocks of the files and fit in memory.
#pragma once

#include <optional>
#include <ranges>
#include <span>

#include "core/memory_limit.hpp"
#include "core/raster.hpp"

namespace tessar::raster {

/// The properties of a pass that determine its shards.
struct TilingConstraints {
  Window area;
  std::vector<BlockLayout> inputs;
  double input_bytes = 0;  ///< The input and intermediate bytes per output cell.
  double output_bytes = 0;
  Shape halo;  ///< The extra rows and columns read on each side of a shard.
  bool writes_files = false;
  std::optional<Shape> output_block;  ///< Set if the user has chosen the output's block size.
  bool requires_tiles = false;        ///< The output's blocks cannot be strips.
  bool on_gpu = false;
  int thread_count = 1;
  /// Shards are sent between ranks or journaled, so they must not depend on the worker count.
  bool is_distributed = false;
};

/// A regular division of `area` into shards, which are indexed in row-major order.
struct Tiling {
  Window area;
  Shape shard;
  Shape output_block;     ///< The storage block of output files. It divides `shard`.
  int max_in_flight = 1;  ///< The number of shards being read, computed or merged at once.
  double bytes = 0;       ///< The buffer memory of the shards in flight.
  Index halo = 0;         ///< The overlap between shards. Non-zero only for block directories.
  Index piece_rows = 0;   ///< If non-zero, a shard is computed this many rows at a time.

  /// Returns the number of shards in each row of shards.
  [[nodiscard]] Index get_column_count() const {
    return ceil_div(area.shape.columns, shard.columns);
  }
  [[nodiscard]] Index get_shard_count() const {
    return get_column_count() * ceil_div(area.shape.rows, shard.rows);
  }

  /// Returns the window of shard `index` on the grid, without its halo.
  [[nodiscard]] Window get_core(Index index) const {
    return area.intersect_with({area.row + index / get_column_count() * shard.rows,
                                area.column + index % get_column_count() * shard.columns, shard});
  }

  /// Returns the window of shard `index` with its halo on each side that has a neighbour.
  [[nodiscard]] Window get_extent(Index index) const {
    return area.intersect_with(get_core(index).expand_by(halo));
  }

  /// Returns the largest shape that is computed at once: a shard with its halo, or one piece of it.
  [[nodiscard]] Shape get_max_piece_shape() const;

  /// Returns the windows, from top to bottom, in which `get_extent(index)` is computed.
  [[nodiscard]] auto split_into_pieces(Index index) const {
    const Window full = get_extent(index);
    const Shape shape{get_max_piece_shape().rows, full.shape.columns};
    return std::views::iota(Index{0}, ceil_div(full.shape.rows, shape.rows)) |
           std::views::transform([=](Index piece) {
             return full.intersect_with({full.row + piece * shape.rows, full.column, shape});
           });
  }
};

/// Chooses the shards. Throws a MemoryError if even the smallest shard does not fit in `memory`.
Tiling plan_tiling(const TilingConstraints& constraints, const MemoryLimit& memory);

/// Returns `tiling` with its shards split into pieces: horizontal strips that fit in `memory` and
/// are multiples of `output_block` in height. Throws a MemoryError if the smallest does not fit.
Tiling plan_pieces(Tiling tiling, const TilingConstraints& constraints, const MemoryLimit& memory);

}  // namespace tessar::raster
