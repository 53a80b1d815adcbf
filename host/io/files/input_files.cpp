// Resolves input names to files, and compares the files' versions.
#include "io/files/input_files.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <climits>
#include <string_view>

#include "core/error.hpp"
#include "core/parallel.hpp"
#include "io/files/block_names.hpp"
#include "io/files/paths.hpp"
#include "io/files/sidecars.hpp"
#include "io/files/virtual_file_system.hpp"

namespace tessar::io {
namespace {

namespace fs = std::filesystem;

/// Returns the local archive that holds `path`, or `path` itself unless it is in such an archive.
std::string find_archive(const std::string& path) {
  std::string inner = path;
  const auto remove_prefix = [&](std::string_view prefix) {
    return inner.starts_with(prefix) && !inner.erase(0, prefix.size()).empty();
  };
  std::erase_if(inner, [](char letter) { return letter == '{' || letter == '}'; });
  int archive_count = 0;
  while (std::ranges::any_of(std::array{"/vsizip/", "/vsitar/", "/vsigzip/", "/vsi7z/", "/vsirar/"},
                             remove_prefix)) {
    ++archive_count;
  }
  std::error_code ignored;
  for (fs::path file = inner; archive_count > 0 && file.has_relative_path();
       file = file.parent_path()) {
    if (fs::is_regular_file(file, ignored)) return file;
  }
  return path;
}

/// Returns each substring of `name` that lies between two delimiters of a connection string.
std::vector<std::string> list_delimited_substrings(const std::string& name) {
  constexpr std::size_t max_field_count = 12;
  std::vector<std::size_t> starts{name.starts_with("vrt://") ? 6U : 0U};
  std::vector<std::size_t> ends;
  for (std::size_t i = starts[0]; i < name.size() && ends.size() < max_field_count; ++i) {
    // The colon of a URL's scheme is part of a path.
    const bool is_scheme = name.compare(i, 3, "://") == 0 && name.find('.', starts.back()) > i;
    if (!std::string_view(":\"?").contains(name[i]) || is_scheme) continue;
    ends.push_back(i);
    starts.push_back(i + 1);
  }
  ends.push_back(name.size());
  std::vector<std::string> substrings;
  for (const std::size_t start : starts) {
    for (const std::size_t end : ends) {
      if (end > start) substrings.push_back(name.substr(start, end - start));
    }
  }
  return substrings;
}

/// Returns `path` and the other files of its dataset that follow from its name: the blocks of a
/// manifest, the chunks of a Zarr store, or the parts of a Shapefile.
std::vector<std::string> list_member_files(const std::string& path) {
  // The limit keeps a small window of a huge store from costing a walk over all its chunks.
  constexpr std::size_t max_chunk_count = 50'000;
  std::vector<std::string> files = list_shapefile_parts(path);
  files.push_back(path);
  if (is_virtual_path(path)) return files;
  std::error_code ignored;
  if (fs::path(path).filename() == manifest_file_name) {
    const fs::path directory = fs::path(path).replace_filename(".");
    for (const std::string& name : list_directory(directory)) {
      if (!name.starts_with(block_file_prefix)) continue;
      files.push_back(fs::path(path).replace_filename(name));
    }
  } else if (fs::is_directory(path, ignored) && is_zarr_store(path)) {
    for (const auto& entry : fs::recursive_directory_iterator(path, ignored)) {
      if (files.size() > max_chunk_count) break;
      files.push_back(entry.path());
    }
  }
  return files;
}

/// Returns whether other programs update the file while they only view its dataset.
bool is_viewer_cache(const std::string& path) {
  return std::ranges::any_of(std::array{".aux.xml", ".ovr", ".qix", "-wal", "-shm"},
                             [&](const char* suffix) { return path.ends_with(suffix); });
}

}  // namespace

std::vector<std::string> list_referenced_files(const std::string& name, const fs::path& directory) {
  // A name this long cannot be a path. It may be a list of times, for example.
  if (name.size() > PATH_MAX) return {};
  // A part of a remote name never refers to another file.
  if (is_virtual_path(name) && find_archive(name) == name) return {name};
  std::vector<std::string> files;
  for (const std::string& substring : list_delimited_substrings(name)) {
    const std::string path = find_archive(directory / substring);
    std::error_code ignored;
    bool is_file = false;
    if (is_virtual_path(path)) {
      // A URL may contain any delimiter but a quote, and a part of it would be another address.
      is_file =
          !substring.contains('"') && (name.ends_with(substring) || name.contains(substring + '"'));
    } else if (const fs::file_status status = fs::status(path, ignored); fs::exists(status)) {
      // Only a leading field may be any directory, because a variable's path can resemble one.
      is_file = !fs::is_directory(status) || name.starts_with(substring) || is_zarr_store(path);
    }
    if (is_file) files.push_back(path);
  }
  return files;
}

std::optional<InputFiles::Version> InputFiles::read_version(const std::string& path) {
  if (is_virtual_path(path)) {
    return get_file_status(path).transform(
        [](const FileStatus& status) { return Version{status.bytes, status.modification_time}; });
  }
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  const auto to_nanoseconds = [](timespec time) {
    return time.tv_sec * 1'000'000'000 + time.tv_nsec;
  };
  return Version{static_cast<std::uint64_t>(status.st_size), to_nanoseconds(status.st_mtim),
                 status.st_ino, to_nanoseconds(status.st_ctim)};
}

void InputFiles::add_file(const std::string& path) {
  const auto [entry, is_new] = versions_.try_emplace(path);
  if (!is_new) return;
  resolved_paths_.insert(resolve_path(path));
  if (!is_virtual_path(path)) entry->second = read_version(path);
}

void InputFiles::add_files(const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    for (const std::string& path : list_referenced_files(name)) {
      add_file(path);
      for (const std::string& part : list_shapefile_parts(path)) add_file(part);
      if (get_extension(path) != ".vrt") continue;
      for (const std::string& source : get_virtual_file_system().list_dataset_files(path)) {
        resolved_paths_.insert(resolve_path(source));
      }
    }
    if (!is_virtual_path(name)) continue;
    for (const auto& [file, part] : list_file_part_splits(name)) {
      resolved_paths_.insert(resolve_path(file));
    }
  }
}

void InputFiles::track_changes(const std::vector<std::string>& names) {
  const auto track_file = [&](const std::string& path) {
    // GDAL has cached the status of a remote file since it opened the file.
    if (is_virtual_path(path) && versions_.contains(path) && !versions_[path] &&
        get_virtual_file_system().is_remote(path)) {
      versions_[path] = read_version(path);
    }
    add_file(path);
    if (versions_[path] && !is_viewer_cache(path) && !ignored_paths_.contains(path)) {
      tracked_paths_.insert(path);
    }
  };
  for (const std::string& name : names) {
    for (const std::string& path : list_referenced_files(name)) {
      std::ranges::for_each(list_member_files(path), track_file);
    }
  }
}

void InputFiles::ignore_changes(const std::vector<std::string>& paths) {
  ignored_paths_.insert_range(paths);
}

std::optional<std::string> InputFiles::find_overlap(const std::string& output) const {
  if (resolved_paths_.contains(output)) return output;
  // The blocks of a remote manifest are not listed.
  if (fs::path(output).filename().native().starts_with(block_file_prefix) &&
      resolved_paths_.contains(fs::path(output).replace_filename(manifest_file_name))) {
    return output;
  }
  const auto inside = resolved_paths_.lower_bound(output + '/');
  if (inside != resolved_paths_.end() && inside->starts_with(output + '/')) return *inside;
  return std::nullopt;
}

void InputFiles::check_unchanged() const {
  const std::vector paths(std::from_range, tracked_paths_);
  const bool has_remote_file = std::ranges::any_of(paths, is_virtual_path);
  if (has_remote_file) get_virtual_file_system().clear_cache();
  for_each_index(std::ssize(paths), has_remote_file ? 1 << 16 : 1 << 6, [&](Index index) {
    const Version before = versions_.at(paths[index]).value_or(Version{});
    const std::optional<Version> after = read_version(paths[index]);
    // Neither of the last two suffices: a new hard link sets the change time, and some network
    // file systems renumber their inodes.
    if (!after || after->bytes != before.bytes ||
        after->modification_time != before.modification_time ||
        (after->inode != before.inode && after->change_time != before.change_time)) {
      throw IoError("{} was {} while the job was reading it; run the job again", paths[index],
                    after ? "changed" : "removed");
    }
  });
}

}  // namespace tessar::io
