// Simulates the echo of point scatterers for any antenna geometry, by forward projection.
#pragma once

#include <span>

#include "core/scatterer.hpp"
#include "sar/projection/projector.hpp"

namespace tessar::sar {

/// Returns the echo of `scatterers`, one row per pulse, at the projector's highest accuracy. A
/// scatterer's range is its x, its cross-range its y, and its height its z.
ComplexMatrix project_scatterers(std::span<const Scatterer> scatterers,
                                 const PulseGeometry& geometry, runtime::StageExecutor& executor,
                                 const MemoryLimit& memory, Progress& progress);

}  // namespace tessar::sar
