#include "raster/blocks/checksums.hpp"

#include <xxhash.h>

#include <algorithm>
#include <fstream>

#include "core/error.hpp"
#include "io/files/paths.hpp"
#include "io/gdal/tiff_tags.hpp"

namespace tessar::blocks {
namespace {

constexpr const char* cells_item = "TESSAR_CELLS_CHECKSUM";
constexpr const char* metadata_item = "TESSAR_METADATA_CHECKSUM";
constexpr std::size_t digit_count = 16;
constexpr int metadata_tag = 42112;

/// The TIFF tags that the metadata checksum covers: size, bit depth, band count, palette, extra
/// samples, sample format, the six GeoTIFF tags, GDAL's metadata and NoData, and RPC.
constexpr std::array hashed_tags{256,   257,   258,   277,   320,   338,          339,   33550,
                                 33922, 34264, 34735, 34736, 34737, metadata_tag, 42113, 50844};

using Tags = std::map<int, geo::TiffTag>;

/// Returns the offset of the value of `item` in GDAL's XML metadata.
std::optional<std::size_t> find_item_value(const std::string& xml, const char* item) {
  const std::string start = fmt::format("<Item name=\"{}\">", item);
  const std::size_t offset = xml.find(start);
  if (offset == std::string::npos || offset + start.size() + digit_count > xml.size()) {
    return std::nullopt;
  }
  return offset + start.size();
}

/// Returns one hash of the numbers and values of all `tags`, as hexadecimal text.
std::string hash_tags(const Tags& tags) {
  std::uint64_t hash = 0;
  for (const auto& [number, tag] : tags) hash = compute_hash(tag.value, hash + number);
  return format_hex(hash);
}

}  // namespace

std::vector<Metadata> select_portable_metadata(const std::vector<Metadata>& metadata) {
  std::vector<Metadata> kept;
  for (const Metadata& domains : metadata) {
    std::vector<std::string>& lines = kept.emplace_back()[""];
    if (domains.contains("")) lines = domains.at("");
    std::erase_if(lines, [&](const std::string& line) {
      return line.starts_with("STATISTICS_") || line.starts_with("AREA_OR_POINT=") ||
             line.starts_with("TESSAR_");
    });
  }
  return kept;
}

CellChecksum::CellChecksum(const geo::RasterLayout& layout)
    : band_count_(layout.bands.size()), cell_bytes_(layout.bands[0].format.get_cell_bytes()) {
  states_.reserve(band_count_ + layout.mask_count);
  while (states_.size() < band_count_ + layout.mask_count) {
    XXH3_64bits_reset(states_.emplace_back(XXH3_createState(), XXH3_freeState).get());
  }
}

void CellChecksum::add_rows(Shape shape, BandBuffers planes) {
  std::vector<std::byte> mask(states_.size() > band_count_ ? shape.count_cells() : 0);
  for (std::size_t i = 0; i < states_.size(); ++i) {
    if (i < band_count_) {
      XXH3_64bits_update(states_[i].get(), planes[i], shape.count_cells() * cell_bytes_);
      continue;
    }
    std::transform(planes[i], planes[i] + mask.size(), mask.begin(),
                   [](std::byte cell) { return cell != std::byte{} ? std::byte{255} : cell; });
    XXH3_64bits_update(states_[i].get(), mask.data(), mask.size());
  }
}

std::string CellChecksum::format_hash() const {
  std::vector<std::uint64_t> hashes;
  hashes.reserve(states_.size());
  for (const auto& state : states_) hashes.push_back(XXH3_64bits_digest(state.get()));
  return format_hex(compute_hash(to_byte_view<std::uint64_t>(hashes)));
}

std::vector<std::string> make_checksum_placeholders() {
  return {fmt::format("{}={}", cells_item, format_hex(0)),
          fmt::format("{}={}", metadata_item, format_hex(0))};
}

Checksums write_checksums(const std::filesystem::path& block, const std::string& cells) {
  Tags tags = geo::read_tiff_tags(block, hashed_tags);
  auto& [offset, xml] = tags[metadata_tag];
  const auto cells_offset = find_item_value(xml, cells_item);
  const auto metadata_offset = find_item_value(xml, metadata_item);
  if (!cells_offset || !metadata_offset) {
    throw IoError("GDAL did not write the checksum items to the block's metadata");
  }
  xml.replace(*cells_offset, digit_count, cells);
  const std::string metadata_checksum = hash_tags(tags);
  xml.replace(*metadata_offset, digit_count, metadata_checksum);
  std::fstream file(block, std::ios::binary | std::ios::in | std::ios::out);
  file.seekp(static_cast<std::streamoff>(offset)) << xml;
  file.close();
  if (!file) throw IoError("cannot write: {}", io::get_errno_message());
  return {cells, metadata_checksum};
}

MetadataChecksum read_metadata_checksum(const std::string& path) {
  Tags tags = geo::read_tiff_tags(path, hashed_tags);
  std::string& xml = tags[metadata_tag].value;
  const auto offset = find_item_value(xml, metadata_item);
  if (!offset) return {};
  const std::string stored = xml.substr(*offset, digit_count);
  xml.replace(*offset, digit_count, format_hex(0));
  return {stored, hash_tags(tags)};
}

}  // namespace tessar::blocks
