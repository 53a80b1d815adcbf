// Writes an image as an array, a preview plot or report entries.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "io/arrays/array_file.hpp"
#include "runtime/job.hpp"
#include "sar/metrics/point_target.hpp"
#include "sar/metrics/presentation.hpp"
#include "sar/readers/echo_loader.hpp"

namespace tessar::sar {

using runtime::Job;
using runtime::Json;
using runtime::Phase;

/// An image in the orientation that its echo has in the input file.
struct OrientedImage {
  ComplexMatrix pixels;
  io::MatrixCoordinates axes;
};

/// Orients `image`, which has one row per azimuth cell, like an echo whose rows are `rows`.
OrientedImage make_oriented_image(ComplexMatrix image, const ImageScales& scales, RowAxis rows);

/// Replaces invalid UTF-8, which a file name may contain and a plot's title may not.
std::string convert_to_utf8(const std::string& text);

/// Returns a plot in dB relative to the magnitude `peak`. `image` must outlive the plot.
io::Plot make_image_plot(const OrientedImage& image, double peak, const std::string& title,
                         const runtime::CommonOptions& options);

/// Throws a UsageError that names `option` unless `path` is empty or ends in `extension`.
void check_extension(std::string_view option, const std::string& path, std::string_view extension);

/// Returns the first input file's name, followed by the number of other files.
std::string format_echo_title(const EchoOptions& options);

/// Writes `images`, which share `axes`, to a .npy, .npz or .mat file. The last two also get a
/// vector for each axis that has a unit. `has_frame_axis` is that of `io::LabelledArrays`.
void write_image_arrays(const std::filesystem::path& path, std::span<const ComplexMatrix> images,
                        const io::MatrixCoordinates& axes, bool has_frame_axis);

/// Writes `image` in the format of `path`, with the axes that have units unless it is .npy.
void write_image(const std::filesystem::path& path, const OrientedImage& image);

/// Writes `job`'s preview, if one is requested, in dB relative to the magnitude `peak`.
void write_preview(Job& job, const OrientedImage& image, double peak, const std::string& title);

/// Returns a point-target response as a report entry in the units of `scale`, or null.
Json serialize_response(const std::optional<AxisResponse>& response, const AxisScale& scale);
/// Returns the name, unit, origin and step of `scale` as a report entry.
Json serialize_axis_scale(const AxisScale& scale);

/// Adds the shape of `image` and the name, unit, origin and step of each axis to `report`.
void report_axes(Json& report, const OrientedImage& image);
/// Adds the input files, the variable, the frequency axis and the radar settings to `report`.
void report_input(Json& report, const EchoOptions& options, const StoredEcho& stored);
/// Adds the radar settings to `report`, with null for those that are unknown.
void report_radar(Json& report, const RadarSettings& radar);

}  // namespace tessar::sar
