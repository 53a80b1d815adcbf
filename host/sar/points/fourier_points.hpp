// Fits point scatterers in the Fourier model, in which a point gives
//
//   echo[m, n] = amplitude exp(-2 pi j (m position[0] + n position[1]))
//
// before any measurement matrix. Positions are in cycles per sample, from -0.5 to 0.5.
#pragma once

#include "core/progress.hpp"
#include "sar/model/device_echo.hpp"
#include "sar/points/point_fit.hpp"

namespace tessar::sar {

/// Fits points to the measured samples of `echo`, on its device. It checks `progress` for
/// cancellation, and does not advance it.
PointFit fit_fourier_points(const DeviceEcho& echo, const PointFitOptions& options,
                            Progress& progress);

/// Returns the samples of `fit` on a complete grid of `shape` on the device `gpu`, before any
/// measurement matrix. `shape` may exceed that of the fitted echo, but not along a range axis that
/// is `range_compressed`.
DeviceSamples synthesize_fourier_points(const PointFit& fit, Shape shape, bool range_compressed,
                                        SarAccelerator* gpu);

/// Returns the sparse image of `fit`, `factor` times as fine as the image of `echo` and on its
/// device. Each point is added to its nearest pixel.
DeviceSamples render_fourier_points(const PointFit& fit, const DeviceEcho& echo, int factor);

/// Returns the approximate bytes that `fit_fourier_points` needs besides `echo`.
double estimate_fourier_fit_bytes(const DeviceEcho& echo, int max_point_count);

}  // namespace tessar::sar
