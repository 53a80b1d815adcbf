// Measures and reduces a back-projected image in strips, so that it need not fit in memory.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/grid.hpp"
#include "sar/commands/image_outputs.hpp"
#include "sar/metrics/metrics.hpp"

namespace tessar::sar {

/// The approximate number of pixels that the functions below read at a time.
inline constexpr Index summary_strip_cells = Index{1} << 18;

/// Returns `window` of the z slice `slice` of an image.
using SliceReader = std::function<ComplexMatrix(Index slice, const Window& window)>;

/// The names, units and coordinates of a grid's axes.
struct SceneAxes {
  AxisScale x;
  AxisScale y;
  AxisScale z;
};

/// The metrics of a whole plane or volume.
struct SceneMetrics {
  ImageMetrics image;  ///< Its peak pixel is in the slice `peak_slice`.
  Index peak_slice = 0;
  std::vector<double> slice_peaks;
};

/// Returns the axes of `grid`, whose x and y are in `unit`, and are a map's if `is_map`.
SceneAxes make_scene_axes(const ImageGrid& grid, const std::string& unit, bool is_map);

/// Returns a text such as "z = 0.025 m".
std::string format_slice_name(const SceneAxes& axes, Index slice);

ComplexMatrix copy_window_cells(const ComplexMatrix& image, const Window& window);

SceneMetrics measure_scene(const SliceReader& read_slice, const ImageGrid& grid);

/// Adds the entropy, the contrast, the peak and its point-target response to `report`.
void report_scene_metrics(Json& report, const SceneMetrics& metrics, const SliceReader& read_slice,
                          const ImageGrid& grid, const SceneAxes& axes);

/// Adds the image's shape and axes to `report`.
void report_scene_axes(Json& report, const ImageGrid& grid, const SceneAxes& axes);

/// Returns one slice for a plot, with y upward. A large slice keeps the strongest pixel of each
/// block.
OrientedImage reduce_slice(const SliceReader& read_slice, Index slice, const ImageGrid& grid,
                           const SceneAxes& axes);

}  // namespace tessar::sar
