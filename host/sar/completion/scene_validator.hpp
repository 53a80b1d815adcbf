// Cross-validates and solves the models of one echo through its geometry, on one device.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/job.hpp"
#include "sar/completion/scene_solver.hpp"
#include "sar/points/point_fit.hpp"
#include "sar/validation/completion.hpp"

namespace tessar::sar {

/// A model of the echo: off-grid points, the joint solver's scenes, or those scenes for the points'
/// residual.
struct SceneModel {
  bool has_points = false;
  std::optional<SceneLayout> layout;  ///< Empty for points alone.
  Texture texture = Texture::mixed;
  double strength = 0;  ///< As in `JointModel`.
};

/// A model with the results of its cross-validation.
struct SceneCandidate {
  SceneModel model;
  ValidationScore score;
  DeviceSamples predictions;  ///< As for `EchoValidator::score_predictions`.
  SceneSet scenes;            ///< The first fold's. If empty, the final solve starts from zero.
  double squared_norm = 0;    ///< The operator's, or 0 if it is unknown.
};

/// Its functions throw a MemoryError if a model exceeds the problem's memory.
class SceneValidator {
 public:
  /// The arguments must outlive this object. `echo` must have a sample that is not zero.
  SceneValidator(const Echo& echo, const ProjectionProblem& problem, const SceneDomain& domain,
                 int fold_limit, RegularGaps regular_gaps, Device& device, Progress& progress);

  [[nodiscard]] const EchoValidator& get_validator() const { return validator_; }

  /// Fits points to each fold. Call it before any model with points is validated or solved.
  SceneCandidate validate_points();

  /// Returns whether the first fold's points leave only noise.
  [[nodiscard]] bool has_complete_points() const {
    return first_fit_.stop == PointStop::noise_level;
  }

  /// Returns `model`, which has a layout, with its best strength.
  SceneCandidate validate_scenes(const SceneModel& model);

  /// Fits `candidate` to all measured samples, and returns them with its predictions times `gains`
  /// in the gaps. Adds the numbers of points and of iterations to `report`.
  ComplexMatrix fill_gaps(SceneCandidate candidate, const GapGains& gains, runtime::Json& report);

 private:
  /// Returns the operator of `layout` for `pulses`, and reserves memory for `scene_set_count` sets.
  SceneOperator make_operator(const SceneLayout& layout, std::span<const int> pulses,
                              int scene_set_count);

  /// Returns a solver's input: the scaled training samples of `fold` in the measured rows, minus
  /// `point_samples` unless that is null.
  [[nodiscard]] DeviceSamples make_known_samples(const radar::FoldView& fold,
                                                 const DeviceSamples* point_samples) const;

  /// Returns the threshold's decrease in one iteration, in dB.
  [[nodiscard]] double compute_step_decibels() const;

  /// Returns the predictions of `solvers`, one for each fold, of their held-out samples.
  DeviceSamples predict_held_out(SceneOperator& scene_operator,
                                 std::span<const SceneSolver> solvers, bool has_points);

  /// Returns the scenes of `candidate` for all measured samples.
  SceneSet solve_scenes(SceneCandidate& candidate, const DeviceSamples* point_samples,
                        runtime::Json& report);

  const Echo& host_echo_;
  const ProjectionProblem& problem_;
  const SceneDomain& domain_;
  Device& device_;
  Progress& progress_;
  SarAccelerator* gpu_ = device_.get_sar_kernels().get_accelerator();
  DeviceEcho host_view_{host_echo_};
  DeviceEcho echo_ = host_view_.share_with(gpu_);
  DeviceMask measured_ = echo_.measured.share_with(gpu_);
  EchoValidator validator_;
  double scale_;  ///< Gives the measured samples a mean power of 1.

  std::vector<int> measured_pulses_;
  DeviceMatrix<int> measured_rows_;  ///< `measured_pulses_` on the device.
  DeviceMatrix<int>
      solver_rows_;  ///< Each pulse's index in those, or their count if it is missing.

  PointFit first_fit_;
  std::vector<DeviceSamples> point_samples_;  ///< The echo of each fold's points.
};

}  // namespace tessar::sar
