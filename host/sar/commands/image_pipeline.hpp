// The pipeline from an echo, or one frame of it, to a finished image and its report entries.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sar/commands/image_outputs.hpp"
#include "sar/focus/focusing.hpp"
#include "sar/points/scatterer_fit.hpp"

namespace tessar::sar {

/// The parameters of `process_echo`, from the options and the input files.
struct PipelineSettings {
  ImagingOptions imaging;
  FocusOptions focus;
  Presentation presentation;
  RadarSettings radar;
  RowAxis rows = RowAxis::bursts;
  bool includes_report = false;
  std::optional<ScattererRequest> scatterers;  ///< Requests fitted points.
};

/// An image that is ready to write, with its preview's caption and its report entries.
struct ProcessedImage {
  OrientedImage image;
  bool sparse = false;  ///< Every nonzero pixel is a scatterer.
  std::string caption;
  Json report;
  std::vector<FittedPoint> points;  ///< The fitted scatterers, in pixels of `image`.
};

/// Adds `image`'s shape, axes, entropy, contrast, peak and point-target response to `report`.
void report_image(Json& report, const OrientedImage& image, RowAxis rows, TransformedAxes axes);

/// Returns `shape` multiplied by `factor`. Throws a UsageError if that exceeds the size limit.
Shape upsample_shape(Shape shape, int factor);

/// Returns the final image's shape, azimuth first. Throws a UsageError if it is too large.
Shape compute_output_shape(const DeviceEcho& echo, const PipelineSettings& settings);

/// Returns the bytes that `process_echo` needs. It may reduce the concurrency in `settings`.
/// Throws a MemoryError if `memory` is too small.
double fit_pipeline_to_memory(const DeviceEcho& echo, PipelineSettings& settings,
                              const MemoryLimit& memory);

/// A `ProcessedImage` that has one row per azimuth cell, and is on the device of its echo. Its
/// report lacks the entries that describe the pixels.
struct DeviceImage {
  DeviceSamples pixels;
  bool sparse = false;
  std::string caption;
  Json report = Json::object();
  std::vector<FittedPoint> points;
};

/// Focuses `echo`, forms its image and applies the presentation, all on the device of `echo`. An
/// echo without samples gives an image of zeros. If `timed_job` is not null, the elapsed times are
/// added to its phases.
DeviceImage process_device_echo(DeviceEcho echo, const PipelineSettings& settings,
                                runtime::StageExecutor& executor, Progress& progress,
                                Job* timed_job = nullptr);

/// Calls `process_device_echo` on the faster device, and finishes the image on the host.
ProcessedImage process_echo(Echo echo, const PipelineSettings& settings,
                            runtime::StageExecutor& executor, Progress& progress,
                            Job* timed_job = nullptr);

/// Only autofocuses and upsamples, for an input file that already contains an `image`, not an echo.
ProcessedImage process_focused_image(ComplexMatrix image, const PipelineSettings& settings,
                                     const MemoryLimit& memory, Progress& progress);

}  // namespace tessar::sar
