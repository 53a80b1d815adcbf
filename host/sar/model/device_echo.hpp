// An echo whose samples are on the device that forms its image.
#pragma once

#include <optional>
#include <string>

#include "sar/model/device_algebra.hpp"
#include "sar/model/echo.hpp"
#include "sar/model/sampling_mask.hpp"

namespace tessar::sar {

/// The input of the imaging methods. Its members are those of `Echo`. Measurement matrices are
/// always on the host, and so are their samples, except for the joint solver.
struct DeviceEcho {
  DeviceEcho(DeviceSamples new_samples, SamplingMask mask, bool is_range_compressed);

  /// Takes over `echo`, or makes a view of it that must not outlive it.
  explicit DeviceEcho(Echo&& echo);
  DeviceEcho(const Echo& echo);  // NOLINT(*-explicit-*): a view, as std::span is

  DeviceSamples samples;
  SamplingMask measured;
  bool range_compressed = false;
  DeviceSamples azimuth_matrix;
  DeviceSamples range_matrix;
  /// The energy of `samples`, if it is known. Whatever changes that energy must reset it.
  std::optional<double> known_energy;

  [[nodiscard]] SarAccelerator* get_gpu() const { return samples.get_gpu(); }
  [[nodiscard]] Axes get_transformed_axes() const {
    return range_compressed ? Axes::columns : Axes::both;
  }
  [[nodiscard]] bool has_measurement_matrix() const {
    return !azimuth_matrix.empty() || !range_matrix.empty();
  }
  [[nodiscard]] Index count_cells() const { return samples.get_shape().count_cells(); }
  [[nodiscard]] bool has_gaps() const { return measured.count_samples() < count_cells(); }
  /// Returns a phrase for messages, such as "an echo of 64 x 32".
  [[nodiscard]] std::string to_string() const {
    return "an echo of " + samples.get_shape().to_string();
  }

  [[nodiscard]] double get_energy() const {
    return known_energy ? *known_energy : compute_energy(samples);
  }
  [[nodiscard]] bool has_only_zeros() const {
    return get_gpu() == nullptr ? is_zero(samples.get_host().get_cells()) : get_energy() == 0;
  }

  /// Returns this echo on the device `gpu`. The result may be a view, and must not outlive it.
  [[nodiscard]] DeviceEcho share_with(SarAccelerator* gpu) const;

  /// Returns a copy in host memory.
  [[nodiscard]] Echo copy_to_host() const;
};

/// Appends missing bursts and frequencies, so that the image is `factor` times as fine. For a
/// factor of 1 the result is a view of `echo`.
DeviceEcho pad_echo(const DeviceEcho& echo, int factor);

/// Returns the samples of `echo` in `window`, where those beyond the echo are missing. Along each
/// axis the window must lie within the echo or contain it, and along one with a measurement matrix
/// it must equal it. The result must not outlive `echo`.
DeviceEcho copy_echo_window(const DeviceEcho& echo, const SampleWindow& window);

/// A caller's complex64 matrix in GPU memory, with one row per burst.
struct StridedSamples {
  const Sample* cells = nullptr;
  Shape shape;
  Index row_stride = 0;  ///< In cells, as is `column_stride`.
  Index column_stride = 0;
};

/// Works as `find_gaps` does, on `source` or its conjugate. Only flags for the rows and the columns
/// reach the host, unless the mask is not separable.
DeviceEcho find_gaps_on_gpu(SarAccelerator& gpu, const StridedSamples& source, bool conjugate,
                            bool range_compressed);

}  // namespace tessar::sar
