// Removes the echo of an empty scene, or the part of an echo that all pulses share.
#pragma once

#include "core/matrix.hpp"

namespace tessar::sar {

/// Subtracts `background`, which has the shape of `samples` or one row of it. A sample that is
/// missing in either becomes NaN.
void subtract_background(ComplexMatrix& samples, ComplexMatrix background, bool range_compressed);

/// Subtracts from each column the mean of its measured samples. A sample that is missing, or is 0
/// in a `mask` that is not empty, becomes NaN.
void subtract_mean_pulse(ComplexMatrix& samples, const Mask& mask, bool range_compressed);

}  // namespace tessar::sar
