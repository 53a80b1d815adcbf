// Stores each cached block in memory or in the scratch file.
#include "io/gdal/block_cache.hpp"

#include <algorithm>
#include <limits>
#include <optional>
#include <vector>

#include "core/aligned_buffer.hpp"

namespace tessar::geo {

// NOLINTBEGIN(misc-use-internal-linkage): BlockCache::Entry, which has linkage, contains them

/// Reuses block buffers, and allocates them in huge pages, because faulting in small pages takes
/// longer than reading the blocks. It has no settings, so all jobs share it.
class SlabAllocator {
 public:
  std::byte* allocate(Index bytes) {
    constexpr Index slab_bytes = 2 << 20;
    const std::scoped_lock lock(mutex_);
    std::vector<std::byte*>& free_list = free_lists_[bytes];
    if (free_list.empty()) {
      const Index block_count = std::max<Index>(1, slab_bytes / bytes);
      auto* slab = slabs_.emplace_back(block_count * bytes).get_pointer<std::byte>();
      for (Index i = 0; i < block_count; ++i) free_list.push_back(slab + i * bytes);
    }
    std::byte* block = free_list.back();
    free_list.pop_back();
    return block;
  }

  void release(std::byte* block, Index bytes) {
    const std::scoped_lock lock(mutex_);
    free_lists_[bytes].push_back(block);
  }

 private:
  std::mutex mutex_;
  std::vector<AlignedBuffer> slabs_;
  std::map<Index, std::vector<std::byte*>> free_lists_;  ///< By block size in bytes.
};

/// Owns the memory of one block.
class BlockBuffer {
 public:
  explicit BlockBuffer(Index bytes) : bytes_(bytes), cells_(get_allocator().allocate(bytes)) {}
  BlockBuffer(const BlockBuffer&) = delete;
  BlockBuffer& operator=(const BlockBuffer&) = delete;
  ~BlockBuffer() { get_allocator().release(cells_, bytes_); }

  [[nodiscard]] std::span<std::byte> get_bytes() const {
    return {cells_, static_cast<std::size_t>(bytes_)};
  }

 private:
  // Returns the shared allocator. It is never destroyed, because a static source could outlive it.
  static SlabAllocator& get_allocator() {
    static auto* const allocator = new SlabAllocator;
    return *allocator;
  }

  Index bytes_;
  std::byte* cells_;
};

// NOLINTEND(misc-use-internal-linkage)

/// One block. Its memory counts against the job's budget until the last reader releases the entry.
class BlockCache::Entry {
 public:
  Entry(const ReadContext& context, Index bytes, bool may_spill)
      : context_(context), bytes_(bytes) {
    if (context.try_reserve_bytes(bytes)) {
      memory_.emplace(bytes);
    } else if (may_spill && context.get_scratch_pool().has_capacity(bytes)) {
      extent_.emplace(context.get_scratch_pool(), bytes);
    }
  }
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;
  ~Entry() {
    if (memory_) context_.release_bytes(bytes_);
  }

  [[nodiscard]] bool has_storage() const { return memory_ || extent_; }

  BlockStatus copy_cells(const Window& block, const CellTarget& target, bool may_wait,
                         const DecodeFunction& decode) {
    std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock && !may_wait) return BlockStatus::busy;
    if (!lock) lock.lock();
    if (is_decoded_ && extent_) {
      lock.unlock();
      read_stored_cells(*extent_, 0, block, target);
      return BlockStatus::copied;
    }
    std::optional<BlockBuffer> temporary;
    const std::span<std::byte> cells = (memory_ ? *memory_ : temporary.emplace(bytes_)).get_bytes();
    if (!is_decoded_ && !decode(cells.data())) return BlockStatus::failed;
    if (extent_) extent_->write_at(0, cells);
    is_decoded_ = true;
    lock.unlock();
    copy_overlap(cells.data(), block, target.cells, target.region, target.cell_bytes);
    return BlockStatus::copied;
  }

 private:
  const ReadContext& context_;
  Index bytes_;
  std::optional<BlockBuffer> memory_;
  std::optional<io::ScratchPool::Extent> extent_;
  std::mutex mutex_;
  bool is_decoded_ = false;
};

std::shared_ptr<BlockCache::Entry> BlockCache::acquire_entry(const Window& block, int band,
                                                             const CellTarget& target) {
  const std::scoped_lock lock(mutex_);
  const Window& window = target.window;
  const Index extra_rows = window.shape.rows / 2;
  const Index first_row = window.row - extra_rows - block.shape.rows + 1;
  const Index end_row = window.get_end_row() + 4 * extra_rows + block.shape.rows;
  const auto find_row = [&](Index row) { return entries_.lower_bound({band, block.column, row}); };
  entries_.erase(find_row(0), find_row(std::max<Index>(0, first_row)));
  entries_.erase(find_row(end_row), find_row(std::numeric_limits<Index>::max()));
  const Key key{band, block.column, block.row};
  if (const auto cached = entries_.find(key); cached != entries_.end()) return cached->second;
  auto entry =
      std::make_shared<Entry>(context_, block.shape.count_cells() * target.cell_bytes, may_spill_);
  if (entry->has_storage()) entries_.emplace(key, entry);
  return entry;
}

BlockStatus BlockCache::copy_block(const Window& block, int band, const CellTarget& target,
                                   bool may_wait, const DecodeFunction& decode) {
  return acquire_entry(block, band, target)->copy_cells(block, target, may_wait, decode);
}

}  // namespace tessar::geo
