// The entry points of the loadable CUDA module.
#include "compute/cuda_backend.hpp"
#include "cuda/gpu_device.hpp"

extern "C" [[gnu::visibility("default")]] tessar::Device* tessar_cuda_open_device_7(int ordinal) {
  // Never destroyed, because CUDA may already have shut down when static destructors run.
  static auto& cache = *new tessar::cuda::DeviceCache(tessar::cuda::open_hardware_runtime);
  return cache.open_device(ordinal).release();
}

extern "C" [[gnu::visibility("default")]] int tessar_cuda_count_devices() {
  return tessar::cuda::count_hardware_devices();
}
