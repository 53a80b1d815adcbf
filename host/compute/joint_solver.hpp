// The joint solver's state on one device. All devices share the loop that drives it.
//
// The solver estimates the echo on a grid that is larger than the samples', so that its scene is
// finer and the echo need not be periodic. A step inserts the known samples into the estimate,
// transforms it to a scene, shrinks the scene's cells and transforms back.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <span>
#include <vector>

#include "compute/device_matrix.hpp"
#include "core/progress.hpp"
#include "kernels/joint/shrinkage.hpp"

namespace tessar {

/// The grid of the estimate. Both axes are periodic.
struct JointGrid {
  Shape shape;  ///< If steps use smoothing, the column count must be a multiple of 16.
  /// The number of azimuth segments, each with its own scene. They overlap by half, and their
  /// number divides the row count.
  int segments = 1;
  bool range_compressed = false;  ///< Whether the columns are already range cells.

  [[nodiscard]] Index get_segment_rows() const {
    return segments == 1 ? shape.rows : 2 * shape.rows / segments;
  }
  [[nodiscard]] Index count_scene_cells() const {
    return segments * get_segment_rows() * shape.columns;
  }

  /// Returns the row weights of a segment. Their squares sum to 1 where two segments overlap.
  [[nodiscard]] std::vector<float> make_window() const {
    std::vector<float> weights(get_segment_rows(), 1);
    const double angle_step = std::numbers::pi / static_cast<double>(get_segment_rows());
    for (Index row = 0; row < get_segment_rows() && segments > 1; ++row) {
      weights[row] = static_cast<float>(std::sin(angle_step * (static_cast<double>(row) + 0.5)));
    }
    return weights;
  }
};

/// One set of samples to solve for.
struct JointFold {
  /// The samples, which fill the grid's first rows and columns; NaN marks a missing one. Scale them
  /// so that their unscaled DFT peaks near 1.
  DeviceSamples known;
  /// One row of ascending indices into `known`, for `get_validation_samples`.
  DeviceMatrix<Index> validation_indices;
};

/// The inputs from which a `JointSolver` is made.
struct JointProblem {
  std::span<const JointFold> folds;  ///< Up to `max_fold_count`, of one shape and on one device.
  JointGrid grid;
  /// If set, each step first rotates each burst's samples to the phase of the current estimate.
  bool refocus = false;

  /// Returns the shape of the result of `JointSolver::get_validation_samples`.
  [[nodiscard]] Shape get_validation_shape() const {
    Shape shape{std::ssize(folds), 0};
    for (const JointFold& fold : folds) {
      shape.columns = std::max(shape.columns, fold.validation_indices.get_column_count());
    }
    return shape;
  }
};

/// Iterates an estimate of the complete echo for each fold, from zero. The results are on the
/// folds' device. One thread at a time may call a solver or its device.
class JointSolver {
 public:
  virtual ~JointSolver() = default;

  /// Runs one iteration for each of `steps`, and lets `progress` cancel between them. On a GPU it
  /// only queues the work.
  virtual void run_steps(std::span<const JointStep> steps, Progress& progress) = 0;

  /// Makes later steps use the current values of the folds' `known` samples, which the caller has
  /// changed in place. The same samples must be missing, and the problem must not use `refocus`.
  virtual void reload_known_samples() = 0;

  /// Returns a row for each fold: its estimate at its `validation_indices`, followed by zeros.
  virtual DeviceSamples get_validation_samples() = 0;

  /// Returns the first `corner.rows` rows and `corner.columns` columns of the first fold's
  /// estimate.
  virtual DeviceSamples get_estimate(Shape corner) = 0;

  /// Returns one row with the phase factor, of magnitude 1, that refocusing has multiplied each
  /// burst of the first fold by. It requires `JointProblem::refocus` and at least one step.
  virtual DeviceSamples get_phase_corrections() = 0;
};

}  // namespace tessar
