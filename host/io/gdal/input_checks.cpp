// The checks of each format that GDAL misreads, and the traversal of a VRT's sources.
#include "io/gdal/input_checks.hpp"

#include <rawdataset.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "io/files/input_files.hpp"
#include "io/files/paths.hpp"
#include "io/gdal/ascii_grid_check.hpp"
#include "io/gdal/cf_container.hpp"
#include "io/gdal/dataset_opener.hpp"
#include "io/gdal/vrt_file.hpp"

namespace tessar::geo {
namespace {

/// Returns the size in bytes of the file `path`, or 0 if there is none.
Index get_file_size(const std::string& path) {
  VSIStatBufL status{};
  return VSIStatL(path.c_str(), &status) == 0 ? status.st_size : 0;
}

/// Returns `count` bytes of the file `path` from `offset` on. Bytes that are absent are zero.
std::string read_file_range(const std::string& path, Index offset, Index count) {
  std::string bytes(count, '\0');
  const VirtualFile file(VSIFOpenL(path.c_str(), "rb"), VSIFCloseL);
  if (file && VSIFSeekL(file.get(), offset, SEEK_SET) == 0) {
    VSIFReadL(bytes.data(), 1, bytes.size(), file.get());
  }
  return bytes;
}

[[noreturn]] void throw_truncated(Index required_bytes, Index actual_bytes) {
  throw IoError("the file is truncated: its header requires {} bytes, but it has {}",
                required_bytes, actual_bytes);
}

/// Throws an IoError if the file `path` is shorter than `required_bytes`.
void require_file_size(const std::string& path, Index required_bytes) {
  const Index bytes = get_file_size(path);
  if (bytes < required_bytes) throw_truncated(required_bytes, bytes);
}

Index count_band_cells(GDALDataset& dataset) {
  return Index{dataset.GetRasterXSize()} * dataset.GetRasterYSize();
}

/// Checks the last band of a raw format such as ENVI, whose missing cells GDAL reads as zeros.
void check_raw_band(GDALRasterBand& band) {
  const auto* raw = dynamic_cast<RawRasterBand*>(&band);
  // The offsets of a band with fewer than 8 bits per cell do not describe its file.
  if (raw == nullptr || raw->GetFPL() == nullptr ||
      *get_item(band, "NBITS", "IMAGE_STRUCTURE") != 0) {
    return;
  }
  const Index end = static_cast<Index>(raw->GetImgOffset()) +
                    Index{std::max(raw->GetLineOffset(), 0)} * (band.GetYSize() - 1) +
                    Index{std::max(raw->GetPixelOffset(), 0)} * (band.GetXSize() - 1) +
                    GDALGetDataTypeSizeBytes(band.GetRasterDataType());
  char last_byte = 0;
  VSILFILE* file = raw->GetFPL();
  if (VSIFSeekL(file, end - 1, SEEK_SET) == 0 && VSIFReadL(&last_byte, 1, 1, file) == 1) return;
  VSIFSeekL(file, 0, SEEK_END);
  throw_truncated(end, static_cast<Index>(VSIFTellL(file)));
}

void check_pcraster(GDALDataset& dataset) {
  constexpr Index header_bytes = 256;
  const int cell_bytes = GDALGetDataTypeSizeBytes(dataset.GetRasterBand(1)->GetRasterDataType());
  require_file_size(dataset.GetDescription(),
                    header_bytes + count_band_cells(dataset) * cell_bytes);
}

// Bytes 16 to 31 of the header give the file's size in blocks of 512 bytes.
void check_pcidsk(GDALDataset& dataset) {
  const std::string block_count = read_file_range(dataset.GetDescription(), 16, 16);
  require_file_size(dataset.GetDescription(), 512 * CPLAtoGIntBig(block_count.c_str()));
}

// GDAL reads an incomplete last row of the data file as if it were complete.
void check_ilwis(GDALDataset& dataset) {
  const auto cells = std::filesystem::path(dataset.GetDescription()).replace_extension(".mp#");
  if (get_file_size(cells) % count_band_cells(dataset) != 0) {
    throw IoError("{} is truncated", cells.string());
  }
}

// SQLite notices missing pages, but pads an incomplete last page with zeros. Bytes 16 and 17 of the
// header give the page size, with 1 for 65536.
void check_sqlite(GDALDataset& dataset) {
  const std::string header = read_file_range(dataset.GetDescription(), 0, 18);
  const Index page_bytes = static_cast<std::uint8_t>(header[16]) << 8 | (header[17] & 1) << 16;
  if (!header.starts_with("SQLite") || page_bytes == 0) return;
  const Index bytes = get_file_size(dataset.GetDescription());
  require_file_size(dataset.GetDescription(), ceil_div(bytes, page_bytes) * page_bytes);
}

// GDAL omits a last message whose header is incomplete. Each message ends with "7777", which
// padding or a bulletin's trailer may follow.
void check_grib(GDALDataset& dataset) {
  const Index bytes = get_file_size(dataset.GetDescription());
  const Index tail_bytes = std::min<Index>(bytes, 1 << 14);
  std::string tail = read_file_range(dataset.GetDescription(), bytes - tail_bytes, tail_bytes);
  tail.erase(tail.find_last_not_of(std::string_view("\0\3\r\n N", 6)) + 1);
  if (!tail.empty() && !tail.ends_with("7777")) {
    throw IoError("the file is truncated: its last GRIB message has no end section");
  }
}

// Bytes 24 and 28 of a PNG file give its bit depth and its interlace method.
void check_png(GDALDataset& dataset) {
  if (GDAL_VERSION_NUM >= GDAL_COMPUTE_VERSION(3, 10, 1)) return;
  const std::string header = read_file_range(dataset.GetDescription(), 0, 29);
  if (header[24] != 16 || header[28] == 0) return;
  throw IoError(
      "GDAL {} swaps the bytes of an interlaced 16-bit PNG; save the file without interlacing, or "
      "use GDAL 3.10.1 or later",
      GDALVersionInfo("RELEASE_NAME"));
}

/// Checks the local sidecars that GDAL ignores if they are damaged: metadata, mask and CRS.
void check_sidecars(GDALDataset& dataset) {
  const std::string path = dataset.GetDescription();
  if (io::is_virtual_path(path)) return;
  const GdalErrorScope ignored;
  if (const std::string metadata = path + ".aux.xml";
      io::exists(metadata) && !CPLXMLTreeCloser(CPLParseXMLFile(metadata.c_str()))) {
    throw IoError("{} is damaged or truncated; restore or remove it", metadata);
  }
  if (const std::string mask = path + ".msk";
      io::exists(mask) && !open_dataset(mask, GDAL_OF_RASTER)) {
    throw IoError("{} is damaged or truncated; restore or remove it", mask);
  }
  if (std::ranges::contains(std::array{".shp", ".asc", ".bil", ".flt"}, io::get_extension(path))) {
    const std::string crs = std::filesystem::path(path).replace_extension(".prj");
    const std::string text = read_file_range(crs, 0, std::min<Index>(get_file_size(crs), 1 << 20));
    if (std::ranges::count(text, '[') > std::ranges::count(text, ']')) {
      throw IoError("{} is truncated; restore or remove it", crs);
    }
  }
}

/// Throws an IoError if the VRT `dataset` uses one of `constructs` that GDAL has skipped.
void check_vrt_constructs(GDALDataset& dataset, std::set<std::string> constructs) {
  for (const char* basic : {"SimpleSource", "ComplexSource", "VRTSourcedRasterBand"}) {
    constructs.erase(basic);
  }
  if (constructs.empty()) return;
  const auto documents = view_list(dataset.GetMetadata("xml:VRT"));
  const std::string_view parsed = documents.empty() ? "" : documents[0];
  for (const std::string& construct : constructs) {
    if (parsed.contains(construct)) continue;
    throw IoError("GDAL {} does not support {} in a VRT, and would read zeros; use a later GDAL",
                  GDALVersionInfo("RELEASE_NAME"), construct);
  }
}

/// Checks `dataset` itself, and returns the source files of a VRT.
std::vector<std::string> check_one_dataset(GDALDataset& dataset, const GdalErrorScope& errors) {
  static const std::map<std::string_view, void (*)(GDALDataset&)> checks{
      {"AAIGrid", check_ascii_grid},
      {"GRASSASCIIGrid", check_ascii_grid},
      {"ISG", check_ascii_grid},
      {"PCRaster", check_pcraster},
      {"PCIDSK", check_pcidsk},
      {"ILWIS", check_ilwis},
      {"GPKG", check_sqlite},
      {"SQLite", check_sqlite},
      {"MBTiles", check_sqlite},
      {"GRIB", check_grib},
      {"PNG", check_png},
      {"GSAG", check_ascii_grid}};
  const std::string_view driver = dataset.GetDriverName();
  if (const auto check = checks.find(driver); check != checks.end()) check->second(dataset);
  if (dataset.GetRasterCount() > 0) {
    GDALRasterBand& last_band = *dataset.GetRasterBand(dataset.GetRasterCount());
    check_raw_band(last_band);
    last_band.GetMaskFlags();  // Reads the remaining directories of a TIFF.
  }
  errors.check_not_truncated();
  check_sidecars(dataset);
  if (driver != "VRT") return {};
  const std::string name = dataset.GetDescription();
  if (name.starts_with("vrt://")) return io::list_referenced_files(name);
  VrtContents contents = read_vrt_contents(name);
  check_vrt_constructs(dataset, contents.constructs);
  for (const auto& [path, required_bytes] : contents.raw_file_sizes) {
    add_error_context(path, [&] { require_file_size(path, required_bytes); });
    std::erase(contents.source_files, path);  // It is not a dataset.
  }
  return contents.source_files;
}

}  // namespace

void check_dataset_integrity(GDALDataset& dataset, const GdalErrorScope& errors) {
  std::set<std::string> visited;
  for (std::vector<std::string> pending = check_one_dataset(dataset, errors); !pending.empty();) {
    const std::string path = pending.back();
    pending.pop_back();
    // GDAL reports the missing cells of these formats, whose mosaics may have many thousand files.
    if (io::is_virtual_path(path) ||
        std::ranges::contains(std::array{".tif", ".tiff", ".jp2"}, io::get_extension(path)) ||
        !visited.insert(io::resolve_path(path)).second) {
      continue;
    }
    add_error_context(path, [&] {
      // Opening a NetCDF, HDF5 or Zarr container checks its size.
      if (const auto container = CfContainer::identify_format(path)) {
        return void(container->open_dataset());
      }
      const GdalErrorScope source_errors;
      const Dataset source = open_dataset(path, GDAL_OF_RASTER);
      if (!source) source_errors.check_status(false, "cannot open the source");
      pending.append_range(check_one_dataset(*source, source_errors));
    });
  }
}

}  // namespace tessar::geo
