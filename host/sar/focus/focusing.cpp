// Combines the motion corrections with imaging.
#include "sar/focus/focusing.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "core/error.hpp"
#include "core/nested_progress.hpp"
#include "cpu/sar/fft.hpp"
#include "sar/focus/burst_focus.hpp"
#include "sar/focus/corrections.hpp"
#include "sar/focus/echo_steps.hpp"
#include "sar/joint/continuation.hpp"
#include "sar/metrics/metrics.hpp"

namespace tessar::sar {
namespace {

/// Returns whether autofocus refines its phases with the joint solver, since gaps would bias them.
bool refocuses_jointly(const DeviceEcho& echo, const FocusOptions& focus,
                       const ImagingOptions& options) {
  return (focus.align || focus.autofocus) && echo.has_gaps() &&
         resolve_method(options).reconstructs;
}

/// Returns the bytes for focusing: the echo, its mask, and the matrices of the echo's size that the
/// candidates and their images take.
double estimate_correction_bytes(const DeviceEcho& echo, const FocusOptions& focus) {
  const bool has_known_speed = focus.velocity && focus.velocity->known_speed;
  const int matrix_count = has_known_speed ? 14 : 7;
  return (1 + matrix_count * double{sizeof(Sample)}) * static_cast<double>(echo.count_cells());
}

/// Returns the contrast of the image of `echo` on a grid twice as fine. Unlike the entropy, it does
/// not change if the scene shifts by a fraction of a cell.
double compute_oversampled_contrast(const DeviceEcho& echo) {
  DeviceSamples samples = clone_matrix(echo.samples);
  if (echo.range_compressed) transform_rows(samples, cpu::Direction::forward);
  samples = pad_samples(samples, {2 * samples.get_row_count(), 2 * samples.get_column_count()});
  return measure_image(compute_fourier_image(samples, Axes::both)).contrast;
}

/// Returns whether the image of `compensated`, from which a velocity is removed, is worse than that
/// of `original`.
bool is_blurred_by_velocity(const DeviceEcho& original, const DeviceEcho& compensated,
                            const FocusOptions& focus) {
  // Until autofocus has run, its errors may hide the gain.
  constexpr double tolerance = 0.02;
  const bool is_given = focus.velocity && focus.velocity->known_speed;
  const double increase = compute_image_entropy(compensated) - compute_image_entropy(original);
  if (increase <= (is_given || focus.align || focus.autofocus ? tolerance : 0)) return false;
  // A given velocity also sets the target's position, so it may move scatterers off the pixels.
  return !is_given || compute_oversampled_contrast(compensated) <
                          (1 - tolerance) * compute_oversampled_contrast(original);
}

/// Returns the options that fill the gaps before the keystone transform.
ImagingOptions make_gap_filling_options(const ImagingOptions& options) {
  if (requests_sparse_image(options)) {
    return {.validates_concurrently = options.validates_concurrently};
  }
  ImagingOptions filling = options;
  filling.extrapolation = {};
  return filling;
}

/// Forms the image of `echo`, and then applies the keystone transform if `focus` requests it and it
/// lowers the entropy. `echo` receives the samples from which the image is formed.
FocusedImage form_keystoned_image(DeviceEcho& echo, const FocusOptions& focus,
                                  const RadarSettings& radar, const ImagingOptions& options,
                                  runtime::StageExecutor& executor, Progress& progress) {
  if (!focus.keystone) return {form_device_image(echo, options, executor, progress)};
  const bool has_gaps = echo.has_gaps();
  const bool is_final = has_gaps && !requests_sparse_image(options) && !options.extrapolates();
  FocusedImage focused;
  DeviceEcho completed(echo.samples.share_with(echo.get_gpu()),
                       SamplingMask(echo.samples.get_shape()), echo.range_compressed);
  if (has_gaps) {
    focused.reconstruction =
        form_device_image(echo, make_gap_filling_options(options), executor, progress);
    completed.samples =
        compute_fourier_samples(focused.reconstruction.image, echo.get_transformed_axes());
  }
  DeviceEcho keystoned = make_keystoned_echo(completed, radar);
  const bool is_sharper =
      compute_image_entropy(keystoned) < compute_image_entropy(completed) - min_entropy_gain;
  completed.samples = {};
  focused.corrections.applied["keystone"] = is_sharper;
  if (is_sharper) echo = std::move(keystoned);
  if (!is_final) {
    focused.reconstruction = form_device_image(echo, options, executor, progress);
  } else if (is_sharper) {
    focused.reconstruction.image = form_device_image(echo, options, executor, progress).image;
  }
  return focused;
}

/// Checks for cancellation, and drops the messages of a second attempt at the same image.
class MutedProgress final : public NestedProgress {
 public:
  using NestedProgress::NestedProgress;

  void report_note(std::string_view /*text*/) override {}
  void report_warning(std::string_view /*text*/) override {}
};

}  // namespace

void require_radar_settings(const std::string& option, const DeviceEcho& echo,
                            const RadarSettings& radar, bool needs_prf) {
  std::vector<std::string> missing;
  if (!radar.start_frequency) missing.push_back(option_reference("start-frequency"));
  if (!radar.frequency_step) missing.push_back(option_reference("frequency-step"));
  if (needs_prf && !radar.prf) missing.push_back(option_reference("prf"));
  if (!missing.empty()) throw UsageError("{} needs {}", option, fmt::join(missing, " and "));
  const double last =
      radar.start_frequency.value_or(0) +
      radar.frequency_step.value_or(0) * static_cast<double>(echo.samples.get_column_count() - 1);
  if (last <= 0) {
    throw UsageError("{}: the last frequency would be {:g} Hz; check {}", option, last,
                     option_reference("frequency-step"));
  }
}

void check_focusing(const DeviceEcho& echo, const FocusOptions& options, const RadarSettings& radar,
                    const MemoryLimit& memory) {
  if (!options.has_corrections()) return;
  if (echo.has_measurement_matrix()) {
    throw UsageError("{}, {}, {} and {} need individual samples, not a measurement matrix's sums",
                     option_reference("velocity"), option_reference("align"),
                     option_reference("autofocus"), option_reference("keystone"));
  }
  memory.require_bytes(estimate_correction_bytes(echo, options), "focusing " + echo.to_string());
  if (options.velocity) require_radar_settings(option_reference("velocity"), echo, radar, true);
  if (options.keystone) require_radar_settings(option_reference("keystone"), echo, radar, false);
  const Index row_samples = echo.measured.count_lines().rows * echo.samples.get_column_count();
  if (echo.range_compressed && (options.velocity || options.align) &&
      echo.measured.count_samples() < row_samples) {
    throw UsageError("{} and {} shift range profiles, so the gaps must be whole bursts",
                     option_reference("velocity"), option_reference("align"));
  }
}

VelocityCorrection remove_velocity(Echo& echo, const FocusOptions& focus,
                                   const RadarSettings& radar) {
  const PulseTrain train{radar.start_frequency.value_or(0), radar.frequency_step.value_or(0),
                         radar.prf.value_or(0), !echo.range_compressed};
  const std::optional known_speed = focus.velocity.value_or(VelocityOption{}).known_speed;
  Echo compensated = echo.clone();
  double speed = 0;
  apply_in_frequency_domain(compensated.samples, echo.range_compressed,
                            [&](ComplexMatrix& samples) {
                              speed = known_speed ? *known_speed : search_velocity(samples, train);
                              compensate_velocity(samples, train, speed);
                            });
  if (is_blurred_by_velocity(echo, compensated, focus)) return {speed, false};
  echo = std::move(compensated);
  return {speed, true};
}

FocusedImage form_focused_image(DeviceEcho& echo, const FocusOptions& focus,
                                const RadarSettings& radar, const ImagingOptions& options,
                                runtime::StageExecutor& executor, Progress& progress) {
  // Sidelobes of the gaps can explain a smaller gain in the zero-filled image's entropy.
  constexpr double min_certain_gain = 0.3;
  if (!focus.align && !focus.autofocus) {
    return form_keystoned_image(echo, focus, radar, options, executor, progress);
  }
  const bool uses_joint = refocuses_jointly(echo, focus, options);
  auto [corrections, corrected] = correct_bursts(echo, focus, radar, uses_joint, progress);
  const bool is_doubtful =
      uses_joint && corrections.entropy_after > corrections.entropy_before - min_certain_gain;
  std::optional<DeviceEcho> original;
  if (corrected) original = std::exchange(echo, std::move(*corrected));
  if (!is_doubtful) original.reset();

  FocusedImage focused = form_keystoned_image(echo, focus, radar, options, executor, progress);
  if (original) {
    MutedProgress muted(progress);
    FocusedImage plain = form_keystoned_image(*original, focus, radar, options, executor, muted);
    if (measure_image(focused.reconstruction.image).entropy >
        measure_image(plain.reconstruction.image).entropy - min_entropy_gain) {
      focused = std::move(plain);
      echo = std::move(*original);
      corrections = make_null_corrections(echo, focus, corrections.entropy_before);
    }
  }
  corrections.applied.merge(focused.corrections.applied);
  focused.corrections = std::move(corrections);
  return focused;
}

double estimate_cpu_seconds(const DeviceEcho& echo, const FocusOptions& focus,
                            const ImagingOptions& options) {
  double seconds = estimate_imaging_seconds(echo, options);
  if (refocuses_jointly(echo, focus, options)) seconds += estimate_joint_seconds(echo, {});
  if (focus.keystone && requests_sparse_image(options)) {
    seconds += auto_method.estimate_cpu_seconds(echo, make_gap_filling_options(options));
  }
  return seconds;
}

double fit_to_memory(const DeviceEcho& echo, const FocusOptions& focus, ImagingOptions& options,
                     const MemoryLimit& memory) {
  double bytes = fit_to_memory(echo, options, memory);
  if (!focus.has_corrections()) return bytes;
  const bool needs_joint = focus.keystone || focus.align || focus.autofocus;
  if (needs_joint && requests_sparse_image(options) && echo.has_gaps()) {
    // Autofocus runs one joint solve, and the keystone transform runs the method "auto".
    ImagingOptions filling = make_gap_filling_options(options);
    if (!focus.keystone) filling.joint.strength = JointModel{}.strength;
    bytes = std::max(bytes, auto_method.fit_to_memory(echo, filling, memory));
    options.validates_concurrently &= filling.validates_concurrently;
  }
  // The other version of the echo, and its image, stay in memory while one is imaged.
  if (needs_joint) bytes += 2.0 * sizeof(Sample) * static_cast<double>(echo.count_cells());
  return std::max(bytes, estimate_correction_bytes(echo, focus));
}

}  // namespace tessar::sar
