// Applies a mergeable reduction to every window of a tile, one row of cells at a time.
#pragma once

#include "cpu/raster/filters.hpp"

namespace tessar::cpu {

/// The vectorized loops of one reduction and cell type. The algorithm that calls them is compiled
/// once for all reductions and instruction sets.
///
/// A row of states is stored as `part_count` arrays that lie `pitch` elements apart. In each loop,
/// `target` may equal a source row, but must not overlap one in any other way.
struct ReductionLoops {
  /// Sets `count` states of `target` from two rows, each of input cells or of states.
  using MergeLoop = void (*)(std::byte* target, const std::byte* left, const std::byte* right,
                             Index pitch, Index count);

  /// Writes output row `row` of `tile` from one row of states, or from the merge of three.
  using OutputLoop = void (*)(const FilterTile& tile, Index row, const std::byte* const* states,
                              Index pitch, double parameter, bool preserve_nodata);

  /// Reduces all of `tile` with a square window of a fixed size. `states` is one scratch row.
  using BoxLoop = void (*)(const FilterTile& tile, std::byte* states, Index pitch, double parameter,
                           bool preserve_nodata);

  int part_bytes;
  int part_count;
  void (*clear)(std::byte* target, Index pitch, Index count);
  void (*load_cells)(std::byte* target, const std::byte* cells, Index pitch, Index count);
  MergeLoop merge_cells_states;
  MergeLoop merge_states_cells;
  MergeLoop merge_states;
  OutputLoop write_from_one;
  OutputLoop write_from_three;
  BoxLoop reduce_3x3;
  BoxLoop reduce_5x5;
};

/// Fills `tile` with the reduction that `loops` implement, over `filter.window`. `parameter` is
/// passed on to the reduction's final step.
void reduce_windows(const ReductionLoops& loops, const Filter& filter, const FilterTile& tile,
                    double parameter, FilterWorkspace& workspace);

}  // namespace tessar::cpu
