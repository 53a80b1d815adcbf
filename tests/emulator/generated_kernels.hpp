// Emulates NVRTC: builds a generated kernel with the host's compiler, and runs its threads.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cuda/runtime/launch.hpp"
#include "emulator/block_emulator.hpp"

namespace tessar::emulator {

/// Compiles the kernel `cells` of `source`, and returns its address. Results are kept for the life
/// of the process. A misaligned access in the kernel traps.
std::shared_ptr<const void> build_for_host(const std::string& source);

/// Returns the source of every kernel that this process has passed to `build_for_host`.
std::vector<std::string> list_built_sources();

/// Runs every thread of `grid` now. `kernel` is from `build_for_host` or `cuda::make_kernel`.
void run_grid(const cuda::HostKernel& kernel, cuda::Grid grid, Order order, const void* arguments);

}  // namespace tessar::emulator
