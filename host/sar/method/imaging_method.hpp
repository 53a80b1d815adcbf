// The interface of an imaging method. To add a method, define an ImagingMethod in a directory of
// its own, and add it to the table in imaging/imaging.cpp.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/job.hpp"
#include "sar/method/imaging_options.hpp"
#include "sar/model/device_echo.hpp"

namespace tessar::sar {

using runtime::Json;

enum class ImageKind : std::uint8_t {
  zero_filled,  ///< The Fourier transform of the echo with zeros in its gaps.
  completed,    ///< The Fourier transform of the echo with predictions in its gaps.
  sparse,       ///< Isolated scatterers; all other pixels are zero.
};

/// An image, and a record of how it was formed. The defaults describe a plain Fourier transform.
struct Reconstruction {
  DeviceSamples image;         ///< One row per azimuth cell and one column per range cell.
  std::string method = "fft";  ///< The method that formed the image; never "auto".
  ImageKind kind = ImageKind::zero_filled;
  std::string caption = "FFT";    ///< Precedes "from N% of the samples" in the preview's title.
  std::string parameter_summary;  ///< The method and its parameters, for a note to the user.
  Json report = Json::object();   ///< The method's own entries in the report.
  double solver_seconds = 0;      ///< The solver's time, excluding cross-validation.
  /// The energy of the prediction error on held-out samples, relative to their energy. Empty if
  /// there was no cross-validation.
  std::optional<double> held_out_error;
  /// The same ratio as it is expected in the real gaps. If empty, it equals `held_out_error`.
  std::optional<double> gap_error;
  /// If not empty, why the held-out samples do not tell the error in the real gaps.
  std::string unknown_error_reason;
};

/// One row of the table of imaging methods. A function pointer may be null only where noted.
struct ImagingMethod {
  std::string_view name;  ///< The value of the `method` option.
  std::string_view help;
  int chart_colour = 0;       ///< The index of its curves' colour in a sweep's charts.
  bool reconstructs = false;  ///< It solves for missing samples, and accepts `oversample`.
  bool is_sparse = false;     ///< Its image is sparse even without `oversample`.

  /// Returns the name of an option that is set and that only this method accepts, or null. It may
  /// throw a UsageError for options that conflict. Null if the method has no options of its own.
  const char* (*find_own_option)(const ImagingOptions& options) = nullptr;

  /// Returns whether `options` leave any parameter for the method to choose.
  bool (*has_free_parameters)(const ImagingOptions& options) = nullptr;

  /// Returns the bytes of host memory that `form_image` needs, including the echo. It may reduce
  /// the concurrency in `options`, which does not change the image. Throws a MemoryError if
  /// `memory` is still too small.
  double (*fit_to_memory)(const DeviceEcho& echo, ImagingOptions& options,
                          const MemoryLimit& memory) = nullptr;

  /// Returns the approximate time of `form_image` on the CPU's threads, or 0 for a plain transform,
  /// which saves less time on a GPU than its transfers take.
  double (*estimate_cpu_seconds)(const DeviceEcho& echo, const ImagingOptions& options) = nullptr;

  /// Returns the image on the device of `echo`.
  Reconstruction (*form_image)(const DeviceEcho& echo, const ImagingOptions& options,
                               runtime::StageExecutor& executor, Progress& progress) = nullptr;

  /// Returns the factories with which other ranks run its stages. Null if it has no stages.
  runtime::StageFactories (*get_stage_factories)() = nullptr;
};

}  // namespace tessar::sar
