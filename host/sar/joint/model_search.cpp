// Searches the joint solver's models, on one device or as a stage on all ranks.
#include "sar/joint/model_search.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <utility>

#include "cpu/cpu_backend.hpp"
#include "sar/method/device_tasks.hpp"
#include "sar/validation/echo_part.hpp"

namespace tessar::sar {

TESSAR_SERIALIZABLE(JointModel, strength, segments, texture, oversample)
TESSAR_SERIALIZABLE(ValidationScore, error, safe_gains, safe_error, loss, first_fold_loss,
                    residual_power, gap_error, safe_gap_error)
TESSAR_SERIALIZABLE(JointCandidate, model, score)

namespace {

constexpr const char* validation_stage_kind = "trials";

double get_loss(const JointCandidate& candidate) { return candidate.score.loss; }

/// Returns the models to validate after `validated`. The first round varies the segment count,
/// which matters most. Later rounds try the best model's neighbours, until none is new.
std::vector<JointModel> list_next_models(const JointCandidates& validated,
                                         const JointOptions& options, int max_segments,
                                         bool tries_isolated) {
  std::vector<JointModel> models;
  const auto add_model = [&](int segments, Texture texture) {
    const JointModel model{.segments = options.segments.value_or(segments),
                           .texture = options.texture.value_or(texture)};
    const auto is_same = [&](const JointModel& other) {
      return other.segments == model.segments && other.texture == model.texture;
    };
    if (model.segments <= max_segments && std::ranges::none_of(models, is_same) &&
        std::ranges::none_of(validated, is_same, &JointCandidate::model)) {
      models.push_back(model);
    }
  };
  if (validated.empty()) {
    for (const int segments : {6, 3, 1}) add_model(segments, Texture::mixed);
    return models;
  }
  const JointModel best = std::ranges::min(validated, {}, get_loss).model;
  if (best.segments >= 6) add_model(2 * best.segments, best.texture);
  for (const Texture texture : {Texture::points, Texture::clutter}) {
    add_model(best.segments, texture);
  }
  if (tries_isolated && !options.segments) add_model(1, Texture::isolated);
  return models;
}

/// Returns the model of `target` with the segment length of `model`, a model of `source`, and with
/// its threshold at the same level above the noise. One of the echoes is a part of the other.
JointModel convert_model(const JointModel& model, const ScaledEcho& source,
                         const ScaledEcho& target) {
  JointModel converted = model;
  if (model.segments > 1) {
    converted.segments = static_cast<int>(
        std::max<Index>(2, model.segments * target.get_echo().samples.get_row_count() /
                               source.get_echo().samples.get_row_count()));
  }
  const double shift = target.compute_noise_strength(converted, std::pow(target.get_scale(), 2)) -
                       source.compute_noise_strength(model, std::pow(source.get_scale(), 2));
  converted.strength = std::clamp(std::round(model.strength + shift), min_strength, max_strength);
  return converted;
}

/// Prepares one rank to validate models of the echo in `config`.
runtime::OpenedStage open_validation_stage(const Payload& config,
                                           const runtime::WorkerContext& context) {
  const auto echo = std::make_shared<const DeviceEcho>(deserialize_as<Echo>(config.at(0)));
  return open_solve_workers(
      context, deserialize_as<StageLoad>(config.at(1)),
      [echo](const Payload& input, runtime::StageExecutor& executor, Progress& progress) {
        const std::array model{deserialize_as<JointModel>(input.at(0))};
        const JointValidator validator(echo->share_with(
            executor.get_devices().get_default_device().get_sar_kernels().get_accelerator()));
        return Payload{serialize_values(validator.validate_models(model, false, progress).front())};
      });
}

/// Validates `models` as a stage with one task per model.
JointCandidates run_validation_stage(const DeviceEcho& echo, std::span<const JointModel> models,
                                     runtime::StageExecutor& executor, Progress& progress) {
  const int fold_count = EchoValidator::count_folds(echo.samples.get_shape());
  JointCandidates candidates(models.size());
  runtime::Stage stage{
      validation_stage_kind, {serialize_values(echo.copy_to_host())}, open_validation_stage};
  stage.key = compute_hash(stage.serialized_config);
  StageLoad load{.max_concurrent_tasks = static_cast<double>(models.size())};
  for (const JointModel& model : models) {
    stage.key = compute_hash(serialize_values(model), stage.key);
    stage.tasks.push_back({static_cast<double>(make_joint_grid(echo, model).count_scene_cells())});
    load.core_seconds +=
        fold_count * estimate_joint_seconds(echo, model) * cpu::estimate_radar_speedup();
    load.task_bytes = std::max(load.task_bytes, fold_count * estimate_joint_bytes(echo, model));
  }
  stage.serialized_config.push_back(serialize_values(load));
  stage.progress_fraction = load.max_concurrent_tasks / typical_candidate_count;
  stage.make_input = [&](Index task) { return Payload{serialize_values(models[task])}; };
  stage.merge = [&](Index task, const Payload& result) {
    deserialize_into(result.at(0), candidates[task]);
  };
  executor.run_stage(stage, progress);
  return candidates;
}

}  // namespace

bool tries_isolated_texture(const DeviceEcho& echo, const GapMap& gap_map) {
  // In a small echo, even a short gap is a large part of an axis, and the finer grid costs little.
  constexpr Index max_small_cell_count = 1 << 12;
  return gap_map.has_hard_gaps() || echo.count_cells() <= max_small_cell_count;
}

DeviceEcho select_ranking_part(const DeviceEcho& echo, const GapMap& gap_map, bool keeps_bursts) {
  constexpr Index max_size_ratio = 16;
  return select_validation_part(
      echo, gap_map, std::max(min_ranking_cell_count, echo.count_cells() / max_size_ratio),
      keeps_bursts);
}

JointValidator::JointValidator(DeviceEcho echo)
    : echo_(std::move(echo)), scaled_(echo_), validator_(echo_), folds_(make_folds()) {}

std::vector<JointFold> JointValidator::make_folds() const {
  std::vector<JointFold> folds;
  for (const Fold& fold : validator_.get_folds()) {
    folds.push_back({scaled_.make_known_samples(fold.get_view()),
                     fold.get_validation_indices().share_with(echo_.get_gpu())});
  }
  return folds;
}

JointCandidate JointValidator::validate_residual_model(const JointModel& model,
                                                       std::span<const DeviceSamples> baselines,
                                                       Progress& progress) const {
  std::vector<JointFold> folds = make_folds();
  for (std::size_t i = 0; i < folds.size(); ++i) {
    add_scaled_matrix(folds[i].known, baselines[i], -scaled_.get_scale());
  }
  return validate_model(model, folds, validator_.gather_predictions(baselines), progress);
}

JointCandidate JointValidator::validate_model(const JointModel& model,
                                              std::span<const JointFold> folds,
                                              const DeviceSamples& offsets,
                                              Progress& progress) const {
  ContinuationSolver solver(scaled_, folds, model);
  constexpr int step_db = 3;
  constexpr double required_ratio = 0.997;
  // Beyond 90 dB, a sparse image of exact data would gain cells that are only rounding errors.
  const double last_strength = model.oversample > 0 ? 90 : max_strength;
  CandidateSelector<JointCandidate> selector(required_ratio);
  for (int strength = static_cast<int>(min_strength); strength <= last_strength;
       strength += step_db) {
    solver.advance_to(strength, progress);
    DeviceSamples predictions = solver.get_solver().get_validation_samples();
    if (!offsets.empty()) add_scaled_matrix(predictions, offsets, scaled_.get_scale());
    JointCandidate candidate{model, validator_.score_predictions(predictions, scaled_.get_scale())};
    candidate.model.strength = strength;
    selector.add_candidate(candidate, candidate.score.loss);
    // While the threshold is above the residual's level, a stall may only mean that it is between
    // the strong scatterers and the weak ones.
    const double residual_power = candidate.score.residual_power;
    const bool in_noise =
        residual_power == 0 || strength >= scaled_.compute_noise_strength(model, residual_power);
    if (in_noise && selector.has_stalled()) break;
  }
  return selector.get_best();
}

JointCandidates JointValidator::validate_models(std::span<const JointModel> models, bool concurrent,
                                                Progress& progress) const {
  JointCandidates candidates(models.size());
  const auto validate_candidate = [&](Index i) {
    candidates[i] = validate_model(models[i], folds_, {}, progress);
    progress.report_progress(1 / typical_candidate_count);
  };
  // The iterations on a small echo are too short to occupy many threads.
  const bool is_small = EchoValidator::count_folds(echo_.samples.get_shape()) > 1;
  if (concurrent && is_small && echo_.get_gpu() == nullptr) {
    tbb::parallel_for(Index{0}, std::ssize(models), validate_candidate);
  } else {
    for (Index i = 0; i < std::ssize(models); ++i) validate_candidate(i);
  }
  return candidates;
}

ModelSearch::ModelSearch(const ScaledEcho& echo, const ImagingOptions& options,
                         runtime::StageExecutor& executor, Progress& progress)
    : echo_(echo),
      options_(options),
      executor_(executor),
      gap_map_(echo.get_echo().measured),
      // A sparse model's threshold depends on which scatterers the complete echo resolves.
      validator_(options.oversample ? echo.get_echo().share_with(echo.get_echo().get_gpu())
                                    : select_ranking_part(echo.get_echo(), gap_map_,
                                                          options.joint.segments.has_value())) {
  progress.begin_stage("cross-validation");
  if (options.oversample) {
    candidates_ = validate_round(validator_, std::array{make_joint_model(options)}, progress);
    return;
  }
  const int max_segments = compute_max_segments(validator_.get_echo());
  const bool tries_isolated = tries_isolated_texture(echo.get_echo(), gap_map_);
  while (true) {
    const std::vector<JointModel> models =
        list_next_models(candidates_, options.joint, max_segments, tries_isolated);
    if (models.empty()) break;
    candidates_.append_range(validate_round(validator_, models, progress));
  }
  std::ranges::stable_sort(candidates_, {}, get_loss);
}

JointCandidates ModelSearch::validate_round(const JointValidator& validator,
                                            std::span<const JointModel> models,
                                            Progress& progress) const {
  return executor_.is_distributed()
             ? run_validation_stage(validator.get_echo(), models, executor_, progress)
             : validator.validate_models(models, options_.validates_concurrently, progress);
}

JointModel ModelSearch::transfer_model(const JointModel& model) const {
  return uses_part() ? convert_model(model, validator_.get_scaled_echo(), echo_) : model;
}

JointCandidate ModelSearch::select_best_candidate(Progress& progress) const {
  constexpr Index min_cell_count = 1 << 20;
  constexpr Index max_size_ratio = 6;
  // More samples may reverse a lead that is smaller than this.
  constexpr double max_loss_ratio = 1.1;
  const JointCandidate& best = candidates_.front();
  if (!uses_part()) return best;
  const DeviceEcho& echo = echo_.get_echo();
  const JointValidator validator(select_validation_part(
      echo, gap_map_, std::max(min_cell_count, echo.count_cells() / max_size_ratio),
      options_.joint.segments.has_value()));
  std::vector<JointModel> models{best.model};
  const auto rival = std::ranges::find_if(candidates_, [&](const JointCandidate& candidate) {
    return (candidate.model.segments == 1) != (best.model.segments == 1);
  });
  if (rival != candidates_.end() && rival->score.loss < max_loss_ratio * best.score.loss) {
    models.push_back(rival->model);
  }
  for (JointModel& model : models) {
    model = convert_model(model, validator_.get_scaled_echo(), validator.get_scaled_echo());
  }
  JointCandidate winner =
      std::ranges::min(validate_round(validator, models, progress), {}, get_loss);
  winner.model = convert_model(winner.model, validator.get_scaled_echo(), echo_);
  return winner;
}

runtime::StageFactories get_joint_stage_factories() {
  return {{validation_stage_kind, open_validation_stage}};
}

}  // namespace tessar::sar
