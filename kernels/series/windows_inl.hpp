// The series operations that give one result per time step: rolling windows and interpolation.
//
// NVRTC compiles this text, after `cell/ops_inl.hpp`. NaN is NoData. Each function loops over time
// for a few adjacent cells, its lanes: one per GPU thread, or enough to fill a CPU's vectors.
// `Cells` provides the floating-point type `Value`, `max_lanes`, `count_lanes()`, and the pointers
// to the lanes of `get_input(step)`, `get_output<T>(index)` and `get_scratch<T>(slot)`.

// NOLINTBEGIN(*-avoid-c-arrays, misc-redundant-expression): NVRTC has no standard library, and a
// cell differs from itself if it is NaN

/// The sum, minimum or maximum of the valid values of each lane, and their count.
template <series::Kind kind, int max_lanes>
struct WindowTotals {
  double totals[max_lanes];
  int counts[max_lanes];

  static TESSAR_CELL double get_identity() {
    if constexpr (kind == series::Kind::rolling_min) return TESSAR_INFINITY;
    return kind == series::Kind::rolling_max ? -TESSAR_INFINITY : 0;
  }

  static TESSAR_CELL double combine_totals(double a, double b) {
    if constexpr (kind == series::Kind::rolling_min) return b < a ? b : a;
    if constexpr (kind == series::Kind::rolling_max) return a < b ? b : a;
    return a + b;
  }

  TESSAR_CELL void clear(int lane_count) {
    for (int lane = 0; lane < lane_count; ++lane) {
      totals[lane] = get_identity();
      counts[lane] = 0;
    }
  }

  template <class T>
  TESSAR_CELL void add_values(const T* values, int lane_count) {
    for (int lane = 0; lane < lane_count; ++lane) {
      const T value = values[lane];
      const T term = value == value ? value : static_cast<T>(get_identity());
      totals[lane] = combine_totals(totals[lane], term);
      counts[lane] += value == value ? 1 : 0;
    }
  }
};

/// Stores the totals of each suffix of the steps from `first` to `last` in two scratch slots,
/// starting with the shortest suffix.
template <series::Kind kind, class Cells>
TESSAR_CELL void store_suffix_totals(const Cells& cells, int first, int last) {
  const int lane_count = cells.count_lanes();
  WindowTotals<kind, Cells::max_lanes> suffix;
  suffix.clear(lane_count);
  for (int index = 0; index <= last - first; ++index) {
    suffix.add_values(cells.get_input(last - index), lane_count);
    auto* totals = cells.template get_scratch<double>(2 * index);
    auto* counts = cells.template get_scratch<int>(2 * index + 1);
    for (int lane = 0; lane < lane_count; ++lane) {
      totals[lane] = suffix.totals[lane];
      counts[lane] = suffix.counts[lane];
    }
  }
}

/// Computes the rolling sum, mean, minimum or maximum as `Result`, in constant time per step. A
/// window is a stored suffix plus the steps since. Nothing is subtracted, so a huge value affects
/// only the windows that contain it.
template <series::Kind kind, class Result, class Cells>
TESSAR_CELL void reduce_windows(const Cells& cells, const series::Parameters& parameters) {
  const int lane_count = cells.count_lanes();
  WindowTotals<kind, Cells::max_lanes> recent;
  recent.clear(lane_count);
  int last_stored = -1;
  for (int step = 0; step < parameters.step_count; ++step) {
    const auto first = static_cast<int>(parameters.first_steps[step]);
    if (first > last_stored) {
      store_suffix_totals<kind>(cells, first, step);
      last_stored = step;
      recent.clear(lane_count);
    } else {
      recent.add_values(cells.get_input(step), lane_count);
    }
    const auto* totals = cells.template get_scratch<double>(2 * (last_stored - first));
    const auto* counts = cells.template get_scratch<int>(2 * (last_stored - first) + 1);
    auto* results = cells.template get_output<Result>(step);
    for (int lane = 0; lane < lane_count; ++lane) {
      const int count = counts[lane] + recent.counts[lane];
      const double total = recent.combine_totals(totals[lane], recent.totals[lane]);
      const auto result =
          static_cast<Result>(kind == series::Kind::rolling_mean ? total / count : total);
      results[lane] = count > 0 ? result : static_cast<Result>(TESSAR_NAN);
    }
  }
}

/// The values of a window in ascending order, one per scratch slot. NoData is stored as infinity.
template <class Cells>
struct SortedWindow {
  using T = Cells::Value;

  const Cells& cells;
  int size = 0;
  int counts[Cells::max_lanes] = {};  ///< Of the valid values.
  T moving[Cells::max_lanes] = {};    ///< The value that is being inserted or removed.

  /// Loads `step` into `moving`, and adds `increment` to the count of each lane that is valid.
  TESSAR_CELL void load_step(int step, int increment) {
    const T* values = cells.get_input(step);
    const int lane_count = cells.count_lanes();
    for (int lane = 0; lane < lane_count; ++lane) {
      const T value = values[lane];
      moving[lane] = value == value ? value : static_cast<T>(TESSAR_INFINITY);
      counts[lane] += value == value ? increment : 0;
    }
  }

  TESSAR_CELL void insert_step(int step) {
    load_step(step, 1);
    const int lane_count = cells.count_lanes();
    for (int rank = 0; rank < size; ++rank) {
      T* sorted = cells.template get_scratch<T>(rank);
      for (int lane = 0; lane < lane_count; ++lane) {
        const T stored = sorted[lane];
        sorted[lane] = moving[lane] < stored ? moving[lane] : stored;
        moving[lane] = moving[lane] < stored ? stored : moving[lane];
      }
    }
    T* largest = cells.template get_scratch<T>(size++);
    for (int lane = 0; lane < lane_count; ++lane) largest[lane] = moving[lane];
  }

  TESSAR_CELL void remove_step(int step) {
    load_step(step, -1);
    const int lane_count = cells.count_lanes();
    --size;
    for (int rank = 0; rank < size; ++rank) {
      T* sorted = cells.template get_scratch<T>(rank);
      const T* next = cells.template get_scratch<T>(rank + 1);
      for (int lane = 0; lane < lane_count; ++lane) {
        const T following = next[lane];
        sorted[lane] = sorted[lane] < moving[lane] ? sorted[lane] : following;
      }
    }
  }

  [[nodiscard]] TESSAR_CELL T get_median(int lane) const {
    if (counts[lane] == 0) return TESSAR_NAN;
    const double low = cells.template get_scratch<T>((counts[lane] - 1) / 2)[lane];
    const double high = cells.template get_scratch<T>(counts[lane] / 2)[lane];
    return static_cast<T>(0.5 * low + 0.5 * high);
  }
};

/// Computes the rolling median, in time proportional to the window's length per step.
template <class Cells>
TESSAR_CELL void compute_window_medians(const Cells& cells, const series::Parameters& parameters) {
  SortedWindow<Cells> window{cells};
  int first = 0;
  for (int step = 0; step < parameters.step_count; ++step) {
    while (first < parameters.first_steps[step]) window.remove_step(first++);
    window.insert_step(step);
    auto* results = cells.template get_output<typename Cells::Value>(step);
    for (int lane = 0; lane < cells.count_lanes(); ++lane) results[lane] = window.get_median(lane);
  }
}

/// Fills the steps of `lane` that are between its valid steps `before` and `after`.
template <class Cells>
TESSAR_CELL void fill_gap(const Cells& cells, const long long* seconds, int lane, int before,
                          int after) {
  using T = Cells::Value;
  const double start = cells.get_input(before)[lane];
  const double end = cells.get_input(after)[lane];
  const auto duration = static_cast<double>(seconds[after] - seconds[before]);
  for (int step = before + 1; step < after; ++step) {
    const double fraction = static_cast<double>(seconds[step] - seconds[before]) / duration;
    cells.template get_output<T>(step)[lane] =
        static_cast<T>(start == end ? start : start * (1 - fraction) + end * fraction);
  }
}

/// Copies the series, and fills each gap between two valid steps linearly in time.
template <class Cells>
TESSAR_CELL void interpolate_gaps(const Cells& cells, const series::Parameters& parameters) {
  using T = Cells::Value;
  const int lane_count = cells.count_lanes();
  int last_valid[Cells::max_lanes];
  int gap_starts[Cells::max_lanes];
  int gap_lanes[Cells::max_lanes];
  for (int lane = 0; lane < lane_count; ++lane) last_valid[lane] = -1;
  for (int step = 0; step < parameters.step_count; ++step) {
    const T* values = cells.get_input(step);
    T* results = cells.template get_output<T>(step);
    const auto first = static_cast<int>(parameters.first_steps[step]);
    for (int lane = 0; lane < lane_count; ++lane) {
      const T value = values[lane];
      const int before = last_valid[lane];
      const int start = value == value ? before : -1;
      results[lane] = value;
      gap_starts[lane] = start + 1 < step ? start : -1;
      last_valid[lane] = value == value ? step : before;
    }
    // Listing the lanes in which a gap ends avoids a branch that cannot be predicted.
    int gap_count = 0;
    for (int lane = 0; lane < lane_count; ++lane) {
      gap_lanes[gap_count] = lane;
      gap_count += gap_starts[lane] >= first ? 1 : 0;
    }
    for (int gap = 0; gap < gap_count; ++gap) {
      fill_gap(cells, parameters.seconds, gap_lanes[gap], gap_starts[gap_lanes[gap]], step);
    }
  }
}

// NOLINTEND(*-avoid-c-arrays, misc-redundant-expression)
