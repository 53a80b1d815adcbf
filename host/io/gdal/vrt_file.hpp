// Inspects the XML of a virtual raster or vector dataset (VRT). Internal to io/gdal.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace tessar::geo {

/// What one VRT refers to, without the contents of the VRTs nested in it.
struct VrtContents {
  std::vector<std::string> source_files;  ///< Without duplicates, and without missing local files.
  std::set<std::string> constructs;  ///< The kinds of sources, such as "SimpleSource", and classes.
  /// The minimum size in bytes of each source file that holds the cells of a raw band.
  std::map<std::string, std::int64_t> raw_file_sizes;
};

/// Parses `name`, which is a file or the XML itself. The result is empty if that fails.
VrtContents read_vrt_contents(const std::string& name);

}  // namespace tessar::geo
