// Initializes GDAL, records its errors, and converts its data types.
#include "io/gdal/library.hpp"

#include <ogr_srs_api.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <mutex>

#include "core/parallel.hpp"
#include "core/shared_library.hpp"

namespace tessar::geo {
namespace {

/// Points GDAL and PROJ to the data files of a wheel or bundle, if this is one. Its own copy of
/// GDAL must not use the system's databases and plugins.
void configure_bundled_data() {
  const std::filesystem::path data = find_install_root() / "share" / "tessar";
  if (!exists(data / "proj")) return;
  // The user's directories stay on the search path, for their datum grids.
  CPLStringList search_paths(OSRGetPROJSearchPaths());
  search_paths.InsertString(0, (data / "proj").c_str());
  OSRSetPROJSearchPaths(search_paths.List());
  CPLSetConfigOption("GDAL_DATA", (data / "gdal").c_str());
  CPLSetConfigOption("GDAL_DRIVER_PATH", "disable");
}

}  // namespace

void initialize_gdal() {
  static std::once_flag once;
  std::call_once(once, [] {
    if (GDALGetDriverCount() > 0) return;
    configure_bundled_data();
    GDALAllRegister();
    // Each cell is read once, so a large cache would only double the memory use.
    GDALSetCacheMax64(16 << 20);
    // Messages from GDAL's worker threads, and from closing a file, would otherwise go to stderr.
    CPLSetErrorHandler(CPLQuietErrorHandler);
  });
}

GdalErrorScope::GdalErrorScope() {
  initialize_gdal();
  CPLPushErrorHandlerEx(record_message, this);
  CPLSetCurrentErrorHandlerCatchDebug(FALSE);
}

GdalErrorScope::~GdalErrorScope() { CPLPopErrorHandler(); }

void GdalErrorScope::check_status(bool succeeded, std::string_view failure, ErrorKind kind) const {
  if (succeeded && failure_.empty()) return;
  throw_error(kind, fmt::format("{}{}{}", failure, failure_.empty() ? "" : ": ", failure_));
}

void GdalErrorScope::check_written(bool succeeded) const {
  if (is_unsupported_) check_status(false, "the format cannot hold the result", ErrorKind::usage);
  check_status(succeeded, "cannot write the complete file");
}

void GdalErrorScope::check_not_truncated() const {
  if (!short_read_.empty()) throw IoError("the file is damaged or truncated: {}", short_read_);
}

void GdalErrorScope::record_message(CPLErr level, CPLErrorNum number, const char* text) {
  auto& self = *static_cast<GdalErrorScope*>(CPLGetErrorHandlerUserData());
  // After these messages, libtiff and the HFA driver continue without georeferencing or masks.
  constexpr std::array short_read_phrases{"IO error during reading of", "read TIFF directory",
                                          "Error fetching directory", "failed in HFAEntry"};
  const auto is_in_text = [&](const char* phrase) {
    return std::string_view(text).contains(phrase);
  };
  if (self.short_read_.empty() && std::ranges::any_of(short_read_phrases, is_in_text)) {
    self.short_read_ = text;
  }
  if (level >= CE_Failure && self.failure_.empty()) {
    self.is_unsupported_ = number == CPLE_NotSupported || number == CPLE_IllegalArg;
  }
  std::string& first = level >= CE_Failure ? self.failure_ : self.warning_;
  if (first.empty()) first = text;
}

GDALDriver* get_driver(const std::string& name) {
  return GetGDALDriverManager()->GetDriverByName(name.c_str());
}

const char* get_item(GDALMajorObject& object, const char* key, const char* domain) {
  const char* value = object.GetMetadataItem(key, domain);
  return value != nullptr ? value : "";
}

std::string consume_string(char* text) {
  const std::unique_ptr<char, decltype(&VSIFree)> owner(text, VSIFree);
  return text != nullptr ? text : "";
}

CPLStringList to_option_list(const std::map<std::string, std::string>& options) {
  CPLStringList list;
  for (const auto& [key, value] : options) list.SetNameValue(key.c_str(), value.c_str());
  return list;
}

std::string get_gdal_thread_option() {
  static const pid_t initial_pid = getpid();
  return std::to_string(getpid() == initial_pid ? get_thread_count() : 1);
}

GDALDataType to_gdal_type(CellFormat format) {
  const GDALDataType type = GDALGetDataTypeByName(format.get_name().c_str());
  return type == GDT_Unknown && format.type == CellType::i8 ? GDT_Byte : type;
}

CellFormat get_cell_format(GDALRasterBand& band) {
  const GDALDataType type = band.GetRasterDataType();
  const bool complex = GDALDataTypeIsComplex(type) != 0;
  const int bytes = GDALGetDataTypeSizeBytes(type) / (complex ? 2 : 1);
  if (GDALDataTypeIsFloating(type) != 0) {
    return {bytes == 8 ? CellType::f64 : CellType::f32, complex};
  }
  bool is_signed = GDALDataTypeIsSigned(type) != 0;
#if GDAL_VERSION_NUM < GDAL_COMPUTE_VERSION(3, 7, 0)
  is_signed = is_signed || (type == GDT_Byte &&
                            EQUAL(get_item(band, "PIXELTYPE", "IMAGE_STRUCTURE"), "SIGNEDBYTE"));
#endif
  using enum CellType;
  const auto types = is_signed ? std::array{i8, i16, i32, i64} : std::array{u8, u16, u32, u64};
  return {bytes > 0 ? types.at(std::countr_zero(static_cast<unsigned>(bytes))) : types.back(),
          complex};
}

Shape get_block_shape(GDALRasterBand& band) {
  int width = 0;
  int height = 0;
  band.GetBlockSize(&width, &height);
  return {height, width};
}

Dataset create_memory_dataset(Shape shape) {
  const GdalErrorScope errors;
  Dataset dataset(get_driver("MEM")->Create("", static_cast<int>(shape.columns),
                                            static_cast<int>(shape.rows), 0, GDT_Byte, nullptr));
  errors.check_status(dataset != nullptr, "GDAL cannot create an in-memory raster",
                      ErrorKind::memory);
  return dataset;
}

void add_memory_band(GDALDataset& dataset, CellFormat format, std::byte* cells) {
  const GdalErrorScope errors;
  CPLStringList options;
  options.SetNameValue("DATAPOINTER", fmt::format("{}", static_cast<void*>(cells)).c_str());
  errors.check_status(dataset.AddBand(to_gdal_type(format), options.List()) == CE_None,
                      "GDAL cannot create an in-memory band", ErrorKind::memory);
}

bool copy_window(GDALRasterBand& band, GDALRWFlag direction, const Window& window, void* cells,
                 CellFormat format, Shape looks) {
  const auto width = static_cast<int>(window.shape.columns);
  const auto height = static_cast<int>(window.shape.rows);
  return band.RasterIO(direction, static_cast<int>(window.column * looks.columns),
                       static_cast<int>(window.row * looks.rows),
                       static_cast<int>(width * looks.columns),
                       static_cast<int>(height * looks.rows), cells, width, height,
                       to_gdal_type(format), 0, 0, nullptr) == CE_None;
}

}  // namespace tessar::geo
