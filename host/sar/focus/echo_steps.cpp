// Measures and keystones an echo on any device.
#include "sar/focus/echo_steps.hpp"

#include "sar/focus/corrections.hpp"
#include "sar/metrics/metrics.hpp"

namespace tessar::sar {

double compute_image_entropy(const DeviceEcho& echo) {
  const DeviceSamples image = compute_fourier_image(echo.samples, echo.get_transformed_axes());
  check_overflow(image);
  return measure_image(image).entropy;
}

DeviceEcho make_keystoned_echo(const DeviceEcho& echo, const RadarSettings& radar) {
  DeviceEcho keystoned(echo.samples.share_with(echo.get_gpu()), echo.measured,
                       echo.range_compressed);
  apply_on_host(keystoned, [&](ComplexMatrix& samples) {
    samples = apply_keystone(samples, radar.start_frequency.value_or(0),
                             radar.frequency_step.value_or(0));
  });
  return keystoned;
}

}  // namespace tessar::sar
