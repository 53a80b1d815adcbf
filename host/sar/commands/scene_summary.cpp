// Merges the metrics of an image's strips, and measures the point-target response around its peak.
#include "sar/commands/scene_summary.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace tessar::sar {
namespace {

/// Calls `visit(first_row, strip)` for consecutive strips that cover one slice.
void visit_slice_strips(const SliceReader& read_slice, Index slice, const ImageGrid& grid,
                        const std::function<void(Index, const ComplexMatrix&)>& visit) {
  const Index strip_rows = ceil_div(summary_strip_cells, grid.x.count);
  for (Index row = 0; row < grid.y.count; row += strip_rows) {
    visit(row,
          read_slice(slice, {row, 0, {std::min(strip_rows, grid.y.count - row), grid.x.count}}));
  }
}

/// Returns `scale` for a window that starts at the index `first`.
AxisScale shift_axis_scale(AxisScale scale, Index first) {
  scale.first = scale.at(static_cast<double>(first));
  return scale;
}

}  // namespace

SceneAxes make_scene_axes(const ImageGrid& grid, const std::string& unit, bool is_map) {
  SceneAxes axes{{is_map ? "easting" : "x", unit, grid.x.first, grid.x.step},
                 {is_map ? "northing" : "y", unit, grid.y.first, grid.y.step},
                 {"z", "m", grid.z.first, grid.z.step}};
  if (unit == "degree") {
    axes.x.name = "longitude";
    axes.y.name = "latitude";
  }
  return axes;
}

std::string format_slice_name(const SceneAxes& axes, Index slice) {
  const double z = axes.z.at(static_cast<double>(slice));
  return fmt::format("z = {:.8g} m", std::abs(z) < 1e-9 * axes.z.step ? 0 : z);
}

ComplexMatrix copy_window_cells(const ComplexMatrix& image, const Window& window) {
  ComplexMatrix cells(window.shape);
  for (Index row = 0; row < window.shape.rows; ++row) {
    std::ranges::copy(image.get_row(window.row + row).subspan(window.column, window.shape.columns),
                      cells.get_row(row).begin());
  }
  return cells;
}

SceneMetrics measure_scene(const SliceReader& read_slice, const ImageGrid& grid) {
  SceneMetrics total{.slice_peaks = std::vector<double>(grid.z.count)};
  // The sums over all pixels of p, of p ln p and of p^2, where p is a pixel's power.
  double energy = 0;
  double weighted_log_sum = 0;
  double square_sum = 0;
  for (Index slice = 0; slice < grid.z.count; ++slice) {
    visit_slice_strips(read_slice, slice, grid, [&](Index first_row, const ComplexMatrix& strip) {
      const double strip_energy = compute_energy(strip);
      if (strip_energy == 0) return;
      const ImageMetrics metrics = measure_image(strip);
      energy += strip_energy;
      weighted_log_sum += strip_energy * (std::log(strip_energy) - metrics.entropy);
      square_sum += strip_energy * strip_energy * (1 + metrics.contrast * metrics.contrast) /
                    static_cast<double>(strip.get_shape().count_cells());
      total.slice_peaks[slice] = std::max(total.slice_peaks[slice], metrics.peak);
      if (metrics.peak <= total.image.peak) return;
      total.image = metrics;
      total.image.peak_pixel.row += first_row;
      total.peak_slice = slice;
    });
  }
  if (energy == 0) return total;
  const auto pixel_count = static_cast<double>(grid.x.count * grid.y.count * grid.z.count);
  total.image.entropy = std::log(energy) - weighted_log_sum / energy;
  total.image.contrast = std::sqrt(std::max(0.0, pixel_count * square_sum / (energy * energy) - 1));
  return total;
}

void report_scene_metrics(Json& report, const SceneMetrics& metrics, const SliceReader& read_slice,
                          const ImageGrid& grid, const SceneAxes& axes) {
  constexpr Index window_radius = 256;
  const auto [row, column] = metrics.image.peak_pixel;
  report["entropy"] = metrics.image.entropy;
  report["contrast"] = metrics.image.contrast;
  report["peak"] = {{"amplitude", metrics.image.peak},
                    {"row", row},
                    {"column", column},
                    {"x", grid.x.get_coordinate(column)},
                    {"y", grid.y.get_coordinate(row)}};
  const Window window = Window{row, column, {1, 1}}
                            .expand_by(window_radius)
                            .intersect_with({0, 0, {grid.y.count, grid.x.count}});
  const Index window_column = column - window.column;
  const PointResponse plane =
      measure_point_response(read_slice(metrics.peak_slice, window),
                             {row - window.row, window_column}, TransformedAxes::none, true);
  report["point_target"] = {
      {"x", serialize_response(plane.range, shift_axis_scale(axes.x, window.column))},
      {"y", serialize_response(plane.azimuth, shift_axis_scale(axes.y, window.row))}};
  if (!grid.is_volume) return;
  ComplexMatrix section({grid.z.count, window.shape.columns});
  for (Index slice = 0; slice < grid.z.count; ++slice) {
    const ComplexMatrix line = read_slice(slice, {row, window.column, {1, window.shape.columns}});
    std::ranges::copy(line.get_cells(), section.get_row(slice).begin());
  }
  report["peak"].update(
      {{"slice", metrics.peak_slice}, {"z", grid.z.get_coordinate(metrics.peak_slice)}});
  report["point_target"]["z"] =
      serialize_response(measure_point_response(section, {metrics.peak_slice, window_column},
                                                TransformedAxes::none, true)
                             .azimuth,
                         axes.z);
}

void report_scene_axes(Json& report, const ImageGrid& grid, const SceneAxes& axes) {
  report["shape"] = {grid.y.count, grid.x.count};
  report["axes"] = {{"rows", serialize_axis_scale(axes.y)},
                    {"columns", serialize_axis_scale(axes.x)}};
  if (!grid.is_volume) return;
  report["shape"] = {grid.z.count, grid.y.count, grid.x.count};
  report["axes"]["slices"] = serialize_axis_scale(axes.z);
}

OrientedImage reduce_slice(const SliceReader& read_slice, Index slice, const ImageGrid& grid,
                           const SceneAxes& axes) {
  constexpr Index max_side = 720;
  const Shape block{ceil_div(grid.y.count, max_side), ceil_div(grid.x.count, max_side)};
  const Shape shape{ceil_div(grid.y.count, block.rows), ceil_div(grid.x.count, block.columns)};
  const auto reduce_scale = [](AxisScale scale, Index factor) {
    scale.first = scale.at(static_cast<double>(factor - 1) / 2);
    scale.step *= static_cast<double>(factor);
    return scale;
  };
  OrientedImage image{ComplexMatrix(shape),
                      {shift_axis_scale(reduce_scale(axes.y, block.rows), shape.rows - 1),
                       reduce_scale(axes.x, block.columns)}};
  image.axes.rows.step *= -1;
  visit_slice_strips(read_slice, slice, grid, [&](Index first_row, const ComplexMatrix& strip) {
    for (Index row = 0; row < strip.get_row_count(); ++row) {
      const std::span target =
          image.pixels.get_row(shape.rows - 1 - (first_row + row) / block.rows);
      for (Index column = 0; column < grid.x.count; ++column) {
        Sample& strongest = target[column / block.columns];
        strongest = std::ranges::max(strongest, strip(row, column), {}, compute_power);
      }
    }
  });
  return image;
}

}  // namespace tessar::sar
