// Measures whether a mask makes different parts of a scene indistinguishable through a geometry.
#pragma once

#include "sar/completion/solver_grid.hpp"
#include "sar/projection/projection_problem.hpp"

namespace tessar::sar {

/// Returns the largest ghost that `measured` gives a unit scatterer anywhere on `grid`. It is near
/// 1 for regular gaps in a narrow band and aperture. A wide band or angle defocuses those ghosts.
/// `progress` is checked for cancellation.
double measure_ghost_level(const Mask& measured, const ProjectionProblem& problem,
                           const SceneDomain& domain, const ImageGrid& grid, Progress& progress);

}  // namespace tessar::sar
