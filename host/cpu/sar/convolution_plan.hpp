// Factorizes a transform length into FFT stages with their twiddle factors.
#pragma once

#include <vector>

#include "core/matrix.hpp"

namespace tessar::cpu {

/// The FFT stages for a circular convolution of `size` points.
struct ConvolutionPlan {
  /// One FFT butterfly stage, which splits each DFT of length `radix * stride` into `radix` DFTs of
  /// length `stride`.
  struct Stage {
    int radix = 0;
    int stride = 0;
    std::vector<Sample> twiddles;  ///< Has `radix - 1` factors for each offset below `stride`.
  };

  explicit ConvolutionPlan(int points);

  /// Returns `size` if its only prime factors are 2, 3 and 5, or else the cheapest such length of
  /// at least `2 * size - 1`.
  static int select_length(int size);

  int size;
  int length;
  std::vector<Stage> stages;  ///< Two or more, outermost first.
};

}  // namespace tessar::cpu
