// The GPU as a `Device`.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "compute/device.hpp"
#include "cuda/runtime/runtime.hpp"

namespace tessar::cuda {

/// Returns the `Device` that computes on `runtime`, which is a real GPU's or the emulator's.
std::unique_ptr<Device> make_device(std::unique_ptr<Runtime> runtime);

struct GpuContext;

/// Keeps the runtime and the kernels of each closed device, so that the next job on that GPU
/// creates no stream, plan or graph. It is thread-safe, and must outlive its devices.
class DeviceCache {
 public:
  using OpenRuntime = std::function<std::unique_ptr<Runtime>(int ordinal)>;

  explicit DeviceCache(OpenRuntime open_runtime) : open_runtime_(std::move(open_runtime)) {}

  /// Returns a device for GPU `ordinal`. Throws what `open_runtime` throws.
  std::unique_ptr<Device> open_device(int ordinal);

 private:
  OpenRuntime open_runtime_;
  std::mutex mutex_;
  std::map<int, std::vector<std::shared_ptr<GpuContext>>> idle_;  ///< By ordinal.
};

}  // namespace tessar::cuda
