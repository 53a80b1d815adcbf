// Chooses the joint solver's model and strength by cross-validation.
#pragma once

#include <span>
#include <vector>

#include "runtime/stage_executor.hpp"
#include "sar/joint/continuation.hpp"
#include "sar/validation/cross_validation.hpp"

namespace tessar::sar {

/// A joint model with its best `strength` (final threshold), and its cross-validation score.
struct JointCandidate {
  JointModel model;
  ValidationScore score;
};
using JointCandidates = std::vector<JointCandidate>;

/// The maximum number of models that a `ModelSearch` validates concurrently.
inline constexpr int max_concurrent_candidates = 3;

/// The typical total number of models that a `ModelSearch` validates.
inline constexpr double typical_candidate_count = 5;

/// The minimum number of samples in the part of an echo on which models are ranked.
inline constexpr Index min_ranking_cell_count = 1 << 17;

/// Returns whether the search tries the texture `isolated` on `echo`, whose gaps are `gap_map`.
bool tries_isolated_texture(const DeviceEcho& echo, const GapMap& gap_map);

/// Returns the part of `echo` on which models are ranked; see `select_validation_part`.
DeviceEcho select_ranking_part(const DeviceEcho& echo, const GapMap& gap_map, bool keeps_bursts);

/// Cross-validates joint models on one echo. Every rank computes the same results for it.
class JointValidator {
 public:
  /// `echo` is as `ScaledEcho` requires. What it is a view of must outlive this object.
  explicit JointValidator(DeviceEcho echo);
  JointValidator(const JointValidator&) = delete;
  JointValidator& operator=(const JointValidator&) = delete;

  [[nodiscard]] const DeviceEcho& get_echo() const { return echo_; }
  [[nodiscard]] const ScaledEcho& get_scaled_echo() const { return scaled_; }
  [[nodiscard]] const EchoValidator& get_validator() const { return validator_; }

  /// Cross-validates `models`, and returns each with its best strength and score. With
  /// `concurrent`, the CPU may process all models at once, so they must fit in memory together.
  [[nodiscard]] JointCandidates validate_models(std::span<const JointModel> models, bool concurrent,
                                                Progress& progress) const;

  /// Cross-validates `model` on what `baselines` leave, and scores the sum of both. `baselines`
  /// has a prediction of all samples for each fold, in the echo's units.
  [[nodiscard]] JointCandidate validate_residual_model(const JointModel& model,
                                                       std::span<const DeviceSamples> baselines,
                                                       Progress& progress) const;

 private:
  /// Returns `model` with its best strength on `folds`, all of which one solve evaluates. If
  /// `offsets` is not empty, it is added to the predictions.
  [[nodiscard]] JointCandidate validate_model(const JointModel& model,
                                              std::span<const JointFold> folds,
                                              const DeviceSamples& offsets,
                                              Progress& progress) const;

  [[nodiscard]] std::vector<JointFold> make_folds() const;

  DeviceEcho echo_;
  ScaledEcho scaled_;
  EchoValidator validator_;
  std::vector<JointFold> folds_;
};

/// Ranks the models that the options allow, on all ranks. It ranks them on a small part of a large
/// echo, and validates only the best ones on a larger part.
class ModelSearch {
 public:
  /// Ranks the models. All arguments but `progress` must outlive this object.
  ModelSearch(const ScaledEcho& echo, const ImagingOptions& options,
              runtime::StageExecutor& executor, Progress& progress);

  /// Return the complete echo and its gaps.
  [[nodiscard]] const ScaledEcho& get_echo() const { return echo_; }
  [[nodiscard]] const GapMap& get_gap_map() const { return gap_map_; }

  /// Returns the validator of the part on which the models were ranked.
  [[nodiscard]] const JointValidator& get_validator() const { return validator_; }
  [[nodiscard]] bool uses_part() const {
    return validator_.get_echo().count_cells() < echo_.get_echo().count_cells();
  }

  /// Returns that validator's candidates, in order of rising loss.
  [[nodiscard]] const JointCandidates& get_candidates() const { return candidates_; }

  /// Returns the model of the complete echo that corresponds to `model` of that validator.
  [[nodiscard]] JointModel transfer_model(const JointModel& model) const;

  /// Returns the best model of the complete echo, with its score.
  [[nodiscard]] JointCandidate select_best_candidate(Progress& progress) const;

 private:
  [[nodiscard]] JointCandidates validate_round(const JointValidator& validator,
                                               std::span<const JointModel> models,
                                               Progress& progress) const;

  const ScaledEcho& echo_;
  const ImagingOptions& options_;
  runtime::StageExecutor& executor_;
  GapMap gap_map_;
  JointValidator validator_;
  JointCandidates candidates_;
};

/// Returns the factory with which other ranks validate models for a `ModelSearch`.
runtime::StageFactories get_joint_stage_factories();

}  // namespace tessar::sar
