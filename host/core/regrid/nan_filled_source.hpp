// Converts a source's NoData values and masks to NaN, as interpolation requires.
#pragma once

#include <memory>

#include "core/raster.hpp"

namespace tessar::regrid {

/// Returns the bands of `source`, without its masks, as floating-point cells that are NaN where a
/// cell is invalid. A band is Float32 if that type holds all its values exactly, otherwise Float64.
/// Scale and offset are not applied.
std::shared_ptr<Source> fill_nodata_with_nan(std::shared_ptr<Source> source);

}  // namespace tessar::regrid
