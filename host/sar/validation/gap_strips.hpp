// Locates the strips of measured samples beside long gaps, which cross-validation holds out.
#pragma once

#include <cstddef>
#include <span>

#include "sar/model/gap_pattern.hpp"

namespace tessar::sar {

/// Accumulates depths. A missing or held-out sample's depth is its distance along one axis, in
/// samples, from the nearest sample that predicts it.
class DepthSum {
 public:
  /// Adds the samples of `gap`, which lies in a line of `line_size` samples.
  void add_gap(Gap gap, Index line_size);

  /// Adds a run of `length` samples that is predicted from one side only.
  void add_strip(Index length);

  /// Returns this mean depth divided by that of `held_out`, but at least 1. Returns 1 if either has
  /// no samples.
  [[nodiscard]] double compute_ratio_to(const DepthSum& held_out) const;

 private:
  double depth_sum_ = 0;
  double sample_count_ = 0;
};

/// Returns the strip that adjoins `gaps[index]` in a line of `line_size` samples. It lies after the
/// gap if `prefers_after`, unless the line ends on that side. It is as long as the gap is deep, but
/// takes at most `max_fraction` of the samples up to the next gap, and at least one. `gaps` must be
/// in order, and must not cover the line.
Gap find_adjacent_strip(std::span<const Gap> gaps, std::size_t index, Index line_size,
                        bool prefers_after, double max_fraction);

}  // namespace tessar::sar
