// Parses the first image file directory of a TIFF or BigTIFF.
#include "io/gdal/tiff_tags.hpp"

#include <algorithm>
#include <array>

#include "core/error.hpp"
#include "io/gdal/library.hpp"

namespace tessar::geo {

std::map<int, TiffTag> read_tiff_tags(const std::string& path, std::span<const int> tag_ids) {
  const GdalErrorScope errors;
  const VirtualFile file(VSIFOpenExL(path.c_str(), "rb", TRUE), VSIFCloseL);
  errors.check_status(file != nullptr, "cannot open the file");
  const auto read_bytes_at = [&](std::uint64_t offset, std::uint64_t count) {
    constexpr std::uint64_t max_bytes = 256 << 20;
    std::string bytes(std::min(count, max_bytes), '\0');
    errors.check_status(VSIFSeekL(file.get(), offset, SEEK_SET) == 0 &&
                            VSIFReadL(bytes.data(), 1, bytes.size(), file.get()) == count,
                        "the file is damaged or truncated");
    return bytes;
  };
  const auto read_uint = [&](std::uint64_t offset, std::uint64_t count) {
    std::uint64_t number = 0;
    read_bytes_at(offset, count).copy(reinterpret_cast<char*>(&number), count);
    return number;
  };

  const std::string magic = read_bytes_at(0, 3);
  if (magic != "II*" && magic != "II+") {
    throw IoError("a foreign file: not a little-endian GeoTIFF as Tessar writes it");
  }
  const std::uint64_t width = magic == "II+" ? 8 : 4;  // BigTIFF has wider counts and offsets.
  const std::uint64_t count_width = magic == "II+" ? 8 : 2;
  const std::uint64_t directory = read_uint(width, width);
  const std::uint64_t entries = std::min<std::uint64_t>(read_uint(directory, count_width), 1 << 16);
  constexpr std::array type_bytes{1, 1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4, 1, 1, 8, 8, 8};
  std::map<int, TiffTag> tags;
  for (std::uint64_t i = 0; i < entries; ++i) {
    const std::uint64_t entry = directory + count_width + i * (4 + 2 * width);
    const auto number = static_cast<int>(read_uint(entry, 2));
    if (!std::ranges::contains(tag_ids, number)) continue;
    const std::uint64_t bytes =
        read_uint(entry + 4, width) * type_bytes.at(read_uint(entry + 2, 2) % type_bytes.size());
    const std::uint64_t offset =
        bytes <= width ? entry + 4 + width : read_uint(entry + 4 + width, width);
    tags[number] = {offset, read_bytes_at(offset, bytes)};
  }
  return tags;
}

}  // namespace tessar::geo
