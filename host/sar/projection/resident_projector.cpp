// Plans the whole image as one region, and reuses that region's steps for each call.
#include "sar/projection/resident_projector.hpp"

#include <cstddef>
#include <optional>
#include <utility>

namespace tessar::sar {
namespace {

/// Returns the plane of `cells`, which is the view of `matrix`.
template <class Byte, class Cell>
BasicPlaneView<Byte> make_resident_plane(const DeviceSamples& matrix, radar::Cells<Cell> cells) {
  return {reinterpret_cast<Byte*>(cells.data), cells.columns * Index{sizeof(Sample)},
          matrix.get_gpu() != nullptr ? std::optional(DeviceLocation{}) : std::nullopt};
}

}  // namespace

ResidentProjector::ResidentProjector(const PulseGeometry& geometry, PixelSet pixels,
                                     const ProjectionOptions& options, Device& device,
                                     const MemoryLimit& memory, Progress& progress)
    : progress_(progress) {
  validate_projection(geometry, options);
  const PixelLayout layout(std::move(pixels));
  const ProjectionTuning tuning = get_projection_kernels(device).get_tuning();
  planned_ = plan_projection(geometry, layout, options, tuning, HUGE_VAL, progress_);
  const ProjectionPlan& plan = planned_.plan;
  work_.sizes = select_step_sizes(planned_, tuning, memory.get_free_bytes());
  working_bytes_ = estimate_projection_bytes(plan, layout, work_.sizes);
  memory.require_bytes(working_bytes_, "projecting " + layout.get_image_shape().to_string());
  const std::size_t block_count =
      plan.levels.size() == 1 ? plan.tiles.size() : plan.levels[1].nodes.size();
  work_.region = {{0, 0, layout.get_image_shape()}, {0, static_cast<int>(block_count)}};
  surface_ = layout.load_surface(work_.region.window, planned_.tile_side);
  work_.surface = surface_;
  steps_ = work_.make_steps(device, progress_);
}

void ResidentProjector::backproject(const DeviceSamples& echo, DeviceSamples& image) {
  const ConstPlaneView samples = make_resident_plane<const std::byte>(echo, echo.get_view());
  work_.backproject(
      *steps_, [&](projection::IndexRange pulses) { return offset_view(samples, pulses.first, 0); },
      make_resident_plane<std::byte>(image, image.get_mutable_view()), progress_);
}

void ResidentProjector::project(const DeviceSamples& image, DeviceSamples& echo) {
  work_.project(*steps_, make_resident_plane<const std::byte>(image, image.get_view()),
                make_resident_plane<std::byte>(echo, echo.get_mutable_view()), false, progress_);
}

}  // namespace tessar::sar
