// Designs the Kaiser-Bessel interpolator of range profiles, and bounds its error.
#pragma once

#include "kernels/projection/model.hpp"

namespace tessar::sar {

/// Writes `model.exact_taps`, `model.inverse_gain`, and `model.table_taps` for
/// `model.table_degree`.
void design_interpolator(projection::Model& model);

/// Returns the smallest ratio of a profile's sample rate to its bandwidth at which polynomials of
/// `degree` have a relative RMS error of at most `tolerance` at every frequency. It is at least 2.
double compute_min_upsampling(int degree, double tolerance);

}  // namespace tessar::sar
