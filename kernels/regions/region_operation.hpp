// Identifies a whole-raster operation that a GPU computes on arrays in its memory.
#pragma once

#include <cstdint>

namespace tessar::regions {

/// A zonal statistic, whose operands are the values and the zones, or the patch sizes, a copy or
/// the distance transform of one operand.
struct RegionOperation {
  enum class Kind : std::uint8_t {
    count,
    sum,
    product,
    min,
    max,
    mean,
    variance,
    deviation,
    percentile,
    variety,
    majority,
    minority,
    percentage,
    patch_size,
    copy,
    distance
  };

  Kind kind = Kind::mean;
  /// A percentile from 0 to 100, a variance's ddof, the connectivity, or the maximum distance.
  double parameter = 0;
  const double* table = nullptr;  ///< The metric of a distance, in host memory.
  int table_size = 0;
};

}  // namespace tessar::regions
