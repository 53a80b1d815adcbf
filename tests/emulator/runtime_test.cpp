// Tests the parts of the GPU runtime that are shared with real GPUs, and the traffic counts.
#include <gtest/gtest.h>

#include <numeric>
#include <stdexcept>

#include "cuda/gpu_device.hpp"
#include "cuda/runtime/device_array.hpp"
#include "emulator/emulated_runtime.hpp"
#include "emulator/emulated_stream.hpp"

namespace tessar::runtime_test {
namespace {

using cuda::DeviceArray;
using emulator::count_traffic;
using emulator::Traffic;

std::unique_ptr<cuda::Runtime> open_runtime(int /*ordinal*/ = 0) {
  return emulator::make_runtime(emulator::get_large_gpu(), emulator::Order::ascending);
}

TEST(GpuRuntime, ReusesDeviceAndPinnedMemoryForLargeTransfers) {
  const auto runtime = open_runtime();
  std::vector<int> cells((9 << 20) + 3);
  std::ranges::iota(cells, 0);
  const auto round_trip = [&] {
    EXPECT_TRUE(DeviceArray<int>(*runtime, cells).to_vector() == cells);
  };
  const Traffic first = count_traffic(round_trip);
  EXPECT_EQ(first.allocations, 1U);
  EXPECT_EQ(first.pinnings, 1U);
  const Traffic second = count_traffic(round_trip);
  EXPECT_EQ(second.allocations + second.pinnings + second.bytes_within_device, 0U);
  EXPECT_EQ(second.bytes_to_device, cells.size() * sizeof(int));
  EXPECT_EQ(second.bytes_to_host, cells.size() * sizeof(int));
}

TEST(GpuRuntime, ReplaysAGraphAsOneLaunch) {
  const auto runtime = open_runtime();
  cuda::Stream& stream = runtime->get_stream();
  const DeviceArray<float> keys(*runtime, 3);
  const DeviceArray<int> order(*runtime, 3);
  const auto graph = stream.capture_graph([&] {
    const DeviceArray<float> copy(*runtime, 3);
    stream.copy_bytes(copy.data(), keys.data(), 3 * sizeof(float));
    runtime->sort_descending(copy.data(), 3, order.data());
  });
  for (const auto& [values, expected] :
       {std::pair{std::vector{1.0F, 3.0F, 2.0F}, std::vector{1, 2, 0}}, {{9, 0, 5}, {0, 2, 1}}}) {
    runtime->upload_bytes(keys.data(), values.data(), 3 * sizeof(float));
    EXPECT_EQ(count_traffic([&] { stream.launch_graph(*graph); }).launches, 1U);
    EXPECT_EQ(order.to_vector(), expected);
  }
  EXPECT_THROW(stream.capture_graph([&] { stream.wait_until_idle(); }), std::logic_error);
}

TEST(GpuRuntime, OrdersWorkWithTheCallersStreamWithoutWaiting) {
  const auto runtime = open_runtime();
  int input = 0;
  int output = 0;
  int observed = 0;
  emulator::queue_on_default_stream([&] { input = 7; });
  const Traffic traffic = count_traffic([&] {
    const cuda::CallerStreamScope scope(runtime->get_stream(), 0);
    runtime->get_stream().copy_bytes(&output, &input, sizeof input);
  });
  emulator::queue_on_default_stream([&] { observed = output; });
  EXPECT_EQ(traffic.waits, 0U);
  emulator::get_default_queue().run_all();
  EXPECT_EQ(observed, 7);
}

TEST(GpuRuntime, ReusesAClosedDeviceButNotAnOpenOne) {
  int open_count = 0;
  cuda::DeviceCache cache([&](int ordinal) {
    ++open_count;
    return open_runtime(ordinal);
  });
  cache.open_device(0);
  const auto device = cache.open_device(0);
  EXPECT_EQ(open_count, 1);
  cache.open_device(0);
  EXPECT_EQ(open_count, 2);
}

TEST(GpuRuntime, TranslatesLibraryExceptionsToDeviceErrors) {
  EXPECT_THROW(cuda::translate_library_errors("sort", [] { throw std::bad_alloc(); }), DeviceError);
  EXPECT_THROW(cuda::translate_library_errors("sort", [] { throw std::runtime_error("radix"); }),
               DeviceError);
}

}  // namespace
}  // namespace tessar::runtime_test
