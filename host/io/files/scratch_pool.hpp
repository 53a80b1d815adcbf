// Allocates byte ranges of one scratch file to many users.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <mutex>
#include <span>
#include <vector>

#include "io/files/scratch_file.hpp"

namespace tessar::io {

/// A scratch file that is divided into extents. The space of a destroyed extent is reused for the
/// next one of the same size. Thread-safe. Sizes and offsets are in bytes.
class ScratchPool {
 public:
  /// A range of the file, which must not outlive the pool. Offsets are relative to its start.
  class Extent {
   public:
    /// Allocates `bytes` bytes of `pool`.
    Extent(ScratchPool& pool, std::int64_t bytes);
    Extent(const Extent&) = delete;
    Extent& operator=(const Extent&) = delete;
    ~Extent();

    /// Both functions throw an IoError on failure.
    void write_at(std::int64_t offset, std::span<const std::byte> bytes) const {
      pool_.file_.write_at(start_ + offset, bytes);
    }
    void read_at(std::int64_t offset, std::span<std::byte> bytes) const {
      pool_.file_.read_at(start_ + offset, bytes);
    }

   private:
    ScratchPool& pool_;
    std::int64_t bytes_;
    std::int64_t start_ = 0;
  };

  /// Creates the file in `directory`. Throws an IoError on failure.
  explicit ScratchPool(const std::filesystem::path& directory);

  /// Returns whether the extents would occupy at most half of the space that was free on the disk
  /// at construction, after `bytes` more. Users that only cache data check this first.
  [[nodiscard]] bool has_capacity(std::int64_t bytes) const;

 private:
  ScratchFile file_;
  std::int64_t capacity_bytes_;
  mutable std::mutex mutex_;
  std::int64_t file_bytes_ = 0;
  std::int64_t used_bytes_ = 0;
  std::map<std::int64_t, std::vector<std::int64_t>> free_offsets_;  ///< By the extent's size.
};

}  // namespace tessar::io
