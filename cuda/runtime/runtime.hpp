// The interface between the GPU back end and CUDA's runtime and libraries. The tests' emulator
// implements it too. Every function throws a DeviceError if the GPU fails.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "core/error.hpp"
#include "core/matrix.hpp"
#include "core/plane_view.hpp"
#include "cuda/runtime/launch.hpp"
#include "kernels/omp/dense_job.hpp"

namespace tessar::cuda {

/// Throws a DeviceError that gives `reason` and suggests the CPU.
[[noreturn]] inline void throw_device_error(std::string_view reason) {
  throw DeviceError("{}; try {}", reason, option_reference("device", "cpu"));
}

/// Calls `function`, which calls Thrust or CUB. Their exceptions become a DeviceError that names
/// `action`, so that a job can fall back to the CPU.
void translate_library_errors(std::string_view action, const std::function<void()>& function);

struct DeviceProperties {
  int ordinal = 0;
  std::string name;
  int multiprocessor_count = 0;
  std::size_t shared_bytes_per_block = 0;
  std::size_t shared_bytes_per_multiprocessor = 0;
  std::size_t reserved_shared_bytes_per_block = 0;
  double peak_flops = 0;
  int compute_capability = 0;    ///< Such as 90 for 9.0.
  std::size_t memory_bytes = 0;  ///< The total size of the global memory.

  /// Returns the bytes of shared memory for each of `resident_blocks` on one multiprocessor.
  [[nodiscard]] std::size_t get_shared_budget(int resident_blocks) const {
    return std::min(shared_bytes_per_block, shared_bytes_per_multiprocessor / resident_blocks -
                                                reserved_shared_bytes_per_block);
  }
};

/// The layout of a batch of `count` FFTs. Element t of FFT i is at index i * distance + t * stride.
struct FftBatch {
  Index length = 0;
  Index stride = 1;
  Index count = 0;
  Index distance = 0;
  /// If above 1, each transform is 2-D, with this many consecutive rows of `length` cells.
  Index height = 1;

  auto operator<=>(const FftBatch&) const = default;
};

/// `forward` has a negative exponent and `inverse` a positive one.
enum class FftDirection : std::uint8_t { forward, inverse };

/// Work that `Stream::capture_graph` has recorded. It must not outlive its runtime.
class Graph {
 public:
  virtual ~Graph() = default;
};

/// A queue of GPU work that runs in order. One thread at a time may use it.
class Stream {
 public:
  virtual ~Stream() = default;

  /// Allocate and release device memory in stream order, from a pool that keeps released memory for
  /// later calls. `DeviceArray` pairs the two.
  virtual void* allocate_pooled(std::size_t bytes) = 0;
  virtual void release_pooled(void* device) noexcept = 0;

  /// Queues a copy. Host memory on either side must stay unchanged until `wait_until_idle`.
  virtual void copy_bytes(void* target, const void* source, std::size_t bytes) = 0;

  /// Queues a copy from pageable `host` memory, which may be reused on return.
  virtual void upload_pageable(void* device, const void* host, std::size_t bytes) = 0;

  virtual void fill_bytes(void* device, std::uint8_t value, std::size_t bytes) = 0;

  /// Queues a kernel from `make_kernel` or `Runtime::load_kernel`, with a copy of `arguments`.
  template <class Arguments>
  void launch(Kernel<Arguments> kernel, Grid grid,
              const std::type_identity_t<Arguments>& arguments) {
    launch_untyped(kernel.address, grid, std::as_bytes(std::span(&arguments, 1)));
  }

  /// Records the work that `enqueue` adds to this stream, with its arguments, without running it.
  /// `enqueue` must not wait or upload, and must release exactly the memory that it allocates.
  virtual std::unique_ptr<Graph> capture_graph(const std::function<void()>& enqueue) = 0;

  /// Queues all work of `graph` as one launch.
  virtual void launch_graph(const Graph& graph) = 0;

  /// Order this stream's later work after the work now queued on another library's `cudaStream_t`,
  /// or the reverse. 0 is the legacy default stream. Neither blocks the host.
  virtual void order_after_stream(std::uintptr_t external) = 0;
  virtual void order_before_stream(std::uintptr_t external) noexcept = 0;

  /// Waits for all queued work.
  virtual void wait_until_idle() = 0;

  /// Waits for the work that `enqueue` adds, and returns the seconds that the GPU spent on it.
  virtual double measure_seconds(const std::function<void()>& enqueue) = 0;

 private:
  virtual void launch_untyped(const void* kernel, Grid grid,
                              std::span<const std::byte> arguments) = 0;
};

/// While it exists, the work added to `stream` runs as if it were added to the caller's stream.
class CallerStreamScope {
 public:
  /// `caller` is a `cudaStream_t`, or 0 for the legacy default stream.
  CallerStreamScope(Stream& stream, std::uintptr_t caller) : stream_(stream), caller_(caller) {
    stream.order_after_stream(caller);
  }
  CallerStreamScope(const CallerStreamScope&) = delete;
  CallerStreamScope& operator=(const CallerStreamScope&) = delete;
  ~CallerStreamScope() { stream_.order_before_stream(caller_); }

 private:
  Stream& stream_;
  std::uintptr_t caller_;
};

/// One GPU with its main stream, which the functions below use unless they are marked thread-safe.
class Runtime {
 public:
  virtual ~Runtime() = default;

  [[nodiscard]] virtual const DeviceProperties& get_properties() const = 0;
  virtual Stream& get_stream() = 0;

  /// Queues a copy from pageable `host` memory, which may be reused on return. A copy of 32 MiB or
  /// more goes through pinned memory on all threads, and waits for the stream.
  void upload_bytes(void* device, const void* host, std::size_t bytes);

  /// Copies to pageable `host` memory after all queued work, and waits for the copy.
  void download_bytes(void* host, const void* device, std::size_t bytes);

  /// Writes the indices at which `flags`, each 0 or 1, are set. `totals` receives their inclusive
  /// prefix sum, whose last element is the number of indices; it stays on the device to avoid a
  /// wait.
  virtual void compact_indices(const int* flags, int count, int* totals, int* indices) = 0;

  /// Sorts `keys` stably, and writes the original index of each to `indices`.
  virtual void sort_descending(float* keys, int count, int* indices) = 0;

  /// Sorts `count` pairs stably, in ascending order of the low `key_bits` bits of their keys. The
  /// result is in `buffers.keys` and `buffers.values`.
  virtual void sort_pairs(SortBuffers& buffers, int count, int key_bits) = 0;

  /// Queues the matrix product that `GemmArguments` defines, on cuBLAS.
  virtual void execute_gemm(const dense::GemmArguments& arguments) = 0;

  /// Transforms complex64 `cells` in place, without scaling.
  virtual void execute_fft_batch(void* cells, const FftBatch& batch, FftDirection direction) = 0;

  /// Compiles CUDA `source`, unless it was loaded recently, and returns the address of its kernel
  /// `cells`, which it keeps loaded.
  virtual std::shared_ptr<const void> load_kernel(const std::string& source) = 0;

  /// Creates a stream in addition to the main one. Thread-safe.
  virtual std::unique_ptr<Stream> open_stream() = 0;
  /// Returns page-locked host memory, which is kept for reuse when released. Thread-safe.
  virtual std::shared_ptr<std::byte> allocate_pinned(std::size_t bytes) = 0;
};

/// Opens GPU `ordinal` through the CUDA driver.
std::unique_ptr<Runtime> open_hardware_runtime(int ordinal);

/// Returns the number of GPUs, and throws if there is none.
int count_hardware_devices();

}  // namespace tessar::cuda
