// Formats images as arrays, plots and report entries.
#include "sar/commands/image_outputs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/matrix_ops.hpp"
#include "io/arrays/writers.hpp"
#include "io/files/paths.hpp"
#include "sar/metrics/metrics.hpp"

namespace tessar::sar {
namespace {

constexpr io::Interval default_decibel_range{-50, 0};

template <class T>
Json to_json_or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

/// Returns `text` in lower case, with underscores for its hyphens.
std::string format_identifier(std::string text) {
  std::ranges::transform(text, text.begin(),
                         [](char c) { return c == '-' ? '_' : std::tolower(c); });
  return text;
}

}  // namespace

OrientedImage make_oriented_image(ComplexMatrix image, const ImageScales& scales, RowAxis rows) {
  if (rows == RowAxis::bursts) return {std::move(image), {scales.azimuth, scales.range}};
  return {transpose_matrix(image), {scales.range, scales.azimuth}};
}

std::string convert_to_utf8(const std::string& text) {
  return Json::parse(runtime::format_json(text));
}

io::Plot make_image_plot(const OrientedImage& image, double peak, const std::string& title,
                         const runtime::CommonOptions& options) {
  // A plot pixel shows the strongest cell that it covers, so that sparse images stay visible.
  const auto get_decibels = [&image, peak](Index top, Index left, Shape cells) {
    double power = 0;
    for (Index row = top; row < top + cells.rows; ++row) {
      for (const Sample cell : image.pixels.get_row(row).subspan(left, cells.columns)) {
        power = std::max(power, compute_power(cell));
      }
    }
    return to_decibels(power / (peak * peak));
  };
  return {convert_to_utf8(title),
          image.pixels.get_shape(),
          image.axes.rows,
          image.axes.columns,
          "dB from the peak",
          options.colours.value_or(default_decibel_range),
          get_decibels};
}

void check_extension(std::string_view option, const std::string& path, std::string_view extension) {
  if (!path.empty() && io::get_extension(path) != extension) {
    throw UsageError("{}: the name must end in {}", option_reference(option, path), extension);
  }
}

std::string format_echo_title(const EchoOptions& options) {
  const std::string name = std::filesystem::path(options.files.front()).filename();
  const std::size_t other_file_count = options.files.size() - 1;
  return other_file_count > 0 ? fmt::format("{} and {} more", name, other_file_count) : name;
}

void write_image_arrays(const std::filesystem::path& path, std::span<const ComplexMatrix> images,
                        const io::MatrixCoordinates& axes, bool has_frame_axis) {
  const Shape shape = images.front().get_shape();
  io::LabelledArrays arrays{"image", images, {shape.rows, shape.columns}, has_frame_axis};
  for (const auto& [scale, count] :
       {std::pair{axes.rows, shape.rows}, {axes.columns, shape.columns}}) {
    if (scale.unit.empty()) continue;
    std::vector<double> coordinates(count);
    for (Index i = 0; i < count; ++i) coordinates[i] = scale.at(static_cast<double>(i));
    arrays.axes.emplace_back(format_identifier(scale.name), std::move(coordinates));
  }
  io::write_labelled_arrays(path, arrays);
}

void write_image(const std::filesystem::path& path, const OrientedImage& image) {
  if (!io::get_extension(path).starts_with(".tif")) {
    return write_image_arrays(path, {&image.pixels, 1}, image.axes, false);
  }
  const bool has_units = !image.axes.rows.unit.empty() || !image.axes.columns.unit.empty();
  io::write_array(path, image.pixels, "image",
                  has_units ? std::optional(image.axes) : std::nullopt);
}

void write_preview(Job& job, const OrientedImage& image, double peak, const std::string& title) {
  job.get_outputs().write_file(job.get_options().preview, [&](const auto& path) {
    io::write_plot(path, make_image_plot(image, peak, title, job.get_options()));
  });
}

Json serialize_response(const std::optional<AxisResponse>& response, const AxisScale& scale) {
  if (!response) return {};
  return {{"position", scale.at(response->position)},
          {"resolution", response->width * std::abs(scale.step)},
          {"unit", scale.unit.empty() ? "pixel" : scale.unit},
          {"resolution_pixels", response->width},
          {"pslr_db", response->pslr_db},
          {"islr_db", response->islr_db}};
}

Json serialize_axis_scale(const AxisScale& scale) {
  return {{"name", scale.name}, {"unit", scale.unit}, {"first", scale.first}, {"step", scale.step}};
}

void report_axes(Json& report, const OrientedImage& image) {
  report["shape"] = {image.pixels.get_row_count(), image.pixels.get_column_count()};
  report["axes"] = {{"rows", serialize_axis_scale(image.axes.rows)},
                    {"columns", serialize_axis_scale(image.axes.columns)}};
}

void report_input(Json& report, const EchoOptions& options, const StoredEcho& stored) {
  report["inputs"] = options.files;
  report["variable"] = stored.variable;
  report["frequency_axis"] = stored.rows == RowAxis::frequencies ? "rows" : "columns";
  report_radar(report, stored.radar);
}

void report_radar(Json& report, const RadarSettings& radar) {
  report["radar"] = {{"start_frequency", to_json_or_null(radar.start_frequency)},
                     {"frequency_step", to_json_or_null(radar.frequency_step)},
                     {"prf", to_json_or_null(radar.prf)},
                     {"angle_step", to_json_or_null(radar.angle_step)}};
}

}  // namespace tessar::sar
