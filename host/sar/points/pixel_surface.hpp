// Positions between the pixels of an image.
#pragma once

#include <array>
#include <map>
#include <mutex>
#include <utility>

#include "kernels/radar/point_operations.hpp"
#include "sar/points/point_fit.hpp"
#include "sar/projection/pixel_set.hpp"

namespace tessar::sar {

inline radar::Vector3 convert_to_vector(const Position& position) {
  return {position[0], position[1], position[2]};
}

/// A position in metres, and its derivatives with respect to the row, the column and the slice.
struct SurfacePoint {
  radar::Vector3 position;
  std::array<radar::Vector3, 3> tangents;

  /// Converts a gradient per metre to one per row, column and slice.
  [[nodiscard]] PointCoordinates project_gradient(const radar::Vector3& gradient) const {
    return {compute_dot_product(tangents[0], gradient), compute_dot_product(tangents[1], gradient),
            compute_dot_product(tangents[2], gradient)};
  }
};

/// Interpolates the positions of a `PixelSet`, and extrapolates them beyond its edges. It may be
/// used on any thread.
class PixelSurface {
 public:
  /// `pixels` must outlive the surface.
  explicit PixelSurface(const PixelSet& pixels) : pixels_(pixels) {}

  /// Returns the point at a fractional row, column and slice. An axis of one pixel has no tangent.
  [[nodiscard]] SurfacePoint locate_point(const PointCoordinates& index) const;

 private:
  /// The bilinear function between four pixels. Excluded pixels contribute no slope.
  struct Patch {
    radar::Vector3 corner;
    radar::Vector3 row_step;
    radar::Vector3 column_step;
    radar::Vector3 twist;
  };

  [[nodiscard]] Patch get_patch(Index row, Index column) const;

  const PixelSet& pixels_;
  mutable std::mutex mutex_;
  mutable std::map<std::pair<Index, Index>, Patch> patches_;
};

}  // namespace tessar::sar
