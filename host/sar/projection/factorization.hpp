// Chooses the levels of the fast method and the interpolation degree, by a cost model.
#pragma once

#include <vector>

#include "compute/projection_kernels.hpp"
#include "sar/projection/aperture.hpp"
#include "sar/projection/node_grid.hpp"
#include "sar/projection/projector.hpp"

namespace tessar::sar {

/// One way to interpolate profiles within the accuracy.
struct InterpolationChoice {
  int degree = 0;
  double bins_per_meter = 0;
};

/// The inputs of `choose_factorization`.
struct FactorizationProblem {
  const Aperture& aperture;
  const std::vector<NodeGrid>& grids;  ///< At least one node must not be empty.
  BoxSet root;
  const projection::Model& model;  ///< Only its antenna count and its steps are used.
  ProjectionTuning tuning;
  ProjectionAlgorithm algorithm = ProjectionAlgorithm::automatic;
  std::vector<InterpolationChoice> interpolations;
  Index sample_count = 0;           ///< In one pulse.
  double max_cycles_per_meter = 0;  ///< Of the highest frequency.
  double level_tolerance = 0;
  double pixel_bytes = 0;
  double max_node_bytes = 0;  ///< For the profiles and the pixels of one node.
};

struct FactorizationLevel {
  int shift = 0;  ///< The index of its `NodeGrid`.
  MergedAperture merged;
};

struct Factorization {
  InterpolationChoice interpolation;
  std::vector<FactorizationLevel> levels;  ///< From the largest nodes; empty if direct.
  double core_seconds = 0;                 ///< As in `PlannedProjection`.
  double root_fraction = 0;
};

/// Returns the fastest factorization that `problem.algorithm` allows and whose levels pass their
/// accuracy check. It has no level if none does. `progress` is checked for cancellation.
Factorization choose_factorization(const FactorizationProblem& problem, Progress& progress);

}  // namespace tessar::sar
