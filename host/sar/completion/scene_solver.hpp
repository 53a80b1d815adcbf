// The joint solver through geometry: the iteration of joint/continuation.hpp, in which a gradient
// step on the projection pair replaces the insertion of the measured samples.
#pragma once

#include "sar/completion/scene_operator.hpp"
#include "sar/joint/continuation.hpp"

namespace tessar::sar {

/// Returns an estimate of the largest eigenvalue of A* A, where A is `scene_operator` restricted to
/// the samples that are not NaN in `known`.
double estimate_squared_norm(SceneOperator& scene_operator, const DeviceSamples& known);

/// Fits scenes to known samples, with a threshold that decreases from near the peak.
class SceneSolver {
 public:
  /// The number of `SceneSet`s that a solver holds.
  static constexpr int scene_set_count = 3;

  /// `known` is an echo of `scene_operator`, which must outlive this object, with NaN for each
  /// unknown sample. The threshold falls by `step_decibels` in each iteration.
  SceneSolver(SceneOperator& scene_operator, DeviceSamples known, double squared_norm,
              Texture texture, double step_decibels);

  /// Continues from `scenes`, the result of a similar problem, with the threshold at `strength`.
  void restart_from(SceneSet scenes, double strength);

  /// Runs the iterations that lower the threshold to `strength` dB below the peak.
  void advance_to(double strength);

  /// Runs `count` iterations at the current threshold.
  void run_steps(int count);

  [[nodiscard]] const SceneSet& get_scenes() const { return scenes_; }
  [[nodiscard]] int get_step_count() const { return step_count_; }

  /// Returns the largest power in the back-projection of the known samples.
  [[nodiscard]] double get_peak_power() const { return peak_power_; }

 private:
  void run_step();

  /// Shortens the gradient step if the residual grows, which means that the norm is too low.
  void prevent_divergence();

  SceneOperator& operator_;
  DeviceSamples known_;
  DeviceSamples residual_ = operator_.make_echo();
  SceneSet scenes_ = operator_.make_scenes();
  SceneSet start_ = operator_.make_scenes();  ///< `scenes_` plus the momentum.
  SceneSet gradient_ = operator_.make_scenes();
  Texture texture_;
  double step_decibels_;
  double squared_norm_;
  double peak_power_ = 0;
  double min_residual_energy_ = 0;
  double strength_ = min_strength - step_decibels_;
  int step_count_ = 0;
  int momentum_step_count_ = 0;  ///< The iterations since the momentum was last reset.
};

/// Returns a copy of `scenes`.
SceneSet clone_scenes(const SceneSet& scenes);

}  // namespace tessar::sar
