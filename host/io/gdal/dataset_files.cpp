// Lists the files that an input consists of, and opens it only if its name does not determine them.
#include "io/gdal/dataset_files.hpp"

#include <set>
#include <string>
#include <vector>

#include "io/files/input_files.hpp"
#include "io/files/paths.hpp"
#include "io/gdal/dataset_opener.hpp"
#include "io/gdal/vrt_file.hpp"

namespace tessar::geo {
namespace {

/// Returns whether the extension of `path` denotes a format that needs no other file.
bool is_self_contained(const std::string& path) {
  static const std::set<std::string> extensions{
      ".tif", ".tiff", ".jp2", ".png",  ".jpg",  ".jpeg",  ".nc",   ".nc4", ".h5",   ".he5",
      ".hdf", ".zarr", ".grb", ".grb2", ".grib", ".grib2", ".gpkg", ".fgb", ".json", ".geojson",
      ".csv", ".txt",  ".npy", ".mat",  ".db",   ".zip",   ".tar",  ".gz"};
  return extensions.contains(io::get_extension(path));
}

/// Returns the files that the dataset `path` reads directly.
std::vector<std::string> list_direct_files(const std::string& path) {
  // GDAL's own list would send a request for each remote source of a VRT.
  if (io::get_extension(path) == ".vrt") return read_vrt_contents(path).source_files;
  const GdalErrorScope errors;
  const Dataset dataset = open_dataset(path, GDAL_OF_RASTER | GDAL_OF_VECTOR);
  const CPLStringList list(dataset ? dataset->GetFileList() : nullptr);
  return {std::from_range, view_list(list.List())};
}

/// Returns whether `path` may read other files. Unless `is_named`, it is a part of another dataset,
/// which may have thousands, so neither its sidecars are sought nor is a remote one opened.
bool may_have_parts(const std::string& path, bool is_named, const io::SidecarIndex& sidecars) {
  if (io::get_extension(path) == ".vrt") return true;
  if (io::is_virtual_path(path)) return is_named && !is_self_contained(path);
  if (is_self_contained(path)) return is_named && sidecars.has_sidecars(path);
  return !is_sidecar(path);
}

}  // namespace

std::vector<std::string> list_dataset_files(const InputName& name) {
  return list_dataset_files(name, io::SidecarIndex());
}

std::vector<std::string> list_dataset_files(const InputName& name,
                                            const io::SidecarIndex& sidecars) {
  std::vector<std::string> files = name.file.starts_with('<')
                                       ? read_vrt_contents(name.file).source_files
                                       : io::list_referenced_files(name.file);
  std::set<std::string> known(std::from_range, files);
  const std::size_t named_count = files.size();
  for (std::size_t index = 0; index < files.size(); ++index) {
    const std::string path = files[index];
    if (!may_have_parts(path, index < named_count, sidecars)) continue;
    for (const std::string& file : list_direct_files(path)) {
      if (known.insert(io::resolve_path(file)).second) files.push_back(file);
    }
  }
  return files;
}

}  // namespace tessar::geo
