// GDAL's virtual file systems, such as /vsis3/ and /vsizip/. They come from the loadable module
// "gdal", because loading GDAL takes longer than imaging most echoes.
#pragma once

#include "io/files/file_status.hpp"

namespace tessar::io {

/// Operations on virtual paths. `copy_file` and `remove_if_present` throw an IoError on failure.
class VirtualFileSystem {
 public:
  VirtualFileSystem() = default;
  VirtualFileSystem(const VirtualFileSystem&) = delete;
  VirtualFileSystem& operator=(const VirtualFileSystem&) = delete;
  virtual ~VirtualFileSystem() = default;

  virtual std::optional<FileStatus> get_file_status(const std::string& path) = 0;
  virtual std::vector<std::string> list_directory(const std::string& directory) = 0;
  virtual bool exists(const std::string& path) = 0;

  /// Returns every file that GDAL reads for the local or virtual dataset `path`.
  virtual std::vector<std::string> list_dataset_files(const std::string& path) = 0;

  /// Returns whether `path` is reached through a network.
  virtual bool is_remote(const std::string& path) = 0;

  /// Discards the cached status and contents of all remote files.
  virtual void clear_cache() = 0;

  /// Copies `source` to `target`. Each may be a local or a virtual path.
  virtual void copy_file(const std::string& source, const std::string& target) = 0;
  virtual void remove_if_present(const std::string& path) = 0;
};

/// Returns the process's virtual file system, loading the module "gdal" on the first call.
VirtualFileSystem& get_virtual_file_system();

}  // namespace tessar::io

/// Returns the file system of the module "gdal". The numeric suffix is an interface version, which
/// changes whenever `VirtualFileSystem` does.
extern "C" tessar::io::VirtualFileSystem* tessar_gdal_files_2();
