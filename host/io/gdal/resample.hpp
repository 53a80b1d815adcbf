// Warps sources to other grids. A cell's value never depends on the window that is read.
#pragma once

#include <memory>
#include <string>

#include "core/regrid/interpolated_source.hpp"

namespace tessar::geo {

/// Throws a UsageError unless `method` is the name of one of gdalwarp's resampling methods.
void check_resampling(const std::string& method);

/// Returns the method with which `source` is resampled when `method` is requested. If a band has a
/// palette or class names, "nearest" replaces an interpolation, and "mode" a mean or a sum.
std::string adapt_resampling(const Source& source, const std::string& method);

/// Returns `source` resampled to `grid` by nearest neighbour. Throws a UsageError unless both grids
/// are georeferenced.
std::shared_ptr<Source> resample_nearest(std::shared_ptr<Source> source, const Grid& grid);

/// Like `resample_nearest`, for any `method`. `interpolator` runs those that interpolate.
std::shared_ptr<Source> resample_source(std::shared_ptr<Source> source, const Grid& grid,
                                        const std::string& method,
                                        const regrid::Interpolator& interpolator);

}  // namespace tessar::geo
