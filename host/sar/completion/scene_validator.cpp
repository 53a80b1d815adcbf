// Runs one solver for each fold in lockstep, so that one pass scores every strength.
#include "sar/completion/scene_validator.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "sar/metrics/metrics.hpp"
#include "sar/points/geometric_points.hpp"

namespace tessar::sar {
namespace {

/// Returns the options of a fit that ends quickly on a scene that is not a few points.
PointFitOptions make_competing_fit_options() {
  return {.max_point_count = 100, .should_continue = [](const PointFit& fit) {
            constexpr double points_per_halving = 12;
            return fit.relative_residual <
                   std::exp2(1 - static_cast<double>(fit.points.size()) / points_per_halving);
          }};
}

}  // namespace

SceneValidator::SceneValidator(const Echo& echo, const ProjectionProblem& problem,
                               const SceneDomain& domain, int fold_limit, RegularGaps regular_gaps,
                               Device& device, Progress& progress)
    : host_echo_(echo),
      problem_(problem),
      domain_(domain),
      device_(device),
      progress_(progress),
      validator_(echo_, fold_limit, regular_gaps),
      scale_(std::sqrt(static_cast<double>(echo_.measured.count_samples()) / echo_.get_energy())) {
  const std::span flags = echo_.measured.get_rows().get_cells();
  std::vector<int> solver_rows(flags.size(), static_cast<int>(echo_.measured.count_lines().rows));
  for (int pulse = 0; pulse < std::ssize(flags); ++pulse) {
    if (flags[pulse] == 0) continue;
    solver_rows[pulse] = static_cast<int>(measured_pulses_.size());
    measured_pulses_.push_back(pulse);
  }
  measured_rows_ = DeviceMatrix<int>::from_values(gpu_, measured_pulses_);
  solver_rows_ = DeviceMatrix<int>::from_values(gpu_, solver_rows);
}

SceneOperator SceneValidator::make_operator(const SceneLayout& layout, std::span<const int> pulses,
                                            int scene_set_count) {
  // The echo has two copies for each solver, two for each fold's estimates, and a few temporaries.
  const double echo_count = 5 + 4 * static_cast<double>(validator_.get_folds().size());
  const double bytes = echo_count * static_cast<double>(echo_.count_cells()) * sizeof(Sample) +
                       scene_set_count * layout.count_scene_bytes();
  problem_.memory.require_bytes(
      bytes, fmt::format("joint reconstruction on {} x {} x {} pixels, which {} skips,",
                         layout.grid.z.count, layout.grid.y.count, layout.grid.x.count,
                         option_reference("method", "fft")));
  ProjectionProblem problem = problem_;
  problem.memory = problem_.memory.subtract_bytes(bytes);
  // The actual error is at least 10 dB below the accuracy, and only predictions are affected.
  problem.options.accuracy_db = std::max(min_accuracy_db, problem.options.accuracy_db - 10);
  return {problem, domain_, layout, pulses, device_, progress_};
}

DeviceSamples SceneValidator::make_known_samples(const radar::FoldView& fold,
                                                 const DeviceSamples* point_samples) const {
  DeviceSamples known(gpu_, echo_.samples.get_shape());
  map_cells(gpu_, known.get_shape(),
            radar::CopyTrainingSamples{known.get_mutable_view(), echo_.samples.get_view(), fold,
                                       scale_, std::numeric_limits<float>::quiet_NaN()});
  if (point_samples != nullptr) add_scaled_matrix(known, *point_samples, -scale_);
  return gather_rows(known, measured_rows_);
}

double SceneValidator::compute_step_decibels() const {
  return std::max(0.3, std::sqrt(static_cast<double>(echo_.measured.count_samples()) /
                                 static_cast<double>(echo_.count_cells())));
}

SceneCandidate SceneValidator::validate_points() {
  for (const Fold& fold : validator_.get_folds()) {
    Echo training{host_echo_.samples.clone(), host_echo_.measured.clone()};
    apply_mask(training, fold.make_training_mask().to_cells());
    PointFit fit =
        fit_geometric_points(training, problem_, make_competing_fit_options(), progress_);
    point_samples_.push_back(
        DeviceSamples(synthesize_geometric_points(fit, problem_, progress_)).move_to(gpu_));
    if (point_samples_.size() == 1) first_fit_ = std::move(fit);
  }
  DeviceSamples predictions = validator_.gather_predictions(point_samples_);
  const ValidationScore score = validator_.score_predictions(predictions);
  return {{.has_points = true}, score, std::move(predictions)};
}

DeviceSamples SceneValidator::predict_held_out(SceneOperator& scene_operator,
                                               std::span<const SceneSolver> solvers,
                                               bool has_points) {
  std::vector<DeviceSamples> estimates;
  DeviceSamples rows = scene_operator.make_echo();
  for (std::size_t fold = 0; fold < solvers.size(); ++fold) {
    scene_operator.project(solvers[fold].get_scenes(), rows);
    scale_matrix(rows, 1 / scale_);
    estimates.push_back(gather_rows(rows, solver_rows_));
    if (has_points) add_scaled_matrix(estimates.back(), point_samples_[fold]);
  }
  return validator_.gather_predictions(estimates);
}

SceneCandidate SceneValidator::validate_scenes(const SceneModel& model) {
  constexpr int step_db = 3;
  constexpr double required_ratio = 0.99;
  const std::span folds = validator_.get_folds();
  const SceneLayout layout = model.layout.value_or(SceneLayout{});
  // Besides the solvers' scenes, there are this model's best ones and those of the best other.
  SceneOperator scene_operator = make_operator(
      layout, measured_pulses_, SceneSolver::scene_set_count * static_cast<int>(folds.size()) + 3);
  const double squared_norm =
      estimate_squared_norm(scene_operator, make_known_samples({measured_.get_view()}, nullptr));
  std::vector<SceneSolver> solvers;
  solvers.reserve(folds.size());
  for (std::size_t fold = 0; fold < folds.size(); ++fold) {
    solvers.emplace_back(scene_operator,
                         make_known_samples(folds[fold].get_view(),
                                            model.has_points ? &point_samples_[fold] : nullptr),
                         squared_norm, model.texture, compute_step_decibels());
  }
  const double noise_gain = scale_ * scale_ * static_cast<double>(echo_.measured.count_samples()) /
                            std::max(1, layout.segment_count - 1);
  SceneCandidate best{.model = model, .squared_norm = squared_norm};
  CandidateSelector<int> selector(required_ratio);
  for (auto strength = static_cast<int>(min_strength);
       strength <= problem_.options.accuracy_db + 10; strength += step_db) {
    for (SceneSolver& solver : solvers) solver.advance_to(strength);
    DeviceSamples predictions = predict_held_out(scene_operator, solvers, model.has_points);
    const ValidationScore score = validator_.score_predictions(predictions);
    selector.add_candidate(strength, score.loss);
    if (selector.get_best() == strength) {
      best.model.strength = strength;
      best.score = score;
      best.predictions = std::move(predictions);
      best.scenes = clone_scenes(solvers.front().get_scenes());
    }
    // Above the residual's level, a stall may only lie between strong scatterers and weak ones.
    const double threshold = solvers.front().get_peak_power() * std::pow(10, -strength / 10.0);
    const bool is_in_noise =
        score.residual_power == 0 || threshold <= score.residual_power * noise_gain;
    if (is_in_noise && selector.has_stalled()) break;
  }
  return best;
}

SceneSet SceneValidator::solve_scenes(SceneCandidate& candidate, const DeviceSamples* point_samples,
                                      runtime::Json& report) {
  constexpr int settling_step_count = 12;
  const SceneModel& model = candidate.model;
  SceneOperator scene_operator = make_operator(model.layout.value_or(SceneLayout{}),
                                               measured_pulses_, SceneSolver::scene_set_count + 2);
  DeviceSamples known = make_known_samples({measured_.get_view()}, point_samples);
  const double squared_norm = candidate.squared_norm > 0
                                  ? candidate.squared_norm
                                  : estimate_squared_norm(scene_operator, known);
  SceneSolver solver(scene_operator, std::move(known), squared_norm, model.texture,
                     compute_step_decibels());
  if (!candidate.scenes.empty()) solver.restart_from(std::move(candidate.scenes), model.strength);
  solver.advance_to(model.strength);
  solver.run_steps(settling_step_count);
  report["steps"] = solver.get_step_count();
  return clone_scenes(solver.get_scenes());
}

ComplexMatrix SceneValidator::fill_gaps(SceneCandidate candidate, const GapGains& gains,
                                        runtime::Json& report) {
  DeviceSamples estimate;
  if (candidate.model.has_points) {
    PointFitOptions options = make_competing_fit_options();
    options.initial_points = first_fit_.points;
    const PointFit fit = fit_geometric_points(host_echo_, problem_, options, progress_);
    report["point_count"] = fit.points.size();
    estimate = DeviceSamples(synthesize_geometric_points(fit, problem_, progress_)).move_to(gpu_);
  }
  if (const std::optional<SceneLayout> layout = candidate.model.layout) {
    const SceneSet scenes = solve_scenes(candidate, estimate.empty() ? nullptr : &estimate, report);
    std::vector<int> pulses(problem_.geometry.transmitters.size());
    std::ranges::iota(pulses, 0);
    SceneOperator scene_operator = make_operator(*layout, pulses, 1);
    DeviceSamples samples = scene_operator.make_echo();
    scene_operator.project(scenes, samples);
    scale_matrix(samples, 1 / scale_);
    if (!estimate.empty()) add_scaled_matrix(samples, estimate);
    estimate = std::move(samples);
  }
  return complete_samples(echo_, measured_.get_view(), std::move(estimate), 1, gains).to_host();
}

}  // namespace tessar::sar
