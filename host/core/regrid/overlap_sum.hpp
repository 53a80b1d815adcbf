// Resamples a band by summing its cells, each weighted by the fraction that a target cell covers.
#pragma once

#include <algorithm>
#include <span>

#include "core/regrid/regridded_source.hpp"

namespace tessar::regrid {

/// Returns the mean of max(x, 0) for x uniform between `a` and `b`.
inline double integrate_ramp(double a, double b) {
  const auto [low, high] = std::minmax(a, b);
  return high <= 0 ? 0 : low >= 0 ? (a + b) / 2 : high * high / (2 * (high - low));
}

/// Adds to the target cells in `part` the weighted sums of the valid cells of `band`, which is
/// floating-point with NaN for NoData. `to_source` maps the corners of target cells to `source`.
/// `sums` holds the window `whole`, with two values per complex cell. NaN marks a sum without a
/// term.
void add_overlap_sums(Source& source, int band, const CoordinateMapper& to_source,
                      const Window& part, const Window& whole, std::span<double> sums);

}  // namespace tessar::regrid
