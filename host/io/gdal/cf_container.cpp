// Recognizes and opens containers of variables, and resolves the names of their variables.
#include "io/gdal/cf_container.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <istream>
#include <ranges>
#include <streambuf>

#include "core/text.hpp"
#include "io/files/paths.hpp"
#include "io/gdal/dataset_opener.hpp"
#include "io/gdal/strict_file_system.hpp"
#include "io/netcdf/variable_reader.hpp"

namespace tessar::geo {
namespace {

/// Reads a local or virtual file sequentially.
class VirtualFileBuffer final : public std::streambuf {
 public:
  explicit VirtualFileBuffer(const std::string& path)
      : file_(VSIFOpenL(path.c_str(), "rb"), VSIFCloseL) {}

 protected:
  int_type underflow() override {
    const std::size_t size = file_ ? VSIFReadL(buffer_.data(), 1, buffer_.size(), file_.get()) : 0;
    setg(buffer_.data(), buffer_.data(), buffer_.data() + size);
    return size > 0 ? traits_type::to_int_type(buffer_[0]) : traits_type::eof();
  }

 private:
  std::unique_ptr<VSILFILE, int (*)(VSILFILE*)> file_;
  std::array<char, 4096> buffer_{};
};

/// Throws an IoError for a truncated classic NetCDF file, which libnetcdf would pad with zeros.
void check_classic_size(const std::string& path) {
  VirtualFileBuffer buffer(path);
  std::istream stream(&buffer);
  const std::optional<Index> required = io::compute_classic_file_size(stream);
  VSIStatBufL status{};
  if (!required || VSIStatL(path.c_str(), &status) != 0) {
    throw IoError("the file is truncated or damaged: its header is incomplete");
  }
  if (status.st_size < *required) {
    throw IoError("the file is truncated: its header requires {} bytes, but it has {}", *required,
                  status.st_size);
  }
}

bool has_directory_entry(const std::string& directory, const char* name) {
  VSIStatBufL status{};
  return VSIStatExL((directory + '/' + name).c_str(), &status, VSI_STAT_EXISTS_FLAG) == 0;
}

/// Opens `name` with one driver. Returns null on failure, and then sets `failure` if it is empty.
Dataset open_with_driver(const std::string& name, const char* driver, std::string& failure) {
  const GdalErrorScope errors;
  const std::array<const char*, 2> drivers{driver, nullptr};
  Dataset dataset = open_dataset(name, GDAL_OF_MULTIDIM_RASTER, drivers.data());
  if (failure.empty()) failure = errors.get_first_failure();
  return dataset && dataset->GetRootGroup() ? std::move(dataset) : nullptr;
}

/// Returns the full names of all variables in `root` and in the groups below it.
std::vector<std::string> list_variable_paths(const std::shared_ptr<GDALGroup>& root) {
  std::vector<std::string> paths;
  std::vector groups{root};
  for (std::size_t i = 0; i < groups.size(); ++i) {
    const std::shared_ptr<GDALGroup> group = groups[i];
    const std::string prefix = i == 0 ? "/" : group->GetFullName() + '/';
    for (const std::string& name : group->GetMDArrayNames()) paths.push_back(prefix + name);
    for (const std::string& name : group->GetGroupNames()) {
      if (auto child = group->OpenGroup(name)) groups.push_back(std::move(child));
    }
  }
  return paths;
}

/// Returns the variable at `path` if it is numeric and has at least two dimensions, or else null.
MdArray open_if_raster(const GDALGroup& root, const std::string& path) {
  const MdArray array = root.OpenMDArrayFromFullname(path);
  return array && array->GetDimensionCount() >= 2 &&
                 array->GetDataType().GetClass() == GEDTC_NUMERIC
             ? array
             : nullptr;
}

/// Returns those of `paths` that are rasters. Coordinates and bounds count only if nothing else is.
std::vector<std::string> list_data_variables(const GDALGroup& root,
                                             const std::vector<std::string>& paths) {
  const GdalErrorScope ignored;
  std::vector<std::string> rasters;
  std::string auxiliary_names = " lat lon latitude longitude time_bnds lat_bnds lon_bnds ";
  for (const std::string& path : paths) {
    if (open_if_raster(root, path)) rasters.push_back(path);
    const MdArray array = root.OpenMDArrayFromFullname(path);
    for (const char* key : {"coordinates", "bounds", "climatology"}) {
      const auto attribute = array ? array->GetAttribute(key) : nullptr;
      const char* names = attribute ? attribute->ReadAsString() : nullptr;
      if (names != nullptr) auxiliary_names += to_lower_case(names) + ' ';
    }
  }
  std::vector<std::string> data = rasters;
  std::erase_if(data, [&](const std::string& path) {
    return cf::is_listed_name(path.substr(path.rfind('/') + 1), auxiliary_names);
  });
  return data.empty() ? rasters : data;
}

/// Returns those of `paths` that `part` names: the one with that full path, or all that end in it.
std::vector<std::string> match_variable_paths(std::vector<std::string> paths, std::string part) {
  // GDAL's subdataset names have underscores for spaces.
  const auto normalize = [](std::string text) {
    std::ranges::replace(text, ' ', '_');
    return text;
  };
  part = normalize('/' + part.substr(std::min(part.size(), part.find_first_not_of('/'))));
  const auto exact = std::ranges::find(paths, part, normalize);
  if (exact != paths.end()) return {*exact};
  std::erase_if(paths, [&](const std::string& path) { return !normalize(path).ends_with(part); });
  return paths;
}

}  // namespace

std::optional<CfContainer> CfContainer::identify_format(const std::string& file_path) {
  const GdalErrorScope ignored;
  const GDALOpenInfo file(file_path.c_str(), GDAL_OF_RASTER);
  const std::string_view header(reinterpret_cast<const char*>(file.pabyHeader),
                                static_cast<std::size_t>(file.nHeaderBytes));
  if (header.starts_with("CDF\1") || header.starts_with("CDF\2") || header.starts_with("CDF\5")) {
    return CfContainer{file_path, Kind::classic_netcdf};
  }
  // A user block of 512 bytes, as in MAT files, may precede the signature of HDF5.
  constexpr std::string_view hdf5_signature = "\211HDF\r\n\32\n";
  if (const std::size_t start = header.find(hdf5_signature); start == 0 || start == 512) {
    io::disable_hdf5_messages();
    GDALDriverH driver = GDALIdentifyDriverEx(file_path.c_str(), GDAL_OF_RASTER, nullptr, nullptr);
    // Formats such as BAG and KEA are built on HDF5, and have their own drivers.
    const bool is_plain =
        driver == nullptr || cf::is_listed_name(GDALGetDriverShortName(driver), " netcdf hdf5 ");
    return is_plain ? std::optional(CfContainer{file_path, Kind::hdf5}) : std::nullopt;
  }
  const auto has_entry = [&](const char* name) { return has_directory_entry(file_path, name); };
  if ((file.bIsDirectory != 0 || io::get_extension(file_path) == ".zarr") &&
      std::ranges::any_of(std::array{".zgroup", ".zarray", "zarr.json"}, has_entry)) {
    return CfContainer{file_path, Kind::zarr};
  }
  return std::nullopt;
}

Dataset CfContainer::open_dataset() const {
  const GdalErrorScope errors;
  disable_library_messages();
  std::string failure;
  Dataset dataset;
  if (kind == Kind::zarr) {
    if (GDAL_VERSION_NUM < GDAL_COMPUTE_VERSION(3, 8, 0) &&
        has_directory_entry(path, "zarr.json")) {
      throw IoError(
          "Zarr version 3 needs GDAL 3.8 or later, and this is {}; write the store "
          "with zarr_format=2",
          GDALVersionInfo("RELEASE_NAME"));
    }
    dataset = open_with_driver(fmt::format("ZARR:\"{}\"", make_strict_path(path)), "Zarr", failure);
  } else {
    if (kind == Kind::classic_netcdf) check_classic_size(path);
    // The HDF5 driver declines the files that it expects the NetCDF driver to open.
    if (kind == Kind::hdf5) dataset = open_with_driver(path, "HDF5", failure);
    // Without the prefix, GDAL does not recognize CDF-5.
    if (!dataset) {
      failure.clear();
      dataset = open_with_driver(fmt::format("NETCDF:\"{}\"", path), "netCDF", failure);
    }
    if (!dataset && kind == Kind::hdf5) {
      dataset = open_with_driver("HDF5:" + path, "HDF5", failure);
    }
  }
  if (!dataset) {
    throw IoError("the file is damaged or truncated{}{}", failure.empty() ? "" : ": ", failure);
  }
  return dataset;
}

void CfContainer::disable_library_messages() const {
  if (kind != Kind::zarr) io::disable_hdf5_messages();
}

InputName parse_connection_string(const InputName& name) {
  const std::size_t colon = name.file.find(':');
  if (!name.part.empty() || colon == std::string::npos ||
      !cf::is_listed_name(name.file.substr(0, colon), " netcdf hdf5 zarr ")) {
    return name;
  }
  const std::string rest = name.file.substr(colon + 1);
  const bool is_quoted = rest.starts_with('"');
  const std::size_t end = is_quoted ? rest.find('"', 1) : rest.find(':');
  const std::size_t part_start = end == std::string::npos ? end : rest.find(':', end);
  const InputName parsed{is_quoted ? rest.substr(1, end - 1) : rest.substr(0, end),
                         part_start == std::string::npos ? "" : rest.substr(part_start + 1)};
  // Zarr's form may also select a slice, as in ZARR:"store":/v:0.
  return parsed.part.contains(':') ? name : parsed;
}

MdArray find_raster_variable(GDALDataset& dataset, const InputName& name) {
  const std::shared_ptr<GDALGroup> root = dataset.GetRootGroup();
  const std::vector<std::string> paths = list_variable_paths(root);
  if (!name.part.empty()) {
    std::vector<std::string> matches = match_variable_paths(paths, name.part);
    if (matches.size() > 1) {
      throw UsageError("several variables have this name; give the full path: {}",
                       fmt::join(matches, ", "));
    }
    if (MdArray array = matches.empty() ? nullptr : open_if_raster(*root, matches[0])) return array;
  }
  const std::vector<std::string> rasters = list_data_variables(*root, paths);
  if (rasters.empty()) return nullptr;
  if (rasters.size() == 1 && name.part.empty()) return open_if_raster(*root, rasters[0]);
  if (rasters.size() == 1) throw UsageError("its only variable is {}", rasters[0].substr(1));
  const auto remove_slash = [](const std::string& path) { return path.substr(1); };
  throw UsageError(
      "name one of its variables, as in {}:VARIABLE: {}", name.file,
      fmt::join(rasters | std::views::take(30) | std::views::transform(remove_slash), ", "));
}

MdArray open_variable(GDALDataset& dataset, const std::string& path) {
  MdArray array = dataset.GetRootGroup()->OpenMDArrayFromFullname(path);
  if (!array) throw IoError("the file has changed: it no longer has the variable {}", path);
  return array;
}

}  // namespace tessar::geo
