// The thread and memory layouts of the GPU's filters, which the host needs to size their launches.
// NVRTC compiles this text.

/// The threads of a block, unless a `TileLayout` specifies fewer.
inline constexpr int filter_threads = 256;

/// A strip is the consecutive results of one column or row that one thread computes together.
inline constexpr int strip_bits = 3;
inline constexpr int strip_length = 1 << strip_bits;

/// Returns how many groups of `group_size` elements cover `count` elements.
constexpr int count_groups(int count, int group_size) {
  return (count + group_size - 1) / group_size;
}

/// Returns the index of the raster row or column `first` within its strip. Strips are anchored at
/// the raster's origin, so that rounding does not depend on where a launch starts.
constexpr int get_strip_offset(int first) { return first & (strip_length - 1); }

/// A tile whose input cells a block holds in shared memory. Each thread computes one vertical
/// strip.
struct TileLayout {
  int columns;      ///< A multiple of the warp size.
  int strip_count;  ///< Per column.
  int radius_rows;
  int radius_columns;

  [[nodiscard]] constexpr int count_threads() const { return columns * strip_count; }
  [[nodiscard]] constexpr int get_rows() const { return strip_count * strip_length; }

  /// Return the rows and the columns of the tile with its halo.
  [[nodiscard]] constexpr int get_height() const { return get_rows() + 2 * radius_rows; }
  [[nodiscard]] constexpr int get_width() const { return columns + 2 * radius_columns; }

  /// Return the row pitches of the input cells and of the states between two separable passes. They
  /// are odd, so that a warp accesses a column without bank conflicts.
  [[nodiscard]] constexpr int get_cell_pitch() const { return get_width() | 1; }
  [[nodiscard]] constexpr int get_state_pitch() const { return columns | 1; }

  /// Returns the bytes of the input cells, which is also the offset of the states.
  [[nodiscard]] constexpr int count_input_bytes(int cell_bytes) const {
    return count_groups(get_height() * get_cell_pitch() * cell_bytes, 8) * 8;
  }
  [[nodiscard]] constexpr int count_states() const { return get_height() * get_state_pitch(); }
};

/// The block of a pass through global memory has this many lanes, and the rest of its threads along
/// the axis.
inline constexpr int block_lanes = 32;
inline constexpr int block_strips = filter_threads / block_lanes;

/// One pass of a large window along an axis of the raster. A lane is one line of cells along that
/// axis. Level j of the pass's pyramid holds the total of each aligned span of 8^j cells of a lane.
struct PassLayout {
  int first;   ///< The raster position of the first result on the axis.
  int length;  ///< The results per lane.
  int radius;
  int lane_count;

  [[nodiscard]] constexpr int count_strips() const {
    return count_groups(get_strip_offset(first) + length, strip_length);
  }

  /// Returns the index, from the raster's origin, of the first span that `level` stores.
  [[nodiscard]] constexpr int get_first_span(int level) const {
    return (first - radius) >> (strip_bits * level);
  }
  [[nodiscard]] constexpr int count_spans(int level) const {
    return ((length + 2 * radius) >> (strip_bits * level)) + 2;
  }

  /// Returns the states that are reserved for each level above 0.
  [[nodiscard]] constexpr long long get_level_size() const {
    return static_cast<long long>(count_spans(1)) * lane_count;
  }
};

/// Returns the pass down the columns of `launch` and of its halo.
constexpr PassLayout make_vertical_pass(const cell::Launch& launch) {
  return {launch.first_row, launch.rows, launch.halo_rows,
          launch.columns + 2 * launch.halo_columns};
}

/// Returns the pass along the rows of `launch`, which reads the vertical pass's complete strips.
constexpr PassLayout make_horizontal_pass(const cell::Launch& launch) {
  return {launch.first_column, launch.columns, launch.halo_columns,
          make_vertical_pass(launch).count_strips() * strip_length};
}

/// Returns the states that a separable filter stores between its passes, before the pyramid.
constexpr long long count_transposed_states(const cell::Launch& launch) {
  return static_cast<long long>(make_vertical_pass(launch).lane_count) *
         make_horizontal_pass(launch).lane_count;
}

/// A tile whose input cells a block sorts. Each thread slides a window down part of one column.
struct RankedTileLayout {
  int capacity;  ///< The sorted entries, a power of two.
  int columns = 32;
  int width;         ///< With the halo.
  int sliding_rows;  ///< The results of one thread. Not positive if `capacity` is too small.
  int rows;

  constexpr RankedTileLayout(int radius_rows, int radius_columns, int capacity_bits)
      : capacity(1 << capacity_bits) {
    while (columns < 2 * radius_columns && columns < filter_threads) columns *= 2;
    width = columns + 2 * radius_columns;
    sliding_rows = (capacity / width - 2 * radius_rows) / (filter_threads / columns);
    rows = sliding_rows * (filter_threads / columns);
  }

  /// Returns the bytes of the sorted entries and of the cells' ranks.
  [[nodiscard]] constexpr long long count_rank_bytes(int cell_bytes) const {
    return (2LL * cell_bytes + 4) * capacity;
  }

  /// Returns the counters that the histograms of a block's threads share.
  [[nodiscard]] constexpr int count_counters() const {
    return capacity < (1 << 15) ? 1 << 17 : 4 * capacity;
  }

  /// Returns the bytes of the distinct values and of the histograms.
  [[nodiscard]] constexpr long long count_histogram_bytes(int cell_bytes) const {
    return static_cast<long long>(cell_bytes) * capacity + 4LL * count_counters();
  }
};

/// The shared memory of a ranked tile starts with one integer per thread, for a prefix sum.
inline constexpr int prefix_sum_bytes = 4 * filter_threads;
