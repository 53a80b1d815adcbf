// The parameters of one step of the joint solver, on every back end.
#pragma once

namespace tessar {

/// The maximum number of cross-validation folds, which one solver iterates as a batch.
inline constexpr int max_fold_count = 6;

/// Multiplies each cell of a scene by a gain that increases with the local power.
struct Shrinkage {
  float threshold = 0;  ///< The power, in an unscaled DFT, at which the gain is 0.5.
  float exponent = 1;   ///< The steepness of the gain at the threshold; at most 1.
  float smoothing = 0;  ///< The weight of each neighbor, along each axis, in the local power.
  bool sparse = false;  ///< If set, cells below the threshold become zero.
};

/// The parameters of one iteration of the joint solver.
struct JointStep {
  Shrinkage shrinkage;
  float momentum = 0;  ///< The fraction of this step's change that is extrapolated.
};

}  // namespace tessar
