// Chooses among the joint solver, points, OMP and the zero-filled transform.
#include "sar/imaging/imaging.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "core/nested_progress.hpp"
#include "sar/fft/fft_method.hpp"
#include "sar/imaging/points_method.hpp"
#include "sar/joint/joint_method.hpp"
#include "sar/metrics/metrics.hpp"
#include "sar/omp/separable_omp.hpp"

namespace tessar::sar {
namespace {

/// Returns whether the joint solver has gaps, a matrix or a finer grid to solve for. With a matrix,
/// it leaves the finer grid to OMP.
bool can_use_joint(const DeviceEcho& echo, const ImagingOptions& options) {
  if (echo.has_measurement_matrix()) return !options.oversample && can_orthonormalize(echo);
  return options.oversample || echo.has_gaps();
}

/// Returns whether OMP predicts the first fold clearly better than the joint solver's best model.
bool is_omp_better(const ModelSearch& search, runtime::StageExecutor& executor,
                   Progress& progress) {
  // One fold is a small sample, so a narrow lead may be chance.
  constexpr double required_ratio = 0.7;
  const EchoValidator& validator = search.get_validator().get_validator();
  const DeviceEcho training = validator.make_training_echo(validator.get_folds().front());
  if (training.has_only_zeros()) return false;
  NestedProgress nested(progress);
  const double loss = validator.compute_first_fold_loss(
      compute_fourier_samples(complete_by_omp(training, executor, nested).reconstruction.image,
                              training.get_transformed_axes()));
  return loss < required_ratio * search.get_candidates().front().score.first_fold_loss;
}

/// Returns the best of `candidates` that clearly beats the joint solver's best model, or null.
const PointCandidate* select_point_candidate(const ModelSearch& search,
                                             std::span<const PointCandidate> candidates) {
  // The points were detected with the held-out samples, which flatters them slightly.
  constexpr double required_ratio = 0.8;
  constexpr double required_residual_ratio = 0.9;
  const double joint_loss = search.get_candidates().front().score.loss;
  const DeviceEcho& echo = search.get_echo().get_echo();
  const bool has_hard_gaps = search.get_gap_map().has_hard_gaps();
  const bool is_structured =
      has_hard_gaps || !echo.measured.is_separable() || echo.has_measurement_matrix();
  const PointCandidate* best = nullptr;
  for (const PointCandidate& candidate : candidates) {
    if (!candidate.score.beats_zeros() || (has_hard_gaps && !candidate.generalizes)) continue;
    // Points that leave only noise need no margin. The joint solver may be as close to the noise
    // on held-out samples, but its error grows in structured gaps.
    const bool is_complete = !candidate.residual_model && candidate.generalizes &&
                             candidate.fit.stop == PointStop::noise_level;
    const double joint_ratio = is_structured && is_complete ? 1 : required_ratio;
    const double max_loss =
        best != nullptr ? required_residual_ratio * best->score.loss : joint_ratio * joint_loss;
    if (candidate.score.loss < max_loss) best = &candidate;
  }
  return best;
}

/// Adds each candidate's parameters and held-out error to `report["point_trials"]`.
void report_point_candidates(Json& report, const ModelSearch& search,
                             std::span<const PointCandidate> candidates) {
  for (const PointCandidate& candidate : candidates) {
    const std::optional<JointModel>& model = candidate.residual_model;
    Json entry = model ? serialize_model(search.transfer_model(*model)) : Json::object();
    entry["point_count"] = candidate.fit.points.size();
    entry["point_residual_db"] = to_decibels(candidate.fit.relative_residual);
    entry["withheld_error_db"] = to_decibels(candidate.score.error);
    report["point_trials"].push_back(std::move(entry));
  }
}

/// Fills the gaps with the best joint model's predictions, wherever those clearly beat zeros.
Reconstruction complete_by_best_joint_model(const ModelSearch& search, Progress& progress) {
  const auto [model, score] = search.select_best_candidate(progress);
  Reconstruction result = score.beats_zeros()
                              ? form_joint_image(search.get_echo(), model, progress,
                                                 {&search.get_gap_map(), score.safe_gains})
                              : Reconstruction{search.get_echo().compute_zero_filled_image()};
  record_validation_errors(result, score, search.get_gap_map(), true);
  return result;
}

/// Fills the gaps with the best method's predictions, wherever those clearly beat zeros. `echo` is
/// as `ScaledEcho` requires.
Reconstruction complete_by_best_method(const DeviceEcho& echo, const ImagingOptions& options,
                                       bool on_grid, runtime::StageExecutor& executor,
                                       Progress& progress) {
  const ScaledEcho scaled(echo);
  const ModelSearch search(scaled, options, executor, progress);
  const bool is_small = EchoValidator::count_folds(echo.samples.get_shape()) > 1;
  const bool allows_many_points = tries_many_points(echo, search.get_gap_map());
  const std::vector<PointCandidate> point_candidates = search_point_models(
      search.get_validator(), search.get_candidates().front(), allows_many_points, progress);
  // Validating OMP takes as long as all joint models together, and on a large echo it has won only
  // where the scatterers lie on the grid.
  const bool omp_competes = !echo.has_measurement_matrix() && (on_grid || is_small);
  const auto form_best_image = [&]() -> Reconstruction {
    if (const PointCandidate* points = select_point_candidate(search, point_candidates)) {
      const GapGains gains{&search.get_gap_map(), points->score.safe_gains};
      if (auto image = form_point_image(search, *points, gains, progress)) {
        record_validation_errors(*image, points->score, search.get_gap_map(), true);
        return std::move(*image);
      }
    }
    if (omp_competes && is_omp_better(search, executor, progress)) {
      return complete_by_omp(echo, executor, progress).reconstruction;
    }
    return complete_by_best_joint_model(search, progress);
  };
  Reconstruction result = form_best_image();
  report_candidates(result.report, search);
  report_point_candidates(result.report, search, point_candidates);
  return result;
}

/// Forms a sparse image from points if they leave only noise, or else by the joint solver or OMP.
Reconstruction form_oversampled_image(const DeviceEcho& echo, const ImagingOptions& options,
                                      runtime::StageExecutor& executor, Progress& progress) {
  constexpr int max_point_count = 200;
  const PointFit fit = fit_echo_points(
      echo, {.max_point_count = std::min(max_point_count, compute_max_point_count(echo))},
      progress);
  if (fit.stop == PointStop::noise_level && !fit.points.empty()) {
    return form_sparse_point_image(echo, fit, options.oversample.value_or(1));
  }
  return (can_use_joint(echo, options) ? joint_method : omp_method)
      .form_image(echo, options, executor, progress);
}

/// Implements the method "auto": forms the image with the joint solver, points, OMP or a plain FFT.
Reconstruction form_auto_image(const DeviceEcho& echo, const ImagingOptions& options,
                               runtime::StageExecutor& executor, Progress& progress) {
  if (options.oversample) return form_oversampled_image(echo, options, executor, progress);
  if (!echo.has_measurement_matrix() && !echo.has_gaps()) return form_zero_filled_image(echo);
  if (!can_use_joint(echo, options)) {
    return complete_by_omp(echo, executor, progress).reconstruction;
  }
  const bool on_grid = is_scene_on_grid(echo, executor.get_devices());
  if (on_grid) {
    OmpCompletion completion = complete_by_omp(echo, executor, progress);
    if (completion.is_exact) return std::move(completion.reconstruction);
  }
  return solve_in_sample_basis(echo, options, executor, progress, [&](const DeviceEcho& resident) {
    return complete_by_best_method(resident, options, on_grid, executor, progress);
  });
}

/// Returns the bytes that the method "auto" needs. Throws a MemoryError if they exceed `memory`.
double fit_auto_to_memory(const DeviceEcho& echo, ImagingOptions& options,
                          const MemoryLimit& memory) {
  // OMP may run whichever method wins, so memory is reserved for its factorizations.
  const bool fills_gaps = echo.has_measurement_matrix() || echo.has_gaps();
  const MemoryLimit remaining =
      memory.subtract_bytes(fills_gaps ? estimate_omp_solver_bytes(echo) : 0);
  const ImagingMethod& method = can_use_joint(echo, options) ? joint_method : omp_method;
  if (!fills_gaps && !options.oversample) return method.fit_to_memory(echo, options, remaining);
  // The points are fitted between the other solves. The larger need is checked first, so that an
  // error names enough for both.
  const double point_bytes = estimate_point_validation_bytes(
      echo, options.oversample || tries_many_points(echo, GapMap(echo.measured)));
  ImagingOptions serial_options = options;
  serial_options.validates_concurrently = false;
  if (point_bytes > method.fit_to_memory(echo, serial_options, MemoryLimit(HUGE_VAL))) {
    remaining.require_bytes(point_bytes, "imaging " + echo.to_string());
  }
  return std::max(point_bytes, method.fit_to_memory(echo, options, remaining));
}

/// Returns the approximate time of the method "auto" on the CPU's threads.
double estimate_auto_seconds(const DeviceEcho& echo, const ImagingOptions& options) {
  if (!can_use_joint(echo, options)) {
    return echo.has_measurement_matrix() ? omp_method.estimate_cpu_seconds(echo, options) : 0;
  }
  // On a small echo, validating OMP and points takes as long as all joint models together.
  const bool is_small =
      !options.oversample && EchoValidator::count_folds(echo.samples.get_shape()) > 1;
  return (is_small ? 2 : 1) * joint_method.estimate_cpu_seconds(echo, options);
}

}  // namespace

constexpr ImagingMethod auto_method{
    .name = "auto",
    .help = "the method that best predicts held-out samples",
    .reconstructs = true,
    .has_free_parameters = [](const ImagingOptions&) { return true; },
    .fit_to_memory = fit_auto_to_memory,
    .estimate_cpu_seconds = estimate_auto_seconds,
    .form_image = form_auto_image};

}  // namespace tessar::sar
