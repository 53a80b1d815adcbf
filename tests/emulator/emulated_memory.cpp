#include "emulator/emulated_memory.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <iterator>
#include <utility>

#include "emulator/emulated_runtime.hpp"

namespace tessar::emulator {
namespace {

/// Returns the countdown that `fail_allocation_after` sets.
std::atomic<int>& get_remaining_allocations() {
  static std::atomic<int> count = -1;
  return count;
}

}  // namespace

int fail_allocation_after(int count) { return get_remaining_allocations().exchange(count); }

void check_allocation_failure() {
  if (get_remaining_allocations()-- == 0) {
    throw DeviceError("CUDA could not allocate: out of memory");
  }
}

EmulatedPool::~EmulatedPool() {
  for (const auto& [address, block] : blocks_) {
    EXPECT_TRUE(block.releasing_queue != nullptr) << "device memory was not released";
    EXPECT_TRUE(block.memory.has_intact_guards()) << "a write outside device memory";
  }
}

void* EmulatedPool::allocate_block(std::size_t bytes, const std::shared_ptr<WorkQueue>& queue) {
  check_allocation_failure();
  const std::scoped_lock lock(mutex_);
  auto entry = std::ranges::find_if(blocks_, [&](const auto& candidate) {
    const Block& block = candidate.second;
    return block.bytes == bytes && block.releasing_queue != nullptr &&
           (block.releasing_queue == queue ||
            block.releasing_queue->has_reached(block.release_position));
  });
  if (entry == blocks_.end()) {
    record_traffic(&Traffic::allocations);
    GuardedBytes memory(bytes);
    const void* address = memory.data();
    entry = blocks_.emplace(address, Block{std::move(memory), bytes}).first;
  }
  entry->second.releasing_queue = nullptr;
  void* device = entry->second.memory.data();
  queue->add_work([=] { std::memset(device, 0xFF, bytes); });
  return device;
}

void EmulatedPool::release_block(void* device, const std::shared_ptr<WorkQueue>& queue) {
  const std::scoped_lock lock(mutex_);
  Block& block = blocks_.at(device);
  queue->add_work([device, bytes = block.bytes] { std::memset(device, 0xFF, bytes); });
  block.releasing_queue = queue;
  block.release_position = queue->get_end_position();
}

bool EmulatedPool::contains_address(const void* address) const {
  const std::scoped_lock lock(mutex_);
  const auto after = blocks_.upper_bound(address);
  if (after == blocks_.begin()) return false;
  const auto& [first, block] = *std::prev(after);
  return std::less<const void*>{}(address, static_cast<const std::byte*>(first) + block.bytes);
}

}  // namespace tessar::emulator
