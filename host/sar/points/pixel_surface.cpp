// Locates a point on a regular grid directly, and on any other surface from cached pixels.
#include "sar/points/pixel_surface.hpp"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <vector>

namespace tessar::sar {
namespace {

/// Returns the first of `candidates` that has no NaN, or else the zero vector.
radar::Vector3 select_finite_vector(std::initializer_list<radar::Vector3> candidates) {
  for (const radar::Vector3& vector : candidates) {
    if (!std::isnan(vector.x + vector.y + vector.z)) return vector;
  }
  return {};
}

}  // namespace

PixelSurface::Patch PixelSurface::get_patch(Index row, Index column) const {
  const std::scoped_lock lock(mutex_);
  if (const auto entry = patches_.find({row, column}); entry != patches_.end()) {
    return entry->second;
  }
  const Shape shape{std::min<Index>(2, pixels_.shape.rows),
                    std::min<Index>(2, pixels_.shape.columns)};
  std::vector<Position> corners(shape.count_cells());
  pixels_.locate_pixels({row, column, shape}, corners);
  const radar::Vector3 first = convert_to_vector(corners.front());
  const radar::Vector3 beside = convert_to_vector(corners[shape.columns - 1]);
  const radar::Vector3 below = convert_to_vector(corners[(shape.rows - 1) * shape.columns]);
  const radar::Vector3 last = convert_to_vector(corners.back());
  const radar::Vector3 row_step = select_finite_vector({below - first, last - beside});
  const radar::Vector3 column_step = select_finite_vector({beside - first, last - below});
  const radar::Vector3 corner = select_finite_vector(
      {first, beside - column_step, below - row_step, last - row_step - column_step});
  const radar::Vector3 twist = select_finite_vector({(last - below) - (beside - first)});
  return patches_[{row, column}] = {corner, row_step, column_step, twist};
}

SurfacePoint PixelSurface::locate_point(const PointCoordinates& index) const {
  if (!pixels_.locate_pixels) {
    const auto get_tangent = [](const Position& step, Index count) {
      return count > 1 ? convert_to_vector(step) : radar::Vector3{};
    };
    const std::array tangents{get_tangent(pixels_.row_step, pixels_.shape.rows),
                              get_tangent(pixels_.column_step, pixels_.shape.columns),
                              get_tangent(pixels_.layer_step, pixels_.layer_count)};
    return {convert_to_vector(pixels_.origin) + tangents[0] * index[0] + tangents[1] * index[1] +
                tangents[2] * index[2],
            tangents};
  }
  const auto find_patch_start = [](double position, Index count) {
    return std::max(0.0, std::min(static_cast<double>(count - 2), std::floor(position)));
  };
  const double row = find_patch_start(index[0], pixels_.shape.rows);
  const double column = find_patch_start(index[1], pixels_.shape.columns);
  const Patch patch = get_patch(static_cast<Index>(row), static_cast<Index>(column));
  const radar::Vector3 row_tangent = patch.row_step + patch.twist * (index[1] - column);
  return {patch.corner + patch.column_step * (index[1] - column) + row_tangent * (index[0] - row),
          {row_tangent, patch.column_step + patch.twist * (index[0] - row), {}}};
}

}  // namespace tessar::sar
