// Chooses between fitted points and pixels, and writes their table.
#include "sar/commands/scatterer_outputs.hpp"

#include <ranges>
#include <vector>

#include "io/files/paths.hpp"

namespace tessar::sar {
namespace {

/// Returns the `find_scatterers` of `processed`, or the strongest `max_count` of them.
std::vector<FittedPoint> list_pixel_scatterers(const ProcessedImage& processed,
                                               std::optional<int> max_count, Device& device) {
  const ComplexMatrix& pixels = processed.image.pixels;
  std::vector<FittedPoint> points;
  for (const auto [row, column] :
       find_scatterers(pixels, processed.sparse, device.get_sar_kernels())) {
    if (std::ssize(points) == max_count) break;
    points.push_back(
        {{static_cast<double>(row), static_cast<double>(column)}, pixels(row, column)});
  }
  return points;
}

}  // namespace

std::optional<ScattererRequest> make_scatterer_request(const ImageOptions& options) {
  if (!options.lists_scatterers() || options.imaging.atoms || options.echo.focused) {
    return std::nullopt;
  }
  return ScattererRequest{.point_count = options.point_count, .memory = options.common.memory};
}

ImageOptions skip_unused_reconstruction(ImageOptions options, const Job& job) {
  const bool uses_image = options.returns_images || !options.output.empty() ||
                          !options.common.preview.empty() || job.needs_report() ||
                          options.focus.has_corrections();
  ImagingOptions& imaging = options.imaging;
  if (make_scatterer_request(options) && !uses_image && &resolve_method(imaging) == &auto_method &&
      !imaging.oversample && !imaging.extrapolates()) {
    imaging.method = "fft";
  }
  return options;
}

ScattererTable list_image_scatterers(const ImageOptions& options,
                                     std::span<const ProcessedImage* const> images,
                                     Device& device) {
  if (!options.lists_scatterers()) return {};
  const bool is_fitted = make_scatterer_request(options).has_value();
  const auto& [rows, columns] = images.front()->image.axes;
  ScattererTable table({{rows, columns}, options.frames.has_value(), is_fitted});
  for (const auto& [frame, processed] : std::views::enumerate(images)) {
    table.append_points(is_fitted ? processed->points
                                  : list_pixel_scatterers(*processed, options.point_count, device),
                        frame);
  }
  return table;
}

void write_scatterers(Job& job, const ImageOptions& options, const ScattererTable& table) {
  job.get_outputs().write_file(
      options.scatterers, [&](const auto& path) { io::write_bytes(path, {table.format_csv()}); });
}

}  // namespace tessar::sar
