// Corrects copies of an echo, and compares the entropies of their zero-filled images.
#include "sar/focus/burst_focus.hpp"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>
#include <vector>

#include "sar/focus/corrections.hpp"
#include "sar/focus/echo_steps.hpp"
#include "sar/joint/continuation.hpp"
#include "sar/metrics/metrics.hpp"
#include "sar/metrics/presentation.hpp"

namespace tessar::sar {
namespace {

/// Returns `echo` transformed along frequency: one row per burst and one column per range cell.
DeviceSamples compute_range_profiles(const DeviceEcho& echo) {
  DeviceSamples profiles = clone_matrix(echo.samples);
  if (!echo.range_compressed) transform_rows(profiles, cpu::Direction::inverse);
  return profiles;
}

/// Returns the entropy by which corrections of the bursts compete. That of the zero-filled image is
/// `entropy`, which a keystone transform that is still to come may lower.
double anticipate_entropy(const DeviceEcho& echo, double entropy, const FocusOptions& focus,
                          const RadarSettings& radar) {
  if (!focus.keystone) return entropy;
  return std::min(entropy, compute_image_entropy(make_keystoned_echo(echo, radar)));
}

/// A copy of an echo after autofocus and, if it has `shifts`, range alignment.
struct FocusCandidate {
  DeviceEcho echo;
  Autofocus autofocus;
  DeviceSamples factors;
  std::vector<double> shifts;
  double entropy = 0;
  double anticipated_entropy = 0;
};

FocusCandidate make_focus_candidate(const DeviceEcho& original, const FocusOptions& focus,
                                    const RadarSettings& radar, Progress& progress) {
  DeviceEcho echo(clone_matrix(original.samples), original.measured, original.range_compressed);
  std::vector<double> shifts;
  if (focus.align) {
    apply_on_host(echo, [&](ComplexMatrix& samples) {
      shifts = estimate_range_shifts(samples);
      remove_range_shifts(samples, shifts);
    });
  }
  Autofocus autofocus(compute_range_profiles(echo));
  DeviceSamples factors = autofocus.estimate_phase_corrections(progress);
  multiply_rows(echo.samples, factors);
  if (focus.align) {
    apply_on_host(echo,
                  [&](ComplexMatrix& samples) { refine_range_shifts(samples, shifts, progress); });
  }
  const double entropy = compute_image_entropy(echo);
  const double anticipated = anticipate_entropy(echo, entropy, focus, radar);
  return {std::move(echo), std::move(autofocus), std::move(factors), std::move(shifts),
          entropy,         anticipated};
}

/// Returns the candidate with autofocus alone, unless `focus` requests range alignment and that is
/// clearly sharper. Alignment blurs a target whose range profile changes as it rotates.
FocusCandidate select_focus_candidate(const DeviceEcho& echo, const FocusOptions& focus,
                                      const RadarSettings& radar, Progress& progress) {
  constexpr double min_alignment_gain = 0.02;
  FocusCandidate unaligned =
      make_focus_candidate(echo, {.keystone = focus.keystone}, radar, progress);
  if (!focus.align) return unaligned;
  FocusCandidate aligned = make_focus_candidate(echo, focus, radar, progress);
  const bool is_sharper =
      aligned.anticipated_entropy < unaligned.anticipated_entropy - min_alignment_gain;
  return std::move(is_sharper ? aligned : unaligned);
}

/// Removes the mean of `phases` and, unless their steps are random, their slope, which would shift
/// an image. They belong to DFT bins with `energies`, in a band that starts at `band_start`.
void remove_phase_trend(std::span<double> phases, std::span<const double> energies,
                        Index band_start) {
  const Index count = std::ssize(phases);
  const auto get_bin = [&](Index position) { return (band_start + position) % count; };
  ComplexDouble step_sum;
  double weight_sum = 0;
  for (Index i = 1; i < count; ++i) {
    const double weight = std::min(energies[get_bin(i - 1)], energies[get_bin(i)]);
    step_sum += std::polar(weight, phases[get_bin(i)] - phases[get_bin(i - 1)]);
    weight_sum += weight;
  }
  const double slope = std::abs(step_sum) > weight_sum / 2 ? std::arg(step_sum) : 0;
  ComplexDouble sum;
  for (Index i = 0; i < count; ++i) {
    phases[get_bin(i)] -= slope * static_cast<double>(i);
    sum += std::polar(energies[get_bin(i)], phases[get_bin(i)]);
  }
  for (double& phase : phases) phase = std::remainder(phase - std::arg(sum), two_pi);
}

}  // namespace

Corrections make_null_corrections(const DeviceEcho& echo, const FocusOptions& focus,
                                  double entropy) {
  const std::vector<double> zeros(echo.samples.get_row_count());
  Corrections corrections{{}, zeros, entropy, entropy, {{"autofocus", false}}};
  if (focus.align) {
    corrections.shifts = zeros;
    corrections.applied["align"] = false;
  }
  return corrections;
}

CorrectedBursts correct_bursts(const DeviceEcho& echo, const FocusOptions& focus,
                               const RadarSettings& radar, bool uses_joint, Progress& progress) {
  const double entropy = compute_image_entropy(echo);
  Corrections corrections = make_null_corrections(echo, focus, entropy);
  if (echo.has_only_zeros()) return {std::move(corrections)};
  progress.begin_stage("focusing");
  FocusCandidate best = select_focus_candidate(echo, focus, radar, progress);
  if (best.anticipated_entropy >
      anticipate_entropy(echo, entropy, focus, radar) - min_entropy_gain) {
    return {std::move(corrections)};
  }
  if (uses_joint) {
    const DeviceSamples joint_factors =
        estimate_joint_phase_corrections(ScaledEcho(best.echo), progress);
    multiply_rows(best.echo.samples, joint_factors);
    multiply_columns(best.factors, joint_factors);
  }
  auto [ramp, phases] = best.autofocus.restore_scene_position(best.factors);
  multiply_rows(best.echo.samples, ramp);
  corrections.phases = std::move(phases);
  corrections.entropy_after = uses_joint ? compute_image_entropy(best.echo) : best.entropy;
  corrections.applied["autofocus"] = true;
  if (!best.shifts.empty()) {
    corrections.shifts = std::move(best.shifts);
    corrections.applied["align"] = true;
  }
  return {std::move(corrections), std::move(best.echo)};
}

Corrections focus_bursts(DeviceEcho& echo, const FocusOptions& focus, const RadarSettings& radar,
                         Progress& progress) {
  if (!focus.align && !focus.autofocus) return {};
  CorrectedBursts corrected = correct_bursts(echo, focus, radar, false, progress);
  if (corrected.echo) echo = std::move(*corrected.echo);
  return std::move(corrected.corrections);
}

Corrections refocus_image(ComplexMatrix& image, const MemoryLimit& memory, Progress& progress) {
  constexpr double bytes_per_pixel = 72;
  const Shape shape = image.get_shape();
  memory.require_bytes(bytes_per_pixel * static_cast<double>(shape.count_cells()),
                       "focusing an image of " + shape.to_string());
  ComplexMatrix finite(shape);
  std::ranges::transform(image.get_cells(), finite.data(), replace_nonfinite_with_zero);
  ComplexMatrix spectrum = cpu::compute_fourier_samples(finite, Axes::columns);
  const DeviceEcho echo(DeviceSamples::borrow(spectrum), SamplingMask(shape), true);
  const FocusOptions focus{.autofocus = true};
  Corrections corrections = correct_bursts(echo, focus, {}, false, progress).corrections;
  remove_phase_trend(corrections.phases, compute_row_energies(spectrum),
                     find_band_start(transpose_matrix(finite)));
  for_each_row(shape, [&](Index row) {
    multiply_by_ramp(spectrum.get_row(row), corrections.phases[row], 0);
  });
  const ComplexMatrix sharp = cpu::compute_fourier_image(spectrum, Axes::columns);
  corrections.entropy_after = measure_image(sharp).entropy;
  if (corrections.entropy_after > corrections.entropy_before - min_entropy_gain) {
    return make_null_corrections(echo, focus, corrections.entropy_before);
  }
  std::ranges::transform(
      image.get_cells(), sharp.get_cells(), image.data(),
      [](Sample old, Sample pixel) { return std::isfinite(compute_power(old)) ? pixel : old; });
  return corrections;
}

}  // namespace tessar::sar
