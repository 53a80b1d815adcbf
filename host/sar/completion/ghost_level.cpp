// Back-projects the difference between the masked and the complete echo of single scatterers.
#include "sar/completion/ghost_level.hpp"

#include <algorithm>

#include "core/matrix_ops.hpp"
#include "core/nested_progress.hpp"
#include "sar/metrics/metrics.hpp"

namespace tessar::sar {

double measure_ghost_level(const Mask& measured, const ProjectionProblem& problem,
                           const SceneDomain& domain, const ImageGrid& grid, Progress& progress) {
  NestedProgress nested(progress);
  const PixelSet pixels = domain.make_pixels(grid);
  const Shape shape = pixels.get_image_shape();
  const auto sample_count = static_cast<double>(measured.get_shape().count_cells());
  const double bytes = sizeof(Sample) * (sample_count + count_grid_pixels(grid));
  problem.memory.require_bytes(bytes, "testing the mask for ambiguity");
  Projector projector(problem.geometry, pixels, {min_accuracy_db}, problem.executor,
                      problem.memory.subtract_bytes(bytes), nested);
  const auto gain = static_cast<float>(sample_count / static_cast<double>(count_nonzero(measured)));
  ComplexMatrix echo(measured.get_shape());
  double level = 0;
  // A ghost is at most half of the scene away, so it lies on the grid for one of these positions.
  for (const Index quarter : {1, 3}) {
    ComplexMatrix image(shape);
    image(grid.z.count / 2 * grid.y.count + quarter * grid.y.count / 4,
          quarter * grid.x.count / 4) = 1;
    projector.project(make_input_view(image), make_output_view(echo), 1, nested);
    std::ranges::transform(
        echo.get_cells(), measured.get_cells(), echo.data(),
        [&](Sample sample, auto flag) { return sample * (flag != 0 ? gain - 1 : -1.0F); });
    projector.backproject(make_input_view(echo), make_output_view(image), 1 / sample_count, nested);
    level = std::max(level, find_peak_magnitude(image));
  }
  return level;
}

}  // namespace tessar::sar
