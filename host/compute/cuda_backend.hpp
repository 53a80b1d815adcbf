// The part of the CUDA back end that is always linked: its module's loader and its cost model. The
// estimates load neither the module nor the driver, which alone takes 0.1 s or more.
#pragma once

#include <memory>

#include "compute/device.hpp"

namespace tessar {

struct Plan;

namespace cuda {

/// Loads the CUDA module and opens GPU `ordinal`, with the streams and caches of a closed device if
/// there is one. Throws a DeviceError with the reason if it fails.
std::unique_ptr<Device> open_device(int ordinal);

/// Returns the number of GPUs visible to this process. Throws a DeviceError if there is none.
int count_devices();

/// The time to load the driver, create a context and destroy it. Measured on an H100.
inline constexpr double startup_seconds = 0.22;

/// Returns the time that one GPU takes for compute-bound work of `core_seconds` on one CPU core.
double estimate_compute_seconds(double core_seconds);

/// Returns the time to compile `plan` without a cache and to pin its buffers.
double estimate_setup_seconds(const Plan& plan);

/// Returns the time for each output cell of `plan` on one GPU, including transfers.
double estimate_seconds_per_cell(const Plan& plan);

}  // namespace cuda
}  // namespace tessar

/// The CUDA module's entry points. Increment the suffix whenever `Device` or its kernels change.
extern "C" tessar::Device* tessar_cuda_open_device_7(int ordinal);
extern "C" int tessar_cuda_count_devices();
