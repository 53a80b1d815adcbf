#include "raster/tide/curve.hpp"

#include <algorithm>
#include <cmath>

namespace tessar::tide {

double compute_max_step(std::span<const double> times) {
  std::vector<double> steps;
  for (std::size_t i = 1; i < times.size(); ++i) steps.push_back(times[i] - times[i - 1]);
  if (steps.empty()) return 0;
  // A lower bound of one hour avoids false gaps in a record that mixes hourly and faster readings.
  constexpr double hour = 3600;
  std::ranges::nth_element(steps, steps.begin() + std::ssize(steps) / 2);
  return 1.5 * std::max(hour, steps[steps.size() / 2]);
}

LevelCurve::LevelCurve(std::span<const double> times, std::span<const double> levels,
                       double max_step)
    : times_(times), levels_(levels), max_step_(max_step), curvatures_(times_.size()) {
  const auto is_contiguous = [&](std::size_t i) {
    return i + 1 < times_.size() && times_[i + 1] - times_[i] <= max_step;
  };
  for (std::size_t first = 0, last = 0; first < times_.size(); first = last + 1) {
    last = first;
    if (!std::isfinite(levels_[first])) continue;
    while (is_contiguous(last) && std::isfinite(levels_[last + 1])) ++last;
    fit_spline(runs_.emplace_back(
        Run{first, last, first > 0 && is_contiguous(first - 1) && levels_[first - 1] == dry,
            is_contiguous(last) && levels_[last + 1] == dry}));
  }
}

void LevelCurve::fit_spline(const Run& run) {
  std::vector<double> ratios(run.last - run.first + 1);
  for (std::size_t i = run.first + 1; i < run.last; ++i) {
    const double before = times_[i] - times_[i - 1];
    const double after = times_[i + 1] - times_[i];
    const double pivot = 2 * (before + after) - before * ratios[i - 1 - run.first];
    ratios[i - run.first] = after / pivot;
    curvatures_[i] = ((levels_[i + 1] - levels_[i]) / after -
                      (levels_[i] - levels_[i - 1]) / before - before * curvatures_[i - 1]) /
                     pivot;
  }
  for (std::size_t i = run.last; i > run.first + 1; --i) {
    curvatures_[i - 1] -= ratios[i - 1 - run.first] * curvatures_[i];
  }
}

double LevelCurve::interpolate_level(double time) const {
  const auto run = std::ranges::lower_bound(
      runs_, time, {}, [&](const Run& candidate) { return times_[candidate.last]; });
  if (run == runs_.end() || times_[run->first] > time) return std::nan("");
  std::size_t hint = std::ranges::lower_bound(times_, time) - times_.begin();
  return times_[hint] == time ? levels_[hint] : interpolate_level(time, *run, hint);
}

std::vector<LevelCurve::ExceedanceInterval> LevelCurve::find_exceedances(double level) const {
  constexpr int samples_per_step = 12;  // Enough to detect a curve that only grazes the level.
  std::vector<ExceedanceInterval> intervals;
  for (const Run& run : runs_) {
    std::size_t hint = run.first;
    bool is_above = levels_[run.first] >= level;
    if (is_above) intervals.push_back({times_[run.first], 0, !run.dry_before});
    double before = times_[run.first];
    for (std::size_t sample = 1; sample <= (run.last - run.first) * samples_per_step; ++sample) {
      const std::size_t step = run.first + (sample - 1) / samples_per_step;
      const double time =
          std::lerp(times_[step], times_[step + 1],
                    static_cast<double>((sample - 1) % samples_per_step + 1) / samples_per_step);
      const auto has_crossed = [&](double sample_time) {
        return (interpolate_level(sample_time, run, hint) >= level) != is_above;
      };
      if (has_crossed(time)) {
        (is_above ? intervals.back().end : intervals.emplace_back().start) =
            find_transition(before, time, has_crossed);
        is_above = !is_above;
      }
      before = time;
    }
    if (is_above) {
      intervals.back() = {intervals.back().start, times_[run.last],
                          intervals.back().is_truncated || !run.dry_after};
    }
  }
  return intervals;
}

}  // namespace tessar::tide
