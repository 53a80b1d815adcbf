// Joint reconstruction: fits one scene, with scatterers off the grid, to all samples at once.
//
// The solver is FISTA (Beck and Teboulle) with a different shrinkage: each cell gets a Wiener gain
// from the smoothed power around it. This preserves the neighbours of an off-grid scatterer or a
// patch of clutter, which a soft threshold would remove one by one.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compute/joint_solver.hpp"
#include "sar/joint/sample_basis.hpp"
#include "sar/method/imaging_options.hpp"
#include "sar/model/device_echo.hpp"

namespace tessar::sar {

/// Returns the name of `texture`: "isolated", "points", "mixed" or "clutter".
const char* get_texture_name(Texture texture);

/// Returns the gain curve of `texture`, which is 0.5 at the power `threshold`.
Shrinkage make_shrinkage(Texture texture, float threshold);

/// The limits of `JointModel::strength`.
inline constexpr double min_strength = 6;
inline constexpr double max_strength = 120;

/// The parameters of one joint solve.
struct JointModel {
  double strength = 50;  ///< The final threshold, in dB below the zero-filled image's peak.
  /// The number of overlapping sub-apertures with separate scenes, for a target that changes.
  int segments = 1;
  Texture texture = Texture::mixed;
  /// If positive, the scene consists of isolated cells on a grid this many times as fine.
  int oversample = 0;
};

/// Returns the model that `options` specify, with defaults for unset parameters.
JointModel make_joint_model(const ImagingOptions& options);

/// Returns the largest `JointModel::segments` for `echo`, which leaves 8 bursts to each segment.
int compute_max_segments(const DeviceEcho& echo);
/// Returns the solver's grid, which extends the echo to sizes that transform quickly.
JointGrid make_joint_grid(const DeviceEcho& echo, const JointModel& model);

/// Returns the bytes of host memory for one solve, with its copy of the samples and its result.
double estimate_joint_bytes(const DeviceEcho& echo, const JointModel& model);

/// Returns the approximate time of one solve on the CPU's threads.
double estimate_joint_seconds(const DeviceEcho& echo, const JointModel& model);

/// A reference to an echo, and the factor that scales its zero-filled image to a peak of 1. An
/// echo with measurement matrices must be a result of `orthonormalize_echo`.
class ScaledEcho {
 public:
  explicit ScaledEcho(const DeviceEcho& echo);

  [[nodiscard]] const DeviceEcho& get_echo() const { return echo_; }
  [[nodiscard]] double get_scale() const { return scale_; }
  [[nodiscard]] const SampleBasis& get_basis() const { return basis_; }

  /// Returns the view of the echo's mask on its device.
  [[nodiscard]] const radar::MaskView& get_mask_view() const { return measured_.get_view(); }

  /// Returns the image with zeros in the gaps, in the echo's units.
  [[nodiscard]] DeviceSamples compute_zero_filled_image() const;

  /// Returns the solver's input: the scaled training samples of `fold`, and NaN elsewhere.
  [[nodiscard]] DeviceSamples make_known_samples(const radar::FoldView& fold) const;

  /// Returns the `JointModel::strength`, in dB, at which the threshold reaches the noise floor, for
  /// white noise of `sample_power` per scaled sample.
  [[nodiscard]] double compute_noise_strength(const JointModel& model, double sample_power) const;

 private:
  const DeviceEcho& echo_;
  DeviceMask measured_;
  SampleBasis basis_;
  double scale_;
};

/// A solve whose threshold decreases steadily from near the peak. Strong scatterers converge first,
/// and their ghosts vanish before the threshold admits weak ones.
class ContinuationSolver {
 public:
  /// The `known` samples of `folds` are results of `echo.make_known_samples`. Both must outlive
  /// this object. With `refocus`, each step also updates each burst's phase.
  ContinuationSolver(const ScaledEcho& echo, std::span<const JointFold> folds,
                     const JointModel& model, bool refocus = false);

  /// Runs the steps that lower the threshold to `strength`.
  void advance_to(double strength, Progress& progress);

  /// Runs all steps to the model's strength and those that settle there, and reports their
  /// progress.
  void run_to_completion(Progress& progress);

  [[nodiscard]] JointSolver& get_solver() const { return *solver_; }
  [[nodiscard]] int get_step_count() const { return step_count_; }

 private:
  /// Returns the next FISTA iteration, at the current threshold. With `settling`, that is final.
  JointStep make_next_step(bool settling);

  /// Returns the iterations that lower the threshold to `strength`.
  std::vector<JointStep> make_steps_to(double strength);

  JointModel model_;
  double step_decibels_;
  std::unique_ptr<JointSolver> solver_;
  double strength_;
  int step_count_ = 0;
};

struct JointSolution {
  /// The samples that the scene predicts, times `ScaledEcho::get_scale`. For a sparse model they
  /// fill its finer grid.
  DeviceSamples estimate;
  int step_count = 0;
};

/// Solves `model` on the device of `echo`. If `baseline` is not empty, it is an estimate of all
/// samples in the echo's units, and the model describes only what that leaves.
JointSolution solve_joint(const ScaledEcho& echo, const JointModel& model, Progress& progress,
                          const DeviceSamples& baseline = {});

/// Solves for each burst's phase together with the scene. Returns a row of correcting unit factors.
DeviceSamples estimate_joint_phase_corrections(const ScaledEcho& echo, Progress& progress);

}  // namespace tessar::sar
