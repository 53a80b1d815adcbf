// Derives the solver's spacing from the spatial bandwidth, and its extent from the image's.
#include "sar/completion/solver_grid.hpp"

#include <algorithm>
#include <cmath>

#include "sar/geometry/scene_grid.hpp"

namespace tessar::sar {
namespace {

GridAxis make_solver_axis(const GridAxis& axis, double nyquist_spacing) {
  // A scatterer between pixels then needs only a few of them. A factor of 1.6 gains 1 dB.
  constexpr double oversampling = 1.3;
  constexpr double max_halo = 3;
  if (axis.count == 1) return axis;
  const double length = axis.get_last() - axis.first;
  const double interval_count =
      std::clamp(std::ceil(length * oversampling / nyquist_spacing), 1.0, 1e15);
  const double step = length / interval_count;
  const double halo = std::min(max_halo, std::floor(interval_count / 8));
  return {axis.first - halo * step, step, static_cast<Index>(interval_count + 2 * halo) + 1};
}

GridAxis join_axis_extents(const GridAxis& a, const GridAxis& b) {
  const double first = std::min(a.first, b.first);
  return {first, std::max(a.get_last(), b.get_last()) - first, 2};
}

}  // namespace

ImageGrid make_solver_grid(const ImageGrid& extent, const ImageGrid& image_grid,
                           std::span<const PulseGeometry> apertures, const SceneDomain& domain) {
  Position spacing{HUGE_VAL, HUGE_VAL, HUGE_VAL};
  for (const PulseGeometry& aperture : apertures) {
    for (const ImageGrid& grid : {extent, image_grid}) {
      std::ranges::transform(spacing,
                             domain.units_per_metre ? compute_nyquist_spacing(aperture, {})
                                                    : find_grid_spacing(aperture, grid),
                             spacing.begin(), std::ranges::min);
    }
  }
  if (domain.units_per_metre) {
    // A map's axes may point in any direction.
    spacing[0] = spacing[1] = std::min(spacing[0], spacing[1]) * *domain.units_per_metre;
  }
  return {make_solver_axis(extent.x, spacing[0]), make_solver_axis(extent.y, spacing[1]),
          make_solver_axis(extent.z, spacing[2]), extent.is_volume};
}

std::optional<ImageGrid> extend_over_scene(const ImageGrid& grid, const PulseGeometry& geometry,
                                           const SceneDomain& domain) {
  if (domain.units_per_metre) return std::nullopt;
  const std::optional<ImageGrid> scene = find_default_grid(geometry, domain.is_planar_scan);
  if (!scene) return std::nullopt;
  return ImageGrid{join_axis_extents(grid.x, scene->x), join_axis_extents(grid.y, scene->y),
                   scene->is_volume ? join_axis_extents(grid.z, scene->z) : grid.z,
                   grid.is_volume || scene->is_volume};
}

}  // namespace tessar::sar
