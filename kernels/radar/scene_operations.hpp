// The joint solver's shrinkage of a plane or a volume of pixels.
#pragma once

#include "kernels/joint/block_joint.hpp"
#include "kernels/radar/views.hpp"

namespace tessar::radar {

/// Multiplies each cell of `source` by the gain for the power around it, and stores that in
/// `estimate`. `next_start` receives the extrapolation of this step's change. The matrices are
/// distinct, and hold the rows of each layer after those of the previous one.
struct ShrinkScene {
  Cells<Complex> estimate;
  Cells<Complex> next_start;
  Cells<const Complex> source;
  Index layer_rows = 1;
  Index layer_count = 1;
  JointStep step;

  TESSAR_INLINE void apply(Index row, Index column) const {
    float power = smooth_layer(row, column);
    if (layer_count > 1) {
      const Index layer = row / layer_rows;
      power = block::smooth_power(
          layer > 0 ? smooth_layer(row - layer_rows, column) : power, power,
          layer + 1 < layer_count ? smooth_layer(row + layer_rows, column) : power,
          step.shrinkage.smoothing);
    }
    const float gain = block::compute_gain<false>(power, step.shrinkage, 1);
    next_start(row, column) =
        block::apply_momentum(estimate(row, column), source(row, column) * gain, step.momentum);
  }

  /// Return the power smoothed within a layer, or along a row. The cells at an edge are repeated.
  [[nodiscard]] TESSAR_INLINE float smooth_layer(Index row, Index column) const {
    const Index layer_row = layer_count > 1 ? row % layer_rows : row;
    return block::smooth_power(
        smooth_row(layer_row > 0 ? row - 1 : row, column), smooth_row(row, column),
        smooth_row(layer_row + 1 < layer_rows ? row + 1 : row, column), step.shrinkage.smoothing);
  }
  [[nodiscard]] TESSAR_INLINE float smooth_row(Index row, Index column) const {
    return block::smooth_power(
        block::compute_power(source(row, column > 0 ? column - 1 : column)),
        block::compute_power(source(row, column)),
        block::compute_power(source(row, column + 1 < source.columns ? column + 1 : column)),
        step.shrinkage.smoothing);
  }
};

}  // namespace tessar::radar
