// Reads the raw bytes of TIFF tags. GDAL's interpretation of them depends on its version, and
// constructing a CRS from them takes longer than reading a block of cells.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>

namespace tessar::geo {

/// The raw bytes of a TIFF tag's value, and their position in the file.
struct TiffTag {
  std::uint64_t offset = 0;  ///< The byte offset of `value` in the file.
  std::string value;
};

/// Reads the tags `tag_ids` of the file's first image, by ID, omitting absent ones. Throws an
/// IoError unless the file is a little-endian TIFF.
std::map<int, TiffTag> read_tiff_tags(const std::string& path, std::span<const int> tag_ids);

}  // namespace tessar::geo
