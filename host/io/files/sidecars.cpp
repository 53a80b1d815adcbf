// The naming rules of sidecar files, by the extension of the dataset.
#include "io/files/sidecars.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>
#include <map>
#include <string_view>

#include "io/files/paths.hpp"

namespace tessar::io {
namespace {

using Endings = std::vector<std::string>;

/// Returns, for each extension, the endings that replace it in the names of the sidecars.
const std::map<std::string, Endings>& get_sidecar_endings() {
  static const std::map<std::string, Endings> endings{
      {".tif", {".tfw", ".tifw", ".wld", ".rpb", ".RPB", "_rpc.txt", "_RPC.TXT"}},
      {".tiff", {".tfw", ".tiffw", ".wld", ".rpb", ".RPB", "_rpc.txt", "_RPC.TXT"}},
      {".png", {".pgw", ".pngw", ".wld"}},
      {".jpg", {".jgw", ".jpgw", ".jpw", ".wld"}},
      {".jpeg", {".jgw", ".jpegw", ".jpw", ".wld"}},
      {".jp2", {".j2w", ".jp2w", ".wld", ".rpb", ".RPB", "_rpc.txt", "_RPC.TXT"}},
      {".ntf", {".rpb", ".RPB", "_rpc.txt", "_RPC.TXT"}},
      {".gif", {".gfw", ".gifw", ".wld"}},
      {".bmp", {".bpw", ".bmpw", ".wld"}},
      {".webp", {".wpw", ".webpw", ".wld"}},
      {".asc", {".prj"}},
      {".bil", {".hdr", ".prj", ".blw", ".clr", ".stx"}},
      {".bip", {".hdr", ".prj"}},
      {".bsq", {".hdr", ".prj"}},
      {".bin", {".hdr"}},
      {".raw", {".hdr"}},
      {".flt", {".hdr", ".prj", ".clr", ".stx"}},
      {".dat", {".hdr", ".sta"}},
      {".img", {".hdr", ".ige", ".rrd", ".rde"}},
      {".rst", {".rdc", ".ref", ".smp"}},
      {".sdat", {".sgrd", ".prj"}},
      {".gml", {".gfs", ".xsd"}},
      {".shp", {".shx", ".dbf", ".prj", ".cpg", ".qix", ".sbn", ".sbx"}}};
  return endings;
}

/// Replaces the extension of `path` with `ending`, in upper case if the extension is.
std::string replace_extension(const std::string& path, std::string ending) {
  const std::string extension = get_extension(path);
  if (!path.ends_with(extension)) {
    for (char& letter : ending) letter = static_cast<char>(std::toupper(letter));
  }
  return path.substr(0, path.size() - extension.size()) + ending;
}

}  // namespace

std::vector<std::string> list_sidecars(const std::string& path) {
  if (path.ends_with('/')) return {};
  std::vector<std::string> sidecars;
  for (const char* suffix : {".aux.xml", ".vat.dbf", ".ovr", ".ovr.aux.xml", ".msk", ".msk.ovr"}) {
    sidecars.push_back(path + suffix);
  }
  const std::string extension = get_extension(path);
  // Without an extension, these names could be those of another dataset's sidecars.
  if (!extension.empty()) sidecars.append_range(std::array{path + ".aux", path + ".hdr"});
  // SQLite would replay the journal of an earlier file into a new one.
  if (std::ranges::contains(std::array{".gpkg", ".sqlite", ".db", ".mbtiles"}, extension)) {
    sidecars.append_range(std::array{path + "-wal", path + "-shm", path + "-journal"});
  }
  if (const auto rule = get_sidecar_endings().find(extension);
      rule != get_sidecar_endings().end()) {
    for (const std::string& ending : rule->second) {
      // A header may describe a file of any extension, and each format that needs one writes it.
      if (ending != ".hdr") sidecars.push_back(replace_extension(path, ending));
    }
  }
  std::erase_if(sidecars, [](const std::string& sidecar) { return !io::exists(sidecar); });
  return sidecars;
}

SidecarIndex::SidecarIndex(const std::vector<std::string>& paths) {
  constexpr int min_file_count = 100;
  std::map<std::string, int> file_counts;
  for (const std::string& path : paths) {
    const std::string directory = std::filesystem::path(path).parent_path();
    if (++file_counts[directory] == min_file_count && !is_virtual_path(path)) {
      listings_[directory] = list_directory(directory.empty() ? "." : directory);
    }
  }
}

bool SidecarIndex::has_sidecars(const std::string& path) const {
  const std::filesystem::path file = path;
  if (const auto listing = listings_.find(file.parent_path()); listing != listings_.end()) {
    const auto count_names = [&](const std::string& prefix) {
      const auto get_start = [&](std::string_view name) { return name.substr(0, prefix.size()); };
      return std::ranges::equal_range(listing->second, std::string_view(prefix), {}, get_start)
          .size();
    };
    const std::string stem = file.stem();
    if (count_names(stem + '.') == 1 && count_names(stem + '_') == 0) return false;
  }
  return !list_sidecars(path).empty();
}

bool is_shared_sidecar(const std::string& sidecar, const std::string& path) {
  return std::ranges::any_of(get_sidecar_endings(), [&](const auto& rule) {
    const auto names_sidecar = [&](const std::string& ending) {
      return replace_extension(path, ending) == sidecar;
    };
    return rule.first != get_extension(path) && std::ranges::any_of(rule.second, names_sidecar) &&
           io::exists(replace_extension(path, rule.first));
  });
}

std::vector<std::string> list_shapefile_parts(const std::string& path) {
  if (get_extension(path) != ".shp") return {};
  return {replace_extension(path, ".shx"), replace_extension(path, ".dbf"),
          replace_extension(path, ".prj")};
}

bool is_zarr_store(const std::string& path) {
  return std::ranges::any_of(std::array{".zgroup", ".zarray", "zarr.json"}, [&](const char* name) {
    return io::exists(std::filesystem::path(path) / name);
  });
}

}  // namespace tessar::io
