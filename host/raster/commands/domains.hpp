// Collects the calculator's domains: modules that add expression functions and their worker code.
#pragma once

#include "raster/engine/domain.hpp"

namespace tessar::calc {

/// Returns the functions and worker factories of the zonal, hydrology and tide modules, plus the
/// factories for the workers' copies of the file writers.
const raster::Domain& get_domains();

}  // namespace tessar::calc
