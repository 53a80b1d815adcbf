#include "emulator/block_emulator.hpp"

#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <array>
#include <bit>
#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>
#include <cmath>
#include <mutex>
#include <numbers>
#include <numeric>
#include <span>
#include <stdexcept>
#include <utility>

#include "kernels/block.hpp"

namespace tessar::emulator {
namespace {

using block::warp_size;
using boost::context::fiber;

constexpr std::size_t guard_bytes = 256;
constexpr std::byte poison{0xFF};
constexpr std::size_t stack_bytes = 64 << 10;

/// Reuses the fibers' stacks. A fiber ends without leaving its last frames, so the address
/// sanitizer must be told that they are gone.
struct Stacks {
  static inline boost::context::pooled_fixedsize_stack pool{stack_bytes};

  static boost::context::stack_context allocate() {
    const boost::context::stack_context stack = pool.allocate();
    ASAN_UNPOISON_MEMORY_REGION(static_cast<char*>(stack.sp) - stack.size, stack.size);
    return stack;
  }
  static void deallocate(boost::context::stack_context& stack) noexcept { pool.deallocate(stack); }
};

/// The barrier or warp exchange at which an emulated thread is suspended, or `finished`.
enum class WaitReason : std::uint8_t { sync_warp, shuffle, reduce, vote, sync_block, finished };

/// One GPU thread, run as a fiber. `warp_value` is its operand to the current barrier or exchange.
struct EmulatedThread {
  fiber self;
  fiber scheduler;
  WaitReason waiting = WaitReason::finished;
  std::uint32_t warp_value = 0;
};

/// The state and scheduler of one GPU thread block: block `index` of the launch's `count`.
struct EmulatedBlock {
  int index = 0;
  int count = 0;
  Order order = Order::ascending;
  GuardedBytes shared;
  std::vector<EmulatedThread> threads;
  int current = 0;
  /// The values that the running warp last exchanged.
  std::array<std::uint32_t, warp_size> exchanged{};

  /// Returns the index that runs at `step` of `step_count` under the block's `order`.
  [[nodiscard]] int apply_order(int step, int step_count) const {
    return order == Order::ascending ? step : step_count - 1 - step;
  }

  /// Runs a warp up to its next barrier with other warps, or its end.
  void run_warp(int warp) {
    const std::span lanes = std::span(threads).subspan(std::size_t{warp_size} * warp, warp_size);
    while (true) {
      for (int step = 0; step < warp_size; ++step) {
        current = warp * warp_size + apply_order(step, warp_size);
        EmulatedThread& thread = threads[current];
        thread.self = std::move(thread.self).resume();
      }
      const WaitReason waiting = lanes.front().waiting;
      if (std::ranges::count(lanes, waiting, &EmulatedThread::waiting) != warp_size) {
        throw std::logic_error("the lanes of a warp wait for different things");
      }
      if (waiting >= WaitReason::sync_block) return;
      std::ranges::transform(lanes, exchanged.begin(), &EmulatedThread::warp_value);
    }
  }

  /// Runs each warp until it ends or reaches a barrier with other warps.
  void run_warps() {
    const int warps = static_cast<int>(threads.size()) / warp_size;
    for (int step = 0; step < warps; ++step) run_warp(apply_order(step, warps));
  }

  [[nodiscard]] std::ptrdiff_t count_waiting(WaitReason waiting) const {
    return std::ranges::count(threads, waiting, &EmulatedThread::waiting);
  }

  /// Runs all threads to completion. Throws if they wait at different barriers.
  void run_block() {
    do {
      run_warps();
    } while (count_waiting(WaitReason::sync_block) == std::ssize(threads));
    if (count_waiting(WaitReason::finished) != std::ssize(threads)) {
      throw std::logic_error("warps wait for different things");
    }
    if (!shared.has_intact_guards()) throw std::logic_error("a write outside shared memory");
  }
};

// NOLINTNEXTLINE(*-avoid-non-const-global-variables): CUDA's built-in variables are global too
EmulatedBlock* current_block = nullptr;

/// Suspends the current thread at a barrier or exchange, to which it contributes `warp_value`.
void wait_for(WaitReason waiting, std::uint32_t warp_value = 0) {
  EmulatedThread& thread = current_block->threads[current_block->current];
  thread.waiting = waiting;
  thread.warp_value = warp_value;
  thread.scheduler = std::move(thread.scheduler).resume();
}

}  // namespace

GuardedBytes::GuardedBytes(std::size_t bytes) : bytes_(bytes + 2 * guard_bytes, poison) {}

std::byte* GuardedBytes::data() { return &bytes_[guard_bytes]; }

bool GuardedBytes::has_intact_guards() const {
  const std::span all(bytes_);
  return std::cmp_equal(std::ranges::count(all.first(guard_bytes), poison), guard_bytes) &&
         std::cmp_equal(std::ranges::count(all.last(guard_bytes), poison), guard_bytes);
}

void launch_blocks(int blocks, int threads, std::size_t shared_bytes, Order order,
                   const std::function<void()>& kernel) {
  if (blocks < 1 || threads < 1 || threads % warp_size != 0) {
    throw std::logic_error("a launch needs blocks of whole warps");
  }

  // The emulator's state is global, so launches on different GPUs are serialized.
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  for (int step = 0; step < blocks; ++step) {
    EmulatedBlock block{0, blocks, order, GuardedBytes(shared_bytes),
                        std::vector<EmulatedThread>(threads)};
    block.index = block.apply_order(step, blocks);
    for (EmulatedThread& thread : block.threads) {
      thread.self = fiber(std::allocator_arg, Stacks{}, [&](fiber&& scheduler) {
        thread.scheduler = std::move(scheduler);
        kernel();
        thread.waiting = WaitReason::finished;
        return std::move(thread.scheduler);
      });
    }
    current_block = &block;
    block.run_block();
    current_block = nullptr;
  }
}

}  // namespace tessar::emulator

namespace tessar::block {

using emulator::current_block;
using emulator::wait_for;
using emulator::WaitReason;

int get_thread_index() { return current_block->current; }
int get_thread_count() { return static_cast<int>(current_block->threads.size()); }
int get_block_index() { return current_block->index; }
int get_block_count() { return current_block->count; }
void sync_block() { wait_for(WaitReason::sync_block); }
void sync_warp() { wait_for(WaitReason::sync_warp); }
std::byte* get_shared_memory() { return current_block->shared.data(); }

float shuffle_xor(float value, int lanes) {
  wait_for(WaitReason::shuffle, std::bit_cast<std::uint32_t>(value));
  return std::bit_cast<float>(current_block->exchanged.at(get_lane_index() ^ lanes));
}

std::uint32_t reduce_warp_max(std::uint32_t value) {
  wait_for(WaitReason::reduce, value);
  return std::ranges::max(current_block->exchanged);
}

std::uint32_t collect_warp_votes(bool condition) {
  wait_for(WaitReason::vote, condition ? 1U << get_lane_index() : 0U);
  return std::reduce(current_block->exchanged.begin(), current_block->exchanged.end());
}

void compute_sin_cos_pi(float half_turns, float& sine, float& cosine) {
  sine = static_cast<float>(std::sin(std::numbers::pi * half_turns));
  cosine = static_cast<float>(std::cos(std::numbers::pi * half_turns));
}

}  // namespace tessar::block
