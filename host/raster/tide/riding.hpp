// Tide-riding levels. The riding level of one tide is the highest level that the water stays at or
// above for a given duration. The result is the level that a given percentage of the tides reach.
#pragma once

#include <cstddef>
#include <vector>

#include "raster/tide/curve.hpp"

namespace tessar::tide {

/// The durations, in seconds, and assurance rates for which to compute riding levels. An assurance
/// rate is the percentage of tides that must stay at or above the level for the duration.
struct TideParameters {
  std::vector<double> durations;
  std::vector<double> assurances;  ///< In percent.
  double separation = 8 * 3600;    ///< The minimum time between two low waters.

  /// Throws a UsageError if a duration or an assurance rate is out of range.
  void validate_ranges() const;

  bool operator==(const TideParameters&) const = default;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(durations, assurances, separation);
  }
};

/// Throws an Error if the readings are too far apart to resolve a tide.
void check_sampling_interval(std::span<const double> times, const TideParameters& parameters);

/// Returns the minimum number of tides for `assurance` percent: enough that one tide can fail the
/// rate and one can meet it.
std::size_t compute_min_tide_count(double assurance);

/// The riding levels of one location.
struct TideLevels {
  std::size_t tide_count = 0;  ///< The complete tides, plus those that passed while it was dry.
  std::size_t interrupted_count = 0;  ///< The approximate number of tides lost to gaps.

  /// Indexed by duration, then assurance. NaN if there are too few tides, and `dry` if too many of
  /// them are dry.
  std::vector<double> levels;

  /// Per duration, the highest riding level of any tide, including incomplete ones.
  std::vector<double> highest;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(tide_count, interrupted_count, levels, highest);
  }
};

/// Splits `curve` into tides, and returns its riding level for each duration and assurance rate.
TideLevels compute_tide_levels(const TideParameters& parameters, const LevelCurve& curve);

}  // namespace tessar::tide
