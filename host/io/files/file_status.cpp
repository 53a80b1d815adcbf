// Reads the status and the content hash of local and virtual files.
#include "io/files/file_status.hpp"

#include <sys/stat.h>
#include <xxhash.h>

#include <fstream>
#include <set>

#include "core/error.hpp"
#include "io/files/paths.hpp"
#include "io/files/virtual_file_system.hpp"

namespace tessar::io {

namespace fs = std::filesystem;

std::optional<FileStatus> get_file_status(const std::string& path) {
  if (is_virtual_path(path)) return get_virtual_file_system().get_file_status(path);
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return FileStatus{path, static_cast<std::uint64_t>(status.st_size),
                    status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec};
}

std::vector<FileStatus> collect_file_statuses(const std::vector<std::string>& paths) {
  std::set<std::string> files;
  for (const std::string& path : paths) {
    std::error_code ignored;
    if (!fs::is_directory(path, ignored)) files.insert(path);
    for (const auto& entry : fs::recursive_directory_iterator(path, ignored)) {
      if (entry.is_regular_file()) files.insert(entry.path());
    }
  }
  std::vector<FileStatus> statuses;
  for (const std::string& file : files) {
    if (auto status = get_file_status(file)) statuses.push_back(std::move(*status));
  }
  return statuses;
}

std::uint64_t hash_file(const std::string& path) {
  return add_error_context(path, [&] {
    const LocalFile local(path);
    std::ifstream file(local.get_path(), std::ios::binary);
    std::string buffer(1 << 20, '\0');
    std::uint64_t hash = 0;
    while (file.read(buffer.data(), std::ssize(buffer)).gcount() > 0) {
      hash = XXH3_64bits_withSeed(buffer.data(), file.gcount(), hash);
    }
    if (!file.eof()) throw IoError("cannot read: {}", get_errno_message());
    return hash;
  });
}

}  // namespace tessar::io
