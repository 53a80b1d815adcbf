// Fits points to an echo and to its folds, and stops early where they cannot win.
#include "sar/imaging/point_validation.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "core/nested_progress.hpp"
#include "sar/points/fourier_points.hpp"

namespace tessar::sar {
namespace {

/// The number of points that are always tried. They are the strong points of a scene with clutter.
constexpr int initial_point_count = 48;

/// The largest `compute_noise_mismatch` of a fit that generalizes. Scenes of points gave up to 1.7,
/// and measured data that points only approximate gave 3 and more.
constexpr double max_noise_mismatch = 2;

/// Returns the values of `fit` for the samples of `echo`, after its measurement matrices.
DeviceSamples predict_samples(const ScaledEcho& echo, const PointFit& fit) {
  return echo.get_basis().compute_coefficients(synthesize_echo_points(echo.get_echo(), fit));
}

/// Returns, for each fold, the prediction of all samples by `fit` after a refit to that fold.
std::vector<DeviceSamples> predict_folds(const JointValidator& validator, const PointFit& fit,
                                         Progress& progress) {
  const PointFitOptions refit{.point_count = static_cast<int>(fit.points.size()),
                              .initial_points = fit.points};
  std::vector<DeviceSamples> estimates;
  for (const Fold& fold : validator.get_validator().get_folds()) {
    const DeviceEcho training = validator.get_validator().make_training_echo(fold);
    const bool can_fit = !fit.points.empty() && !training.has_only_zeros();
    estimates.push_back(
        predict_samples(validator.get_scaled_echo(),
                        can_fit ? fit_echo_points(training, refit, progress) : PointFit{}));
  }
  return estimates;
}

ValidationScore score_fold_estimates(const EchoValidator& validator,
                                     std::span<const DeviceSamples> estimates) {
  return validator.score_predictions(validator.gather_predictions(estimates));
}

/// Returns the factor, at least 1, by which the held-out `loss` of `fit` on `echo` differs from the
/// noise level that its residual implies.
double compute_noise_mismatch(const DeviceEcho& echo, const PointFit& fit, double loss) {
  // An exact fit leaves rounding errors, which a refit amplifies by any factor.
  constexpr double rounding_level = 1e-9;
  // Each point absorbs the noise of two samples.
  const double absorbed = 2 * static_cast<double>(fit.points.size()) /
                          static_cast<double>(echo.measured.count_samples());
  const double ratio =
      (loss * (1 - absorbed) + rounding_level) / (fit.relative_residual + rounding_level);
  return std::max(ratio, 1 / ratio);
}

/// Adds points to `initial` on the first fold. Returns the fit if it beats `target_loss` there. It
/// gives up once the loss falls too slowly to reach that with the maximum number of points.
std::optional<PointFit> extend_first_fold_fit(const JointValidator& joint_validator,
                                              const PointFit& initial, double target_loss,
                                              Progress& progress) {
  const EchoValidator& validator = joint_validator.get_validator();
  const DeviceEcho training = validator.make_training_echo(validator.get_folds().front());
  if (training.has_only_zeros()) return std::nullopt;
  const int max_count = compute_max_point_count(joint_validator.get_echo());
  const auto compute_loss = [&](const PointFit& fit) {
    return validator.compute_first_fold_loss(
        predict_samples(joint_validator.get_scaled_echo(), fit));
  };
  // The point count and the loss after each round. Without points, the loss is 1.
  std::vector<std::pair<double, double>> rounds{{0, 1}};
  const auto can_reach_target = [&](const PointFit& fit) {
    const auto count = static_cast<double>(fit.points.size());
    const double loss = compute_loss(fit);
    // The slope spans a third of the points, since the loss of a single round is noisy.
    const auto [earlier_count, earlier_loss] =
        *std::ranges::find_if(rounds | std::views::reverse,
                              [&](const auto& round) { return 1.5 * round.first <= count; });
    rounds.emplace_back(count, loss);
    const double slope = (earlier_loss - loss) / std::max(1.0, count - earlier_count);
    // Each point is weaker than those before it, so the slope is taken to fall linearly to zero.
    return loss - std::max(0.0, slope) * (max_count - count) / 2 < target_loss;
  };
  PointFit fit = fit_echo_points(training,
                                 {.max_point_count = max_count,
                                  .initial_points = initial.points,
                                  .should_continue = can_reach_target},
                                 progress);
  if (compute_loss(fit) >= target_loss) return std::nullopt;
  return fit;
}

}  // namespace

int compute_max_point_count(const DeviceEcho& echo) {
  // A point has as many parameters as two samples, and a fold keeps at least half of the samples.
  constexpr Index min_samples_per_point = 6;
  return static_cast<int>(std::clamp<Index>(echo.measured.count_samples() / min_samples_per_point,
                                            1, PointFitOptions{}.max_point_count));
}

bool tries_many_points(const DeviceEcho& echo, const GapMap& gap_map) {
  return echo.has_measurement_matrix() || gap_map.has_hard_gaps() ||
         EchoValidator::count_folds(echo.samples.get_shape()) > 1;
}

double estimate_point_validation_bytes(const DeviceEcho& echo, bool allows_many_points) {
  const Shape shape = compute_oversampled_shape(echo, 1);
  // Besides the echo, each fold keeps its known samples, and those that it predicts or trains on.
  const int matrix_count = 1 + 2 * EchoValidator::count_folds(shape);
  // The fit of a whole echo may have twice the points of its part.
  const int point_count =
      allows_many_points ? compute_max_point_count(echo) : 2 * initial_point_count;
  return estimate_fourier_fit_bytes(echo, point_count) +
         static_cast<double>(matrix_count * shape.count_cells()) * sizeof(Sample);
}

PointFit fit_echo_points(const DeviceEcho& echo, const PointFitOptions& options,
                         Progress& progress) {
  return fit_fourier_points(
      echo.share_with(echo.has_measurement_matrix() ? nullptr : echo.get_gpu()), options, progress);
}

DeviceSamples synthesize_echo_points(const DeviceEcho& echo, const PointFit& fit) {
  return synthesize_fourier_points(fit, compute_oversampled_shape(echo, 1), echo.range_compressed,
                                   echo.get_gpu());
}

PointFit fit_from_joint_estimate(const ScaledEcho& scaled, const JointModel& model, int point_count,
                                 Progress& progress) {
  const DeviceEcho& echo = scaled.get_echo();
  NestedProgress nested(progress);
  DeviceSamples estimate = solve_joint(scaled, model, nested).estimate;
  scale_matrix(estimate, 1 / scaled.get_scale());
  const DeviceEcho completed(std::move(estimate), SamplingMask(echo.samples.get_shape()),
                             echo.range_compressed);
  return fit_echo_points(
      echo,
      {.max_point_count = std::min(2 * point_count, compute_max_point_count(echo)),
       .initial_points =
           fit_echo_points(completed, {.max_point_count = point_count}, progress).points},
      progress);
}

ValidationScore validate_points(const JointValidator& validator, const PointFit& fit,
                                Progress& progress) {
  return score_fold_estimates(validator.get_validator(), predict_folds(validator, fit, progress));
}

std::vector<PointCandidate> search_point_models(const JointValidator& validator,
                                                const JointCandidate& joint,
                                                bool allows_many_points, Progress& progress) {
  const DeviceEcho& echo = validator.get_echo();
  const int max_count = compute_max_point_count(echo);
  PointFit fit = fit_echo_points(
      echo, {.max_point_count = std::min(initial_point_count, max_count)}, progress);
  if (fit.points.empty()) return {};
  if (allows_many_points && fit.stop != PointStop::noise_level && max_count > initial_point_count) {
    if (auto extended =
            extend_first_fold_fit(validator, fit, joint.score.first_fold_loss, progress)) {
      fit = fit_echo_points(
          echo, {.max_point_count = max_count, .initial_points = std::move(extended->points)},
          progress);
    }
  }
  std::vector<DeviceSamples> estimates;
  const auto validate_fit = [&]() -> PointCandidate {
    estimates = predict_folds(validator, fit, progress);
    const ValidationScore score = score_fold_estimates(validator.get_validator(), estimates);
    // A large lead over the joint solver outweighs a moderate mismatch.
    const double tolerance = 4 * score.loss < joint.score.loss ? 2 : 1;
    return {fit, std::nullopt, score,
            compute_noise_mismatch(echo, fit, score.loss) < tolerance * max_noise_mismatch};
  };
  PointCandidate alone = validate_fit();
  const bool has_hard_gaps = validator.get_validator().get_gap_map().has_hard_gaps();
  const bool is_promising =
      alone.score.loss < joint.score.loss || fit.stop == PointStop::noise_level;
  if (has_hard_gaps && is_promising &&
      compute_noise_mismatch(echo, fit, alone.score.loss) >= max_noise_mismatch) {
    PointFit restarted = fit_from_joint_estimate(validator.get_scaled_echo(), joint.model,
                                                 static_cast<int>(fit.points.size()), progress);
    if (restarted.information_criterion < fit.information_criterion) {
      fit = std::move(restarted);
      alone = validate_fit();
    }
  }
  if (has_hard_gaps && !alone.generalizes) return {alone};
  const auto [model, score] = validator.validate_residual_model(joint.model, estimates, progress);
  return {alone, {fit, model, score, alone.generalizes}};
}

}  // namespace tessar::sar
