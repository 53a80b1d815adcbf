// The imaging method "fft": the inverse Fourier transform of the echo, with zeros in its gaps.
#pragma once

#include "sar/method/imaging_method.hpp"

namespace tessar::sar {

extern const ImagingMethod fft_method;

/// Returns the zero-filled image or, for an echo with a measurement matrix, the minimum-norm image.
Reconstruction form_zero_filled_image(const DeviceEcho& echo);

/// Returns the bytes of host memory for processing `echo` one axis at a time, on a grid
/// `oversample` times as fine, with `matrix_count` complex matrices of that size in memory at once.
double estimate_separable_bytes(const DeviceEcho& echo, int oversample = 1,
                                double matrix_count = 4.5);

}  // namespace tessar::sar
