// Validates the values of an ASCII grid before GDAL parses them. Internal to io/gdal.
#pragma once

#include "io/gdal/library.hpp"

namespace tessar::geo {

/// Throws an IoError if the ESRI, GRASS, Surfer or ISG grid `dataset` has too few values, on which
/// GDAL takes time exponential in the number of missing rows, or has a value that GDAL would
/// misread.
void check_ascii_grid(GDALDataset& dataset);

/// Makes GDAL locate the rows of an ASCII grid up to `row`, a few at a time, so that it fails at
/// once if the file has been truncated since its check. `located_row` is the progress of this
/// handle. Returns false on failure, and does nothing for another format.
bool locate_ascii_rows(GDALDataset& dataset, Index row, Index& located_row);

}  // namespace tessar::geo
