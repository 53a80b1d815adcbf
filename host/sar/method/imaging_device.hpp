// Selects the device that forms an image.
#pragma once

#include "sar/method/imaging_method.hpp"

namespace tessar::sar {

/// Returns the faster device for imaging `echo`, which takes the CPU's threads `cpu_seconds`.
runtime::DeviceChoice choose_imaging_device(const DeviceEcho& echo, const ImagingOptions& options,
                                            double cpu_seconds,
                                            const runtime::DeviceSelector& devices);

}  // namespace tessar::sar
