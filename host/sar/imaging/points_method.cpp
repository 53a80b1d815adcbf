// Forms images from point scatterers with continuous positions.
#include "sar/imaging/points_method.hpp"

#include <algorithm>
#include <utility>

#include "core/stopwatch.hpp"
#include "sar/fft/fft_method.hpp"
#include "sar/points/fourier_points.hpp"

namespace tessar::sar {
namespace {

/// Sets the method, the caption, the summary and the report entry of an image of `fit`.
void describe_point_image(Reconstruction& result, const PointFit& fit) {
  const std::size_t count = fit.points.size();
  result.method = points_method.name;
  result.caption = fmt::format("{} fitted point{}", count, count == 1 ? "" : "s");
  result.parameter_summary = "method points, with " + result.caption;
  result.report["point_count"] = count;
}

/// Returns the image of `echo` with the predictions of `fit` in its gaps.
Reconstruction complete_by_points(const ScaledEcho& echo, const PointFit& fit,
                                  const GapGains& gains) {
  DeviceSamples estimate = synthesize_echo_points(echo.get_echo(), fit);
  Reconstruction result{.image = form_completed_image(echo, std::move(estimate), 1, gains),
                        .kind = ImageKind::completed};
  describe_point_image(result, fit);
  return result;
}

PointFit fit_all_points(const DeviceEcho& echo, Progress& progress) {
  return fit_echo_points(echo, {.max_point_count = compute_max_point_count(echo)}, progress);
}

/// Returns the fit of the complete echo of `search` that corresponds to `part_fit`, or nothing if
/// its residual is so much higher that the part's score does not describe it.
std::optional<PointFit> fit_complete_echo(const ModelSearch& search, const PointFit& part_fit,
                                          Progress& progress) {
  constexpr double max_residual_ratio = 1.25;
  constexpr double rounding_level = 1e-9;
  const double max_residual = max_residual_ratio * part_fit.relative_residual + rounding_level;
  // All samples resolve more points than the part does.
  const int point_count =
      (part_fit.stop == PointStop::noise_level ? 2 : 1) * static_cast<int>(part_fit.points.size());
  const ScaledEcho& echo = search.get_echo();
  PointFit fit = fit_echo_points(echo.get_echo(), {.max_point_count = point_count}, progress);
  if (fit.relative_residual > max_residual && search.get_gap_map().has_hard_gaps()) {
    fit =
        fit_from_joint_estimate(echo, search.transfer_model(search.get_candidates().front().model),
                                static_cast<int>(part_fit.points.size()), progress);
  }
  if (fit.relative_residual > max_residual) return std::nullopt;
  return fit;
}

/// Fills the gaps of `echo` with points, and validates them on a part of it.
Reconstruction complete_by_all_points(const DeviceEcho& echo, Progress& progress) {
  const ScaledEcho scaled(echo);
  const GapMap gap_map(echo.measured);
  const Stopwatch stopwatch;
  const PointFit fit = fit_all_points(echo, progress);
  Reconstruction result = complete_by_points(scaled, fit, {});
  result.solver_seconds = stopwatch.get_seconds();
  const JointValidator validator(select_ranking_part(echo, gap_map, false));
  const bool is_part = validator.get_echo().count_cells() < echo.count_cells();
  const ValidationScore score = validate_points(
      validator, is_part ? fit_all_points(validator.get_echo(), progress) : fit, progress);
  record_validation_errors(result, score, gap_map, false);
  return result;
}

Reconstruction run_points_method(const DeviceEcho& echo, const ImagingOptions& options,
                                 runtime::StageExecutor& executor, Progress& progress) {
  progress.begin_stage("imaging");
  if (options.oversample) {
    return form_sparse_point_image(echo, fit_all_points(echo, progress), *options.oversample);
  }
  return solve_in_sample_basis(echo, options, executor, progress, [&](const DeviceEcho& resident) {
    return complete_by_all_points(resident, progress);
  });
}

double fit_points_to_memory(const DeviceEcho& echo, ImagingOptions& options,
                            const MemoryLimit& memory) {
  if (!options.oversample) check_sample_basis(echo, "points");
  const double bytes = estimate_separable_bytes(echo, options.oversample.value_or(1)) +
                       estimate_point_validation_bytes(echo, true);
  memory.require_bytes(bytes, "fitting points to " + echo.to_string());
  return bytes;
}

}  // namespace

constexpr ImagingMethod points_method{
    .name = "points",
    .help = "fills the gaps from point scatterers with continuous positions",
    .chart_colour = 4,
    .reconstructs = true,
    .has_free_parameters = [](const ImagingOptions&) { return true; },
    .fit_to_memory = fit_points_to_memory,
    // A fit of a hundred points takes about as long as one joint solve.
    .estimate_cpu_seconds = [](const DeviceEcho& echo,
                               const ImagingOptions&) { return estimate_joint_seconds(echo, {}); },
    .form_image = run_points_method};

std::optional<Reconstruction> form_point_image(const ModelSearch& search,
                                               const PointCandidate& candidate,
                                               const GapGains& gains, Progress& progress) {
  const Stopwatch stopwatch;
  const ScaledEcho& echo = search.get_echo();
  const std::optional<PointFit> complete_fit =
      search.uses_part() ? fit_complete_echo(search, candidate.fit, progress) : candidate.fit;
  if (!complete_fit) return std::nullopt;
  const PointFit& fit = *complete_fit;
  Reconstruction result;
  if (candidate.residual_model) {
    result = form_joint_image(echo, search.transfer_model(*candidate.residual_model), progress,
                              gains, synthesize_echo_points(echo.get_echo(), fit));
    const std::string joint_summary = result.parameter_summary;
    describe_point_image(result, fit);
    result.parameter_summary += ", and on their residual " + joint_summary;
  } else {
    result = complete_by_points(echo, fit, gains);
  }
  result.solver_seconds = stopwatch.get_seconds();
  return result;
}

Reconstruction form_sparse_point_image(const DeviceEcho& echo, const PointFit& fit,
                                       int oversample) {
  Reconstruction result{.image = render_fourier_points(fit, echo, oversample),
                        .kind = ImageKind::sparse};
  describe_point_image(result, fit);
  return result;
}

}  // namespace tessar::sar
