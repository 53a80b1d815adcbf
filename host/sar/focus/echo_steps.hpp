// The steps on a whole echo that the motion corrections share.
#pragma once

#include <utility>

#include "sar/model/device_echo.hpp"
#include "sar/model/geometry.hpp"

namespace tessar::sar {

/// Calls `function` on `samples`, transformed to frequencies if they are `range_compressed`.
template <class Function>
void apply_in_frequency_domain(ComplexMatrix& samples, bool range_compressed,
                               const Function& function) {
  if (range_compressed) cpu::transform_rows(samples, cpu::Direction::forward);
  function(samples);
  if (range_compressed) cpu::transform_rows(samples, cpu::Direction::inverse);
}

/// Does the same for the samples of `echo` on the host, and returns them to their device.
template <class Function>
void apply_on_host(DeviceEcho& echo, const Function& function) {
  SarAccelerator* const gpu = echo.get_gpu();
  ComplexMatrix samples = std::move(echo.samples).to_host();
  apply_in_frequency_domain(samples, echo.range_compressed, function);
  echo.samples = DeviceSamples(std::move(samples)).move_to(gpu);
  echo.known_energy.reset();
}

/// Returns the entropy of `echo`'s zero-filled image.
double compute_image_entropy(const DeviceEcho& echo);

/// Returns `echo` after the keystone transform, on the same device.
DeviceEcho make_keystoned_echo(const DeviceEcho& echo, const RadarSettings& radar);

}  // namespace tessar::sar
