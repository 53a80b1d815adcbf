// The options that select and configure an imaging method.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "sar/model/extrapolation.hpp"

namespace tessar::sar {

/// The number of atoms that OMP selects per signal along each axis.
struct AtomCounts {
  int azimuth = 0;
  int range = 0;

  bool operator==(const AtomCounts&) const = default;
};

/// The joint solver's scene model, from little smoothing and a steep gain curve to much smoothing
/// and a gentle one. `isolated` is `points` on a finer grid.
enum class Texture : std::uint8_t { isolated, points, mixed, clutter };

/// The joint solver's parameters; see JointModel. Cross-validation chooses those that are unset.
struct JointOptions {
  std::optional<double> strength;  ///< Disables cross-validation; the others then have defaults.
  std::optional<int> segments;
  std::optional<Texture> texture;
};

struct ImagingOptions {
  std::string method = "auto";      ///< The name of an entry of `get_imaging_methods()`.
  std::optional<AtomCounts> atoms;  ///< Implies the method "omp".
  JointOptions joint;               ///< Any member that is set implies the method "joint".
  std::optional<int> oversample;    ///< Requests a sparse image on a grid this many times as fine.
  ExtrapolationFactors extrapolation;  ///< Predicts samples beyond the aperture and the band.

  /// Several candidates may be validated concurrently. `fit_to_memory` clears it to save memory.
  bool validates_concurrently = true;

  [[nodiscard]] bool extrapolates() const { return extrapolation != ExtrapolationFactors{}; }
};

}  // namespace tessar::sar
