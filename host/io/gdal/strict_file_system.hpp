// A GDAL virtual file system in which only "not found" makes a file absent. Internal to io/gdal.
#pragma once

#include <string>

namespace tessar::geo {

/// Returns a read-only alias of `path`. Opening a file below it reports a GDAL failure if the file
/// is unreadable for any reason other than that it does not exist. GDAL's Zarr driver would
/// otherwise read a chunk that answers 403 or 503 as NoData.
std::string make_strict_path(const std::string& path);

}  // namespace tessar::geo
