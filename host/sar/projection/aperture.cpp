#include "sar/projection/aperture.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <numbers>
#include <span>
#include <utility>

#include "core/parallel.hpp"
#include "kernels/projection/steps.hpp"

namespace tessar::sar {
namespace {

using projection::Antennas;
using projection::merge_tap_count;

/// The number of merged pulses beyond each end of the track.
constexpr int extension_count = merge_tap_count / 2 - 1;

/// A merged track has at least enough intervals to extrapolate it by a quartic.
constexpr int min_interval_count = 4;

/// A point at which the error is measured, and the centre of its node.
struct ProbePoint {
  projection::Point center;
  projection::Point corner;
};

std::vector<ProbePoint> list_probe_points(const MergeRequirement& requirement) {
  std::vector<ProbePoint> points;
  for (const auto& [center, extent] : requirement.probes) {
    const bool has_height = extent.z > 1e-6 * (extent.x + extent.y);
    for (unsigned corner = 0; corner < (has_height ? 8U : 4U); ++corner) {
      const auto get_sign = [&](unsigned bit) { return (corner & bit) != 0 ? 1.0 : -1.0; };
      points.push_back(
          {center, center + projection::Point{get_sign(1) * extent.x, get_sign(2) * extent.y,
                                              get_sign(4) * extent.z}});
    }
  }
  return points;
}

/// Returns the phase at a probe's corner relative to its centre, in cycles.
double compute_probe_cycles(const MergeRequirement& requirement, const Antennas& antennas,
                            const ProbePoint& probe) {
  double path = 0;
  for (int index = 0; index < requirement.antenna_count; ++index) {
    path += projection::compute_range_change(antennas[index], probe.center, probe.corner);
  }
  return path * requirement.cycles_per_meter;
}

/// Returns the shape of Knab's window whose error bound, 1 / sinh(shape), is `tolerance`.
double compute_window_shape(double tolerance) { return std::asinh(1 / tolerance); }

double count_intervals(const Aperture& aperture, double spacing) {
  const double length = aperture.distances.back() - aperture.distances.front();
  return std::max<double>(min_interval_count, std::ceil(length / spacing));
}

/// Returns the windowed sinc (Knab, 1979) that interpolates at `fraction` past an output pulse.
std::array<float, merge_tap_count> compute_merge_taps(double fraction, double shape) {
  std::array<float, merge_tap_count> taps{};
  const double sine = std::sin(std::numbers::pi * fraction) / std::numbers::pi;
  const double peak = std::sinh(shape);
  for (int tap = 0; tap < merge_tap_count; ++tap) {
    const double distance = fraction + extension_count - tap;
    const double x = 2 * distance / merge_tap_count;
    const double root = std::sqrt(std::max(1 - x * x, 1e-12));
    const double sign = (tap + extension_count) % 2 == 0 ? 1 : -1;
    const double sinc = std::abs(distance) < 1e-7 ? 1 : sign * sine / distance;
    taps[tap] = static_cast<float>(sinc * std::sinh(shape * root) / (root * peak));
  }
  return taps;
}

/// Returns the antennas at `distance`, from the polynomial through the pulses at `support`.
Antennas interpolate_antennas(const Aperture& aperture, std::span<const Index> support,
                              double distance) {
  const Antennas& base = aperture.pulses[support.front()];
  Antennas antennas = base;
  for (const Index pulse : support) {
    double weight = 1;
    for (const Index other : support) {
      if (other == pulse) continue;
      weight *= (distance - aperture.distances[other]) /
                (aperture.distances[pulse] - aperture.distances[other]);
    }
    for (std::size_t index = 0; index < antennas.size(); ++index) {
      antennas[index] = antennas[index] + (aperture.pulses[pulse][index] - base[index]) * weight;
    }
  }
  return antennas;
}

/// Returns `interval_count` + 1 evenly spaced pulses from the first to the last of `aperture`.
Aperture resample_track(const Aperture& aperture, int interval_count) {
  const double start = aperture.distances.front();
  const double spacing = (aperture.distances.back() - start) / interval_count;
  // Pulses that nearly coincide would amplify the noise of their positions.
  std::vector<Index> distinct{0};
  for (Index pulse = 1; pulse < std::ssize(aperture.pulses); ++pulse) {
    if (aperture.distances[pulse] - aperture.distances[distinct.back()] > spacing / 8) {
      distinct.push_back(pulse);
    }
  }
  const Index support_size = std::min<Index>(6, std::ssize(distinct));
  Aperture track;
  for (int output = 0; output <= interval_count; ++output) {
    const double distance = start + output * spacing;
    const auto next = std::ranges::lower_bound(
        distinct, distance, {}, [&](Index pulse) { return aperture.distances[pulse]; });
    const Index first = std::clamp<Index>(next - distinct.begin() - support_size / 2, 0,
                                          std::ssize(distinct) - support_size);
    track.distances.push_back(distance);
    track.pulses.push_back(
        interpolate_antennas(aperture, std::span(distinct).subspan(first, support_size), distance));
  }
  return track;
}

/// Returns the evenly spaced `track` with `extension_count` more pulses at each end.
Aperture extend_track(const Aperture& track) {
  const Index last = std::ssize(track.pulses) - 1;
  const double spacing = track.distances[1] - track.distances[0];
  const std::array<Index, min_interval_count + 1> head{0, 1, 2, 3, 4};
  const std::array<Index, min_interval_count + 1> tail{last, last - 1, last - 2, last - 3,
                                                       last - 4};
  Aperture extended;
  for (Index index = -extension_count; index <= last + extension_count; ++index) {
    const double distance = track.distances[0] + static_cast<double>(index) * spacing;
    extended.distances.push_back(distance);
    extended.pulses.push_back(index >= 0 && index <= last
                                  ? track.pulses[index]
                                  : interpolate_antennas(track, index < 0 ? head : tail, distance));
  }
  return extended;
}

/// Returns the RMS error, over the pulses of `aperture`, of interpolating the phasor at `probe`.
double measure_merge_error(const Aperture& aperture, const MergedAperture& merged,
                           const MergeRequirement& requirement, const ProbePoint& probe) {
  const auto compute_phasor = [&](const Antennas& antennas) {
    return projection::compute_carrier(
        projection::get_fraction(compute_probe_cycles(requirement, antennas, probe)));
  };
  std::vector<projection::Complex> outputs(merged.aperture.pulses.size());
  std::ranges::transform(merged.aperture.pulses, outputs.begin(), compute_phasor);
  double sum = 0;
  for (std::size_t pulse = 0; pulse < aperture.pulses.size(); ++pulse) {
    const auto& [weights, first_output] = merged.weights[pulse];
    projection::Complex error = compute_phasor(aperture.pulses[pulse]);
    for (int tap = 0; tap < merge_tap_count; ++tap) {
      error = projection::add_weighted(error, outputs[first_output + tap], -weights[tap]);
    }
    sum += projection::compute_power(error);
  }
  return std::sqrt(sum / static_cast<double>(aperture.pulses.size()));
}

}  // namespace

Aperture make_aperture(std::vector<Antennas> pulses) {
  std::vector<double> distances(pulses.size());
  for (std::size_t pulse = 1; pulse < pulses.size(); ++pulse) {
    distances[pulse] =
        distances[pulse - 1] + std::hypot(compute_length(pulses[pulse][0] - pulses[pulse - 1][0]),
                                          compute_length(pulses[pulse][1] - pulses[pulse - 1][1]));
  }
  return {std::move(pulses), std::move(distances)};
}

double estimate_merged_spacing(const Aperture& aperture, const MergeRequirement& requirement) {
  const std::size_t stride = aperture.pulses.size() / 64 + 1;
  double max_rate = 0;  // In cycles per metre of track.
  for (const ProbePoint& probe : list_probe_points(requirement)) {
    double previous = compute_probe_cycles(requirement, aperture.pulses[0], probe);
    for (std::size_t pulse = stride; pulse < aperture.pulses.size(); pulse += stride) {
      const double cycles = compute_probe_cycles(requirement, aperture.pulses[pulse], probe);
      const double length = aperture.distances[pulse] - aperture.distances[pulse - stride];
      if (length > 0) max_rate = std::max(max_rate, std::abs(cycles - previous) / length);
      previous = cycles;
    }
  }
  const double band_fraction =
      1 - 2 * compute_window_shape(requirement.tolerance) / (std::numbers::pi * merge_tap_count);
  return band_fraction / (2 * max_rate);
}

double count_merged_pulses(const Aperture& aperture, double spacing) {
  return count_intervals(aperture, spacing) + 1 + 2 * extension_count;
}

std::optional<MergedAperture> merge_aperture(const Aperture& aperture, double spacing,
                                             const MergeRequirement& requirement) {
  const auto interval_count = static_cast<int>(count_intervals(aperture, spacing));
  MergedAperture merged{extend_track(resample_track(aperture, interval_count))};
  const double shape = compute_window_shape(requirement.tolerance);
  const double start = aperture.distances.front();
  const double intervals_per_meter = interval_count / (aperture.distances.back() - start);
  for (const double distance : aperture.distances) {
    const double position = (distance - start) * intervals_per_meter;
    const int interval = std::min(static_cast<int>(position), interval_count - 1);
    merged.weights.push_back({compute_merge_taps(position - interval, shape), interval});
  }

  const std::vector<ProbePoint> probes = list_probe_points(requirement);
  std::atomic<bool> is_accurate = true;
  for_each_index(std::ssize(probes), 16 * std::ssize(aperture.pulses), [&](Index index) {
    if (!is_accurate) return;
    const double error = measure_merge_error(aperture, merged, requirement, probes[index]);
    if (std::isnan(error) || error > requirement.tolerance) is_accurate = false;
  });
  if (!is_accurate) return std::nullopt;
  return merged;
}

}  // namespace tessar::sar
