// Operations on local paths and on paths in GDAL's virtual file systems, such as /vsis3/.
#pragma once

#include <filesystem>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tessar::io {

/// Returns whether `path` is in one of GDAL's virtual file systems.
bool is_virtual_path(const std::string& path);
bool exists(const std::string& path);

/// Returns whether `text` starts with http:// or https://.
bool is_http_url(std::string_view text);

/// Returns whether `argument` starts with a GDAL driver's name, as NETCDF:"file":variable does.
bool is_gdal_name(std::string_view argument);

/// Returns each way to split `argument` into FILE and PART at a colon, from the longest FILE to the
/// shortest. The first entry is the entire argument with an empty part. A URL is not split before
/// the end of its host and port.
std::vector<std::pair<std::string, std::string>> list_file_part_splits(const std::string& argument);

/// Returns the longest FILE of FILE:PART that exists, or `argument` itself if none does.
std::string extract_file_path(const std::string& argument);

/// Returns the absolute path without a trailing slash. Symbolic links are resolved, so that an
/// output replaces a link's target. Throws an IoError on failure.
std::filesystem::path resolve_path(const std::string& path);

/// Returns the sorted names of the entries of `directory`, or none if it does not exist.
std::vector<std::string> list_directory(const std::string& directory);

/// Returns the contents of a local file. Throws an IoError if reading fails.
std::string read_bytes(const std::filesystem::path& path);

/// Writes `parts` in order to a local file. Throws an IoError unless all bytes are written.
void write_bytes(const std::filesystem::path& path, std::initializer_list<std::string_view> parts);

/// Returns the extension in lower case, including its period and without a URL's query.
std::string get_extension(const std::string& path);

/// Returns the description of the current value of `errno`.
std::string get_errno_message();

/// Creates a hidden directory in `parent`, and removes it with its contents on destruction.
class TemporaryDirectory {
 public:
  explicit TemporaryDirectory(
      const std::filesystem::path& parent = std::filesystem::temp_directory_path());
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  [[nodiscard]] const std::filesystem::path& get_path() const { return path_; }

  /// Returns the path and gives up ownership, so that the directory is not removed.
  std::filesystem::path release() { return std::exchange(path_, {}); }

 private:
  std::filesystem::path path_;
};

/// Provides a local path for an input, downloading a virtual file to a temporary copy. The
/// constructor throws an IoError if the file is unreadable, empty or not a regular file.
class LocalFile {
 public:
  explicit LocalFile(const std::string& path);
  [[nodiscard]] const std::filesystem::path& get_path() const { return path_; }

 private:
  std::optional<TemporaryDirectory> directory_;
  std::filesystem::path path_;
};

}  // namespace tessar::io
