// Keeps released page-locked memory for reuse, because pinning takes 0.4 ms per MiB.
#pragma once

#include <cstddef>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <utility>

namespace tessar::cuda {

/// A thread-safe cache of pinned blocks. It must outlive the blocks that it returns.
class PinnedCache {
 public:
  using Block = std::shared_ptr<std::byte>;

  /// Returns an idle block of at least `bytes` and at most twice that, or else `pin_bytes(bytes)`.
  Block acquire_block(std::size_t bytes, const std::function<Block(std::size_t)>& pin_bytes);

 private:
  struct SizedBlock {
    std::size_t bytes = 0;
    Block block;
  };

  /// Makes `entry` idle, and frees the oldest idle blocks beyond 512 MiB.
  void release_block(SizedBlock entry);

  std::mutex mutex_;
  std::list<SizedBlock> idle_;  ///< The most recently released block comes first.
  std::size_t idle_bytes_ = 0;
};

}  // namespace tessar::cuda
