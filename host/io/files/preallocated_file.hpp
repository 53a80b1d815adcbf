// A file of known size that several threads write at the same time.
#pragma once

#include <atomic>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>

#include "core/matrix.hpp"

namespace tessar::io {

/// Writes disjoint byte ranges of an existing file from any number of threads. The kernel admits
/// one call of pwrite per file at a time, so the other threads write through a memory mapping.
/// Its functions throw an IoError on failure.
class PreallocatedFile {
 public:
  /// Extends `path` to `bytes`, and reserves the space. That reveals a full disk at once.
  PreallocatedFile(const std::filesystem::path& path, Index bytes);
  PreallocatedFile(const PreallocatedFile&) = delete;
  PreallocatedFile& operator=(const PreallocatedFile&) = delete;
  ~PreallocatedFile();

  void write_at(Index offset, std::span<const std::byte> bytes);

  /// Closes the file. A network file system may report a failed write only now.
  void close_file();

 private:
  /// Copies `bytes` into the mapping. Returns false if there is none, or its pages are not
  /// writable.
  [[nodiscard]] bool try_write_mapped(Index offset, std::span<const std::byte> bytes) const;

  void unmap_file();

  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  std::span<std::byte> mapping_;
  std::atomic_flag is_in_pwrite_;
};

}  // namespace tessar::io
