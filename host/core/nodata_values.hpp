// The Float64 cells that a NoData value stands for.
#pragma once

#include <array>
#include <cfloat>
#include <cmath>

#include "core/layer_labels.hpp"

namespace tessar {

/// Returns `nodata`, its rounding to Float32, and the decimal that this stands for. A raster that
/// was converted from Float32 may declare one of these, such as -9999.9, and hold another.
inline std::array<double, 3> list_float64_nodata_values(double nodata) {
  const bool is_normal = std::abs(nodata) >= FLT_MIN && std::abs(nodata) <= FLT_MAX;
  if (!is_normal) return {nodata, nodata, nodata};
  const double rounded = static_cast<float>(nodata);
  return {nodata, rounded, rounded == nodata ? to_decimal_value(rounded, CellType::f32) : nodata};
}

}  // namespace tessar
