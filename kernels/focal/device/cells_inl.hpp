// What all the GPU's filters share: the table that describes a window, and the storing of results.
//
// Only generated kernels include the files of this directory, after `layout_inl.hpp` and
// `../reductions_inl.hpp`. Their parameter `Cells` is the generated type that loads the input and
// stores the output, at positions relative to the launch's first output cell.

using cell::Launch;

/// Consecutive window cells of one column. `Launch::table` holds the index of the window's bit mask
/// or 0, then the four members of each run, then a run of length 0, then the weights or the mask.
struct ColumnRun {
  int column;
  int first_row;
  int length;
  int weight_index;  ///< The table index of a convolution's first weight.
};

TESSAR_CELL ColumnRun get_column_run(const Launch& launch, int index) {
  const long long* fields = launch.table + 1 + 4 * index;
  return {static_cast<int>(fields[0]), static_cast<int>(fields[1]), static_cast<int>(fields[2]),
          static_cast<int>(fields[3])};
}

/// Calls `visit` with each run of the window.
template <class Visit>
TESSAR_CELL void for_each_column_run(const Launch& launch, const Visit& visit) {
#pragma unroll 1
  for (int index = 0;; ++index) {
    const ColumnRun run = get_column_run(launch, index);
    if (run.length == 0) return;
    visit(run);
  }
}

/// Returns whether `index` is from 0 to `count - 1`.
TESSAR_CELL bool is_index_below(int index, int count) {
  return static_cast<unsigned>(index) < static_cast<unsigned>(count);
}

/// Returns whether the launch computes the cell at (`row`, `column`).
TESSAR_CELL bool is_output_cell(const Launch& launch, int row, int column) {
  return is_index_below(row, launch.rows) && is_index_below(column, launch.columns);
}

/// Stores the result `value` of an output cell whose input cell is `centre`.
template <class Cells>
TESSAR_CELL void store_result(const Launch& launch, int row, int column,
                              typename Cells::Output value, typename Cells::Input centre) {
  Cells::store_cell(launch, row, column, mask_result(value, centre, launch.preserve_nodata != 0));
}

/// A thread's position in a grid whose blocks have `block_lanes` by `block_strips` threads.
struct LanePosition {
  int lane;
  int index;  ///< Along the lane.
};

TESSAR_CELL LanePosition get_lane_position(int lane_count) {
  const unsigned group_count = count_groups(lane_count, block_lanes);
  return {static_cast<int>(blockIdx.x % group_count * block_lanes + threadIdx.x % block_lanes),
          static_cast<int>(blockIdx.x / group_count * block_strips + threadIdx.x / block_lanes)};
}
