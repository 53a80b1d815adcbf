// The CPU's distance transform of a vertical strip of up to 64 columns.
#pragma once

#include <span>

#include "core/cell_type.hpp"
#include "core/grid.hpp"
#include "kernels/regions/distance_transform.hpp"

namespace tessar::cpu {

/// The targets that a strip's cells can have, and the cells to compute.
struct DistanceStrip {
  const double* table = nullptr;               ///< The metric.
  double max_distance = 0;                     ///< In metres. A larger distance becomes NaN.
  std::span<const regions::TargetWord> words;  ///< One per row, from `first_word_row` on.
  Index first_word_row = 0;
  Window cells;  ///< Its rows are those of the raster, and its columns are offsets in the words.
};

/// Writes the distances of `strip.cells` as the floating-point `type`, in rows of `pitch` cells.
void compute_strip_distances(const DistanceStrip& strip, CellType type, std::byte* output,
                             Index pitch);

}  // namespace tessar::cpu
