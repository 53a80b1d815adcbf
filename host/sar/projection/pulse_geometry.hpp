// The antenna positions and the frequencies of a radar collection.
//
// A unit scatterer at p gives echo[m, n] = exp(-2 pi j f[m, n] d / c), with the path length
// d = sqrt(permittivity) (|transmitters[m] - p| + |receivers[m] - p|) - 2 reference_ranges[m].
#pragma once

#include <array>
#include <vector>

#include "core/matrix.hpp"

namespace tessar::sar {

/// A point or a displacement in metres. Antennas and pixels must share one Cartesian frame, which
/// may be any, including an Earth-centred one.
using Position = std::array<double, 3>;

/// The evenly spaced frequencies of one pulse, in hertz.
struct FrequencySweep {
  double start = 0;
  double step = 0;
};

/// Describes an echo that has a row for each pulse and a column for each sample.
struct PulseGeometry {
  std::vector<Position> transmitters;    ///< One for each pulse.
  std::vector<Position> receivers;       ///< One for each pulse, or empty if monostatic.
  std::vector<double> reference_ranges;  ///< In metres: one for each pulse, or empty for 0.
  double permittivity = 1;               ///< The medium's relative permittivity.

  /// The frequency of each sample in hertz, in any order and with any spacing. If `sweeps` is not
  /// empty, only the size of this vector is used.
  std::vector<double> frequencies;
  /// One sweep for each pulse, or empty if all pulses have `frequencies`.
  std::vector<FrequencySweep> sweeps;

  /// Returns the numbers of pulses (rows) and of samples in each (columns).
  [[nodiscard]] Shape get_echo_shape() const {
    return {std::ssize(transmitters), std::ssize(frequencies)};
  }
};

}  // namespace tessar::sar
