// An implementation of `cuda::Runtime` on the CPU, for tests.
#pragma once

#include <functional>
#include <memory>

#include "cuda/runtime/runtime.hpp"
#include "emulator/block_emulator.hpp"
#include "emulator/traffic.hpp"

namespace tessar::emulator {

/// Returns the properties of an emulated GPU with an H100's shared memory and two multiprocessors.
cuda::DeviceProperties get_large_gpu();
/// Returns the properties of an emulated GPU with a T4's shared memory and two multiprocessors.
cuda::DeviceProperties get_small_gpu();

/// Queues `work` on the emulated CUDA default stream, as a caller's array library would. It runs
/// only when the host waits for that stream, or for one that is ordered after it.
void queue_on_default_stream(std::function<void()> work);

/// Makes one allocation fail, on any GPU or stream, after `count` more succeed; -1 disables that.
/// Returns the remainder of the previous count.
int fail_allocation_after(int count);

/// Returns an emulated GPU runtime whose threads run in `order`. To expose missing waits and stray
/// writes, it defers work until it is waited for, and allocates `GuardedBytes`.
std::unique_ptr<cuda::Runtime> make_runtime(cuda::DeviceProperties properties, Order order);

}  // namespace tessar::emulator
