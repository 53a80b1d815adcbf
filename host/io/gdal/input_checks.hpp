// Rejects the truncated and unsupported files that GDAL opens and then misreads without an error.
// Internal to io/gdal.
#pragma once

#include "io/gdal/library.hpp"

namespace tessar::geo {

/// Throws an IoError if the raster or vector `dataset`, or a local source of it, is truncated or
/// would be misread. `errors` is the scope in which it was opened. Truncation that GDAL reports
/// when it reads the cells is not detected here.
void check_dataset_integrity(GDALDataset& dataset, const GdalErrorScope& errors);

}  // namespace tessar::geo
