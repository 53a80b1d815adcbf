// Interpolates the water level between readings.
#pragma once

#include <limits>
#include <span>
#include <vector>

namespace tessar::tide {

/// The reading of a location that has no water. A missing reading is NaN.
inline constexpr double dry = -std::numeric_limits<double>::infinity();

/// Returns the interval in seconds beyond which two readings have a gap between them: 1.5 times the
/// median interval, and at least 90 minutes.
double compute_max_step(std::span<const double> times);

/// A natural cubic spline through each contiguous run of readings. Times are ascending seconds. The
/// curve refers to the arrays of readings and does not copy them.
class LevelCurve {
 public:
  /// A sequence of readings with no gap and no dry reading, from index `first` to `last` inclusive.
  struct Run {
    std::size_t first = 0;
    std::size_t last = 0;
    bool dry_before = false;  ///< The reading just before the run is dry, not missing.
    bool dry_after = false;
  };

  LevelCurve(std::span<const double> times, std::span<const double> levels, double max_step);

  [[nodiscard]] const std::vector<Run>& get_runs() const { return runs_; }
  [[nodiscard]] std::span<const double> get_times() const { return times_; }
  [[nodiscard]] std::span<const double> get_levels() const { return levels_; }
  /// Returns the longest interval between readings, in seconds, that does not count as a gap.
  [[nodiscard]] double get_max_step() const { return max_step_; }

  /// Returns the level at a `time` within `run`, which must have at least two readings. The search
  /// starts at the reading index `hint` and updates it.
  [[nodiscard]] double interpolate_level(double time, const Run& run, std::size_t& hint) const {
    while (hint > run.first && (hint >= run.last || times_[hint] > time)) --hint;
    while (hint + 1 < run.last && times_[hint + 1] < time) ++hint;
    const double step = times_[hint + 1] - times_[hint];
    const double b = (time - times_[hint]) / step;
    const double a = 1 - b;
    return a * levels_[hint] + b * levels_[hint + 1] -
           a * b * ((1 + a) * curvatures_[hint] + (1 + b) * curvatures_[hint + 1]) * step * step;
  }

  /// Returns the level at `time`, or NaN in a gap or while the location is dry.
  [[nodiscard]] double interpolate_level(double time) const;

  /// A time interval, in seconds, during which the water is at or above a given level.
  struct ExceedanceInterval {
    double start = 0;
    double end = 0;
    bool is_truncated = false;  ///< It ends at a gap or the record's end, so it may be longer.
  };

  /// Returns the intervals in which the water is at or above `level`.
  [[nodiscard]] std::vector<ExceedanceInterval> find_exceedances(double level) const;

 private:
  /// Solves the natural spline's tridiagonal system for the `curvatures_` at the readings of `run`.
  void fit_spline(const Run& run);

  std::span<const double> times_;
  std::span<const double> levels_;
  double max_step_;
  std::vector<double> curvatures_;  ///< One sixth of the second derivative at each reading.
  std::vector<Run> runs_;
};

/// Returns the time at which `predicate` changes from false to true, by bisection to 2^-16 of the
/// interval from `before` to `after`.
template <class Test>
double find_transition(double before, double after, const Test& predicate) {
  for (int step = 0; step < 16; ++step) {
    const double middle = (before + after) / 2;
    (predicate(middle) ? after : before) = middle;
  }
  return (before + after) / 2;
}

}  // namespace tessar::tide
