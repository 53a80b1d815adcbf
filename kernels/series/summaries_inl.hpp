// The series operations that give one result in all, slopes and percentiles, and the entry point of
// all series operations. It follows `windows_inl.hpp`, which describes `Cells`.

// NOLINTBEGIN(*-avoid-c-arrays, misc-redundant-expression): NVRTC has no standard library, and a
// cell differs from itself if it is NaN

/// Returns the time from the first step to `step`, in years of 365.25 days.
TESSAR_CELL double get_elapsed_years(const series::Parameters& parameters, int step) {
  return static_cast<double>(parameters.seconds[step] - parameters.seconds[0]) / 31557600;
}

/// Computes the least-squares slope per year as a double, or NaN for fewer than two valid steps.
/// Each lane's first valid point is the origin, so that a constant series gives exactly 0.
template <class Cells>
TESSAR_CELL void fit_least_squares(const Cells& cells, const series::Parameters& parameters) {
  constexpr int max_lanes = Cells::max_lanes;
  const int lane_count = cells.count_lanes();
  double first_times[max_lanes] = {};
  double first_values[max_lanes] = {};
  double counts[max_lanes] = {};
  double time_sums[max_lanes] = {};
  double value_sums[max_lanes] = {};
  double square_sums[max_lanes] = {};
  double product_sums[max_lanes] = {};
  for (int step = 0; step < parameters.step_count; ++step) {
    const auto* values = cells.get_input(step);
    const double time = get_elapsed_years(parameters, step);
    for (int lane = 0; lane < lane_count; ++lane) {
      const double value = values[lane];
      const double first_time = counts[lane] == 0 ? time : first_times[lane];
      const double first_value = counts[lane] == 0 ? value : first_values[lane];
      const double time_offset = value == value ? time - first_time : 0;
      const double value_offset = value == value ? value - first_value : 0;
      first_times[lane] = first_time;
      first_values[lane] = first_value;
      counts[lane] += value == value ? 1 : 0;
      time_sums[lane] += time_offset;
      value_sums[lane] += value_offset;
      square_sums[lane] += time_offset * time_offset;
      product_sums[lane] += time_offset * value_offset;
    }
  }
  auto* slopes = cells.template get_output<double>(0);
  for (int lane = 0; lane < lane_count; ++lane) {
    slopes[lane] = (counts[lane] * product_sums[lane] - time_sums[lane] * value_sums[lane]) /
                   (counts[lane] * square_sums[lane] - time_sums[lane] * time_sums[lane]);
  }
}

/// Returns the floating-point number that has the position `key` among all numbers of its type in
/// ascending order. The keys below that of minus infinity give minus infinity too.
template <class T, class Key>
TESSAR_CELL T decode_sorted_key(Key key) {
  constexpr Key sign_bit = Key{1} << (8 * sizeof(Key) - 1);
  const Key bits = key >= sign_bit ? key - sign_bit : ~key;
  T value;
  memcpy(&value, &bits, sizeof value);
  return value == value || key >= sign_bit ? value : static_cast<T>(-TESSAR_INFINITY);
}

/// Sets each lane of `counts` to the number of its values that are at least its threshold.
template <class Cells, class T>
TESSAR_CELL void count_values_from(const Cells& cells, int step_count, const T* thresholds,
                                   int* counts) {
  const int lane_count = cells.count_lanes();
  for (int lane = 0; lane < lane_count; ++lane) counts[lane] = 0;
  for (int step = 0; step < step_count; ++step) {
    const T* values = cells.get_input(step);
    for (int lane = 0; lane < lane_count; ++lane) {
      counts[lane] += values[lane] >= thresholds[lane] ? 1 : 0;
    }
  }
}

/// Sets each lane of `selected` to its value of the given rank from the top, where 1 is the
/// largest. It finds one bit of the value per pass over the series, and needs no scratch memory.
template <class Key, class Cells, class T>
TESSAR_CELL void select_ranked_values(const Cells& cells, int step_count, const int* ranks,
                                      T* selected) {
  const int lane_count = cells.count_lanes();
  Key keys[Cells::max_lanes] = {};
  int counts[Cells::max_lanes];
  for (Key bit = Key{1} << (8 * sizeof(Key) - 1); bit > 0; bit >>= 1U) {
    for (int lane = 0; lane < lane_count; ++lane) {
      selected[lane] = decode_sorted_key<T>(keys[lane] | bit);
    }
    count_values_from(cells, step_count, selected, counts);
    for (int lane = 0; lane < lane_count; ++lane) {
      keys[lane] |= counts[lane] >= ranks[lane] ? bit : Key{0};
    }
  }
  for (int lane = 0; lane < lane_count; ++lane) selected[lane] = decode_sorted_key<T>(keys[lane]);
}

/// Sets each lane of `next` to its smallest value above `limits`, and of `counts` to their number.
template <class Cells, class T>
TESSAR_CELL void find_values_above(const Cells& cells, int step_count, const T* limits, T* next,
                                   int* counts) {
  const int lane_count = cells.count_lanes();
  for (int lane = 0; lane < lane_count; ++lane) {
    next[lane] = TESSAR_INFINITY;
    counts[lane] = 0;
  }
  for (int step = 0; step < step_count; ++step) {
    const T* values = cells.get_input(step);
    for (int lane = 0; lane < lane_count; ++lane) {
      const T value = values[lane];
      const T candidate = value > limits[lane] ? value : static_cast<T>(TESSAR_INFINITY);
      next[lane] = candidate < next[lane] ? candidate : next[lane];
      counts[lane] += value > limits[lane] ? 1 : 0;
    }
  }
}

/// Computes the percentile of the valid steps, interpolated linearly between ranks.
template <class Cells>
TESSAR_CELL void select_percentile(const Cells& cells, const series::Parameters& parameters) {
  using T = Cells::Value;
  const int lane_count = cells.count_lanes();
  T lows[Cells::max_lanes] = {};
  T highs[Cells::max_lanes];
  int counts[Cells::max_lanes];
  int ranks[Cells::max_lanes] = {};
  int counts_above[Cells::max_lanes];
  for (int lane = 0; lane < lane_count; ++lane) lows[lane] = -TESSAR_INFINITY;
  count_values_from(cells, parameters.step_count, lows, counts);
  for (int lane = 0; lane < lane_count; ++lane) {
    ranks[lane] = counts[lane] - static_cast<int>((counts[lane] - 1) * parameters.percent / 100);
  }
  if constexpr (sizeof(T) == sizeof(unsigned)) {
    select_ranked_values<unsigned>(cells, parameters.step_count, ranks, lows);
  } else {
    select_ranked_values<unsigned long long>(cells, parameters.step_count, ranks, lows);
  }
  find_values_above(cells, parameters.step_count, lows, highs, counts_above);
  T* results = cells.template get_output<T>(0);
  for (int lane = 0; lane < lane_count; ++lane) {
    const double fraction =
        (counts[lane] - 1) * parameters.percent / 100 - (counts[lane] - ranks[lane]);
    const bool is_exact = fraction == 0 || counts_above[lane] + 1 < ranks[lane];
    const double blend = lows[lane] * (1 - fraction) + highs[lane] * fraction;
    results[lane] = static_cast<T>(is_exact ? lows[lane] : blend);
    if (counts[lane] == 0) results[lane] = TESSAR_NAN;
  }
}

/// Finds the median of the slopes between all pairs of valid points of one lane, without listing
/// them. A pair's slope is below m exactly if sorting by `value - m * time` reverses the pair, so a
/// merge sort counts those slopes, and bisection finds an m between the middle two. It uses five
/// scratch slots per step.
template <class Cells>
struct TheilSenEstimator {
  const Cells& cells;
  int point_count = 0;
  int buffer = 0;  ///< Which of the two buffers of `get_order` is sorted.

  [[nodiscard]] TESSAR_CELL double& get_time(int point) const {
    return *cells.template get_scratch<double>(5 * point);
  }
  [[nodiscard]] TESSAR_CELL double& get_value(int point) const {
    return *cells.template get_scratch<double>(5 * point + 1);
  }
  [[nodiscard]] TESSAR_CELL double& get_residual(int point) const {
    return *cells.template get_scratch<double>(5 * point + 2);
  }
  [[nodiscard]] TESSAR_CELL int& get_order(int which, int rank) const {
    return *cells.template get_scratch<int>(5 * rank + 3 + which);
  }

  /// Merges the sorted runs of ranks from `left` and from `middle` into the other buffer. Returns
  /// the number of pairs that this reverses.
  [[nodiscard]] TESSAR_CELL long long merge_runs(int left, int middle, int end) const {
    long long reversed_count = 0;
    int right = middle;
    int target = left;
    while (left < middle && right < end) {
      const int earlier = get_order(buffer, left);
      const int later = get_order(buffer, right);
      const int is_reversed = get_residual(later) < get_residual(earlier) ? 1 : 0;
      get_order(1 - buffer, target++) = earlier + is_reversed * (later - earlier);
      reversed_count += static_cast<long long>(is_reversed) * (middle - left);
      right += is_reversed;
      left += 1 - is_reversed;
    }
    while (left < middle) get_order(1 - buffer, target++) = get_order(buffer, left++);
    while (right < end) get_order(1 - buffer, target++) = get_order(buffer, right++);
    return reversed_count;
  }

  /// Sorts the points by their residuals for `slope`, and returns the number of smaller slopes.
  TESSAR_CELL long long count_slopes_below(double slope) {
    for (int point = 0; point < point_count; ++point) {
      get_residual(point) = get_value(point) - slope * get_time(point);
      get_order(buffer, point) = point;
    }
    long long count = 0;
    for (int width = 1; width < point_count; width *= 2, buffer = 1 - buffer) {
      for (int left = 0; left < point_count; left += 2 * width) {
        const int middle = left + width < point_count ? left + width : point_count;
        const int end = middle + width < point_count ? middle + width : point_count;
        count += merge_runs(left, middle, end);
      }
    }
    return count;
  }

  /// Returns the slope between the sorted points `rank - 1` and `rank`.
  [[nodiscard]] TESSAR_CELL double compute_adjacent_slope(int rank) const {
    const int first = get_order(buffer, rank - 1);
    const int second = get_order(buffer, rank);
    return (get_value(second) - get_value(first)) / (get_time(second) - get_time(first));
  }

  /// Returns the smallest slope that the last sort did not count. With `averages`, it returns the
  /// mean of that and of the largest that it did. Both are between adjacent sorted points.
  [[nodiscard]] TESSAR_CELL double find_middle_slope(bool averages) const {
    double below = -TESSAR_INFINITY;
    double above = TESSAR_INFINITY;
    for (int rank = 1; rank < point_count; ++rank) {
      const double slope = compute_adjacent_slope(rank);
      const bool is_reversed = get_order(buffer, rank) < get_order(buffer, rank - 1);
      if (is_reversed && slope > below) below = slope;
      if (!is_reversed && slope < above) above = slope;
    }
    return averages ? 0.5 * below + 0.5 * above : above;
  }

  /// Returns the slope of a pair that is nearest to `estimate`.
  TESSAR_CELL double find_nearest_slope(double estimate) {
    count_slopes_below(estimate);
    double nearest = TESSAR_INFINITY;
    for (int rank = 1; rank < point_count; ++rank) {
      const double slope = compute_adjacent_slope(rank);
      if (TESSAR_MATH(fabs)(slope - estimate) < TESSAR_MATH(fabs)(nearest - estimate)) {
        nearest = slope;
      }
    }
    return nearest;
  }

  /// Returns the slope per year, or NaN for fewer than two valid steps or an infinite value.
  TESSAR_CELL double estimate_slope(const series::Parameters& parameters) {
    for (int step = 0; step < parameters.step_count; ++step) {
      const double value = *cells.get_input(step);
      if (value != value) continue;
      if (value - value != 0) return TESSAR_NAN;
      get_time(point_count) = get_elapsed_years(parameters, step);
      get_value(point_count++) = value;
    }
    if (point_count < 2) return TESSAR_NAN;
    const long long pair_count = static_cast<long long>(point_count) * (point_count - 1) / 2;
    unsigned long long key = 0;
    for (unsigned long long bit = 1ULL << 63U; bit > 0; bit >>= 1U) {
      const long long count = count_slopes_below(decode_sorted_key<double>(key | bit));
      // Adding 0 turns a negative zero into a positive one.
      if (count == pair_count / 2) return find_middle_slope(pair_count % 2 == 0) + 0.0;
      if (count < pair_count / 2) key |= bit;
    }
    // No number separates the middle slopes, so they are equal.
    return find_nearest_slope(decode_sorted_key<double>(key)) + 0.0;
  }
};

/// Computes the operation `kind` for the lanes of `cells`. Sums and slopes are stored as doubles,
/// and other results as `Cells::Value`. `Kind::theil_sen_slope` requires a single lane.
template <series::Kind kind, class Cells>
TESSAR_CELL void compute_series(const Cells& cells, const series::Parameters& parameters) {
  if constexpr (kind == series::Kind::rolling_sum) {
    reduce_windows<kind, double>(cells, parameters);
  } else if constexpr (kind == series::Kind::rolling_median) {
    compute_window_medians(cells, parameters);
  } else if constexpr (kind == series::Kind::interpolation) {
    interpolate_gaps(cells, parameters);
  } else if constexpr (kind == series::Kind::least_squares_slope) {
    fit_least_squares(cells, parameters);
  } else if constexpr (kind == series::Kind::theil_sen_slope) {
    static_assert(Cells::max_lanes == 1);
    TheilSenEstimator<Cells> estimator{cells};
    *cells.template get_output<double>(0) = estimator.estimate_slope(parameters);
  } else if constexpr (kind == series::Kind::percentile) {
    select_percentile(cells, parameters);
  } else {
    reduce_windows<kind, typename Cells::Value>(cells, parameters);
  }
}

// NOLINTEND(*-avoid-c-arrays, misc-redundant-expression)
