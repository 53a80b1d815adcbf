// The length of one pulse's path through a point, and its gradient.
#pragma once

#include <cmath>
#include <cstddef>

#include "sar/geometry/vectors.hpp"

namespace tessar::sar {

inline const Position& get_pulse_receiver(const PulseGeometry& geometry, Index pulse) {
  return (geometry.receivers.empty() ? geometry.transmitters : geometry.receivers)[pulse];
}

/// Returns the length in metres of the path from the transmitter of `pulse` through `point` to its
/// receiver, times the medium's refractive index. The reference range is not subtracted.
inline double compute_path_length(const PulseGeometry& geometry, Index pulse,
                                  const Position& point) {
  return std::sqrt(geometry.permittivity) *
         (compute_vector_length(subtract_vectors(geometry.transmitters[pulse], point)) +
          compute_vector_length(subtract_vectors(get_pulse_receiver(geometry, pulse), point)));
}

/// Returns the gradient of `compute_path_length` at `point`.
inline Position compute_path_gradient(const PulseGeometry& geometry, Index pulse,
                                      const Position& point) {
  Position gradient{};
  for (const Position& antenna :
       {geometry.transmitters[pulse], get_pulse_receiver(geometry, pulse)}) {
    const Position offset = subtract_vectors(point, antenna);
    const double length = compute_vector_length(offset);
    for (std::size_t axis = 0; axis < 3 && length > 0; ++axis) {
      gradient.at(axis) += std::sqrt(geometry.permittivity) * offset.at(axis) / length;
    }
  }
  return gradient;
}

}  // namespace tessar::sar
