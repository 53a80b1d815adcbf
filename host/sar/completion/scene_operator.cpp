// Projects each segment with its own plan, and overlap-adds the windowed results.
#include "sar/completion/scene_operator.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "sar/geometry/antenna_layout.hpp"

namespace tessar::sar {
namespace {

/// The window of one segment over the pulses of a whole aperture. A single segment's is constant.
class SegmentWindow {
 public:
  SegmentWindow(int index, int segment_count, const PulseGeometry& geometry)
      : pulse_count_(static_cast<double>(geometry.transmitters.size())),
        radius_(segment_count > 1 ? (pulse_count_ - 1) / (segment_count - 1) : HUGE_VAL),
        center_(index > 0 ? index * radius_ : 0) {}

  /// Return the range of the pulses whose weights are positive.
  [[nodiscard]] int get_first_pulse() const {
    return static_cast<int>(std::max(0.0, std::floor(center_ - radius_) + 1));
  }
  [[nodiscard]] int get_end_pulse() const {
    return static_cast<int>(std::min(pulse_count_, std::ceil(center_ + radius_)));
  }

  [[nodiscard]] float compute_weight(int pulse) const {
    return static_cast<float>(std::cos(std::numbers::pi / 2 * (pulse - center_) / radius_));
  }

 private:
  double pulse_count_;
  double radius_;
  double center_;
};

DeviceSamples make_zero_samples(SarAccelerator* gpu, Shape shape) {
  DeviceSamples zeros(gpu, shape);
  if (gpu != nullptr) map_cells(gpu, shape, radar::FillCells{zeros.get_mutable_view()});
  return zeros;
}

}  // namespace

SceneLayout make_scene_layout(const ImageGrid& extent, int segment_count,
                              const ProjectionProblem& problem, const SceneDomain& domain) {
  const PulseGeometry& geometry = problem.geometry;
  std::vector<PulseGeometry> apertures;
  for (int index = 0; index < segment_count; ++index) {
    const SegmentWindow window(index, segment_count, geometry);
    apertures.push_back(select_pulse_range(geometry, window.get_first_pulse(),
                                           window.get_end_pulse() - window.get_first_pulse()));
  }
  return {extent, make_solver_grid(extent, problem.grid, apertures, domain), segment_count};
}

double SceneLayout::count_projections(Index pulse_count) const {
  return count_grid_pixels(grid) * static_cast<double>(pulse_count) * std::min(segment_count, 2);
}

SceneOperator::SceneOperator(const ProjectionProblem& problem, const SceneDomain& domain,
                             const SceneLayout& layout, std::span<const int> pulses, Device& device,
                             Progress& progress)
    : layout_(layout),
      gpu_(device.get_sar_kernels().get_accelerator()),
      echo_shape_{std::ssize(pulses), std::ssize(problem.geometry.frequencies)} {
  MemoryLimit memory = problem.memory;
  for (int index = 0; index < layout.segment_count; ++index) {
    const SegmentWindow window(index, layout.segment_count, problem.geometry);
    const std::span members(std::ranges::lower_bound(pulses, window.get_first_pulse()),
                            std::ranges::lower_bound(pulses, window.get_end_pulse()));
    if (members.empty()) continue;
    std::vector<Sample> weights(members.size());
    std::ranges::transform(members, weights.begin(),
                           [&](int pulse) { return window.compute_weight(pulse); });
    segments_.push_back(
        {index, members.data() - pulses.data(), DeviceSamples::from_values(gpu_, weights),
         DeviceSamples(gpu_, {std::ssize(members), echo_shape_.columns}),
         std::make_unique<ResidentProjector>(select_pulses(problem.geometry, members),
                                             domain.make_pixels(layout.grid), problem.options,
                                             device, memory, progress)});
    memory = memory.subtract_bytes(segments_.back().projector->get_working_bytes());
  }
}

SceneSet SceneOperator::make_scenes() const {
  const ImageGrid& grid = layout_.grid;
  SceneSet scenes(layout_.segment_count);
  for (DeviceSamples& scene : scenes) {
    scene = make_zero_samples(gpu_, {grid.z.count * grid.y.count, grid.x.count});
  }
  return scenes;
}

DeviceSamples SceneOperator::make_echo() const { return make_zero_samples(gpu_, echo_shape_); }

void SceneOperator::project(const SceneSet& scenes, DeviceSamples& echo) {
  if (layout_.segment_count == 1) return segments_.front().projector->project(scenes.front(), echo);
  map_cells(gpu_, echo_shape_, radar::FillCells{echo.get_mutable_view()});
  for (Segment& segment : segments_) {
    segment.projector->project(scenes[segment.index], segment.samples);
    multiply_rows(segment.samples, segment.window);
    const radar::Cells<radar::Complex> rows{
        echo.get_mutable_view().data + segment.first_row * echo_shape_.columns,
        echo_shape_.columns};
    map_cells(gpu_, segment.samples.get_shape(),
              radar::AddScaledCells{rows, segment.samples.get_view()});
  }
}

void SceneOperator::backproject(const DeviceSamples& echo, SceneSet& scenes) {
  if (layout_.segment_count == 1) {
    return segments_.front().projector->backproject(echo, scenes.front());
  }
  for (Segment& segment : segments_) {
    const radar::Cells<const radar::Complex> rows{
        echo.get_view().data + segment.first_row * echo_shape_.columns, echo_shape_.columns};
    map_cells(gpu_, segment.samples.get_shape(),
              radar::MultiplyLines{segment.samples.get_mutable_view(), rows,
                                   segment.window.get_view().data, true});
    segment.projector->backproject(segment.samples, scenes[segment.index]);
  }
}

}  // namespace tessar::sar
