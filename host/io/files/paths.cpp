// Implements path operations. Only virtual paths load GDAL.
#include "io/files/paths.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <system_error>

#include "core/error.hpp"
#include "core/shared_library.hpp"
#include "core/text.hpp"
#include "io/files/virtual_file_system.hpp"

namespace tessar::io {

namespace fs = std::filesystem;

namespace {

/// Returns the index of the host in the first HTTP URL within `text`, or npos if there is none.
std::size_t find_url_host(std::string_view text) {
  const std::size_t scheme = std::min(text.find("http://"), text.find("https://"));
  return scheme == std::string_view::npos ? scheme : text.find("//", scheme) + 2;
}

}  // namespace

VirtualFileSystem& get_virtual_file_system() {
  static auto* const instance =
      TESSAR_FUNCTION(SharedLibrary::load_module("gdal"), tessar_gdal_files_2)();
  return *instance;
}

bool is_virtual_path(const std::string& path) { return path.starts_with("/vsi"); }

bool exists(const std::string& path) {
  std::error_code ignored;
  return is_virtual_path(path) ? get_virtual_file_system().exists(path) : fs::exists(path, ignored);
}

bool is_http_url(std::string_view text) {
  return text.starts_with("http://") || text.starts_with("https://");
}

bool is_gdal_name(std::string_view argument) {
  return argument.find(':') < argument.find_first_of("./");
}

std::vector<std::pair<std::string, std::string>> list_file_part_splits(
    const std::string& argument) {
  std::vector<std::pair<std::string, std::string>> splits;
  const std::size_t host = find_url_host(argument);
  const std::size_t host_end =
      host == std::string::npos ? 0 : std::min(argument.find('/', host), argument.size());
  for (std::size_t end = argument.size(); end != std::string::npos && end > 0 && end >= host_end;
       end = argument.rfind(':', end - 1)) {
    const std::string part = argument.substr(std::min(end + 1, argument.size()));
    // Does not split at the colon of a URL's scheme, as in https://.
    if (part.starts_with("//") && argument.find('.') > end) break;
    splits.emplace_back(argument.substr(0, end), part);
  }
  return splits;
}

std::string extract_file_path(const std::string& argument) {
  if (!argument.contains(':')) return argument;
  for (const auto& [file, part] : list_file_part_splits(argument)) {
    if (exists(file)) return file;
  }
  return argument;
}

fs::path resolve_path(const std::string& path) {
  std::string name = path;
  while (name.size() > 1 && name.ends_with('/')) name.pop_back();
  if (is_virtual_path(name)) return name;
  std::error_code failure;
  const fs::path resolved_path = fs::weakly_canonical(fs::absolute(name), failure);
  if (failure) throw IoError("{}: {}", path, failure.message());
  return resolved_path;
}

std::vector<std::string> list_directory(const std::string& directory) {
  std::vector<std::string> names;
  std::error_code ignored;
  if (is_virtual_path(directory)) {
    names = get_virtual_file_system().list_directory(resolve_path(directory));
  } else {
    for (const fs::path& entry : fs::directory_iterator(directory, ignored)) {
      names.push_back(entry.filename());
    }
  }
  std::ranges::sort(names);
  return names;
}

std::string read_bytes(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string bytes(fs::file_size(path), '\0');
  if (!file.read(bytes.data(), std::ssize(bytes))) {
    throw IoError("cannot read: {}", get_errno_message());
  }
  return bytes;
}

std::string get_extension(const std::string& path) {
  const std::string name = path.substr(0, path.find('?', find_url_host(path)));
  return to_lower_case(fs::path(name).extension().string());
}

std::string get_errno_message() { return std::generic_category().message(errno); }

void write_bytes(const fs::path& path, std::initializer_list<std::string_view> parts) {
  std::ofstream file(path, std::ios::binary);
  for (const std::string_view part : parts) file << part;
  file.close();
  if (!file) throw IoError("cannot write: {}", get_errno_message());
}

TemporaryDirectory::TemporaryDirectory(const fs::path& parent) {
  std::string name = parent / ".tessar-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    throw IoError("cannot write in {}: {}", parent.string(), get_errno_message());
  }
  path_ = name;
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

LocalFile::LocalFile(const std::string& path) : path_(path) {
  if (is_virtual_path(path)) {
    path_ = directory_.emplace().get_path() / ("input" + get_extension(path));
    get_virtual_file_system().copy_file(path, path_);
  }
  if (access(path_.c_str(), R_OK) != 0) throw IoError("{}", get_errno_message());
  if (!fs::is_regular_file(path_)) throw IoError("not a regular file");
  if (fs::is_empty(path_)) throw IoError("the file is empty");
}

}  // namespace tessar::io
