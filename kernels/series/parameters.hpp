// The kinds and the arguments of operations on each cell's time series. NVRTC compiles this text.
#ifndef TESSAR_KERNELS_SERIES_PARAMETERS_HPP
#define TESSAR_KERNELS_SERIES_PARAMETERS_HPP

namespace tessar::series {

/// The kinds up to `interpolation` give one result per time step, and the others one in all.
enum class Kind : unsigned char {
  rolling_sum,
  rolling_mean,
  rolling_min,
  rolling_max,
  rolling_median,
  interpolation,
  least_squares_slope,
  theil_sen_slope,
  percentile
};

/// The arguments that all cells share. Each array has `step_count` elements.
struct Parameters {
  int step_count;
  double percent;            ///< From 0 to 100, for `Kind::percentile`.
  const long long* seconds;  ///< The strictly increasing time of each step.
  /// For each step, the first step of its window, or the earliest that a gap before it may be
  /// interpolated from. They do not decrease, and none is after its own step.
  const long long* first_steps;
};

}  // namespace tessar::series

#endif
