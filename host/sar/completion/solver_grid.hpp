// Chooses the pixels on which the joint solver models a scene. They are independent of the image's.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "sar/projection/pixel_set.hpp"
#include "sar/readers/geometry_options.hpp"

namespace tessar::sar {

/// The surface or the space in which an image's grid lies.
struct SceneDomain {
  /// Returns the pixels of any grid in the image's coordinates.
  std::function<PixelSet(const ImageGrid&)> make_pixels;
  /// The map's units in one metre. Empty if the coordinates are those of the antennas.
  std::optional<double> units_per_metre;
  bool is_planar_scan = false;
};

/// Returns a grid that covers `extent` with a few more pixels at each end. Its spacing resolves
/// each of `apertures` there and in `image_grid`. An axis of one pixel is unchanged.
ImageGrid make_solver_grid(const ImageGrid& extent, const ImageGrid& image_grid,
                           std::span<const PulseGeometry> apertures, const SceneDomain& domain);

/// Returns `grid` extended over the unambiguous scene of `geometry`, or nothing if that is unknown.
/// Only the ends of the result's axes are meaningful.
std::optional<ImageGrid> extend_over_scene(const ImageGrid& grid, const PulseGeometry& geometry,
                                           const SceneDomain& domain);

inline double count_grid_pixels(const ImageGrid& grid) {
  return static_cast<double>(grid.x.count) * static_cast<double>(grid.y.count) *
         static_cast<double>(grid.z.count);
}

}  // namespace tessar::sar
