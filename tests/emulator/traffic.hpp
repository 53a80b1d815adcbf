// Counts what the emulated GPUs are asked to do, so that tests can bound the cost of a call.
#pragma once

#include <cstddef>
#include <functional>

namespace tessar::emulator {

/// The requests to all emulated GPUs over some period.
struct Traffic {
  std::size_t bytes_to_device = 0;
  std::size_t bytes_to_host = 0;
  std::size_t bytes_within_device = 0;  ///< Copied from one device array to another.
  std::size_t allocations = 0;          ///< Those that released memory could not satisfy.
  std::size_t pinnings = 0;
  std::size_t compilations = 0;
  std::size_t launches = 0;  ///< Kernels and library calls. A graph counts as one.
  std::size_t waits = 0;     ///< The times that the host blocked on a stream.
};

/// Returns the requests that any thread makes while `function` runs. Calls must not be nested.
Traffic count_traffic(const std::function<void()>& function);

/// Adds `amount` to the running count `counter`. It is thread-safe.
void record_traffic(std::size_t Traffic::* counter, std::size_t amount = 1);

}  // namespace tessar::emulator
