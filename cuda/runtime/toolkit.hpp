// Finds and loads the libraries of the CUDA toolkit.
#pragma once

#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <mutex>

#include "core/shared_library.hpp"
#include "cuda/runtime/runtime.hpp"

namespace tessar::cuda {

/// Returns `name` if the loader finds it, or else its path in the toolkit's default directory,
/// which a wheel's search path cannot include.
inline std::string find_toolkit_library(const std::string& name) {
  return dlopen(name.c_str(), RTLD_LAZY) != nullptr ? name : "/usr/local/cuda/lib64/" + name;
}

/// Loads lib`stem`.so.`major_version`. Its failures are DeviceErrors.
inline SharedLibrary load_toolkit_library(std::string_view stem, int major_version) {
  return SharedLibrary(find_toolkit_library(fmt::format("lib{}.so.{}", stem, major_version)),
                       ErrorKind::device);
}

/// Returns a lock that excludes the capture of a graph on any other thread. A call that may
/// synchronize the entire device needs it, because that would invalidate the capture.
inline std::unique_lock<std::recursive_mutex> lock_graph_capture() {
  static std::recursive_mutex mutex;
  return std::unique_lock(mutex);
}

using FftFunction = std::function<void(void* cells, const FftBatch&, FftDirection)>;
using GemmFunction = std::function<void(const dense::GemmArguments&)>;

/// Loads cuFFT, and returns a function that queues FFTs on `stream` and caches recent plans.
FftFunction load_cufft(cudaStream_t stream);
/// Loads cuBLAS, and returns a function that queues matrix products on `stream`.
GemmFunction load_cublas(cudaStream_t stream);

}  // namespace tessar::cuda
