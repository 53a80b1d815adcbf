// The cache budget and the scratch space that all raster files of one job share.
#pragma once

#include <filesystem>
#include <memory>

#include "core/grid.hpp"

namespace tessar::io {
class ScratchPool;
}

namespace tessar::geo {

/// A job's budget for decoded blocks, and its scratch space. Copies share both, and each source
/// keeps a copy, so they are held until the job's last source is destroyed. Thread-safe.
class ReadContext {
 public:
  /// Creates a context for reading metadata or a few windows: a 64 MiB cache and no scratch file.
  ReadContext();

  /// Creates a context with a 64 MiB cache. Decoded cells that exceed it, and downloaded parts of
  /// files, are stored in a file in `scratch_directory`.
  explicit ReadContext(std::filesystem::path scratch_directory);

  /// Half of `cache_bytes` holds the blocks that several shards need. The other half is added to
  /// GDAL's block cache, which is process-wide.
  ReadContext(double cache_bytes, std::filesystem::path scratch_directory);

  /// Returns an empty path if no scratch file may be written.
  [[nodiscard]] const std::filesystem::path& get_scratch_directory() const;

  /// Returns the scratch file, which the first call creates. Throws an IoError on failure. There
  /// must be a scratch directory.
  [[nodiscard]] io::ScratchPool& get_scratch_pool() const;

  /// Returns the size of the budget for decoded blocks.
  [[nodiscard]] Index get_budget_bytes() const;

  /// Counts `bytes` against the budget and returns true, unless that would exceed it.
  [[nodiscard]] bool try_reserve_bytes(Index bytes) const;
  void release_bytes(Index bytes) const;

  /// Reserves `bytes` for the buffers of an idle file handle until the result is destroyed. Returns
  /// null if all such buffers would exceed four times the budget for blocks.
  [[nodiscard]] std::shared_ptr<const void> try_reserve_handle(Index bytes) const;

  /// Raises this job's part of GDAL's block cache to at least `bytes`.
  void grow_gdal_cache(Index bytes) const;

 private:
  struct State;

  std::shared_ptr<State> state_;
};

}  // namespace tessar::geo
