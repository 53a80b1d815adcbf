// Resamples an antenna's track to fewer pulses, which is valid within a small enough node.
#pragma once

#include <optional>
#include <vector>

#include "kernels/projection/model.hpp"

namespace tessar::sar {

/// Pulses along a track.
struct Aperture {
  std::vector<projection::Antennas> pulses;
  std::vector<double> distances;  ///< Along the track, in metres, in ascending order.
};

/// Returns `pulses` with the cumulative distances between them.
Aperture make_aperture(std::vector<projection::Antennas> pulses);

/// The conditions under which a merged aperture must stand for the original one.
struct MergeRequirement {
  std::vector<projection::Box> probes;  ///< The nodes in which the error is measured.
  int antenna_count = 1;
  double cycles_per_meter = 0;  ///< Of the highest frequency, per metre of path.
  double tolerance = 0;         ///< The relative RMS error over the pulses, at any pixel.
};

/// Returns the largest distance between merged pulses that the phase rate along `aperture` allows.
/// It is infinite if the phase does not change.
double estimate_merged_spacing(const Aperture& aperture, const MergeRequirement& requirement);

/// Returns the number of pulses that `merge_aperture` returns for `spacing`.
double count_merged_pulses(const Aperture& aperture, double spacing);

struct MergedAperture {
  Aperture aperture;
  std::vector<projection::MergeWeights> weights;  ///< One for each pulse of the original.
};

/// Returns evenly spaced pulses at most `spacing` apart, from which those of `aperture` can be
/// interpolated. Returns nothing if the measured error exceeds the tolerance, as it does for a
/// track that is not smooth. The track's length must be positive.
std::optional<MergedAperture> merge_aperture(const Aperture& aperture, double spacing,
                                             const MergeRequirement& requirement);

}  // namespace tessar::sar
