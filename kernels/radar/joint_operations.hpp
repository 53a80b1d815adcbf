// The operations that run the joint solver on a residual, or through measurement matrices.
#pragma once

#include <cmath>

#include "kernels/radar/views.hpp"

namespace tessar::radar {

/// Adds `amounts` times `scale` to `cells`. A NaN in `cells` stays NaN.
struct AddScaledCells {
  Cells<Complex> cells;
  Cells<const Complex> amounts;
  double scale = 1;

  TESSAR_INLINE void apply(Index row, Index column) const {
    cells(row, column) = cells(row, column) + scale_precisely(amounts(row, column), scale);
  }
};

/// Writes `estimate` plus `momentum` times its change since `previous` to `target`.
struct ExtrapolateEstimate {
  Cells<Complex> target;
  Cells<const Complex> estimate;
  Cells<const Complex> previous;
  float momentum = 0;

  TESSAR_INLINE void apply(Index row, Index column) const {
    const Complex cell = estimate(row, column);
    target(row, column) = cell + (cell - previous(row, column)) * momentum;
  }
};

/// Replaces each of `predictions` by its difference from `known`, or by 0 where that is NaN.
struct SubtractFromKnown {
  Cells<Complex> predictions;
  Cells<const Complex> known;

  TESSAR_INLINE void apply(Index row, Index column) const {
    const Complex sample = known(row, column);
    Complex& cell = predictions(row, column);
    cell = std::isnan(sample.re) ? Complex{} : sample - cell;
  }
};

}  // namespace tessar::radar
