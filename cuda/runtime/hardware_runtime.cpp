// Implements `Runtime` and `Stream` with the CUDA runtime.
#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "core/memory_limit.hpp"
#include "cuda/runtime/nvrtc.hpp"
#include "cuda/runtime/pinned_cache.hpp"
#include "cuda/runtime/toolkit.hpp"

namespace tessar::cuda {
namespace {

/// Throws a DeviceError, "CUDA could not `action`", unless `status` is success.
void check_cuda(cudaError_t status, std::string_view action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clears the error, which Thrust would otherwise report as its own.
  throw_device_error(fmt::format("CUDA could not {}: {}", action, cudaGetErrorString(status)));
}

/// Calls `check_cuda`, and adds the requested size `bytes` to the error message.
void check_allocation(cudaError_t status, std::string_view action, std::size_t bytes) {
  if (status == cudaSuccess) return;
  check_cuda(status, fmt::format("{} {}", action, format_bytes(static_cast<double>(bytes))));
}

template <class Handle>
using UniqueHandle = std::unique_ptr<std::remove_pointer_t<Handle>, cudaError_t (*)(Handle)>;

/// Calls `create(&handle, argument)`, and returns an owner that calls `destroy`.
template <class Handle, class Argument>
UniqueHandle<Handle> create_handle(cudaError_t (*create)(Handle*, Argument),
                                   cudaError_t (*destroy)(Handle),
                                   std::type_identity_t<Argument> argument) {
  Handle handle = nullptr;
  check_cuda(create(&handle, argument), "create a stream, an event or a memory pool");
  return {handle, destroy};
}

/// Makes GPU `ordinal` the calling thread's current device.
void select_device(int ordinal) { check_cuda(cudaSetDevice(ordinal), "open the device"); }

DeviceProperties query_properties(int ordinal) {
  const int count = count_hardware_devices();
  if (ordinal >= count) throw DeviceError("no CUDA device {}: this machine has {}", ordinal, count);
  select_device(ordinal);
  cudaDeviceProp gpu{};
  int kilohertz = 0;
  check_cuda(cudaGetDeviceProperties(&gpu, ordinal), "query the device");
  check_cuda(cudaDeviceGetAttribute(&kilohertz, cudaDevAttrClockRate, ordinal), "query the device");
  const int capability = gpu.major * 10 + gpu.minor;
  const int float32_units = capability <= 80 ? 64 : 128;
  return {ordinal,
          std::data(gpu.name),
          gpu.multiProcessorCount,
          gpu.sharedMemPerBlockOptin,
          gpu.sharedMemPerMultiprocessor,
          gpu.reservedSharedMemPerBlock,
          2e3 * kilohertz * float32_units * gpu.multiProcessorCount,
          capability,
          gpu.totalGlobalMem};
}

/// Creates a pool that keeps released memory, so that later calls allocate in microseconds. It
/// keeps at most an eighth of the GPU's memory, which leaves the rest to the caller's array
/// library.
UniqueHandle<cudaMemPool_t> create_pool(const DeviceProperties& gpu) {
  int has_pools = 0;
  check_cuda(cudaDeviceGetAttribute(&has_pools, cudaDevAttrMemoryPoolsSupported, gpu.ordinal),
             "query the device");
  if (has_pools == 0) throw_device_error(fmt::format("{} does not support memory pools", gpu.name));
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, gpu.ordinal};
  auto pool = create_handle(cudaMemPoolCreate, cudaMemPoolDestroy, &properties);
  std::uint64_t threshold = gpu.memory_bytes / 8;
  check_cuda(cudaMemPoolSetAttribute(pool.get(), cudaMemPoolAttrReleaseThreshold, &threshold),
             "configure a memory pool");
  return pool;
}

/// Compiles `source` for a compute `capability`, and loads its kernel `cells`.
std::shared_ptr<const void> compile_and_load(const std::string& source, int capability) {
  // CUDA may read `cubin` at any time until the library is unloaded.
  struct LoadedLibrary {
    std::string cubin;
    UniqueHandle<cudaLibrary_t> library{nullptr, cudaLibraryUnload};
  };
  const auto loaded = std::make_shared<LoadedLibrary>();
  loaded->cubin = get_cached_cubin(source, capability);
  cudaLibrary_t library = nullptr;
  check_cuda(
      cudaLibraryLoadData(&library, loaded->cubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0),
      "load the expression");
  loaded->library.reset(library);
  cudaKernel_t kernel = nullptr;
  check_cuda(cudaLibraryGetKernel(&kernel, library, "cells"), "load the expression");
  return {loaded, kernel};
}

/// What all runtimes of one GPU share for the life of the process. It is thread-safe.
class SharedGpu {
 public:
  explicit SharedGpu(int ordinal)
      : properties(query_properties(ordinal)), pool(create_pool(properties)) {}

  /// Returns the kernel of `source`, and keeps it loaded for later jobs.
  std::shared_ptr<const void> load_kernel(const std::string& source) {
    constexpr std::size_t max_kernel_count = 256;
    const std::scoped_lock lock(mutex_);
    if (const auto found = kernels_.find(source); found != kernels_.end()) return found->second;
    if (kernels_.size() >= max_kernel_count) {
      // A job that no longer exists may still have queued kernels.
      const auto capture_lock = lock_graph_capture();
      check_cuda(cudaDeviceSynchronize(), "finish its work");
      std::erase_if(kernels_, [](const auto& entry) { return entry.second.use_count() == 1; });
    }
    return kernels_.emplace(source, compile_and_load(source, properties.compute_capability))
        .first->second;
  }

  DeviceProperties properties;
  UniqueHandle<cudaMemPool_t> pool;
  PinnedCache pinned_cache;

 private:
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const void>> kernels_;
};

/// Returns the shared state of GPU `ordinal`, and makes it the calling thread's current device.
SharedGpu& open_shared_gpu(int ordinal) {
  static std::mutex mutex;
  // Never destroyed, because CUDA may already have shut down when static destructors run.
  static auto& gpus = *new std::map<int, SharedGpu>;
  const std::scoped_lock lock(mutex);
  SharedGpu& gpu = gpus.try_emplace(ordinal, ordinal).first->second;
  select_device(ordinal);
  return gpu;
}

/// Converts another library's stream handle, in which 0 means the legacy default stream.
cudaStream_t to_stream_handle(std::uintptr_t stream) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return stream == 0 ? cudaStreamLegacy : reinterpret_cast<cudaStream_t>(stream);
}

/// An instantiated CUDA graph.
struct HardwareGraph final : Graph {
  UniqueHandle<cudaGraphExec_t> executable{nullptr, cudaGraphExecDestroy};
};

/// A `Stream` that owns a CUDA stream on a real GPU.
class HardwareStream final : public Stream {
 public:
  /// `gpu` must be the calling thread's current device.
  explicit HardwareStream(const SharedGpu& gpu) : gpu_(gpu.properties), pool_(gpu.pool.get()) {}
  HardwareStream(const HardwareStream&) = delete;
  HardwareStream& operator=(const HardwareStream&) = delete;

  // Waits for queued work: after a failure, copies may still use host memory about to be freed.
  ~HardwareStream() override { cudaStreamSynchronize(get_handle()); }

  [[nodiscard]] cudaStream_t get_handle() const { return handle_.get(); }

  /// Selects the GPU and returns the handle. Each thread that uses a stream has to select its GPU.
  cudaStream_t activate_device() const {  // NOLINT(modernize-use-nodiscard)
    select_device(gpu_.ordinal);
    return get_handle();
  }

  void* allocate_pooled(std::size_t bytes) override {
    void* device = nullptr;
    check_allocation(cudaMallocFromPoolAsync(&device, bytes, pool_, activate_device()), "allocate",
                     bytes);
    return device;
  }

  void release_pooled(void* device) noexcept override { cudaFreeAsync(device, get_handle()); }

  void copy_bytes(void* target, const void* source, std::size_t bytes) override {
    check_cuda(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, activate_device()),
               "copy data");
  }

  // `host` is reusable on return, since CUDA stages pageable memory before the copy call returns.
  void upload_pageable(void* device, const void* host, std::size_t bytes) override {
    copy_bytes(device, host, bytes);
  }

  void fill_bytes(void* device, std::uint8_t value, std::size_t bytes) override {
    if (bytes == 0) return;
    check_cuda(cudaMemsetAsync(device, value, bytes, activate_device()), "fill memory");
  }

  std::unique_ptr<Graph> capture_graph(const std::function<void()>& enqueue) override {
    const auto lock = lock_graph_capture();
    // The relaxed mode lets other threads of the process, such as PyTorch's, go on allocating.
    check_cuda(cudaStreamBeginCapture(activate_device(), cudaStreamCaptureModeRelaxed),
               "capture a graph");
    std::exception_ptr failure;
    try {
      enqueue();
    } catch (...) {
      failure = std::current_exception();
    }
    cudaGraph_t captured = nullptr;
    const cudaError_t status = cudaStreamEndCapture(get_handle(), &captured);
    const UniqueHandle<cudaGraph_t> owner(captured, cudaGraphDestroy);
    if (failure) {
      cudaGetLastError();
      std::rethrow_exception(failure);
    }
    check_cuda(status, "capture a graph");
    auto graph = std::make_unique<HardwareGraph>();
    cudaGraphExec_t executable = nullptr;
    check_cuda(cudaGraphInstantiateWithFlags(&executable, captured, 0), "instantiate a graph");
    graph->executable.reset(executable);
    return graph;
  }

  void launch_graph(const Graph& graph) override {
    check_cuda(cudaGraphLaunch(dynamic_cast<const HardwareGraph&>(graph).executable.get(),
                               activate_device()),
               "launch a graph");
  }

  // A wait refers to the event's record at the time of the call, so one event serves every call.
  void order_after_stream(std::uintptr_t external) override {
    activate_device();
    check_cuda(cudaEventRecord(event_.get(), to_stream_handle(external)),
               "follow the caller's stream");
    check_cuda(cudaStreamWaitEvent(get_handle(), event_.get(), 0), "follow the caller's stream");
  }

  void order_before_stream(std::uintptr_t external) noexcept override {
    if (cudaEventRecord(event_.get(), get_handle()) != cudaSuccess ||
        cudaStreamWaitEvent(to_stream_handle(external), event_.get(), 0) != cudaSuccess) {
      cudaStreamSynchronize(get_handle());  // Gives the same order, and cannot be skipped.
    }
  }

  void wait_until_idle() override {
    check_cuda(cudaStreamSynchronize(activate_device()), "finish its work");
  }

  double measure_seconds(const std::function<void()>& enqueue) override {
    activate_device();
    const auto start = create_handle(cudaEventCreateWithFlags, cudaEventDestroy, cudaEventDefault);
    const auto stop = create_handle(cudaEventCreateWithFlags, cudaEventDestroy, cudaEventDefault);
    check_cuda(cudaEventRecord(start.get(), get_handle()), "record an event");
    enqueue();
    check_cuda(cudaEventRecord(stop.get(), get_handle()), "record an event");
    wait_until_idle();
    float milliseconds = 0;
    check_cuda(cudaEventElapsedTime(&milliseconds, start.get(), stop.get()), "time its work");
    return milliseconds / 1e3;
  }

 private:
  void launch_untyped(const void* kernel, Grid grid,
                      std::span<const std::byte> arguments) override {
    activate_device();
    // Every kernel may use 48 KiB, and none with dynamic shared memory has 32 KiB of static.
    constexpr std::size_t always_available_bytes = 16 << 10;
    if (grid.shared_bytes > always_available_bytes) {
      reserve_shared_memory(kernel, grid.shared_bytes);
    }
    void* parameter = const_cast<std::byte*>(arguments.data());  // NOLINT(*-const-cast): only read
    check_cuda(cudaLaunchKernel(kernel, dim3(grid.blocks), dim3(grid.threads), &parameter,
                                grid.shared_bytes, get_handle()),
               "launch a kernel");
  }

  /// Raises the kernel's limit on dynamic shared memory to the maximum, if it is below `bytes`.
  void reserve_shared_memory(const void* kernel, std::size_t bytes) const {
    cudaFuncAttributes attributes{};
    check_cuda(cudaFuncGetAttributes(&attributes, kernel), "load a kernel");
    if (std::cmp_less_equal(bytes, attributes.maxDynamicSharedSizeBytes)) return;
    check_cuda(cudaFuncSetAttribute(
                   kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                   static_cast<int>(gpu_.shared_bytes_per_block - attributes.sharedSizeBytes)),
               "reserve a kernel's shared memory");
  }

  const DeviceProperties& gpu_;
  cudaMemPool_t pool_;
  UniqueHandle<cudaStream_t> handle_ =
      create_handle(cudaStreamCreateWithFlags, cudaStreamDestroy, cudaStreamNonBlocking);
  UniqueHandle<cudaEvent_t> event_ =
      create_handle(cudaEventCreateWithFlags, cudaEventDestroy, cudaEventDisableTiming);
};

/// The `Runtime` of a real GPU, as opposed to the tests' emulator.
class HardwareRuntime final : public Runtime {
 public:
  explicit HardwareRuntime(int ordinal) : gpu_(open_shared_gpu(ordinal)), stream_(gpu_) {}

  [[nodiscard]] const DeviceProperties& get_properties() const override { return gpu_.properties; }
  Stream& get_stream() override { return stream_; }

  void compact_indices(const int* flags, int count, int* totals, int* indices) override {
    translate_library_errors("compact indices", [&] {
      cuda::compact_indices(make_thrust_context(), flags, count, totals, indices);
    });
  }

  void sort_descending(float* keys, int count, int* indices) override {
    translate_library_errors(
        "sort", [&] { cuda::sort_descending(make_thrust_context(), keys, count, indices); });
  }

  void sort_pairs(SortBuffers& buffers, int count, int key_bits) override {
    translate_library_errors(
        "sort", [&] { cuda::sort_pairs(make_thrust_context(), buffers, count, key_bits); });
  }

  void execute_gemm(const dense::GemmArguments& arguments) override {
    stream_.activate_device();
    if (!cublas_) cublas_ = load_cublas(stream_.get_handle());
    cublas_(arguments);
  }

  void execute_fft_batch(void* cells, const FftBatch& batch, FftDirection direction) override {
    if (batch.length * batch.height == 1) return;
    stream_.activate_device();
    if (!cufft_) cufft_ = load_cufft(stream_.get_handle());
    cufft_(cells, batch, direction);
  }

  std::shared_ptr<const void> load_kernel(const std::string& source) override {
    stream_.activate_device();
    return gpu_.load_kernel(source);
  }

  std::unique_ptr<Stream> open_stream() override {
    stream_.activate_device();
    return std::make_unique<HardwareStream>(gpu_);
  }

  std::shared_ptr<std::byte> allocate_pinned(std::size_t bytes) override {
    return gpu_.pinned_cache.acquire_block(bytes, [&](std::size_t size) -> PinnedCache::Block {
      stream_.activate_device();
      void* host = nullptr;
      check_allocation(cudaMallocHost(&host, std::max<std::size_t>(size, 1)), "pin", size);
      return {static_cast<std::byte*>(host), [](std::byte* memory) {
                const auto lock = lock_graph_capture();
                cudaFreeHost(memory);
              }};
    });
  }

 private:
  ThrustContext make_thrust_context() {
    return {
        stream_.activate_device(), this,
        [](Runtime* self, std::size_t bytes) { return self->get_stream().allocate_pooled(bytes); },
        [](Runtime* self, void* memory) { self->get_stream().release_pooled(memory); }};
  }

  SharedGpu& gpu_;
  HardwareStream stream_;
  FftFunction cufft_;
  GemmFunction cublas_;
};

}  // namespace

int count_hardware_devices() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) {
    throw DeviceError("no CUDA device: there is no NVIDIA driver for CUDA {}",
                      CUDART_VERSION / 1000);
  }
  if (status != cudaSuccess) throw DeviceError("no CUDA device: {}", cudaGetErrorString(status));
  return count;
}

std::unique_ptr<Runtime> open_hardware_runtime(int ordinal) {
  return std::make_unique<HardwareRuntime>(ordinal);
}

}  // namespace tessar::cuda
