#include "emulator/generated_kernels.hpp"

#include <cstdlib>
#include <map>
#include <mutex>
#include <ranges>

#include "core/error.hpp"
#include "core/shared_library.hpp"
#include "cuda/raster/cell_source.hpp"
#include "io/files/paths.hpp"
#include "kernels/block.hpp"

namespace tessar::emulator {
namespace {

/// The position of one thread, and the block emulator's services. `source_prologue` repeats it.
struct ThreadContext {
  unsigned block;
  unsigned thread;
  unsigned block_count;
  unsigned thread_count;
  void* shared_memory;
  void (*sync_block)();
  void (*sync_warp)();
};

/// Defines the CUDA keywords and intrinsics that generated kernels use.
constexpr const char* source_prologue = R"(
#define _GLIBCXX_BITS_SPECFUN_H  // Omits the special functions, which take most of the time to parse.
#include <math.h>
#include <string.h>
#define TESSAR_EMULATED
#define __global__
#define __device__
#define __grid_constant__
#define __shared__ static
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
struct ThreadContext {
  unsigned block, thread, block_count, thread_count;
  void* shared_memory;
  void (*sync_block)();
  void (*sync_warp)();
};
static ThreadContext emulated_thread;
struct Dimension { unsigned x; };
static Dimension blockIdx, threadIdx, gridDim, blockDim;
static void wait_at(void (*barrier)()) {
  const Dimension saved = threadIdx;
  barrier();
  threadIdx = saved;
}
static void __syncthreads() { wait_at(emulated_thread.sync_block); }
static void __syncwarp(unsigned = ~0U) { wait_at(emulated_thread.sync_warp); }
static int __syncthreads_or(int flag) {
  static int any;
  any = 0;
  __syncthreads();
  any |= flag;
  __syncthreads();
  const int result = any;
  __syncthreads();
  return result;
}
template <class T> T __shfl_sync(unsigned, T value, int lane) {
  static T lanes[1024];
  lanes[threadIdx.x] = value;
  __syncwarp();
  value = lanes[threadIdx.x / 32 * 32 + (lane & 31)];
  __syncwarp();
  return value;
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, int lanes) {
  return __shfl_sync(mask, value, threadIdx.x ^ lanes);
}
template <class T> T __shfl_up_sync(unsigned mask, T value, unsigned delta) {
  return __shfl_sync(mask, value, threadIdx.x - (threadIdx.x % 32 >= delta ? delta : 0));
}
template <class T> T __shfl_down_sync(unsigned mask, T value, unsigned delta) {
  return __shfl_sync(mask, value, threadIdx.x + (threadIdx.x % 32 + delta < 32 ? delta : 0));
}
static unsigned __ballot_sync(unsigned, int flag) {
  static bool lanes[1024];
  lanes[threadIdx.x] = flag != 0;
  __syncwarp();
  unsigned votes = 0;
  for (unsigned lane = 0; lane < 32; ++lane) votes |= (unsigned)lanes[threadIdx.x / 32 * 32 + lane] << lane;
  __syncwarp();
  return votes;
}
static int __any_sync(unsigned mask, int flag) { return __ballot_sync(mask, flag) != 0; }
static int __all_sync(unsigned mask, int flag) { return __ballot_sync(mask, flag) == ~0U; }
#define TESSAR_ATOMIC(name, result) template <class T> T name(T* target, decltype(+T()) value) { \
  const T old = *target; *target = result; return old; }
TESSAR_ATOMIC(atomicAdd, old + value)
TESSAR_ATOMIC(atomicSub, old - value)
TESSAR_ATOMIC(atomicOr, old | value)
TESSAR_ATOMIC(atomicMin, value < old ? value : old)
TESSAR_ATOMIC(atomicMax, value > old ? value : old)
template <class T> T atomicCAS(T* target, decltype(+T()) expected, decltype(+T()) value) {
  const T old = *target;
  if (old == expected) *target = value;
  return old;
}
#define __popc __builtin_popcount
#define __popcll __builtin_popcountll
#define __ffs __builtin_ffs
#define __ffsll __builtin_ffsll
static int __clz(int bits) { return bits == 0 ? 32 : __builtin_clz(bits); }
#define TESSAR_BIT_CAST(name, To, From) static To name(From a) { return __builtin_bit_cast(To, a); }
TESSAR_BIT_CAST(__float_as_uint, unsigned, float)
TESSAR_BIT_CAST(__float_as_int, int, float)
TESSAR_BIT_CAST(__uint_as_float, float, unsigned)
TESSAR_BIT_CAST(__int_as_float, float, int)
TESSAR_BIT_CAST(__double_as_longlong, long long, double)
TESSAR_BIT_CAST(__longlong_as_double, double, long long)
)";

constexpr const char* source_epilogue = R"(
extern "C" __attribute__((visibility("default")))
void run_thread(const ThreadContext* context, const void* launch) {
  emulated_thread = *context;
  blockIdx.x = context->block;
  threadIdx.x = context->thread;
  gridDim.x = context->block_count;
  blockDim.x = context->thread_count;
  cells(*(const Launch*)launch);
}
)";

/// A generated kernel that `build_for_host` compiled. Unlike other host kernels, its `run` is null.
struct GeneratedKernel : cuda::HostKernel {
  void (*run_thread)(const ThreadContext* context, const void* arguments);
  bool is_cooperative;  ///< Without barriers, its threads need no fibers.
};

/// The kernels that have been built, by their source.
struct BuiltKernels {
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<const GeneratedKernel>> kernels;
};

BuiltKernels& get_built_kernels() {
  static BuiltKernels built;
  return built;
}

}  // namespace

std::vector<std::string> list_built_sources() {
  const std::scoped_lock lock(get_built_kernels().mutex);
  return {std::from_range, std::views::keys(get_built_kernels().kernels)};
}

void run_grid(const cuda::HostKernel& kernel, cuda::Grid grid, Order order, const void* arguments) {
  if (kernel.run != nullptr) {
    return launch_blocks(grid.blocks, grid.threads, grid.shared_bytes, order,
                         [&] { kernel.run(arguments); });
  }
  const auto& generated = static_cast<const GeneratedKernel&>(kernel);  // NOLINT(*-downcast)
  const auto run_thread = [&](unsigned block_index, unsigned thread_index, void* shared_memory) {
    const ThreadContext context{block_index,
                                thread_index,
                                static_cast<unsigned>(grid.blocks),
                                static_cast<unsigned>(grid.threads),
                                shared_memory,
                                block::sync_block,
                                block::sync_warp};
    generated.run_thread(&context, arguments);
  };
  if (generated.is_cooperative || grid.shared_bytes > 0) {
    return launch_blocks(grid.blocks, grid.threads, grid.shared_bytes, order, [&] {
      run_thread(block::get_block_index(), block::get_thread_index(), block::get_shared_memory());
    });
  }
  const unsigned thread_count = grid.blocks * grid.threads;
  for (unsigned i = 0; i < thread_count; ++i) {
    const unsigned thread = order == Order::ascending ? i : thread_count - 1 - i;
    run_thread(thread / grid.threads, thread % grid.threads, nullptr);
  }
}

std::shared_ptr<const void> build_for_host(const std::string& source) {
  const std::scoped_lock lock(get_built_kernels().mutex);
  std::shared_ptr<const GeneratedKernel>& kernel = get_built_kernels().kernels[source];
  if (kernel) return kernel;
  const io::TemporaryDirectory directory;
  const std::string stem = directory.get_path() / "cells";
  io::write_bytes(stem + ".cpp", {source_prologue, source, source_epilogue});
  // The kernel takes its math functions from this process, which saves most of the time to link.
  const std::string command = fmt::format(
      "'{0}' -std=c++20 -w -ffp-contract=off -fsanitize=alignment -fsanitize-trap=alignment "
      "-fvisibility=hidden -pipe -nostdlib -shared -fPIC '{1}.cpp' -o '{1}.so'",
      TESSAR_HOST_COMPILER, stem);
  // NOLINTNEXTLINE(concurrency-mt-unsafe, bugprone-command-processor): runs the host compiler
  if (std::system(command.c_str()) != 0) throw Error("this failed: {}", command);
  constexpr int max_threads = 1024;
  const bool is_cooperative = source.starts_with(cuda::cooperative_marker);
  using RunThread = std::remove_pointer_t<decltype(GeneratedKernel::run_thread)>;
  return kernel = std::make_shared<GeneratedKernel>(
             GeneratedKernel{{nullptr, max_threads},
                             SharedLibrary(stem + ".so").get_function<RunThread>("run_thread"),
                             is_cooperative});
}

}  // namespace tessar::emulator
