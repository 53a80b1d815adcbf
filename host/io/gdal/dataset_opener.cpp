// Resolves variable names to GDAL's subdatasets.
#include "io/gdal/dataset_opener.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <optional>

#include "core/error.hpp"
#include "io/files/paths.hpp"
#include "io/gdal/remote_dataset.hpp"

namespace tessar::geo {
namespace {

/// Returns the variable's name in a GDAL subdataset name, such as "t" for NETCDF:"file.nc":t.
std::string extract_variable_name(std::string_view subdataset) {
  std::string_view name =
      subdataset.substr(subdataset.rfind(subdataset.contains('"') ? '"' : ':') + 1);
  name.remove_prefix(std::min(name.size(), name.find_first_not_of(":/")));
  return std::string(name);
}

std::vector<std::string> list_subdatasets(GDALDataset& dataset) {
  std::vector<std::string> names;
  CSLConstList items = dataset.GetMetadata("SUBDATASETS");
  while (const char* name = CSLFetchNameValue(
             items, fmt::format("SUBDATASET_{}_NAME", names.size() + 1).c_str())) {
    names.emplace_back(name);
  }
  return names;
}

}  // namespace

Dataset open_dataset(const std::string& name, unsigned kind, CSLConstList drivers,
                     CSLConstList siblings) {
  // Listing the directory for each of its many tiles takes quadratic time, unlike testing for
  // sidecars by name.
  std::optional<ScopedGdalOption> without_listing;
  if (!io::is_virtual_path(name) && io::get_extension(name).starts_with(".tif")) {
    without_listing.emplace("GDAL_DISABLE_READDIR_ON_OPEN", "TRUE", true);
  }
  return Dataset(GDALDataset::Open(name.c_str(), kind | GDAL_OF_VERBOSE_ERROR | GDAL_OF_INTERNAL,
                                   drivers, nullptr, siblings));
}

Dataset DatasetOpener::resolve_dataset() {
  Dataset dataset = reopen_dataset();
  if (!dataset || (name_.part.empty() && dataset->GetRasterCount() > 0)) return dataset;

  const std::vector<std::string> subdatasets = list_subdatasets(*dataset);
  const std::string requested = extract_variable_name(':' + name_.part);
  std::vector<std::string> variables;
  for (const std::string& subdataset : subdatasets) {
    const std::string& variable = variables.emplace_back(extract_variable_name(subdataset));
    if (variable != requested && !variable.ends_with('/' + requested) &&
        !variable.ends_with(':' + requested)) {
      continue;
    }
    if (std::exchange(gdal_name_, subdataset) != name_.file) {
      throw UsageError("several variables have this name; give the full path");
    }
  }
  if (gdal_name_ != name_.file) return reopen_dataset();
  if (dataset->GetRasterCount() == 0 && subdatasets.empty()) return nullptr;
  if (subdatasets.empty()) {
    throw UsageError("the file has no variables; select a band with band(name, 1)");
  }
  variables.resize(std::min<std::size_t>(variables.size(), 30));
  throw UsageError("name one of its variables, as in {}:VARIABLE: {}", name_.file,
                   fmt::join(variables, ", "));
}

Dataset DatasetOpener::reopen_dataset() const {
  if (remote_) return open_remote_dataset(remote_, drivers_.List(), siblings_.List());
  const ScopedGdalOption grib("GRIB_CACHEMAX", std::to_string(grib_cache_bytes_ >> 20).c_str(),
                              true);
  constexpr std::array<const char*, 2> tiff{"GTiff", nullptr};
  if (is_cells_only()) {
    return open_dataset(gdal_name_, GDAL_OF_RASTER, tiff.data(), siblings_.List());
  }
  return open_dataset(gdal_name_, GDAL_OF_RASTER);
}

}  // namespace tessar::geo
