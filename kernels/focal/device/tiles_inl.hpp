// The GPU's filters for windows that fit in shared memory, each in one launch. Include this after
// `strips_inl.hpp` and `../order_statistics_inl.hpp`.

/// A block's input cells in shared memory, and the strip of the calling thread. The integer
/// parameters are the members of a `TileLayout`.
template <class Cells, int Columns, int StripCount, int RadiusRows, int RadiusColumns>
class SharedTile {
 public:
  using Input = typename Cells::Input;
  using Output = typename Cells::Output;
  static constexpr TileLayout layout{Columns, StripCount, RadiusRows, RadiusColumns};
  static constexpr int columns = Columns;
  static constexpr int radius_rows = RadiusRows;
  static constexpr int radius_columns = RadiusColumns;
  static constexpr int thread_count = layout.count_threads();
  static constexpr int rows = layout.get_rows();
  static constexpr int height = layout.get_height();
  static constexpr int width = layout.get_width();
  static constexpr int pitch = layout.get_cell_pitch();
  static_assert(width <= thread_count);

  /// The position of the thread's first result in the tile.
  const int row = static_cast<int>(threadIdx.x / Columns) * strip_length;
  const int column = static_cast<int>(threadIdx.x % Columns);

  /// Loads the block's tile, and waits for all its threads.
  TESSAR_CELL explicit SharedTile(const Launch& launch) : launch_(launch) {
    const int first_column = -get_strip_offset(launch.first_column);
    const unsigned tiles_per_row = count_groups(launch.columns - first_column, Columns);
    top_ = static_cast<int>(blockIdx.x / tiles_per_row) * rows - get_strip_offset(launch.first_row);
    left_ = static_cast<int>(blockIdx.x % tiles_per_row) * Columns + first_column;
    has_nan_ = __syncthreads_or(load_cells()) != 0;
  }

  /// Returns whether any cell of the tile or of its halo is NaN.
  [[nodiscard]] TESSAR_CELL bool contains_nan() const { return has_nan_; }

  /// Returns the address of the input cell at a position in the tile, which is negative in the
  /// halo.
  [[nodiscard]] static TESSAR_CELL Input* get_pointer(int tile_row, int tile_column) {
    return reinterpret_cast<Input*>(cell::get_shared_memory()) +
           ((tile_row + RadiusRows) * pitch + tile_column + RadiusColumns);
  }

  /// Returns the input cell under result `index` of the thread's strip.
  [[nodiscard]] TESSAR_CELL Input get_centre(int index) const {
    return *get_pointer(row + index, column);
  }

  /// Returns `value`, or NaN if the launch preserves NoData and `get_centre(index)` is NaN.
  [[nodiscard]] TESSAR_CELL Output mask_cell(int index, Output value) const {
    return mask_result(value, get_centre(index), launch_.preserve_nodata != 0);
  }

  /// Stores result `index` of the thread's strip, unless it is outside the launch.
  TESSAR_CELL void store_cell(int index, Output value) const {
    if (!is_output_cell(launch_, top_ + row + index, left_ + column)) return;
    Cells::store_cell(launch_, static_cast<long long>(top_ + row) + index, left_ + column, value);
  }

 private:
  /// Copies the tile and its halo, and returns 1 if this thread copied a NaN. A thread stays in one
  /// column. Away from the edges its loads are unconditional, and so are in flight together. Rows
  /// are added in 64 bits, so that the compiler derives each address from the previous one.
  [[nodiscard]] TESSAR_CELL int load_cells() const {
    constexpr int step = thread_count / width;
    const int first = static_cast<int>(threadIdx.x / width);
    const int lane = static_cast<int>(threadIdx.x % width);
    if (first >= step) return 0;
    const int top = top_ - RadiusRows;
    const int left = left_ - RadiusColumns;
    bool has_nan = false;
    const auto set_cell = [&](int i, Input value) {
      *get_pointer(i - RadiusRows, lane - RadiusColumns) = value;
      has_nan |= is_number(value) == 0;
    };
    if (cell::is_readable(launch_, top, left, top + height, left + width)) {
      const int last = first + (height - 1) / step * step;
      const Input last_cell =
          Cells::load_inside(launch_, top + unchecked_min(last, height - 1), left + lane);
#pragma unroll 12
      for (int i = 0; i < (height - 1) / step; ++i) {
        set_cell(first + i * step,
                 Cells::load_inside(launch_, static_cast<long long>(top + first) + i * step,
                                    left + lane));
      }
      if (last < height) set_cell(last, last_cell);
    } else {
#pragma unroll 1
      for (int i = first; i < height; i += step) {
        set_cell(i, Cells::load_cell(launch_, top + i, left + lane));
      }
    }
    return has_nan ? 1 : 0;
  }

  const Launch& launch_;
  int top_;  ///< The launch's row and column of the tile's first result.
  int left_;
  bool has_nan_;
};

/// Reduces a rectangle of at most three columns, whose rows are cheaper to merge in registers than
/// to share between threads.
struct NarrowBox {
  template <class Operator, class Tile>
  static TESSAR_CELL auto compute_strip(const Launch& launch, const Tile& tile) {
    const auto* corner =
        Tile::get_pointer(tile.row - Tile::radius_rows, tile.column - Tile::radius_columns);
    const auto merge_row = [&](int i) {
      auto total = Operator::make_state(corner[i * Tile::pitch]);
#pragma unroll
      for (int k = 1; k <= 2 * Tile::radius_columns; ++k) {
        total = Operator::merge_states(total, Operator::make_state(corner[i * Tile::pitch + k]));
      }
      return total;
    };
    return Operator::template compute_run<2 * Tile::radius_rows + 1>(launch, vertical_run,
                                                                     merge_row);
  }
};

/// The states between the two passes of `SeparableWindow`, as one array per part.
template <class Tile, class State>
struct SharedStates {
  static constexpr int offset = Tile::layout.count_input_bytes(sizeof(typename Tile::Input));
  static constexpr int pitch = Tile::layout.get_state_pitch();
  static constexpr int part_size = Tile::layout.count_states();

  /// Returns the address of part 0 of a state. `row` counts from the top of the halo.
  static TESSAR_CELL typename State::Part* get_pointer(int row, int column) {
    return reinterpret_cast<typename State::Part*>(cell::get_shared_memory() + offset) +
           (row * pitch + column);
  }

  static TESSAR_CELL State load_state(int row, int column) {
    State state;
#pragma unroll
    for (int i = 0; i < State::count; ++i) state.parts[i] = get_pointer(row, column)[i * part_size];
    return state;
  }

  static TESSAR_CELL void store_state(int row, int column, const State& state) {
#pragma unroll
    for (int i = 0; i < State::count; ++i) get_pointer(row, column)[i * part_size] = state.parts[i];
  }
};

/// Applies a rectangle or a separable convolution: along the rows into shared memory, then down the
/// columns.
struct SeparableWindow {
  template <class Operator, class Tile>
  static TESSAR_CELL auto compute_strip(const Launch& launch, const Tile& tile) {
    using States = SharedStates<Tile, typename Operator::State>;
#pragma unroll 1
    for (unsigned task = threadIdx.x; task < Tile::height * Tile::columns / strip_length;
         task += Tile::thread_count) {
      const int row = static_cast<int>(task % Tile::height);
      const int column = static_cast<int>(task / Tile::height) * strip_length;
      const auto* cells = Tile::get_pointer(row - Tile::radius_rows, column - Tile::radius_columns);
      const auto totals = Operator::template compute_run<2 * Tile::radius_columns + 1>(
          launch, horizontal_run, [&](int i) { return Operator::make_state(cells[i]); });
#pragma unroll
      for (int k = 0; k < strip_length; ++k) States::store_state(row, column + k, totals.states[k]);
    }
    __syncthreads();
    return Operator::template compute_run<2 * Tile::radius_rows + 1>(
        launch, vertical_run, [&](int i) { return States::load_state(tile.row + i, tile.column); });
  }
};

/// Applies a window of any shape, one run at a time.
struct WindowByRuns {
  template <class Operator, class Tile>
  static TESSAR_CELL auto compute_strip(const Launch& launch, const Tile& tile) {
    Strip<typename Operator::State> totals;
    totals.fill_states(Operator::make_identity());
    for_each_column_run(launch, [&](const ColumnRun& run) {
      const auto* cells = Tile::get_pointer(tile.row + run.first_row, tile.column + run.column);
      Operator::add_run(
          launch, run, [&](int i) { return Operator::make_state(cells[i * Tile::pitch]); }, totals);
    });
    return totals;
  }
};

/// Returns the results of the thread's strip, which `Algorithm` computes with `Operator`.
template <class Algorithm, class Operator, class Tile>
TESSAR_CELL Strip<typename Tile::Output> compute_results(const Launch& launch, const Tile& tile) {
  const auto totals = Algorithm::template compute_strip<Operator>(launch, tile);
  Strip<typename Tile::Output> results;
#pragma unroll
  for (int k = 0; k < strip_length; ++k) {
    results.states[k] = Operator::compute_result(launch, totals.states[k], tile.get_centre(k));
  }
  return results;
}

/// Computes a reduction or a convolution. A tile without NaN uses `NanFreeOperator`, if there is
/// one, which must give the same results as `Operator`.
template <class Tile, class Algorithm, class Operator, class... NanFreeOperator>
TESSAR_CELL void filter_tile(const Launch& launch) {
  const Tile tile(launch);
  Strip<typename Tile::Output> results;
  if (sizeof...(NanFreeOperator) == 0 || tile.contains_nan()) {
    results = compute_results<Algorithm, Operator>(launch, tile);
#pragma unroll
    for (int k = 0; k < strip_length; ++k) results.states[k] = tile.mask_cell(k, results.states[k]);
  } else if constexpr (sizeof...(NanFreeOperator) > 0) {
    results = compute_results<Algorithm, NanFreeOperator...>(launch, tile);
  }
#pragma unroll
  for (int k = 0; k < strip_length; ++k) tile.store_cell(k, results.states[k]);
}

/// Computes 3 x 3 or 5 x 5 medians by sorting networks, which are shorter if the tile has no NaN.
template <class Tile>
TESSAR_CELL void compute_small_medians(const Launch& launch) {
  using Input = typename Tile::Input;
  constexpr int side = 2 * Tile::radius_rows + 1;
  const Tile tile(launch);
  const bool has_nan = tile.contains_nan();
#pragma unroll 1
  for (int k = 0; k < strip_length; k += 2) {
    const Input* centre = Tile::get_pointer(tile.row + k, tile.column);
    Input above;
    Input below;
    if (has_nan) {
      compute_median_pair<side, true>(centre, Tile::pitch, above, below);
      above = tile.mask_cell(k, above);
      below = tile.mask_cell(k + 1, below);
    } else {
      compute_median_pair<side, false>(centre, Tile::pitch, above, below);
    }
    tile.store_cell(k, above);
    tile.store_cell(k + 1, below);
  }
}
