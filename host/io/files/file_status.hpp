// Detects whether a file differs between machines, or has changed since an earlier run.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tessar::io {

/// The size and modification time of a file.
struct FileStatus {
  std::string path;
  std::uint64_t bytes = 0;
  std::int64_t modification_time =
      0;  ///< Since 1970, in nanoseconds; for virtual files in seconds.

  bool operator==(const FileStatus&) const = default;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(path, bytes, modification_time);
  }
};

/// Returns the size and modification time of a file, or nothing if it does not exist.
std::optional<FileStatus> get_file_status(const std::string& path);

/// Returns the status of each existing file in `paths`, sorted and without duplicates. A local
/// directory is expanded recursively.
std::vector<FileStatus> collect_file_statuses(const std::vector<std::string>& paths);

/// Returns the XXH3 hash of a file's contents. Throws an IoError if it cannot be read.
std::uint64_t hash_file(const std::string& path);

}  // namespace tessar::io
