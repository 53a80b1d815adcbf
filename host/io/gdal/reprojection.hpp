// Transforms map coordinates between two CRSs with PROJ. Internal to io/gdal.
#pragma once

#include "core/regrid/affine_fit.hpp"

namespace tessar::geo {

/// Returns how x repeats in `crs`, which it does in geographic systems and in cylindrical
/// projections such as Mercator. `crs` may be null.
regrid::Periodicity find_periodicity(const Crs* crs);

/// Returns the mapping of points from `from` to `to`, which is not thread-safe. Throws an Error if
/// there is no transformation.
regrid::PointMapper make_point_mapper(const Crs& from, const Crs& to);

}  // namespace tessar::geo
