// Tests that the emulator detects missing barriers and out-of-bounds writes.
#include "emulator/block_emulator.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <stdexcept>
#include <vector>

#include "kernels/block.hpp"

namespace tessar::emulator {
namespace {

float* get_shared_floats() { return reinterpret_cast<float*>(block::get_shared_memory()); }

/// Thread `writer` stores a number. Returns what thread `reader` loads after `barrier`.
float send_value(int writer, int reader, Order order, void (*barrier)()) {
  float received = 0;
  launch_blocks(1, 64, sizeof(float), order, [&] {
    if (block::get_thread_index() == writer) *get_shared_floats() = 7;
    barrier();
    if (block::get_thread_index() == reader) received = *get_shared_floats();
  });
  return received;
}

TEST(BlockEmulator, BarriersOrderWritesInBothOrders) {
  for (const Order order : {Order::ascending, Order::descending}) {
    EXPECT_EQ(send_value(40, 3, order, block::sync_block), 7);
    EXPECT_EQ(send_value(3, 40, order, block::sync_block), 7);
    EXPECT_EQ(send_value(3, 9, order, block::sync_warp), 7);
  }
}

TEST(BlockEmulator, MissingBarrierReadsPoisonInOneOrder) {
  EXPECT_TRUE(std::isnan(send_value(40, 3, Order::ascending, block::sync_warp)));
  EXPECT_TRUE(std::isnan(send_value(3, 40, Order::descending, block::sync_warp)));
  EXPECT_TRUE(std::isnan(send_value(9, 3, Order::ascending, [] {})));
}

TEST(BlockEmulator, ShufflesAndReducesWithinAWarp) {
  std::vector<float> partners(64);
  std::vector<std::uint32_t> largest(64);
  launch_blocks(1, 64, 0, Order::descending, [&] {
    const int thread = block::get_thread_index();
    partners[thread] = block::shuffle_xor(static_cast<float>(thread), 5);
    largest[thread] = block::reduce_warp_max(thread);
    EXPECT_EQ(block::collect_warp_votes(thread % 40 == 1), thread < 32 ? 1U << 1 : 1U << 9);
  });
  for (int thread = 0; thread < 64; ++thread) {
    EXPECT_EQ(partners[thread], static_cast<float>(thread ^ 5));
    EXPECT_EQ(largest[thread], thread < 32 ? 31U : 63U);
  }
}

TEST(BlockEmulator, RejectsABarrierThatSomeThreadsSkip) {
  for (const int first_to_skip : {5, 32}) {
    const auto kernel = [&] {
      if (block::get_thread_index() < first_to_skip) block::sync_block();
    };
    EXPECT_THROW(launch_blocks(1, 64, 0, Order::ascending, kernel), std::logic_error);
  }
}

TEST(BlockEmulator, RejectsAWritePastSharedMemory) {
  const auto kernel = [] { get_shared_floats()[block::get_thread_index()] = 1; };
  EXPECT_NO_THROW(launch_blocks(1, 32, 32 * sizeof(float), Order::ascending, kernel));
  EXPECT_THROW(launch_blocks(1, 32, 31 * sizeof(float), Order::ascending, kernel),
               std::logic_error);
}

}  // namespace
}  // namespace tessar::emulator
