// The ground plane that holds the whole echo of a narrow aperture along cross-range.
//
// A phase that is linear in the pulses shifts such a scene. On a part of it, autofocus would gain
// sharpness by shifting a strong scatterer in from outside. On one full Doppler period, a shift
// conserves the energy, and only the true position is free of range migration.
#pragma once

#include <optional>
#include <vector>

#include "sar/projection/pixel_set.hpp"

namespace tessar::sar {

struct SpotlightPlane {
  Position centre{};
  Position range_extent{};        ///< The side along range, in metres.
  Position cross_range_extent{};  ///< The side along cross-range: one Doppler period.
  double range_cell_count = 1;
  /// Each pulse's angle from the middle pulse, in units of the mean step.
  std::vector<double> pulse_angles;

  /// Returns pixels that oversample the image of `pulse_count` consecutive pulses.
  [[nodiscard]] PixelSet make_pixels(Index pulse_count) const;
};

/// Returns the plane of an image whose middle and strongest pixels are at `image_centre` and
/// `peak`. It has up to 256 range cells around `peak`. Returns nothing if the aperture is wide or
/// the plane would reach the antennas. `geometry` must have more than one frequency.
std::optional<SpotlightPlane> find_spotlight_plane(const PulseGeometry& geometry,
                                                   const Position& image_centre,
                                                   const Position& peak);

}  // namespace tessar::sar
