// Seeded echoes for the radar cases.
#pragma once

#include "sar/model/echo.hpp"

namespace tessar::bench {

/// Describes a synthetic echo: its complete shape, the samples that are kept, and its scatterers.
struct Scene {
  Shape shape;
  Shape kept;
  int scatterers = 0;
  bool on_grid = false;  ///< Also omits the noise, which otherwise has an SNR of 20 dB.
  bool uses_sensing_matrices = false;  ///< Gaussian matrices replace random subsampling.
};

/// Returns the echo of scatterers of amplitude 0.3 to 1 in the middle half of each axis.
sar::Echo make_echo(const Scene& scene);

}  // namespace tessar::bench
