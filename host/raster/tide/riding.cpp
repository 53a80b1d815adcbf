#include "raster/tide/riding.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <set>

#include "core/error.hpp"

namespace tessar::tide {
namespace {

/// The period of the principal lunar constituent, in seconds.
constexpr double m2_period = 12.4206 * 3600;

/// One tide, as the reading indices `first` to `last` of `run`. It is complete if both are low
/// waters; otherwise it is cut off by an end of the run.
struct Tide {
  const LevelCurve::Run* run;
  std::size_t first;
  std::size_t last;
  bool is_complete;
};

/// Returns the indices of the low waters. It takes the local minima from the lowest up, and skips
/// any within `separation` seconds of one already taken. Falling dry counts as a low water.
std::set<std::size_t> find_low_waters(const LevelCurve& curve, const LevelCurve::Run& run,
                                      double separation) {
  const auto times = curve.get_times();
  const auto levels = curve.get_levels();
  std::vector<std::size_t> local_minima;
  for (std::size_t first = run.first + 1, last = 0; first < run.last; first = last + 1) {
    for (last = first; last + 1 < run.last && levels[last + 1] == levels[first];) ++last;
    if (levels[first - 1] > levels[first] && levels[last + 1] > levels[first]) {
      local_minima.push_back((first + last) / 2);
    }
  }
  std::ranges::stable_sort(local_minima, {}, [&](std::size_t i) { return levels[i]; });
  // Tests whether the run's `end` is a nearby lower reading. The minimum at `index` is then no low
  // water, but for example the dip in a double high water.
  const auto is_dominated = [&](std::size_t index, std::size_t end) {
    return std::abs(times[index] - times[end]) < separation && levels[end] < levels[index];
  };
  std::set<std::size_t> lows;
  if (run.dry_before) lows.insert(run.first);
  if (run.dry_after) lows.insert(run.last);
  for (const std::size_t index : local_minima) {
    const auto next = lows.lower_bound(index);
    const bool is_too_close =
        (next != lows.end() && times[*next] - times[index] < separation) ||
        (next != lows.begin() && times[index] - times[*std::prev(next)] < separation);
    if (!is_too_close && !is_dominated(index, run.first) && !is_dominated(index, run.last)) {
      lows.insert(index);
    }
  }
  return lows;
}

/// Splits `curve` at its low waters, which are at least `separation` seconds apart.
std::vector<Tide> split_into_tides(const LevelCurve& curve, double separation) {
  std::vector<Tide> tides;
  for (const LevelCurve::Run& run : curve.get_runs()) {
    Tide next{&run, run.first, run.last, false};
    for (const std::size_t low : find_low_waters(curve, run, separation)) {
      if (low > next.first) tides.push_back({&run, next.first, low, next.is_complete});
      next = {&run, low, run.last, true};
    }
    if (next.first < run.last) tides.push_back({&run, next.first, run.last, false});
  }
  return tides;
}

/// Returns the highest level that `tide` stays at or above for `duration` seconds. It tries start
/// times a few minutes apart, and then shifts the best interval until both ends have equal levels.
double compute_riding_level(const LevelCurve& curve, const Tide& tide, double duration) {
  constexpr double max_sample_step = 600;
  const double start = curve.get_times()[tide.first];
  const double length = curve.get_times()[tide.last] - start;
  if (length < duration) return tide.is_complete ? dry : std::nan("");
  const double reading_step = length / static_cast<double>(tide.last - tide.first);
  const auto width =
      static_cast<std::size_t>(std::ceil(duration / std::min(max_sample_step, reading_step)));
  const double step = duration / static_cast<double>(width);
  std::size_t hint = tide.first;
  const auto at = [&](double time) {
    return curve.interpolate_level(start + time, *tide.run, hint);
  };

  std::vector<double> samples(static_cast<std::size_t>(length / step + 1e-9) + 1);
  for (std::size_t i = 0; i < samples.size(); ++i) samples[i] = at(static_cast<double>(i) * step);
  std::deque<std::size_t> lowest;
  std::pair<double, std::size_t> best{dry, 0};
  for (std::size_t end = 0; end < samples.size(); ++end) {
    while (!lowest.empty() && samples[lowest.back()] >= samples[end]) lowest.pop_back();
    lowest.push_back(end);
    if (lowest.front() + width < end) lowest.pop_front();
    if (end >= width && samples[lowest.front()] > best.first) {
      best = {samples[lowest.front()], end - width};
    }
  }
  const double coarse = static_cast<double>(best.second) * step;
  const double latest = length - duration;
  const double refined =
      find_transition(std::max(0.0, coarse - step), std::min(latest, coarse + step),
                      [&](double time) { return at(time) > at(time + duration); });
  // In an incomplete tide, the best interval may extend beyond the readings.
  if (!tide.is_complete && std::min(refined, latest - refined) < 1e-3 * step) return std::nan("");
  double level = std::min(at(refined), at(refined + duration));
  for (auto i = static_cast<std::size_t>(refined / step) + 1;
       i < samples.size() && static_cast<double>(i) * step < refined + duration; ++i) {
    level = std::min(level, samples[i]);
  }
  return std::max(level, best.first);
}

/// Returns the number of tides that passed while the location was dry.
std::size_t count_dry_tides(const LevelCurve& curve) {
  const auto times = curve.get_times();
  const auto levels = curve.get_levels();
  std::size_t count = 0;
  for (std::size_t first = 0, last = 0; first < times.size(); first = last + 1) {
    last = first;
    while (levels[first] == dry && last + 1 < times.size() && levels[last + 1] == dry &&
           times[last + 1] - times[last] <= curve.get_max_step()) {
      ++last;
    }
    count += static_cast<std::size_t>((times[last] - times[first]) / m2_period);
  }
  return count;
}

}  // namespace

void TideParameters::validate_ranges() const {
  for (const double duration : durations) {
    if (duration > separation) {
      throw UsageError(
          "a duration of {:g} hours exceeds the {:g} hours between low waters; increase the "
          "separation",
          duration / 3600, separation / 3600);
    }
    if (duration < 60) throw UsageError("a duration must be at least one minute");
  }
  for (const double assurance : assurances) {
    if (assurance < 1 || assurance > 100) {
      throw UsageError("an assurance rate is a percentage from 1 to 100, not {}", assurance);
    }
  }
}

void check_sampling_interval(std::span<const double> times, const TideParameters& parameters) {
  const double hours = compute_max_step(times) / 1.5 / 3600;
  if (hours > 1 && hours * 3600 > parameters.separation / 2.5) {
    throw Error("the readings are {:g} hours apart, which is too far to resolve a tide", hours);
  }
}

std::size_t compute_min_tide_count(double assurance) {
  return assurance == 100 ? 1
                          : static_cast<std::size_t>(
                                std::ceil(100 / std::min(assurance, 100 - assurance) - 1e-9));
}

TideLevels compute_tide_levels(const TideParameters& parameters, const LevelCurve& curve) {
  const std::vector<Tide> tides = split_into_tides(curve, parameters.separation);
  const std::size_t dry_tide_count = count_dry_tides(curve);
  TideLevels result{dry_tide_count};
  const Tide* previous = nullptr;
  for (const Tide& tide : tides) {
    if (!tide.is_complete) continue;
    ++result.tide_count;
    if (previous != nullptr && previous->last != tide.first &&
        (previous->last != previous->run->last || tide.first != tide.run->first)) {
      const double gap = curve.get_times()[tide.first] - curve.get_times()[previous->last];
      result.interrupted_count += std::max(1L, std::lround(gap / m2_period));
    }
    previous = &tide;
  }
  for (const double duration : parameters.durations) {
    std::vector<double> levels(dry_tide_count, dry);
    double highest = std::nan("");
    for (const Tide& tide : tides) {
      const double level = compute_riding_level(curve, tide, duration);
      if (tide.is_complete) levels.push_back(level);
      highest = std::fmax(highest, level);
    }
    result.highest.push_back(highest);
    std::ranges::sort(levels, std::greater{});
    for (const double assurance : parameters.assurances) {
      const auto rank = static_cast<std::size_t>(
          std::ceil(assurance / 100 * static_cast<double>(levels.size()) - 1e-9));
      result.levels.push_back(levels.size() >= compute_min_tide_count(assurance) ? levels[rank - 1]
                                                                                 : std::nan(""));
    }
  }
  return result;
}

}  // namespace tessar::tide
