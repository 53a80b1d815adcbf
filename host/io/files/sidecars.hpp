// Finds the files that readers associate with a dataset by its name, such as a world file.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace tessar::io {

/// Returns the sidecars of `path` that exist. Those whose names extend `path`, such as
/// x.tif.aux.xml, belong to it alone. Those that replace its extension, such as x.prj, may not.
std::vector<std::string> list_sidecars(const std::string& path);

/// Tells which of many files have sidecars, with one listing for each crowded directory instead of
/// a dozen system calls for each file.
class SidecarIndex {
 public:
  /// Lists each local directory that holds many of `paths`.
  explicit SidecarIndex(const std::vector<std::string>& paths = {});

  [[nodiscard]] bool has_sidecars(const std::string& path) const;

 private:
  std::map<std::string, std::vector<std::string>> listings_;  ///< Sorted names, by directory.
};

/// Returns whether a dataset exists that differs from `path` only in its extension, and that may
/// use `sidecar` as well.
bool is_shared_sidecar(const std::string& sidecar, const std::string& path);

/// Returns the other files of the Shapefile `path`, whether or not they exist. Returns none if
/// `path` has another extension.
std::vector<std::string> list_shapefile_parts(const std::string& path);

/// Returns whether `path` is a directory that holds a Zarr group or array.
bool is_zarr_store(const std::string& path);

}  // namespace tessar::io
