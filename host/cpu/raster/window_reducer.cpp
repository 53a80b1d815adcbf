// Reduces windows of any size and shape by merging rows of partial states.
//
// Along the columns, a box is a suffix of one block of rows and a prefix of the next, with blocks
// anchored at the raster's origin (van Herk 1992; Gil and Werman 1993). That scan would not
// vectorize along a row, so there a run is merged from segments of 1, 2, 4... cells.
#include "cpu/raster/window_reducer.hpp"

#include <algorithm>
#include <array>
#include <bit>

namespace tessar::cpu {
namespace {

/// Implements `reduce_windows` for one tile, with the algorithm that suits the window's shape.
class WindowReducer {
 public:
  WindowReducer(const ReductionLoops& loops, const Filter& filter, const FilterTile& tile,
                double parameter, FilterWorkspace& workspace)
      : loops_(loops),
        filter_(filter),
        tile_(tile),
        parameter_(parameter),
        radius_(filter.window.get_radius()),
        height_(2 * radius_.rows + 1),
        columns_(tile.region.shape.columns),
        width_(columns_ + 2 * radius_.columns),
        pitch_(width_ / 16 * 16 + 16),
        cell_bytes_(get_type_size(filter.type)),
        row_bytes_(pitch_ * loops.part_count * loops.part_bytes),
        level_count_(std::bit_width(static_cast<std::size_t>(2 * radius_.columns + 1))),
        prefix_(workspace.reserve_array<std::byte>((2 + level_count_ + height_) * row_bytes_)),
        partial_runs_(prefix_ + row_bytes_) {}

  void reduce_tile() const {
    if (!filter_.window.is_box()) return reduce_by_runs();
    if (radius_ != Shape{1, 1} && radius_ != Shape{2, 2}) return reduce_by_blocks();
    (radius_.rows == 1 ? loops_.reduce_3x3 : loops_.reduce_5x5)(
        tile_, get_level(0), pitch_, parameter_, filter_.preserve_nodata);
  }

 private:
  /// Returns the scratch row that holds, for each column, the state of 2^`level` cells from there.
  [[nodiscard]] std::byte* get_level(Index level) const {
    return prefix_ + (2 + level) * row_bytes_;
  }

  /// Returns one of the `height_` rows that hold a block's suffixes or the unfinished results.
  [[nodiscard]] std::byte* get_saved_row(Index index) const {
    return get_level(level_count_ + index);
  }

  [[nodiscard]] const std::byte* get_input_row(Index row) const {
    return tile_.input + (row * tile_.input_pitch - radius_.columns) * cell_bytes_;
  }

  /// Returns the row pointer `states` advanced by `count` columns.
  [[nodiscard]] const std::byte* skip_states(const std::byte* states, Index count) const {
    return states + count * loops_.part_bytes;
  }

  /// Writes output row `row` from the final `states` of its windows.
  void write_row(Index row, const std::byte* states) const {
    loops_.write_from_one(tile_, row, &states, pitch_, parameter_, filter_.preserve_nodata);
  }

  /// Fills the rows `get_level(1)` to `get_level(level_count - 1)`, each from the previous one.
  void compute_levels(int level_count) const {
    for (int level = 1; level < level_count; ++level) {
      const Index half = Index{1} << (level - 1);
      const std::byte* below = get_level(level - 1);
      loops_.merge_states(get_level(level), below, skip_states(below, half), pitch_,
                          width_ - 2 * half + 1);
    }
  }

  /// Writes output row `row` of a box from the states of its columns in level 0. The box's width is
  /// odd, and its highest level is taken as two segments of the level below.
  void write_box_row(Index row) const {
    tile_.poller->add_work(level_count_ * width_);
    if (level_count_ == 1) return write_row(row, get_level(0));
    const int top = level_count_ - 2;
    compute_levels(top + 1);
    const std::byte* runs = get_level(0);
    Index length = 1;
    for (int level = 1; level <= top; ++level) {
      if (((2 * radius_.columns + 1) >> level & 1) == 0) continue;
      loops_.merge_states(partial_runs_, runs, skip_states(get_level(level), length), pitch_,
                          columns_);
      runs = partial_runs_;
      length += Index{1} << level;
    }
    const std::byte* segments = skip_states(get_level(top), length);
    const std::array states{runs, segments, skip_states(segments, Index{1} << top)};
    loops_.write_from_three(tile_, row, states.data(), pitch_, parameter_, filter_.preserve_nodata);
  }

  /// Reduces rectangular windows by the van Herk scan that the top of this file describes.
  void reduce_by_blocks() const {
    const Index rows = tile_.region.shape.rows;
    const Index block_offset = ((tile_.region.row - radius_.rows) % height_ + height_) % height_;
    // Each iteration handles one block of input rows, which is the window of output row `start`.
    for (Index start = -block_offset; start < rows; start += height_) {
      const Index top = start - radius_.rows;
      // The suffix that spans the block is a complete column, so it goes directly to level 0.
      const auto get_suffix = [&](Index i) { return i == 0 ? get_level(0) : get_saved_row(i); };
      loops_.load_cells(get_suffix(height_ - 1), get_input_row(top + height_ - 1), pitch_, width_);
      for (Index i = height_ - 2; i >= std::max<Index>(0, -start); --i) {
        tile_.poller->add_work(width_);
        loops_.merge_cells_states(get_suffix(i), get_input_row(top + i), get_suffix(i + 1), pitch_,
                                  width_);
      }
      for (Index i = 0; i < std::min(height_, rows - start); ++i) {
        const std::byte* cells = get_input_row(top + height_ + i - 1);
        tile_.poller->add_work(width_);
        if (i == 1) loops_.load_cells(prefix_, cells, pitch_, width_);
        if (i > 1) loops_.merge_states_cells(prefix_, prefix_, cells, pitch_, width_);
        if (start + i < 0) continue;
        if (i > 0) loops_.merge_states(get_level(0), get_suffix(i), prefix_, pitch_, width_);
        write_box_row(start + i);
      }
    }
  }

  /// Extends `runs`, the states of runs of `length` cells, to `new_length` cells.
  void extend_runs(const std::byte*& runs, Index& length, Index new_length) const {
    for (int level = 0; length < new_length; ++level) {
      if (((new_length - length) >> level & 1) == 0) continue;
      if (length > 0) {
        loops_.merge_states(partial_runs_, runs, skip_states(get_level(level), length), pitch_,
                            width_ - length - (Index{1} << level) + 1);
      }
      runs = length > 0 ? partial_runs_ : get_level(level);
      length += Index{1} << level;
    }
  }

  /// Merges each input row's runs, shortest first, into the output rows whose windows contain them.
  void reduce_by_runs() const {
    const Index rows = tile_.region.shape.rows;
    std::vector<RowRun> runs = filter_.window.runs;
    std::ranges::stable_sort(runs, {}, &RowRun::length);
    int max_extension = runs[0].length;
    for (std::size_t i = 1; i < runs.size(); ++i) {
      max_extension = std::max(max_extension, runs[i].length - runs[i - 1].length);
    }
    for (Index row = -radius_.rows; row < rows + radius_.rows; ++row) {
      loops_.clear(get_saved_row((row + radius_.rows) % height_), pitch_, columns_);
      loops_.load_cells(get_level(0), get_input_row(row), pitch_, width_);
      compute_levels(std::bit_width(static_cast<unsigned>(max_extension)));
      Index length = 0;
      const std::byte* states = nullptr;
      for (const RowRun& run : runs) {
        tile_.poller->add_work(width_);
        extend_runs(states, length, run.length);
        const Index output_row = row - run.row;
        if (output_row < 0 || output_row >= rows) continue;
        std::byte* totals = get_saved_row(output_row % height_);
        loops_.merge_states(totals, totals, skip_states(states, radius_.columns + run.first_column),
                            pitch_, columns_);
      }
      const Index finished_row = row - radius_.rows;
      if (finished_row >= 0) write_row(finished_row, get_saved_row(finished_row % height_));
    }
  }

  const ReductionLoops& loops_;
  const Filter& filter_;
  const FilterTile& tile_;
  double parameter_;
  Shape radius_;
  Index height_;  ///< The window's height in rows.
  Index columns_;
  Index width_;  ///< `columns_` plus the halo on both sides.
  Index pitch_;
  Index cell_bytes_;
  Index row_bytes_;
  int level_count_;
  std::byte* prefix_;
  std::byte* partial_runs_;
};

}  // namespace

void reduce_windows(const ReductionLoops& loops, const Filter& filter, const FilterTile& tile,
                    double parameter, FilterWorkspace& workspace) {
  WindowReducer(loops, filter, tile, parameter, workspace).reduce_tile();
}

}  // namespace tessar::cpu
