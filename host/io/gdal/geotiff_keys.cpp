// Reads the three GeoTIFF key tags, and GDAL's metadata tag.
#include "io/gdal/geotiff_keys.hpp"

#include <array>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <map>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/files/paths.hpp"
#include "io/gdal/tiff_tags.hpp"

namespace tessar::geo {
namespace {

/// Returns whether the key `directory`, whose entries are four 16-bit numbers, has a vertical key.
bool has_vertical_key(const std::string& directory) {
  constexpr std::uint16_t first_vertical_key = 4096;
  for (std::size_t offset = 8; offset + 8 <= directory.size(); offset += 8) {
    std::uint16_t key = 0;
    std::memcpy(&key, &directory[offset], sizeof key);
    if (key >= first_vertical_key) return true;
  }
  return false;
}

}  // namespace

std::optional<GeoTiffKeys> find_geotiff_keys(GDALDataset& dataset) {
  const std::string path = dataset.GetDescription();
  if (!EQUAL(dataset.GetDriverName(), "GTiff") || io::is_virtual_path(path) ||
      io::exists(path + ".aux.xml") || io::exists(path + ".aux") ||
      io::exists(std::filesystem::path(path).replace_extension(".aux"))) {
    return std::nullopt;
  }
  constexpr int directory_tag = 34735;
  constexpr int numbers_tag = 34736;
  constexpr int texts_tag = 34737;
  constexpr int metadata_tag = 42112;
  std::map<int, TiffTag> tags;
  try {
    tags = read_tiff_tags(path, std::array{directory_tag, numbers_tag, texts_tag, metadata_tag});
  } catch (const IoError&) {  // It is big-endian, or `path` is a connection string.
    return std::nullopt;
  }
  const std::string& directory = tags[directory_tag].value;
  if (directory.empty()) return std::nullopt;
  return GeoTiffKeys{
      directory + tags[numbers_tag].value + tags[texts_tag].value,
      has_vertical_key(directory) || to_lower_case(tags[metadata_tag].value).contains("unittype")};
}

}  // namespace tessar::geo
