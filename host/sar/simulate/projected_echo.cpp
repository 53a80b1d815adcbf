// Presents a list of scatterers to the projector as one row of pixels.
#include "sar/simulate/projected_echo.hpp"

#include <algorithm>

namespace tessar::sar {

ComplexMatrix project_scatterers(std::span<const Scatterer> scatterers,
                                 const PulseGeometry& geometry, runtime::StageExecutor& executor,
                                 const MemoryLimit& memory, Progress& progress) {
  ComplexMatrix amplitudes({1, std::ssize(scatterers)});
  std::ranges::transform(scatterers, amplitudes.data(),
                         [](const Scatterer& scatterer) { return Sample(scatterer.amplitude); });
  PixelSet pixels{amplitudes.get_shape()};
  pixels.locate_pixels = [&](const Window& window, std::span<Position> positions) {
    std::ranges::transform(scatterers.subspan(window.column, positions.size()), positions.begin(),
                           [](const Scatterer& scatterer) {
                             return Position{scatterer.range, scatterer.cross_range,
                                             scatterer.height};
                           });
  };
  ComplexMatrix echo(geometry.get_echo_shape());
  Projector(geometry, pixels, {max_accuracy_db, ProjectionAlgorithm::direct}, executor, memory,
            progress)
      .project(make_input_view(amplitudes), make_output_view(echo), 1, progress);
  return echo;
}

}  // namespace tessar::sar
