// The GPU's multilook. Include this after `cells_inl.hpp`.

/// Computes this thread's output cell as the mean of `Rows` x `Columns` input cells, skipping NaN.
template <class Cells, int Rows, int Columns>
TESSAR_CELL void compute_multilook(const Launch& launch) {
  using Reduction = Mean<typename Cells::Input>;
  const auto [column, row] = get_lane_position(launch.columns);
  if (!is_output_cell(launch, row, column)) return;
  typename Reduction::State total{};
#pragma unroll 4
  for (int down = 0; down < Rows; ++down) {
#pragma unroll 4
    for (int right = 0; right < Columns; ++right) {
      const auto cell = Cells::load_inside(launch, row * Rows + down, column * Columns + right);
      total = Reduction::merge_states(total, Reduction::make_state(cell));
    }
  }
  Cells::store_cell(launch, row, column, Reduction::compute_result(total, 0));
}
