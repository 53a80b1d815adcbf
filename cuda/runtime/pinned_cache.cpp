#include "cuda/runtime/pinned_cache.hpp"

#include <algorithm>

namespace tessar::cuda {

PinnedCache::Block PinnedCache::acquire_block(std::size_t bytes,
                                              const std::function<Block(std::size_t)>& pin_bytes) {
  SizedBlock entry{bytes, nullptr};
  {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find_if(idle_, [&](const SizedBlock& idle) {
      return idle.bytes >= bytes && idle.bytes <= 2 * bytes;
    });
    if (found != idle_.end()) {
      entry = std::move(*found);
      idle_.erase(found);
      idle_bytes_ -= entry.bytes;
    }
  }
  if (!entry.block) entry.block = pin_bytes(bytes);
  return {entry.block.get(),
          [this, entry](std::byte* /*memory*/) mutable { release_block(std::move(entry)); }};
}

void PinnedCache::release_block(SizedBlock entry) {
  constexpr std::size_t max_idle_bytes = 512 << 20;
  const std::scoped_lock lock(mutex_);
  idle_bytes_ += entry.bytes;
  idle_.push_front(std::move(entry));
  for (; idle_bytes_ > max_idle_bytes; idle_.pop_back()) idle_bytes_ -= idle_.back().bytes;
}

}  // namespace tessar::cuda
