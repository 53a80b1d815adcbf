// Expands wildcard patterns and file lists, for both local and virtual paths.
#include <fnmatch.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "core/error.hpp"
#include "io/files/paths.hpp"
#include "io/gdal/inputs.hpp"
#include "io/gdal/library.hpp"

namespace tessar::geo {
namespace {

bool is_existing_path(const std::string& path) {
  VSIStatBufL status{};
  return VSIStatExL(path.c_str(), &status, VSI_STAT_EXISTS_FLAG) == 0;
}

bool has_wildcards(std::string_view text) {
  return text.find_first_of("*?[") != std::string_view::npos;
}

/// Returns the sorted paths that match the glob `pattern`. Wildcards do not match sidecar files.
std::vector<std::string> expand_wildcards(const std::string& pattern) {
  std::vector<std::string> paths{""};
  for (std::size_t start = 0; start <= pattern.size();) {
    const std::size_t end = std::min(pattern.find('/', start), pattern.size());
    const std::string part = pattern.substr(start, end - start);
    const std::string slash = pattern.substr(end, 1);
    std::vector<std::string> next;
    for (const std::string& directory : paths) {
      if (!has_wildcards(part) || is_existing_path(directory + part)) {
        next.push_back(fmt::format("{}{}{}", directory, part, slash));
        continue;
      }
      const CPLStringList names(VSIReadDir(directory.empty() ? "." : directory.c_str()));
      for (const char* name : view_list(names.List())) {
        if (fnmatch(part.c_str(), name, FNM_PERIOD) != 0 || is_sidecar(name)) continue;
        next.push_back(fmt::format("{}{}{}", directory, name, slash));
      }
    }
    paths = std::move(next);
    start = end + 1;
  }
  if (!has_wildcards(pattern.substr(pattern.rfind('/') + 1))) {
    std::erase_if(paths, std::not_fn(is_existing_path));
  }
  std::ranges::sort(paths);
  return paths;
}

/// Returns the files that `argument` names as FILE or FILE:PART, where FILE may have wildcards.
/// Returns no names if nothing matches.
FileMatches match_pattern(std::string argument) {
  const char* home = std::getenv("HOME");  // NOLINT(concurrency-mt-unsafe)
  if (home != nullptr && argument.starts_with("~/")) argument.replace(0, 1, home);
  for (const auto& [file, part] : io::list_file_part_splits(argument)) {
    if (is_existing_path(file)) return {{{file, part}}};
    if (!has_wildcards(file)) continue;
    FileMatches matches{{}, true};
    for (const std::string& name : expand_wildcards(file)) matches.names.push_back({name, part});
    if (!matches.names.empty()) return matches;
  }
  return {};
}

}  // namespace

bool is_sidecar(std::string_view name) {
  return std::ranges::any_of(std::array{".aux.xml", ".ovr", ".msk"},
                             [&](auto end) { return name.ends_with(end); });
}

bool is_directory(const std::string& path) {
  const GdalErrorScope errors;
  VSIStatBufL status{};
  return VSIStatExL(path.c_str(), &status, VSI_STAT_EXISTS_FLAG | VSI_STAT_NATURE_FLAG) == 0 &&
         VSI_ISDIR(status.st_mode);
}

FileMatches match_files(const std::string& argument) {
  const GdalErrorScope errors;
  if (FileMatches matches = match_pattern(argument); !matches.names.empty()) return matches;
  // The argument may still be a GDAL connection string, such as NETCDF:"file":variable.
  const bool has_prefix = io::is_gdal_name(argument);
  if (!argument.contains(',') || has_prefix) {
    if (has_wildcards(argument) && !has_prefix) throw IoError("no file matches {}", argument);
    return {{{argument}}};
  }
  FileMatches list_matches{{}, true};
  std::istringstream list(argument);
  for (std::string item; std::getline(list >> std::ws, item, ',');) {
    const FileMatches matches = match_pattern(item);
    if (matches.names.empty()) throw IoError("{}: no such file", item);
    list_matches.names.append_range(matches.names);
  }
  return list_matches;
}

}  // namespace tessar::geo
