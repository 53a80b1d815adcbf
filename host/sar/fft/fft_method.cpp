// Forms zero-filled images.
#include "sar/fft/fft_method.hpp"

#include <algorithm>
#include <utility>

#include "sar/model/measurement.hpp"

namespace tessar::sar {

constexpr ImagingMethod fft_method{
    .name = "fft",
    .help = "the Fourier transform, with zeros in the gaps",
    .chart_colour = 2,
    .has_free_parameters = [](const ImagingOptions&) { return false; },
    .fit_to_memory =
        [](const DeviceEcho& echo, ImagingOptions&, const MemoryLimit& memory) {
          const double bytes = estimate_separable_bytes(echo);
          memory.require_bytes(bytes, "imaging " + echo.to_string());
          return bytes;
        },
    .estimate_cpu_seconds = [](const DeviceEcho&, const ImagingOptions&) { return 0.0; },
    .form_image = [](const DeviceEcho& echo, const ImagingOptions&, runtime::StageExecutor&,
                     Progress&) { return form_zero_filled_image(echo); }};

Reconstruction form_zero_filled_image(const DeviceEcho& echo) {
  if (!echo.has_measurement_matrix()) {
    return {compute_fourier_image(echo.samples, echo.get_transformed_axes())};
  }
  DeviceSamples signals =
      echo.range_compressed ? transpose_matrix(echo.samples) : clone_matrix(echo.samples);
  for (const EchoAxis& axis : make_echo_axes(echo)) {
    signals = transpose_matrix(axis.measurement.apply_pseudoinverse(std::move(signals)));
  }
  return {apply_fftshift(signals, echo.get_transformed_axes())};
}

double estimate_separable_bytes(const DeviceEcho& echo, int oversample, double matrix_count) {
  const Shape image = compute_oversampled_shape(echo, oversample);
  double cells =
      matrix_count * static_cast<double>(std::max(image.rows, echo.samples.get_row_count()) *
                                         std::max(image.columns, echo.samples.get_column_count()));
  for (const DeviceSamples* matrix : {&echo.azimuth_matrix, &echo.range_matrix}) {
    const auto length = static_cast<double>(matrix->get_column_count() * oversample);
    cells += (2 * length + 6 * static_cast<double>(matrix->get_row_count())) * length;
  }
  return cells * sizeof(Sample);
}

}  // namespace tessar::sar
