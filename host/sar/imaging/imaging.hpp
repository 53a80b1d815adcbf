// The table of imaging methods, and the functions that select and run one.
#pragma once

#include <span>
#include <utility>

#include "sar/method/imaging_device.hpp"
#include "sar/method/imaging_method.hpp"

namespace tessar::sar {

/// The method "auto": a policy that runs the method that best predicts held-out samples.
extern const ImagingMethod auto_method;

/// Returns all methods, starting with "auto".
std::span<const ImagingMethod* const> get_imaging_methods();

/// Returns the method that `options` name or imply. Throws a UsageError if they conflict.
const ImagingMethod& resolve_method(const ImagingOptions& options);

/// Returns whether `options` request an image of isolated scatterers.
inline bool requests_sparse_image(const ImagingOptions& options) {
  return options.oversample || resolve_method(options).is_sparse;
}

/// Returns the approximate time of `form_image` on the CPU's threads; see `ImagingMethod`.
double estimate_imaging_seconds(const DeviceEcho& echo, const ImagingOptions& options);

/// Returns `function(echo)` with the host echo `echo` on the device of `choice`, or on the CPU if
/// that GPU fails under `auto`. The result must not refer to GPU memory.
template <class Function>
auto run_with_echo_on(runtime::DeviceChoice choice, DeviceEcho echo,
                      runtime::DeviceSelector& devices, Progress& progress,
                      const Function& function) {
  // An echo with a measurement matrix starts on the host, and each method selects its own device.
  if (echo.has_measurement_matrix()) return function(std::move(echo));
  return devices.run_on_device(choice, progress, [&](Device& device) {
    SarAccelerator* const gpu = device.get_sar_kernels().get_accelerator();
    return function(gpu != nullptr ? echo.share_with(gpu) : std::move(echo));
  });
}

/// Forms the image of `echo` on its device, and leaves it there. Warns if the gaps are ambiguous,
/// and throws if the image overflows.
Reconstruction form_device_image(const DeviceEcho& echo, const ImagingOptions& options,
                                 runtime::StageExecutor& executor, Progress& progress);

/// Calls `form_device_image` on the faster device, and returns the image on the host.
Reconstruction form_image(const Echo& echo, const ImagingOptions& options,
                          runtime::StageExecutor& executor, Progress& progress);

/// Returns the bytes of host memory that `form_image` needs, including the echo and excluding
/// OMP's factorizations. It may reduce the concurrency in `options`. Throws a MemoryError
/// if `memory` is too small, and a UsageError if the image exceeds the size limit.
double fit_to_memory(const DeviceEcho& echo, ImagingOptions& options, const MemoryLimit& memory);

/// Returns the factories with which other ranks run the stages of all methods.
runtime::StageFactories get_method_stage_factories();

}  // namespace tessar::sar
