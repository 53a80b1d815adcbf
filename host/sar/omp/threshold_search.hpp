// Chooses OMP's stopping threshold along one axis by cross-validation.
//
// Boufounos, Duarte and Baraniuk, "Sparse signal reconstruction from noisy compressive
// measurements using cross validation", IEEE SSP 2007.
#pragma once

#include <algorithm>

#include "compute/sar_kernels.hpp"
#include "runtime/stage_executor.hpp"
#include "sar/validation/cross_validation.hpp"

namespace tessar::sar {

/// The maximum atom count that cross-validation considers. The time grows as its cube.
inline constexpr int max_validated_atoms = 320;

/// Returns the maximum atom count for signals with `samples` measured samples.
inline int compute_atom_limit(Index samples) {
  return static_cast<int>(std::clamp<Index>(samples * 3 / 4, 1, max_validated_atoms));
}

/// The stopping threshold that cross-validation chose for one axis, and how well it predicted.
struct ThresholdChoice {
  /// All signals have the same threshold, so each selects as many atoms as it has above it.
  OmpLimits limits;
  double mean_atoms = 0;
  /// The factor for the predictions; 0 unless they clearly beat zeros.
  float gain = 0;
  /// Most signals are exact sums of a few atoms that the mask can distinguish.
  bool is_exactly_sparse = false;
  /// The energy of the error on the held-out samples, relative to their energy.
  double error = 1;
  /// No threshold predicted the held-out samples, so this one is a heuristic.
  bool is_fallback = false;
};

/// Chooses the threshold for `signals`, which has one signal along `axis` in each row.
ThresholdChoice choose_threshold(const EchoAxis& axis, const DeviceSamples& signals,
                                 Purpose purpose, runtime::StageExecutor& executor,
                                 Progress& progress);

}  // namespace tessar::sar
