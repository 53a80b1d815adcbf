// A planned back-projection, which any device can run, as well as its adjoint.
#pragma once

#include <vector>

#include "kernels/projection/model.hpp"

namespace tessar {

/// Each profile has a multiple of this many bins.
inline constexpr int profile_bin_multiple = 32;

/// One level of the factorization. Level 0 has the measured pulses and one node, the root. Each
/// later level has smaller nodes and fewer pulses.
struct ProjectionLevel {
  std::vector<projection::Antennas> pulses;
  std::vector<projection::MergeWeights> weights;  ///< One for each pulse of the previous level.
  std::vector<projection::Node> nodes;
  int bin_count = 0;
};

struct ProjectionPlan {
  projection::Model model;

  std::vector<projection::PulseSpectrum> spectra;  ///< One for each measured pulse.
  std::vector<double> sample_coordinates;          ///< In ascending order.
  std::vector<int> sample_columns;                 ///< The echo's column for each coordinate.
  int spectrum_length = 0;                         ///< At least twice the root's bin count.

  std::vector<ProjectionLevel> levels;  ///< A direct back-projection has only level 0.
  std::vector<projection::Tile> tiles;  ///< Those with an included pixel, in the nodes' order.

  /// A bound on the size of `projection::find_table_bins` for any tile and pulse.
  int max_table_bins = 0;
  /// The largest radius of a cell of `gpu_cell_side` pixels squared, in metres.
  double gpu_cell_radius = 0;

  /// Returns the set that has the profiles of all of a level's pulses for `nodes`.
  [[nodiscard]] projection::ProfileSet make_profile_set(int level,
                                                        projection::IndexRange nodes) const {
    const auto pulse_count = static_cast<int>(levels[level].pulses.size());
    return {level, nodes, {0, pulse_count}, levels[level].bin_count};
  }
};

}  // namespace tessar
