// GDAL's initialization, error handling and data types. Internal to io/gdal.
#pragma once

#include <gdal_priv.h>
#include <gdal_version.h>

#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "core/cell_type.hpp"
#include "core/error.hpp"
#include "core/grid.hpp"

namespace tessar::geo {

using Dataset = GDALDatasetUniquePtr;

/// Owns a handle of GDAL's virtual file API. Its deleter is VSIFCloseL.
using VirtualFile = std::unique_ptr<VSILFILE, int (*)(VSILFILE*)>;

/// Sets a GDAL configuration option for the calling thread until it is destroyed.
using ScopedGdalOption = CPLConfigOptionSetter;

/// Registers GDAL's drivers and sets its defaults, unless the process has already done so.
void initialize_gdal();

/// Until it is destroyed, records the calling thread's GDAL messages instead of printing them, and
/// sets the options that reliable reading requires. Every call into GDAL needs one.
class GdalErrorScope {
 public:
  GdalErrorScope();
  GdalErrorScope(const GdalErrorScope&) = delete;
  GdalErrorScope& operator=(const GdalErrorScope&) = delete;
  ~GdalErrorScope();

  /// Throws `failure`, followed by GDAL's message, as an error of `kind` if `succeeded` is false or
  /// GDAL has reported a failure.
  void check_status(bool succeeded, std::string_view failure, ErrorKind kind = ErrorKind::io) const;

  /// Like `check_status`, for a step that writes, closes or verifies an output file. The error is
  /// a UsageError if the driver has rejected the data or an option.
  void check_written(bool succeeded) const;

  /// Throws an IoError if GDAL has skipped a part of a file that it could not read.
  void check_not_truncated() const;

  [[nodiscard]] const std::string& get_first_failure() const { return failure_; }
  [[nodiscard]] const std::string& get_first_warning() const { return warning_; }

 private:
  /// GDAL's error handler. Stores the first failure and the first warning in the current scope.
  static void record_message(CPLErr level, CPLErrorNum number, const char* text);

  std::string failure_;
  std::string warning_;
  std::string short_read_;       ///< The first message that reports a failed read of metadata.
  bool is_unsupported_ = false;  ///< Whether `failure_` reports an unsupported request.
  // Without the next two options, GDAL reads a truncated raw or JPEG file as zeros or grey.
  ScopedGdalOption raw_{"RAW_CHECK_FILE_SIZE", "YES", false};
  ScopedGdalOption jpeg_{"GDAL_ERROR_ON_LIBJPEG_WARNING", "TRUE", false};
  // Object stores have transient failures, and expect clients to retry.
  ScopedGdalOption retries_{"GDAL_HTTP_MAX_RETRY", "4", true};
  ScopedGdalOption delay_{"GDAL_HTTP_RETRY_DELAY", "0.5", true};
#if GDAL_VERSION_NUM < GDAL_COMPUTE_VERSION(3, 7, 3)
  // Threaded GeoTIFF decoding can corrupt data before GDAL 3.7.3.
  ScopedGdalOption threads_{"GDAL_NUM_THREADS", "1", false};
#endif
};

/// Returns the GDAL driver with the short name `name`, such as "GTiff", or null if there is none.
GDALDriver* get_driver(const std::string& name);

/// Returns the entries of a null-terminated list of strings, which may be null.
inline std::span<const char* const> view_list(CSLConstList list) {
  return {list, static_cast<std::size_t>(CSLCount(list))};
}

/// Returns the value of a metadata item, or "" if it is not set.
const char* get_item(GDALMajorObject& object, const char* key, const char* domain = "");

/// Returns a copy of a string that GDAL has allocated, and frees it. Null yields "".
std::string consume_string(char* text);

/// Converts `options` to GDAL's list of KEY=VALUE strings.
CPLStringList to_option_list(const std::map<std::string, std::string>& options);

/// Returns the value for the option NUM_THREADS. It is 1 in a forked child, where GDAL would wait
/// for threads that no longer exist.
std::string get_gdal_thread_option();

/// Returns the GDAL type for `format`. Int8 maps to Byte in GDAL versions that have no Int8.
GDALDataType to_gdal_type(CellFormat format);

/// Returns the format in which `band` is read. Float16 is read as Float32.
CellFormat get_cell_format(GDALRasterBand& band);

/// Returns the shape of the blocks in which GDAL reads `band`.
Shape get_block_shape(GDALRasterBand& band);

/// Returns an in-memory dataset that has no bands.
Dataset create_memory_dataset(Shape shape);

/// Adds a band to an in-memory dataset that uses the buffer `cells` without copying it.
void add_memory_band(GDALDataset& dataset, CellFormat format, std::byte* cells);

/// Reads or writes `window` of `band`, and returns false on failure. `cells` is row-major without
/// padding. Each cell of the window corresponds to a block of `looks` cells of the band.
bool copy_window(GDALRasterBand& band, GDALRWFlag direction, const Window& window, void* cells,
                 CellFormat format, Shape looks = {1, 1});

}  // namespace tessar::geo
