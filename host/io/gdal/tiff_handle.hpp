// Opens TIFF files with libtiff. Internal to io/gdal.
#pragma once

#include <tiffio.h>

#include <memory>
#include <string>

namespace tessar::geo {

using TiffHandle = std::unique_ptr<TIFF, void (*)(TIFF*)>;

// Both functions return null on failure. They suppress libtiff's messages, because return values
// report failures and libtiff would warn about every GeoTIFF tag. Strips keep their stored size.

/// Opens the local file `path`.
TiffHandle open_tiff_for_update(const std::string& path);

/// Opens the local or virtual file `path`.
TiffHandle open_tiff_for_reading(const std::string& path);

}  // namespace tessar::geo
