// Opens GDAL datasets that read through a `RemoteFile`. Internal to io/gdal.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "io/gdal/remote_file.hpp"

namespace tessar::geo {

/// Returns the virtual path of `name` if it is a TIFF at a URL or in an object store, or else "".
std::string find_remote_tiff(const std::string& name);

/// Returns the file names of the TIFF `path` on a web server, and of its metadata and mask files
/// if they exist. GDAL would send a request for each of a dozen possible sidecars.
CPLStringList probe_tiff_siblings(const std::string& path);

/// Opens `file` as `open_dataset` opens a raster. Returns null on failure.
Dataset open_remote_dataset(const std::shared_ptr<RemoteFile>& file, CSLConstList drivers,
                            CSLConstList siblings);

/// Adds the blocks of a remote TIFF that lie in an area to the file's segments. Thread-safe.
class BlockPrefetcher {
 public:
  /// `area` is the grid of a pass's result, and `grid` that of `file`, which must outlive this.
  BlockPrefetcher(RemoteFile& file, const Grid& area, const Grid& grid);

  /// Adds the blocks of those `bands` whose key has not been given before.
  void add_bands(const std::map<int, GDALRasterBand*>& bands);

 private:
  RemoteFile& file_;
  Window window_;
  std::mutex mutex_;
  std::set<int> added_bands_;
};

}  // namespace tessar::geo
