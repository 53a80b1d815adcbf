// Synthesizes the echoes of point scatterers with vector instructions.
#pragma once

#include <span>

#include "core/matrix.hpp"
#include "core/scatterer.hpp"

namespace tessar::cpu {

/// The phase delay of each pulse, in cycles: a term common to all scatterers, and a term per meter
/// of a scatterer's range and of its cross-range.
struct PulsePhases {
  explicit PulsePhases(Index count) : cycles({3, ceil_div(count, 8) * 8}) {}

  double& get_common_cycles(Index pulse) { return cycles(0, pulse); }
  double& get_range_cycles(Index pulse) { return cycles(1, pulse); }
  double& get_cross_range_cycles(Index pulse) { return cycles(2, pulse); }

  Matrix<double> cycles;  ///< Padded to a multiple of the vector length.
};

/// Sets each pulse's sample to the sum over the scatterers of amplitude * exp(-2 pi j cycles).
void sum_point_echoes(std::span<const Scatterer> scatterers, const PulsePhases& pulses,
                      std::span<Sample> samples);

}  // namespace tessar::cpu
