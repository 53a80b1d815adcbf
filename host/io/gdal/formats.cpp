// Selects the GDAL driver for an output, and checks that it can store the result.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/files/paths.hpp"
#include "io/gdal/library.hpp"
#include "io/gdal/outputs.hpp"

namespace tessar::geo {
namespace {

bool has_capability(GDALDriver& driver, const char* capability) {
  return driver.GetMetadataItem(capability) != nullptr;
}

bool can_write_rasters(GDALDriver& driver) {
  return !EQUAL(driver.GetDescription(), "VRT") && !EQUAL(driver.GetDescription(), "MEM") &&
         has_capability(driver, GDAL_DCAP_RASTER) &&
         (has_capability(driver, GDAL_DCAP_CREATE) || has_capability(driver, GDAL_DCAP_CREATECOPY));
}

bool can_write_vectors(GDALDriver& driver) {
  return has_capability(driver, GDAL_DCAP_VECTOR) && has_capability(driver, GDAL_DCAP_CREATE) &&
         !STARTS_WITH_CI(driver.GetDescription(), "MEM");
}

/// Returns whether the driver's space-separated metadata `item` contains `entry`.
bool has_list_entry(GDALDriver& driver, const char* item, const std::string& entry) {
  return CPLStringList(CSLTokenizeString(get_item(driver, item))).FindString(entry.c_str()) >= 0;
}

/// Returns the output driver `name`, or if that is empty the one for the extension of `path`.
GDALDriver& find_driver(const std::string& path, const std::string& name) {
  static const std::map<std::string, std::string> defaults{
      {"", "GTiff"},     {".tif", "GTiff"}, {".tiff", "GTiff"},   {".cog", "COG"},
      {".nc", "netCDF"}, {".zarr", "Zarr"}, {".json", "GeoJSON"}, {".dat", "ENVI"},
      {".img", "HFA"},   {".kml", "KML"},   {".vrt", "VRT"}};
  const std::string extension = io::get_extension(path);
  std::vector<std::string> names;
  GDALDriver* selected = !name.empty()                  ? get_driver(name)
                         : defaults.contains(extension) ? get_driver(defaults.at(extension))
                                                        : nullptr;
  for (int index = 0; selected == nullptr && index < GDALGetDriverCount(); ++index) {
    GDALDriver& driver = *GetGDALDriverManager()->GetDriver(index);
    if (!can_write_rasters(driver) && !can_write_vectors(driver)) continue;
    names.emplace_back(driver.GetDescription());
    if (name.empty() && has_list_entry(driver, GDAL_DMD_EXTENSIONS, extension.substr(1))) {
      selected = &driver;
    }
  }
  if (selected == nullptr && !name.empty()) {
    throw UsageError("GDAL has no format '{}'{}", name, format_suggestion(name, names));
  }
  if (selected == nullptr) {
    throw UsageError("GDAL writes no format with the extension {}; use .tif, or give {}", extension,
                     option_reference("format"));
  }
  if (!can_write_rasters(*selected) && !can_write_vectors(*selected)) {
    throw UsageError("{} cannot store cells; use .tif", selected->GetDescription());
  }
  return *selected;
}

/// Returns the value of the creation option `key` in lower case, or "" if it is not set.
std::string get_option_value(const OutputFormat& format, const char* key) {
  return format.options.contains(key) ? to_lower_case(format.options.at(key)) : "";
}

/// Throws a UsageError if `format` cannot store the size or the kind of georeferencing of `grid`.
void check_output_grid(const Grid& grid, const OutputFormat& format) {
  if (format.is_cf() && (!grid.control_points.empty() || !grid.rpc.empty())) {
    throw UsageError("{} cannot hold the result's control points or RPCs; use .tif", format.driver);
  }
  if (grid.geolocation && !format.is_cf()) {
    throw UsageError(
        "{} cannot hold uneven or two-dimensional coordinates; use .nc or .zarr, or warp the input "
        "with {}",
        format.driver, option_reference("like"));
  }
  if (format.is_vector && grid.is_unrectified()) {
    throw UsageError("polygons need a map grid, but the result has control points; warp it with {}",
                     option_reference("like"));
  }
  static const std::map<std::string, Index> max_sides{
      {"JPEG", 65'500}, {"GIF", 65'535}, {"WEBP", 16'383}, {"PNG", 1'000'000}};
  const auto limit = max_sides.find(format.driver);
  if (limit != max_sides.end() && std::max(grid.shape.rows, grid.shape.columns) > limit->second) {
    throw UsageError("{} cannot hold {} x {} cells; its limit is {} on each side", format.driver,
                     grid.shape.columns, grid.shape.rows, limit->second);
  }
}

/// Throws a UsageError if `format` cannot store the validity, the type or the scale of the bands of
/// `layout`.
void check_band_encoding(const RasterLayout& layout, const OutputFormat& format) {
  const Band& band = layout.bands[0];
  if (layout.mask_count > 0 && !format.supports_masks(layout.mask_count)) {
    throw UsageError("{} cannot hold the raster's mask; use .tif", format.driver);
  }
  const std::optional<ScalarValue> limit = format.get_value_limit(band.format.type);
  if (band.nodata && limit && std::abs(*band.nodata) > *limit) {
    throw UsageError("{} cannot hold the NoData value {}; give another with {}",
                     option_reference("co", "NBITS=" + format.options.at("NBITS")),
                     static_cast<double>(*band.nodata), option_reference("nodata"));
  }
  const std::string codec = get_option_value(format, "COMPRESS");
  if ((codec == "jpeg" || codec == "webp") && band.format.get_cell_bytes() > 1 && !limit) {
    throw UsageError("{} cannot hold {}; give {}, or use DEFLATE",
                     option_reference("co", "COMPRESS=" + format.options.at("COMPRESS")),
                     band.format.get_name(), option_reference("type", "Byte"));
  }
  if (format.is_vector && (band.scale != 1 || band.offset != 0)) {
    throw UsageError("polygons cannot hold a scale or an offset; omit {} and {}",
                     option_reference("scale"), option_reference("offset"));
  }
}

}  // namespace

bool is_general_lossless_codec(const std::string& name) {
  return std::ranges::contains(std::array{"none", "deflate", "lzw", "zstd", "lzma", "packbits"},
                               to_lower_case(name));
}

bool OutputFormat::has_lossy_codec() const {
  const auto names_lossy_codec = [&](const char* key) {
    return std::ranges::contains(std::array{"jpeg", "webp", "png_jpeg", "png8", "c3", "m3"},
                                 get_option_value(*this, key));
  };
  return driver == "JPEG" || options.contains("QUALITY") || options.contains("JXL_DISTANCE") ||
         std::ranges::any_of(std::array{"COMPRESS", "TILE_FORMAT", "IC"}, names_lossy_codec);
}

bool OutputFormat::is_lossy() const {
  return has_lossy_codec() || get_bit_depth() == 16 ||
         std::ranges::any_of(
             std::array{"MAX_Z_ERROR", "DISCARD_LSB", "DECIMAL_PRECISION", "SIGNIFICANT_DIGITS",
                        "DECIMAL_SCALE_FACTOR", "VERTICAL_PRECISION"},
             [&](const char* key) { return options.contains(key); });
}

std::optional<int> OutputFormat::get_bit_depth() const {
  const auto bits = std::strtol(get_option_value(*this, "NBITS").c_str(), nullptr, 10);
  return bits > 0 && bits < 64 ? std::optional(static_cast<int>(bits)) : std::nullopt;
}

std::optional<ScalarValue> OutputFormat::get_value_limit(CellType type) const {
  constexpr ScalarValue max_float16 = 65504;
  const std::optional<int> bits = get_bit_depth();
  if (type == CellType::f32 && bits == 16) return max_float16;
  if (!bits || get_type_min(type) < 0) return std::nullopt;
  return std::ldexp(1.0L, *bits) - 1;
}

bool OutputFormat::supports_int8() const {
  if (is_vector) return false;
  return driver == "GTiff" || driver == "COG" || driver == "netCDF" || driver == "HFA" ||
         (to_gdal_type({CellType::i8}) != GDT_Byte &&
          has_list_entry(*get_driver(driver), GDAL_DMD_CREATIONDATATYPES, "Int8"));
}

bool OutputFormat::has_strips() const {
  return options.contains("TILED") && !CPLTestBool(options.at("TILED").c_str());
}

std::optional<Shape> OutputFormat::get_requested_block_shape(Shape raster) const {
  const auto get_length = [&](const char* key, Index default_length) -> Index {
    const Index length =
        options.contains(key) ? std::strtol(options.at(key).c_str(), nullptr, 10) : 0;
    return length > 0 ? length : default_length;
  };
  if (driver != "GTiff") return std::nullopt;
  if (has_strips()) {
    return Shape{std::min(get_length("BLOCKYSIZE", 16), raster.rows), raster.columns};
  }
  // A raster with fewer than 256 rows or columns is written in strips by default, so an explicit
  // TILED option must yield a tile shape here.
  const bool thin = options.contains("TILED") && std::min(raster.rows, raster.columns) < 256;
  if (!thin && !options.contains("BLOCKXSIZE") && !options.contains("BLOCKYSIZE")) {
    return std::nullopt;
  }
  const Shape tile{get_length("BLOCKYSIZE", 256), get_length("BLOCKXSIZE", 256)};
  // Without TILED, BLOCKYSIZE alone gives the height of strips.
  if (!options.contains("TILED") && !options.contains("BLOCKXSIZE")) {
    return Shape{std::min(tile.rows, raster.rows), raster.columns};
  }
  if (tile.rows % 16 != 0 || tile.columns % 16 != 0) {
    throw UsageError("a GeoTIFF's BLOCKXSIZE and BLOCKYSIZE must be multiples of 16");
  }
  return tile;
}

OutputFormat choose_format(const std::string& path, const std::string& driver,
                           const std::vector<std::string>& options, bool raster_only,
                           Progress& progress) {
  return add_error_context(path, [&] {
    const GdalErrorScope errors;
    GDALDriver& selected = find_driver(path, driver);
    OutputFormat format{selected.GetDescription()};
    format.is_vector = !can_write_rasters(selected) || (format.driver == "GPKG" && !raster_only);
    CPLStringList list;
    for (const std::string& option : options) {
      const std::size_t equals = option.find('=');
      if (equals == std::string::npos || equals == 0) {
        throw UsageError("{}: expected KEY=VALUE", option_reference("co", option));
      }
      format.options[CPLString(option.substr(0, equals)).toupper()] = option.substr(equals + 1);
      list.AddString(option.c_str());
    }
    if (!options.empty() && !format.is_vector &&
        GDALValidateCreationOptions(&selected, list.List()) == 0) {
      progress.report_warning(fmt::format("{}: {}", path, errors.get_first_warning()));
    }
    return format;
  });
}

void require_float16() {
  if (GDALGetDataTypeByName("Float16") != GDT_Unknown) return;
  throw UsageError("Float16 needs GDAL 3.11 or later, and this is {}; use Float32",
                   GDALVersionInfo("RELEASE_NAME"));
}

RasterLayout get_source_layout(Source& source) {
  RasterLayout layout{.grid = source.grid, .metadata = source.read_metadata()};
  std::ranges::copy_if(source.bands, std::back_inserter(layout.bands),
                       [](const Band& band) { return band.role != Band::Role::mask; });
  const std::size_t masks = source.bands.size() - layout.bands.size();
  const auto lacks_mask = [](const Band& band) {
    return band.role != Band::Role::alpha && !band.mask;
  };
  layout.mask_count = masks == 0 || (masks == 1 && std::ranges::none_of(layout.bands, lacks_mask))
                          ? masks
                          : layout.bands.size();
  return layout;
}

void check_layout(const RasterLayout& layout, const OutputFormat& format) {
  check_output_grid(layout.grid, format);
  check_band_encoding(layout, format);
  const CellFormat cells = layout.bands[0].format;
  if (format.is_vector && layout.bands.size() > 1) {
    throw UsageError("polygons are made of one layer, and the result has {}; take one with s[0]",
                     layout.bands.size());
  }
  if (format.is_vector && (cells.complex || cells.type == CellType::f64)) {
    throw UsageError("polygons are made of integers or Float32, not {}; cast the result",
                     cells.get_name());
  }
  if (cells.type == CellType::i8 && !format.supports_int8()) {
    throw UsageError("{} cannot hold Int8; give {}", format.driver,
                     option_reference("type", "Int16"));
  }
  if (layout.bands.size() > 65535 && !format.is_cf()) {
    throw UsageError("the result has {} bands; the maximum is 65535, except in NetCDF and Zarr",
                     layout.bands.size());
  }
  GDALDriver& driver = *get_driver(format.driver);
  const char* types = driver.GetMetadataItem(GDAL_DMD_CREATIONDATATYPES);
  const bool as_text = format.driver == "AAIGrid" || format.driver == "XYZ";
  if (format.is_vector || format.driver == "GTiff" || as_text || layout.is_float16) return;
  const char* type = GDALGetDataTypeName(to_gdal_type(cells));
  if (types != nullptr && !has_list_entry(driver, GDAL_DMD_CREATIONDATATYPES, type)) {
    throw UsageError("{} cannot hold {}; give {}, as one of {}", format.driver, cells.get_name(),
                     option_reference("type"), types);
  }
}

}  // namespace tessar::geo
