// Tracks the files that a job reads, so that no output replaces one and no change goes unnoticed.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace tessar::io {

/// Returns the paths that `name` refers to: the path itself, the FILE of FILE:PART, the file in a
/// GDAL connection string such as GTIFF_DIR:1:a.tif, or the archive of a path such as
/// /vsizip/a.zip/b.tif. Local paths are relative to `directory`, and are omitted unless they exist.
std::vector<std::string> list_referenced_files(const std::string& name,
                                               const std::filesystem::path& directory = {});

/// The set of a job's input files. Each name that it takes may have any form that
/// `list_referenced_files` accepts.
class InputFiles {
 public:
  /// Adds the files of `names`, and records the present version of each local one. A VRT stands
  /// for its sources too.
  void add_files(const std::vector<std::string>& names);

  /// Adds the files of `names`, and includes them in `check_unchanged`. A manifest stands for its
  /// blocks too, and a Zarr store for its chunks. A remote file is included only if it was added
  /// before, because the version of each costs a request.
  void track_changes(const std::vector<std::string>& names);

  /// Makes later calls of `track_changes` exclude `paths` from `check_unchanged`.
  void ignore_changes(const std::vector<std::string>& paths);

  /// Returns the input that is the resolved path `output`, or is inside it, if there is one.
  [[nodiscard]] std::optional<std::string> find_overlap(const std::string& output) const;

  /// Throws an IoError if a tracked file has been modified, replaced or removed since it was added.
  void check_unchanged() const;

 private:
  /// The attributes of a file that change with its contents. The last two are 0 for a remote file.
  struct Version {
    std::uint64_t bytes = 0;
    std::int64_t modification_time = 0;
    std::uint64_t inode = 0;
    std::int64_t change_time = 0;
  };

  /// Returns the present version of the file `path`, or nothing if it is not a regular file.
  static std::optional<Version> read_version(const std::string& path);

  /// Adds one file, unless it has been added.
  void add_file(const std::string& path);

  std::set<std::string> resolved_paths_;
  /// By the path as it was given, so that a symbolic link to another file counts as a change.
  std::map<std::string, std::optional<Version>> versions_;
  std::set<std::string> tracked_paths_;
  std::set<std::string> ignored_paths_;
};

}  // namespace tessar::io
