// Temporary storage on disk for data that exceed the memory limit.
#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>

namespace tessar::io {

/// An unlinked temporary file, which disappears even if the process is killed. It is thread-safe,
/// and its functions throw an IoError on failure. Offsets are in bytes.
class ScratchFile {
 public:
  explicit ScratchFile(const std::filesystem::path& directory);

  void write_at(std::int64_t offset, std::span<const std::byte> bytes) const;

  /// Reads a range that has been written before.
  void read_at(std::int64_t offset, std::span<std::byte> bytes) const;

  [[nodiscard]] int get_descriptor() const { return fileno(file_.get()); }

 private:
  std::filesystem::path directory_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

}  // namespace tessar::io
