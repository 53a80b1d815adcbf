// The GPU's percentiles, modes and distinct counts, at a cost proportional to the window's width.
// Include this after `cells_inl.hpp` and `../order_statistics_inl.hpp`.
//
// A block sorts the cells of a tile once and replaces them by their ranks. Each thread then slides
// a window down a column, and updates its statistic with the ranks that enter and leave (Huang,
// Yang and Tang 1979).

/// The rank of a NaN cell, which is above all others.
inline constexpr int no_rank = 0x7fffffff;

/// A tile's sorted cells and their ranks. Positions in it count from the corner of its halo.
template <class T>
struct RankedTile {
  using Key = typename OrderKey<T>::Key;
  static constexpr Key nan_key = ~Key(0);

  /// A cell's sort key, and its row and column in the high and low half of `position`.
  struct alignas(2 * sizeof(Key)) Entry {
    Key key;
    unsigned position;
  };

  RankedTileLayout layout;
  Entry* entries;
  int* ranks;
  int top = 0;  ///< The launch's row and column of the tile's first result.
  int left = 0;

  [[nodiscard]] TESSAR_CELL int& get_rank(int row, int column) const {
    return ranks[row * layout.width + column];
  }

  /// Sets the rank of the cell of `entry`.
  TESSAR_CELL void set_rank(const Entry& entry, int rank) const {
    get_rank(static_cast<int>(entry.position >> 16), static_cast<int>(entry.position & 0xffff)) =
        rank;
  }

  /// Fills `entries` with the cells of the tile and its halo, and sets every rank to `no_rank`.
  template <class Cells>
  TESSAR_CELL void load_entries(const Launch& launch) const {
    for (int i = static_cast<int>(threadIdx.x); i < layout.capacity; i += filter_threads) {
      const int row = i / layout.width;
      const int column = i - row * layout.width;
      const T cell = Cells::load_cell(launch, top - launch.halo_rows + row,
                                      left - launch.halo_columns + column);
      entries[i] = {is_number(cell) != 0 ? to_order_key(cell) : nan_key,
                    static_cast<unsigned>(row << 16 | column)};
      ranks[i] = no_rank;
    }
    __syncthreads();
  }

  /// Sorts `entries` by a bitonic network. Equal cells stay in row-major order, so that in a
  /// constant region a percentile moves by only one row of entries per step.
  TESSAR_CELL void sort_entries() const {
    for (int size = 2; size <= layout.capacity; size *= 2) {
      for (int stride = size / 2; stride > 0; stride /= 2) {
#pragma unroll 4
        for (int i = static_cast<int>(threadIdx.x); i < layout.capacity / 2; i += filter_threads) {
          const int low = 2 * i - (i & (stride - 1));
          const Entry a = entries[low];
          const Entry b = entries[low + stride];
          const bool is_ordered = (a.key < b.key) | ((a.key == b.key) & (a.position < b.position));
          if (is_ordered == ((low & size) == 0)) continue;
          entries[low] = b;
          entries[low + stride] = a;
        }
        __syncthreads();
      }
    }
  }
};

/// The window that one thread slides down part of a column of a `RankedTile`.
template <class Cells>
struct SlidingWindow {
  const Launch& launch;
  const RankedTile<typename Cells::Input>& tile;
  int row;  ///< The position of the current result, from the tile's first result.
  int column;

  /// Starts at the first result of `task`, which is below `filter_threads`.
  TESSAR_CELL SlidingWindow(const Launch& arguments,
                            const RankedTile<typename Cells::Input>& ranked_tile, int task)
      : launch(arguments),
        tile(ranked_tile),
        row(task / tile.layout.columns * tile.layout.sliding_rows),
        column(task % tile.layout.columns) {}

  [[nodiscard]] TESSAR_CELL bool is_in_launch() const {
    return is_output_cell(launch, tile.top + row, tile.left + column);
  }

  /// Returns the rank of the cell that is `down` rows and `right` columns from the centre.
  [[nodiscard]] TESSAR_CELL int get_rank(int down, int right) const {
    return tile.get_rank(row + launch.halo_rows + down, column + launch.halo_columns + right);
  }

  /// Calls `visit` with the rank of each cell of the window.
  template <class Visit>
  TESSAR_CELL void for_each_rank(const Visit& visit) const {
    for_each_column_run(launch, [&](const ColumnRun& run) {
      for (int i = 0; i < run.length; ++i) visit(get_rank(run.first_row + i, run.column));
    });
  }

  /// Computes and stores the thread's results. `statistic` must be empty.
  template <class Statistic>
  TESSAR_CELL void slide_down(Statistic& statistic) {
    using Input = typename Cells::Input;
    for_each_rank([&](int rank) { statistic.update_count(rank, 1); });
    const int end = unchecked_min(row + tile.layout.sliding_rows, launch.rows - tile.top);
    while (true) {
      const Input centre = get_rank(0, 0) == no_rank ? Input(TESSAR_NAN) : Input(0);
      store_result<Cells>(launch, tile.top + row, tile.left + column, statistic.compute_result(),
                          centre);
      if (++row == end) return;
      for_each_column_run(launch, [&](const ColumnRun& run) {
        const int leaving = get_rank(run.first_row - 1, run.column);
        const int entering = get_rank(run.first_row + run.length - 1, run.column);
        if (leaving == entering) return;
        statistic.update_count(leaving, -1);
        statistic.update_count(entering, 1);
      });
    }
  }
};

/// Tracks a percentile with a cursor in the sorted entries and the number of window cells before
/// it, and so needs no memory per thread (Adams, "Fast isotropic median filtering", 2025).
template <class Cells>
class PercentileCursor {
 public:
  using T = typename Cells::Input;
  static constexpr bool has_histograms = false;

  /// Gives each cell its index in the sorted entries as its rank, and computes the tile's results.
  static TESSAR_CELL void compute_tile(const Launch& launch, const RankedTile<T>& tile,
                                       char* /*scratch*/) {
    for (int i = static_cast<int>(threadIdx.x); i < tile.layout.capacity; i += filter_threads) {
      const auto entry = tile.entries[i];
      if (entry.key != RankedTile<T>::nan_key) tile.set_rank(entry, i);
    }
    __syncthreads();
    SlidingWindow<Cells> window(launch, tile, static_cast<int>(threadIdx.x));
    if (!window.is_in_launch()) return;
    PercentileCursor cursor(window);
    window.slide_down(cursor);
  }

  /// Adds (`change` 1) or removes (`change` -1) a cell.
  TESSAR_CELL void update_count(int rank, int change) {
    count_ += rank != no_rank ? change : 0;
    count_before_ += rank < cursor_ ? change : 0;
  }

  TESSAR_CELL T compute_result() {
    if (count_ == 0) return T(TESSAR_NAN);
    const double position = compute_fractional_rank(count_, window_.launch.parameter);
    const int index = static_cast<int>(position);
    const T low = find_value(index);
    return position == index ? low : interpolate_percentile(low, find_value(index + 1), position);
  }

 private:
  /// Starts the cursor where the percentile would be if the window's ranks were evenly spaced.
  TESSAR_CELL explicit PercentileCursor(const SlidingWindow<Cells>& window)
      : window_(window), mask_index_(static_cast<int>(window.launch.table[0])) {
    int lowest = no_rank;
    int highest = 0;
    window.for_each_rank([&](int rank) {
      lowest = unchecked_min(lowest, rank);
      highest = unchecked_max(highest, rank != no_rank ? rank : 0);
    });
    if (lowest == no_rank) return;
    cursor_ = lowest + static_cast<int>((highest - lowest) * window.launch.parameter * 0.01);
  }

  /// Returns 1 if the cell of sorted entry `index` is in the window, and otherwise 0.
  [[nodiscard]] TESSAR_CELL int count_entry(int index) const {
    const Launch& launch = window_.launch;
    const unsigned position = window_.tile.entries[index].position;
    const int row = static_cast<int>(position >> 16) - window_.row;
    const int column = static_cast<int>(position & 0xffff) - window_.column;
    const int width = 2 * launch.halo_columns + 1;
    if (!is_index_below(row, 2 * launch.halo_rows + 1) || !is_index_below(column, width)) return 0;
    if (mask_index_ == 0) return 1;
    const unsigned bit = row * width + column;
    return static_cast<int>(launch.table[mask_index_ + bit / 64] >> (bit % 64) & 1);
  }

  /// Moves the cursor to the window's cell with the zero-based `index`, and returns its value. One
  /// loop serves both directions, so that the threads of a warp move at the same time.
  TESSAR_CELL T find_value(int index) {
    const int step = count_before_ > index ? -1 : 1;
    int remaining = step < 0 ? count_before_ - index : index - count_before_ + 1;
    if (step > 0) --cursor_;
    while (remaining > 0) remaining -= count_entry(cursor_ += step);
    count_before_ = index;
    return from_order_key<T>(window_.tile.entries[cursor_].key);
  }

  const SlidingWindow<Cells>& window_;
  int mask_index_;
  int cursor_ = 0;
  int count_ = 0;         ///< The window's valid cells.
  int count_before_ = 0;  ///< Those whose rank is below `cursor_`.
};

/// Tracks the mode, or else the number of distinct values, in one histogram per thread. For a mode,
/// the histogram is the leaves of a binary tree in which each node is the larger of its children.
template <class Cells, bool IsMode>
class RankHistogram {
 public:
  using T = typename Cells::Input;
  static constexpr bool has_histograms = true;

  /// Computes the tile's results. `scratch` has `RankedTileLayout::count_histogram_bytes`. If the
  /// tile has too many distinct values for one histogram per thread, fewer threads share the tasks.
  static TESSAR_CELL void compute_tile(const Launch& launch, const RankedTile<T>& tile,
                                       char* scratch) {
    T* values = reinterpret_cast<T*>(scratch);
    const int value_count = rank_distinct_values(tile, values);
    int leaf_count = 1;
    while (leaf_count < value_count) leaf_count *= 2;
    const int node_count = IsMode ? 2 * leaf_count : leaf_count;
    const int thread_count =
        unchecked_min(tile.layout.count_counters() / node_count, filter_threads);
    const int thread = static_cast<int>(threadIdx.x);
    if (thread >= thread_count) return;
    int* counters = reinterpret_cast<int*>(values + tile.layout.capacity) + thread;
    for (int task = thread; task < filter_threads; task += thread_count) {
      SlidingWindow<Cells> window(launch, tile, task);
      if (!window.is_in_launch()) continue;
      RankHistogram histogram(values, counters, thread_count, leaf_count);
      for (int node = 0; node < node_count; ++node) histogram.get_counter(node) = 0;
      window.slide_down(histogram);
    }
  }

  /// Adds (`change` 1) or removes (`change` -1) a cell.
  TESSAR_CELL void update_count(int rank, int change) {
    if (rank == no_rank) return;
    int node = IsMode ? leaf_count_ + rank : rank;
    int count = get_counter(node) += change;
    distinct_count_ += count == (change > 0 ? 1 : 0) ? change : 0;
    for (; IsMode && node > 1; node /= 2) {
      count = unchecked_max(count, get_counter(node ^ 1));
      if (get_counter(node / 2) == count) return;
      get_counter(node / 2) = count;
    }
  }

  [[nodiscard]] TESSAR_CELL typename Cells::Output compute_result() const {
    if (distinct_count_ == 0) return TESSAR_NAN;
    if constexpr (IsMode) {
      // The left child wins a tie, which selects the smallest value.
      const int max_count = get_counter(1);
      int node = 1;
      while (node < leaf_count_) node = 2 * node + (get_counter(2 * node) == max_count ? 0 : 1);
      return values_[node - leaf_count_];
    } else {
      return static_cast<float>(distinct_count_);
    }
  }

 private:
  TESSAR_CELL RankHistogram(const T* values, int* counters, int stride, int leaf_count)
      : values_(values), counters_(counters), stride_(stride), leaf_count_(leaf_count) {}

  /// Returns a counter. The threads' histograms are interleaved, so that equal ranks coalesce.
  [[nodiscard]] TESSAR_CELL int& get_counter(int node) const { return counters_[node * stride_]; }

  /// Writes the tile's distinct values to `values` in ascending order, gives each cell the index of
  /// its value as its rank, and returns the number of values. Every thread must call it.
  static TESSAR_CELL int rank_distinct_values(const RankedTile<T>& tile, T* values) {
    const int thread = static_cast<int>(threadIdx.x);
    const int first = thread * (tile.layout.capacity / filter_threads);
    const int end = first + tile.layout.capacity / filter_threads;
    const auto is_valid = [&](int i) { return tile.entries[i].key != RankedTile<T>::nan_key; };
    const auto is_new = [&](int i) {
      return i == 0 || tile.entries[i].key != tile.entries[i - 1].key;
    };
    int new_count = 0;
    for (int i = first; i < end && is_valid(i); ++i) new_count += is_new(i) ? 1 : 0;
    int* new_counts = reinterpret_cast<int*>(cell::get_shared_memory());
    new_counts[thread] = new_count;
    __syncthreads();
    int rank = -1;
    int value_count = 0;
#pragma unroll 8
    for (int other = 0; other < filter_threads; ++other) {
      value_count += new_counts[other];
      rank += other < thread ? new_counts[other] : 0;
    }
    for (int i = first; i < end && is_valid(i); ++i) {
      if (is_new(i)) values[++rank] = from_order_key<T>(tile.entries[i].key);
      tile.set_rank(tile.entries[i], rank);
    }
    __syncthreads();
    return value_count;
  }

  const T* values_;
  int* counters_;
  int stride_;
  int leaf_count_;
  int distinct_count_ = 0;
};

/// Computes `Statistic` on every `gridDim.x`-th tile, whose capacity is 2^`launch.levels` cells.
/// The ranks are in shared memory if `IsShared`, and otherwise in the block's scratch memory.
template <class Cells, class Statistic, bool IsShared>
TESSAR_CELL void filter_ranked_tiles(const Launch& launch) {
  using T = typename Cells::Input;
  const RankedTileLayout layout(launch.halo_rows, launch.halo_columns, launch.levels);
  const long long rank_bytes = IsShared ? 0 : layout.count_rank_bytes(sizeof(T));
  const long long histogram_bytes =
      Statistic::has_histograms ? layout.count_histogram_bytes(sizeof(T)) : 0;
  char* scratch = launch.scratch + blockIdx.x * (rank_bytes + histogram_bytes);
  auto* entries = reinterpret_cast<typename RankedTile<T>::Entry*>(
      IsShared ? cell::get_shared_memory() + prefix_sum_bytes : scratch);
  RankedTile<T> tile{layout, entries, reinterpret_cast<int*>(entries + layout.capacity)};
  const unsigned tiles_per_row = count_groups(launch.columns, layout.columns);
  const unsigned tile_count = tiles_per_row * count_groups(launch.rows, layout.rows);
  for (unsigned index = blockIdx.x; index < tile_count; index += gridDim.x) {
    tile.top = static_cast<int>(index / tiles_per_row) * layout.rows;
    tile.left = static_cast<int>(index % tiles_per_row) * layout.columns;
    tile.template load_entries<Cells>(launch);
    tile.sort_entries();
    Statistic::compute_tile(launch, tile, scratch + rank_bytes);
    __syncthreads();
  }
}
