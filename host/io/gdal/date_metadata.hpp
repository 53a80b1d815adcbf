// Reads and writes the dates and coordinates in the metadata of a raster and its bands.
#pragma once

#include "core/raster.hpp"

namespace tessar::geo {

/// Sets `date`, `bands_are_times` and the bands' dates and labels of `source`. `metadata` holds the
/// raster's metadata, followed by each band's. Only the default domain is used.
void read_dates(const std::vector<Metadata>& metadata, Source& source);

/// Returns the KEY=VALUE items from which `read_dates` restores the date and coordinates of `band`.
std::vector<std::string> make_layer_items(const Band& band);

/// Returns the value of `key` in GDAL's default (unnamed) metadata domain, or an empty string.
/// Letter case is ignored.
std::string find_metadata_item(const Metadata& metadata, std::string_view key);

}  // namespace tessar::geo
