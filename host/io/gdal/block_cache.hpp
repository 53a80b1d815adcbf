// Keeps the decoded blocks of a file that several shards need. Internal to io/gdal.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "io/gdal/read_context.hpp"
#include "io/gdal/stored_cells.hpp"

namespace tessar::geo {

/// The outcome of reading one block. It is `busy` if another thread is using the block.
enum class BlockStatus : std::uint8_t { copied, busy, failed };

/// Caches the blocks of one file, so that a pass decodes each of them once. Blocks that exceed the
/// context's budget go to its scratch file. Thread-safe.
class BlockCache {
 public:
  /// Fills a buffer with the cells of a block, and returns false on failure.
  using DecodeFunction = std::function<bool(std::byte*)>;

  /// Unless `may_spill` is set and there is scratch space, a block that exceeds the budget is
  /// decoded for each use.
  BlockCache(ReadContext context, bool may_spill)
      : context_(std::move(context)),
        may_spill_(may_spill && !context_.get_scratch_directory().empty()) {}

  /// Copies the cells of `block` in `band` to `target`, and calls `decode` unless they are cached.
  /// Returns `busy` only if `may_wait` is false. A pass moves down the raster, so the blocks of
  /// the same column that are far from the rows of `target.window` are evicted.
  BlockStatus copy_block(const Window& block, int band, const CellTarget& target, bool may_wait,
                         const DecodeFunction& decode);

 private:
  /// Identifies a cached block by its band and its first cell.
  struct Key {
    int band = 0;
    Index column = 0;
    Index row = 0;

    auto operator<=>(const Key&) const = default;
  };

  class Entry;

  /// Returns the entry of a block, which is new if the block is not cached.
  std::shared_ptr<Entry> acquire_entry(const Window& block, int band, const CellTarget& target);

  ReadContext context_;
  bool may_spill_;
  std::mutex mutex_;
  std::map<Key, std::shared_ptr<Entry>> entries_;
};

}  // namespace tessar::geo
