// Opens the GDAL dataset for a file and a variable name. Internal to io/gdal.
#pragma once

#include <utility>

#include "io/gdal/inputs.hpp"
#include "io/gdal/library.hpp"
#include "io/gdal/remote_file.hpp"

namespace tessar::geo {

/// Opens `name` as `kind`, such as GDAL_OF_RASTER, or returns null. If given, `drivers` lists the
/// only drivers to try, and `siblings` replaces GDAL's listing of the file's directory.
Dataset open_dataset(const std::string& name, unsigned kind, CSLConstList drivers = nullptr,
                     CSLConstList siblings = nullptr);

/// Resolves GDAL's name for a variable once, and then opens the dataset any number of times.
class DatasetOpener {
 public:
  /// If `siblings` is not empty, the file is opened as a GeoTIFF, and GDAL uses that list instead
  /// of reading the directory.
  explicit DatasetOpener(InputName name, CPLStringList siblings = {})
      : name_(std::move(name)), gdal_name_(name_.file), siblings_(std::move(siblings)) {}

  /// Opens `file` with one of `drivers`, and uses `siblings` instead of reading the directory. An
  /// empty list sets no restriction.
  DatasetOpener(std::shared_ptr<RemoteFile> file, CPLStringList drivers, CPLStringList siblings)
      : siblings_(std::move(siblings)), drivers_(std::move(drivers)), remote_(std::move(file)) {}

  /// Returns whether the file is opened for its cells alone, without georeferencing or dates.
  [[nodiscard]] bool is_cells_only() const { return !siblings_.empty() && !remote_; }

  /// Returns the file that was given to the constructor, or null.
  [[nodiscard]] RemoteFile* get_remote_file() const { return remote_.get(); }

  /// Limits the decoded GRIB messages that each handle keeps, from now on, to about `bytes`.
  void limit_grib_cache(Index bytes) { grib_cache_bytes_ = bytes; }

  /// Resolves the variable and opens it. Returns null if the file holds no raster. Throws a
  /// UsageError if the variable is unknown or ambiguous.
  Dataset resolve_dataset();

  /// Opens another handle to the resolved dataset. Returns null on failure.
  [[nodiscard]] Dataset reopen_dataset() const;

 private:
  InputName name_;
  std::string gdal_name_;
  CPLStringList siblings_;
  CPLStringList drivers_;
  std::shared_ptr<RemoteFile> remote_;
  Index grib_cache_bytes_ = 100 << 20;
};

}  // namespace tessar::geo
