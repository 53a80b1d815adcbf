// Emulates a GPU's stream-ordered memory pool.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>

#include "emulator/block_emulator.hpp"
#include "emulator/work_queue.hpp"

namespace tessar::emulator {

/// Counts one allocation towards `fail_allocation_after`. Throws a DeviceError if it is selected.
void check_allocation_failure();

/// The memory of one emulated GPU. A released block is reused only for a request of its size, so
/// that its guard bytes stay in place. It is thread-safe, and fails the test on a leak.
class EmulatedPool {
 public:
  EmulatedPool() = default;
  EmulatedPool(const EmulatedPool&) = delete;
  EmulatedPool& operator=(const EmulatedPool&) = delete;
  ~EmulatedPool();

  /// Returns a block for the work that is added to `queue` from now on, filled with NaNs.
  void* allocate_block(std::size_t bytes, const std::shared_ptr<WorkQueue>& queue);

  /// Makes `device` reusable after the work that is now in `queue`.
  void release_block(void* device, const std::shared_ptr<WorkQueue>& queue);

  /// Returns whether `address` is in one of the pool's blocks.
  [[nodiscard]] bool contains_address(const void* address) const;

 private:
  struct Block {
    GuardedBytes memory;
    std::size_t bytes = 0;
    std::shared_ptr<WorkQueue> releasing_queue;  ///< Null while the block is in use.
    std::size_t release_position = 0;
  };

  mutable std::mutex mutex_;
  std::map<const void*, Block> blocks_;
};

}  // namespace tessar::emulator
