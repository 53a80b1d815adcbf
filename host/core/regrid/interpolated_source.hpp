// Presents a source on another grid by interpolating between its cells.
#pragma once

#include <functional>
#include <memory>

#include "core/raster.hpp"
#include "core/regrid/cell_mapper.hpp"
#include "kernels/resampling/job.hpp"

namespace tessar::regrid {

/// Runs a resampling job on the CPU or a GPU. It must be thread-safe.
using Interpolator = std::function<void(const resampling::Job&)>;

/// The parameters of `make_interpolated_source`.
struct Interpolation {
  resampling::Method method = resampling::Method::bilinear;
  Point scale{1, 1};     ///< The target cells per source cell, along the source's rows and columns.
  Index wrap_count = 0;  ///< The number of columns after which a global source repeats, or 0.
  Interpolator interpolator;
};

/// Returns `source` interpolated at the centres of the cells of `grid`, which `mapper` locates. Its
/// bands are floating-point, with NaN for NoData. The filter widens to cover larger target cells.
/// Throws a UsageError if it would then have over 2^24 taps.
std::shared_ptr<Source> make_interpolated_source(std::shared_ptr<Source> source, const Grid& grid,
                                                 CellMapper mapper, Interpolation interpolation);

}  // namespace tessar::regrid
