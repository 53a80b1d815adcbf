// Classifies the samples that are missing from measured bursts and frequencies, and selects
// held-out samples that resemble them.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "sar/model/sampling_mask.hpp"
#include "sar/validation/gap_strips.hpp"

namespace tessar::sar {

/// The inverse of the fraction of bursts, frequencies or single samples that is held out for random
/// gaps. A larger fraction would make a fold much harder than the real problem.
inline constexpr int held_out_interval = 12;

/// Returns whether a mask makes scatterers indistinguishable from their ghosts, which
/// cross-validation cannot detect since both predict the held-out samples. `coherence` is the
/// largest correlation between two atoms. If the mask `has_runs` of adjacent samples, the strips
/// that are held out of them distinguish all but exact aliases.
inline bool is_aliased(double coherence, bool has_runs) {
  return coherence > (has_runs ? 0.99 : 0.9);
}

/// The gaps of a mask that are not entire rows or columns.
class ScatteredGaps {
 public:
  explicit ScatteredGaps(const SamplingMask& measured);

  /// Returns whether the gaps are two-dimensional regions, or are periodic runs.
  [[nodiscard]] bool has_holes() const { return layout_ == Layout::holes; }

  /// Returns the mean depth of the holes over that of the held-out samples, or 1 without holes.
  [[nodiscard]] double get_depth_ratio() const { return depth_ratio_; }

  /// Returns the samples that `fold` holds out, or an empty mask if no samples resemble the gaps. A
  /// complete echo counts as having independent gaps.
  [[nodiscard]] Mask select_held_out(int fold, std::mt19937_64& rng) const;

 private:
  enum class Layout : std::uint8_t {
    none,           ///< There are no such gaps, or they make the scene ambiguous.
    independent,    ///< Each sample is missing by chance. Single samples are held out.
    line_segments,  ///< Each line lacks its own random parts. Entire lines are held out.
    holes,          ///< Strips beside the gaps are held out.
  };

  /// Determines the layout, and the members that it needs.
  void classify_layout();

  /// Return flags in the layout of `lines_`, for the layouts `line_segments` and `holes`. The
  /// latter also adds the strips to `depths`.
  [[nodiscard]] Mask select_lines(std::mt19937_64& rng) const;
  [[nodiscard]] Mask select_strips(int fold, DepthSum& depths) const;

  /// Converts `flags` from the layout of `lines_` to that of the echo.
  [[nodiscard]] Mask expand_flags(const Mask& flags) const;

  SamplingMask measured_;
  Layout layout_ = Layout::none;
  std::vector<Index> row_indices_;  ///< The rows that contain a sample.
  std::vector<Index> column_indices_;
  /// The mask of those rows and columns, oriented so that the gaps run along its rows.
  Mask lines_;
  bool is_transposed_ = false;
  Index lines_per_run_ = 1;  ///< How many adjacent lines of the layout `line_segments` are alike.
  double depth_ratio_ = 1;
};

}  // namespace tessar::sar
