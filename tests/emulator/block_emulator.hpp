// Runs a cooperative kernel on the CPU, one fiber per thread, by defining kernels/block.hpp.
//
// Each warp runs as far ahead of the others as the kernel's barriers let it, and each thread as far
// ahead of its warp. So a missing barrier gives a wrong result in one of the two orders.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

namespace tessar::emulator {

/// The order in which emulated blocks, warps and lanes run.
enum class Order : std::uint8_t { ascending, descending };

/// A buffer that is initialized to NaNs, between guard bytes that detect out-of-bounds writes.
class GuardedBytes {
 public:
  explicit GuardedBytes(std::size_t bytes);
  [[nodiscard]] std::byte* data();
  [[nodiscard]] bool has_intact_guards() const;

 private:
  std::vector<std::byte> bytes_;
};

/// Runs `kernel` once per thread of `blocks` emulated blocks of `threads` threads each. Throws if
/// threads wait at different barriers, or write outside their shared memory.
void launch_blocks(int blocks, int threads, std::size_t shared_bytes, Order order,
                   const std::function<void()>& kernel);

}  // namespace tessar::emulator
