// Extends an echo beyond its aperture and its band with missing samples, which imaging predicts.
#pragma once

#include "sar/model/device_echo.hpp"
#include "sar/model/geometry.hpp"

namespace tessar::sar {

/// The ratios of the extended echo's dimensions to the measured ones. Each is at least 1.
struct ExtrapolationFactors {
  double bursts = 1;
  double frequencies = 1;

  bool operator==(const ExtrapolationFactors&) const = default;
};

/// Returns the window that extends an echo of `shape` equally on both sides, with an odd sample at
/// the end. The columns of a `range_compressed` echo are not extended. Throws a UsageError if only
/// those would be, or if the window exceeds the size limit.
SampleWindow compute_extended_window(Shape shape, bool range_compressed,
                                     ExtrapolationFactors factors);

/// Returns `echo` in its extended window. The result must not outlive `echo`. Throws a UsageError
/// if an extended axis has a measurement matrix.
DeviceEcho extend_echo(const DeviceEcho& echo, ExtrapolationFactors factors);

/// Returns the settings of the radar that would measure the `window` of an echo with
/// `frequency_count` frequencies, at the same burst rate.
RadarSettings extend_radar_settings(RadarSettings radar, Index frequency_count,
                                    const SampleWindow& window);

}  // namespace tessar::sar
