// Distinguishes random gaps, which sparse recovery can fill, from gaps that make a scene ambiguous.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/matrix.hpp"

namespace tessar::sar {

/// A run of consecutive missing samples.
struct Gap {
  Index start;
  Index length;

  [[nodiscard]] Index get_end() const { return start + length; }
  /// Returns whether the run touches either end of a line of `line_size` samples.
  [[nodiscard]] bool is_at_end(Index line_size) const {
    return start == 0 || get_end() == line_size;
  }
};

/// Returns the runs of zeros in `mask`, in order.
std::vector<Gap> find_gap_runs(std::span<const std::uint8_t> mask);

/// Returns the part of `mask` between the gaps at its ends, as far as those are much longer than
/// the other gaps make likely. `mask` must contain a sample.
std::span<const std::uint8_t> trim_long_end_gaps(std::span<const std::uint8_t> mask);

/// The classification of the gaps along one axis.
struct GapPattern {
  enum class Kind : std::uint8_t {
    random,
    regular,   ///< The gaps are periodic, so a scatterer and its aliases fit equally well.
    long_gap,  ///< One gap is far longer than chance would make it.
  };

  Kind kind = Kind::random;
  Index longest_gap = 0;
  double coherence = 0;  ///< The largest correlation between two Fourier atoms, from 0 to 1.
  Index padding = 0;     ///< The number of trailing cells that only refine the grid.
};

/// Classifies the zeros of `mask`, which must contain a sample.
GapPattern classify_line_gaps(std::span<const std::uint8_t> mask);

/// Classifies up to 15 of the rows of `masks` that contain samples, and returns the median pattern.
GapPattern classify_gaps(const Mask& masks, Index padding = 0);

/// Sets `mask` in gaps of more than one sample at either end, so that they are not filled. Fourier
/// atoms are periodic and would fill them from the other end, which is wrong for off-grid scenes.
void mark_end_gaps(std::span<std::uint8_t> mask);

}  // namespace tessar::sar
