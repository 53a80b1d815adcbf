// A point scatterer of a simulated radar target.
#pragma once

#include <complex>

namespace tessar {

struct Scatterer {
  double range = 0;        ///< In metres, positive away from the radar, at the middle burst.
  double cross_range = 0;  ///< In metres. Scatterers with a positive value recede.
  std::complex<double> amplitude = 1;
  double height = 0;  ///< In metres, above the plane of range and cross-range.
};

}  // namespace tessar
