// Reads the raw keys that define a GeoTIFF's CRS. GDAL takes a millisecond to interpret them, which
// is most of the time that opening one of many small tiles takes. Internal to io/gdal.
#pragma once

#include <optional>
#include <string>

#include "io/gdal/library.hpp"

namespace tessar::geo {

struct GeoTiffKeys {
  std::string bytes;  ///< Files for which these are equal have the same CRS.
  /// Whether a band can have a unit, either of its own or from a vertical CRS.
  bool may_have_units = false;
};

/// Returns the keys of `dataset` if it is a local little-endian GeoTIFF that has keys, and no
/// sidecar that could override them.
std::optional<GeoTiffKeys> find_geotiff_keys(GDALDataset& dataset);

}  // namespace tessar::geo
