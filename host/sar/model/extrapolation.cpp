// Computes the window and the radar settings of an extended echo.
#include "sar/model/extrapolation.hpp"

#include <cmath>

#include "core/error.hpp"

namespace tessar::sar {

SampleWindow compute_extended_window(Shape shape, bool range_compressed,
                                     ExtrapolationFactors factors) {
  if (range_compressed && factors.bursts == 1 && factors.frequencies > 1) {
    throw UsageError("{} extends only the bursts of {} data", option_reference("extrapolate"),
                     option_reference("range-compressed"));
  }
  const auto extend = [](Index length, double factor) -> Index {
    return std::lround(static_cast<double>(length) * factor);
  };
  const Shape extended{extend(shape.rows, factors.bursts),
                       extend(shape.columns, range_compressed ? 1 : factors.frequencies)};
  if (extended != shape) check_image_size(extended, option_reference("extrapolate"));
  return {-((extended.rows - shape.rows) / 2), -((extended.columns - shape.columns) / 2), extended};
}

DeviceEcho extend_echo(const DeviceEcho& echo, ExtrapolationFactors factors) {
  const bool mixes_bursts = factors.bursts > 1 && !echo.azimuth_matrix.empty();
  if (mixes_bursts || (factors.frequencies > 1 && !echo.range_matrix.empty())) {
    throw UsageError("{} cannot extend the axis that {} mixes; give it a factor of 1, as in {}",
                     option_reference("extrapolate"),
                     option_reference(mixes_bursts ? "azimuth-matrix" : "range-matrix"),
                     mixes_bursts ? "1x2" : "2x1");
  }
  return copy_echo_window(
      echo, compute_extended_window(echo.samples.get_shape(), echo.range_compressed, factors));
}

RadarSettings extend_radar_settings(RadarSettings radar, Index frequency_count,
                                    const SampleWindow& window) {
  if (radar.start_frequency && radar.frequency_step) {
    *radar.start_frequency += static_cast<double>(window.first_column) * *radar.frequency_step;
  }
  if (radar.prf) {
    *radar.prf *= static_cast<double>(window.shape.columns) / static_cast<double>(frequency_count);
  }
  return radar;
}

}  // namespace tessar::sar
