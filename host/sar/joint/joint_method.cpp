// Forms images with the joint solver.
#include "sar/joint/joint_method.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/error.hpp"
#include "core/stopwatch.hpp"
#include "sar/fft/fft_method.hpp"
#include "sar/method/imaging_device.hpp"
#include "sar/metrics/metrics.hpp"

namespace tessar::sar {
namespace {

/// Returns the name of a joint option that is set, or null. Throws if it conflicts with oversample.
const char* find_joint_option(const ImagingOptions& options) {
  const auto& [strength, segments, texture] = options.joint;
  if (options.oversample && (segments || texture)) {
    throw UsageError("{} models one scene of points; omit {} and {}",
                     option_reference("oversample"), option_reference("segments"),
                     option_reference("texture"));
  }
  return strength ? "strength" : segments ? "segments" : texture ? "texture" : nullptr;
}

/// Returns whether the joint solver has gaps, a matrix or a finer grid to solve for. Throws a
/// UsageError if it does not accept `echo`, or if that has too few bursts for the segments.
bool check_joint_problem(const DeviceEcho& echo, const ImagingOptions& options) {
  check_sample_basis(echo, "joint");
  if (const int segments = options.joint.segments.value_or(1);
      segments > compute_max_segments(echo)) {
    throw UsageError("{}: {} bursts allow at most {}",
                     option_reference("segments", std::to_string(segments)),
                     compute_oversampled_shape(echo, 1).rows, compute_max_segments(echo));
  }
  return options.oversample || echo.has_gaps() || echo.has_measurement_matrix();
}

/// Forms the image with the joint solver. Unless the strength is set, it cross-validates models.
Reconstruction run_joint_method(const DeviceEcho& echo, const ImagingOptions& options,
                                runtime::StageExecutor& executor, Progress& progress) {
  check_joint_problem(echo, options);
  return solve_in_sample_basis(echo, options, executor, progress, [&](const DeviceEcho& resident) {
    const ScaledEcho scaled(resident);
    if (options.joint.strength) {
      return form_joint_image(scaled, make_joint_model(options), progress);
    }
    const ModelSearch search(scaled, options, executor, progress);
    const auto [model, score] = search.select_best_candidate(progress);
    Reconstruction result = form_joint_image(scaled, model, progress);
    record_validation_errors(result, score, search.get_gap_map(), false);
    report_candidates(result.report, search);
    return result;
  });
}

/// Returns the bytes of one fold of the largest model that the search of `options` validates.
double estimate_candidate_bytes(const DeviceEcho& echo, const ImagingOptions& options) {
  JointModel model = make_joint_model(options);
  // All segment counts above 1 need about the same memory, and more than 1 does.
  model.segments = options.joint.segments.value_or(std::min(3, compute_max_segments(echo)));
  const double bytes = estimate_joint_bytes(echo, model);
  const bool is_free = !options.oversample && !options.joint.texture && !options.joint.segments;
  if (!is_free || !tries_isolated_texture(echo, GapMap(echo.measured))) return bytes;
  return std::max(bytes, estimate_joint_bytes(echo, {.texture = Texture::isolated}));
}

/// Disables concurrent validation in `options` unless it fits in `memory`. Returns the bytes of
/// host memory that the method then needs, which may still exceed the limit.
double limit_joint_concurrency(const DeviceEcho& echo, ImagingOptions& options,
                               const MemoryLimit& memory) {
  const JointModel model = make_joint_model(options);
  const Shape shape = compute_oversampled_shape(echo, 1);
  // The echo, its masks and its image take 20 bytes per sample.
  double bytes = 20 * static_cast<double>(shape.count_cells());
  if (echo.has_measurement_matrix()) bytes += estimate_separable_bytes(echo);
  if (options.oversample) {
    bytes += 8 * static_cast<double>(make_joint_grid(echo, model).shape.count_cells());
  }
  const int fold_count = options.joint.strength ? 1 : EchoValidator::count_folds(shape);
  const double candidate_bytes = options.joint.strength
                                     ? estimate_joint_bytes(echo, model)
                                     : estimate_candidate_bytes(echo, options) * fold_count;
  const double concurrent_bytes =
      bytes + candidate_bytes * (fold_count > 1 ? max_concurrent_candidates : 1);
  options.validates_concurrently &= concurrent_bytes <= memory.get_free_bytes();
  return options.validates_concurrently ? concurrent_bytes : bytes + candidate_bytes;
}

/// Returns the bytes for joint reconstruction, with `options` reduced to fit `memory`, or throws.
double fit_joint_to_memory(const DeviceEcho& echo, ImagingOptions& options,
                           const MemoryLimit& memory) {
  if (!check_joint_problem(echo, options)) {
    return fft_method.fit_to_memory(echo, options, memory);
  }
  const double bytes = limit_joint_concurrency(echo, options, memory);
  memory.require_bytes(bytes, "joint reconstruction of " + echo.to_string());
  return bytes;
}

/// Returns the approximate time of the joint method on the CPU's threads.
double estimate_joint_method_seconds(const DeviceEcho& echo, const ImagingOptions& options) {
  if (!options.oversample && !echo.has_gaps() && !echo.has_measurement_matrix()) return 0;
  const JointModel model = make_joint_model(options);
  const double solve_seconds = estimate_joint_seconds(echo, model);
  if (options.joint.strength) return solve_seconds;
  // Most models have several segments, which double the cells of a step.
  const double model_count = options.oversample ? 1 : 1.6 * typical_candidate_count;
  const Shape shape = compute_oversampled_shape(echo, 1);
  // The models of a large echo are ranked on a part, which takes about two solves in all.
  const bool uses_part = !options.oversample && shape.count_cells() >= 2 * min_ranking_cell_count;
  return solve_seconds * (1 + (uses_part ? 2 : model_count * EchoValidator::count_folds(shape)));
}

/// Returns the sparse image of the solver's `estimate`, in the echo's units.
DeviceSamples form_sparse_image(const ScaledEcho& echo, const DeviceSamples& estimate) {
  DeviceSamples image = compute_fourier_image(estimate, echo.get_echo().get_transformed_axes());
  // The transforms leave rounding errors in the cells that the solver set to zero.
  scale_matrix(image, 1 / echo.get_scale(), std::pow(2e-6 * find_peak_magnitude(image), 2));
  return image;
}

}  // namespace

constexpr ImagingMethod joint_method{
    .name = "joint",
    .help = "fills the gaps from one model of the whole scene",
    .chart_colour = 3,
    .reconstructs = true,
    .find_own_option = find_joint_option,
    .has_free_parameters = [](const ImagingOptions& options) { return !options.joint.strength; },
    .fit_to_memory = fit_joint_to_memory,
    .estimate_cpu_seconds = estimate_joint_method_seconds,
    .form_image = run_joint_method,
    .get_stage_factories = get_joint_stage_factories};

void check_sample_basis(const DeviceEcho& echo, std::string_view method) {
  if (!echo.has_measurement_matrix() || can_orthonormalize(echo)) return;
  throw UsageError(
      "with a measurement matrix, {} needs gaps that are whole rows or columns, and a {} of "
      "frequencies; use auto or omp",
      option_reference("method", method), option_reference("range-matrix"));
}

Reconstruction solve_in_sample_basis(
    const DeviceEcho& echo, const ImagingOptions& options, runtime::StageExecutor& executor,
    Progress& progress, const std::function<Reconstruction(const DeviceEcho&)>& form_image) {
  const auto has_unknowns = [&](const DeviceEcho& checked) {
    return options.oversample || checked.has_gaps();
  };
  if (!echo.has_measurement_matrix()) {
    return has_unknowns(echo) ? form_image(echo) : form_zero_filled_image(echo);
  }
  const DeviceEcho orthonormal = orthonormalize_echo(echo);
  if (!has_unknowns(orthonormal) || orthonormal.has_only_zeros()) {
    return form_zero_filled_image(echo);
  }
  runtime::DeviceSelector& devices = executor.get_devices();
  const runtime::DeviceChoice choice = choose_imaging_device(
      orthonormal, options, estimate_joint_method_seconds(orthonormal, options), devices);
  Reconstruction result = devices.run_on_device(choice, progress, [&](Device& device) {
    Reconstruction formed =
        form_image(orthonormal.share_with(device.get_sar_kernels().get_accelerator()));
    formed.image = std::move(formed.image).move_to(nullptr);
    return formed;
  });
  if (result.kind == ImageKind::completed && result.held_out_error &&
      !has_incoherent_matrices(orthonormal)) {
    result.unknown_error_reason =
        "the measurement matrix is not random, so its rows do not resemble what it omits";
  }
  return result;
}

DeviceSamples form_completed_image(const ScaledEcho& echo, DeviceSamples estimate, double scale,
                                   const GapGains& gains) {
  const SampleBasis& basis = echo.get_basis();
  DeviceSamples completed =
      complete_samples(echo.get_echo(), echo.get_mask_view(),
                       basis.compute_coefficients(std::move(estimate)), scale, gains);
  return compute_fourier_image(basis.compute_samples(std::move(completed)),
                               echo.get_echo().get_transformed_axes());
}

Reconstruction form_joint_image(const ScaledEcho& echo, const JointModel& model, Progress& progress,
                                const GapGains& gains, const DeviceSamples& baseline) {
  const Stopwatch stopwatch;
  JointSolution solution = solve_joint(echo, model, progress, baseline);
  if (SarAccelerator* const gpu = solution.estimate.get_gpu(); gpu != nullptr) {
    gpu->wait_until_idle();
  }
  Reconstruction result{{}, "joint", ImageKind::sparse, "sparse joint image"};
  result.parameter_summary =
      "method joint with " + option_reference("strength", fmt::to_string(model.strength));
  result.solver_seconds = stopwatch.get_seconds();
  result.report = serialize_model(model);
  result.report["steps"] = solution.step_count;
  if (model.oversample > 0) {
    result.image = form_sparse_image(echo, solution.estimate);
    return result;
  }
  result.image =
      form_completed_image(echo, std::move(solution.estimate), 1 / echo.get_scale(), gains);
  result.kind = ImageKind::completed;
  result.caption = "joint reconstruction";
  result.parameter_summary +=
      fmt::format(" {} {}", option_reference("segments", std::to_string(model.segments)),
                  option_reference("texture", get_texture_name(model.texture)));
  return result;
}

Json serialize_model(const JointModel& model) {
  if (model.oversample > 0) return {{"strength", model.strength}};
  return {{"strength", model.strength},
          {"segments", model.segments},
          {"texture", get_texture_name(model.texture)}};
}

void report_candidates(Json& report, const ModelSearch& search) {
  for (const auto& [model, score] : search.get_candidates()) {
    report["trials"].emplace_back(serialize_model(
        search.transfer_model(model)))["withheld_error_db"] = to_decibels(score.error);
  }
}

}  // namespace tessar::sar
