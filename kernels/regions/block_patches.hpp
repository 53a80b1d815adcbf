// The GPU kernel that measures patches, by a concurrent union-find over runs of equal cells. See
// Playne and Hawick, "A new algorithm for parallel connected-component labelling on GPUs" (2018).
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/atomics.hpp"
#include "kernels/regions/region_cells.hpp"

namespace tessar::regions {

/// The launches, in their order. Each has one thread per cell.
enum class PatchStep : std::uint8_t { find_runs, join_runs, add_sizes, store_results };

/// The single argument of the kernel. Its arrays have one element per cell, in row-major order.
struct PatchArguments {
  PatchStep step;
  bool has_diagonals;  ///< Cells that touch at a corner are connected.
  int cell_count;
  FloatCells values;
  FloatCells result;
  int* parents;  ///< An earlier cell of the same patch, or the cell itself if it is a root.
  int* sizes;    ///< At the first cell of a run its length, and finally at a root its patch's size.
};

/// The thread that handles one cell.
class PatchThread {
 public:
  TESSAR_DEVICE static void run_thread(const PatchArguments& arguments) {
    const PatchThread thread(arguments, get_cell_index());
    if (arguments.step == PatchStep::find_runs) return thread.find_runs();
    if (thread.index_ >= arguments.cell_count) return;
    if (arguments.step == PatchStep::join_runs) return thread.join_runs();
    if (arguments.step == PatchStep::add_sizes) return thread.add_size();
    const int size = arguments.sizes[thread.find_root(thread.index_)];
    arguments.result.store_cell(thread.index_, size > 0 ? size : nodata);
  }

 private:
  TESSAR_DEVICE PatchThread(const PatchArguments& arguments, int index)
      : arguments_(arguments), index_(index) {}

  /// Links each cell to the first of its run: the adjacent equal cells in one row and one warp.
  TESSAR_DEVICE void find_runs() const {
    const FloatCells& cells = arguments_.values;
    const int row = index_ / cells.columns;
    const int column = index_ % cells.columns;
    const bool is_inside = index_ < arguments_.cell_count;
    const double value = is_inside ? cells.load_cell(row, column) : nodata;
    const int lane = block::get_lane_index();
    const bool is_first =
        lane == 0 || column == 0 || !is_inside || cells.load_cell(row, column - 1) != value;
    const std::uint32_t firsts = block::collect_warp_votes(is_first);
    if (!is_inside) return;
    arguments_.parents[index_] =
        index_ - count_leading_zeros(firsts << (block::warp_size - 1 - lane));
    // The end of the warp also ends a run.
    const std::uint32_t later_firsts = (firsts >> 1U | 1U << (block::warp_size - 1)) >> lane;
    const int length = block::warp_size - count_leading_zeros(later_firsts & (0 - later_firsts));
    arguments_.sizes[index_] = is_first && !std::isnan(value) ? length : 0;
  }

  /// Joins the cell to its equal neighbours in earlier runs, unless a neighbour does that for it.
  TESSAR_DEVICE void join_runs() const {
    const FloatCells& cells = arguments_.values;
    const int row = index_ / cells.columns;
    const int column = index_ % cells.columns;
    const double value = cells.load_cell(row, column);
    const auto is_equal = [&](int down, int right) {
      return row + down >= 0 && column + right >= 0 && column + right < cells.columns &&
             cells.load_cell(row + down, column + right) == value;
    };
    const bool joins_left = is_equal(0, -1);
    const int above = index_ - cells.columns;
    if (joins_left && block::get_lane_index() == 0) join_cell(index_ - 1);
    if (is_equal(-1, 0)) {
      if (!joins_left || !is_equal(-1, -1)) join_cell(above);
    } else if (arguments_.has_diagonals) {
      if (!joins_left && is_equal(-1, -1)) join_cell(above - 1);
      if (is_equal(-1, 1) && !is_equal(0, 1)) join_cell(above + 1);
    }
  }

  /// Adds the length of the run that starts at this cell, if one does, to its root.
  TESSAR_DEVICE void add_size() const {
    if (arguments_.parents[index_] == index_ || arguments_.sizes[index_] == 0) return;
    const int root = find_root(index_);
    arguments_.parents[index_] = root;
    block::add_atomically(arguments_.sizes + root, arguments_.sizes[index_]);
  }

  /// Returns the root of `cell`, and halves the path to it. Another thread may change a parent at
  /// any time, but only to an earlier cell of the same patch.
  [[nodiscard]] TESSAR_DEVICE int find_root(int cell) const {
    volatile int* parents = arguments_.parents;
    for (int parent = parents[cell]; parent != cell; parent = parents[cell]) {
      const int grandparent = parents[parent];
      if (grandparent == parent) return parent;
      parents[cell] = grandparent;
      cell = grandparent;
    }
    return cell;
  }

  /// Merges this cell's set with that of `other`, by linking the later root to the earlier one.
  TESSAR_DEVICE void join_cell(int other) const {
    for (int first = find_root(index_), second = find_root(other); first != second;) {
      const int later = first > second ? first : second;
      const int earlier = first > second ? second : first;
      const int previous = block::min_atomically(arguments_.parents + later, earlier);
      if (previous == later) return;
      // Another thread linked `later` first, so its parent has to be merged as well.
      first = find_root(previous);
      second = find_root(earlier);
    }
  }

  /// Returns the number of zeros above the highest set bit. `bits` must not be 0.
  TESSAR_DEVICE static int count_leading_zeros(std::uint32_t bits) {
#ifdef __CUDACC__
    return __clz(static_cast<int>(bits));
#else
    return __builtin_clz(bits);
#endif
  }

  const PatchArguments& arguments_;  // NOLINT(*-ref-data-members)
  int index_;
};

}  // namespace tessar::regions
