// Compares a written raster with the cells that it was meant to store. Internal to io/gdal.
#pragma once

#include <string>

#include "io/gdal/outputs.hpp"

namespace tessar::geo {

/// Returns whether the driver of `format` copies cells verbatim, so that a sample shows all it
/// loses.
bool copies_cells_verbatim(const OutputFormat& format);

/// Reads the file `path` of `format` as an input, and throws an Error that names the first property
/// in which it differs from the GeoTIFF `expected_path`: georeferencing, bands, validity or values.
/// Values are not compared if `format` is lossy by request. The cells of a large file are compared
/// unless `copies_cells_verbatim`.
void check_round_trip(const std::string& expected_path, const std::string& path,
                      const OutputFormat& format, Progress& progress);

}  // namespace tessar::geo
