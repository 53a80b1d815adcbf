// The interface of a CPU or a GPU. One conformance suite tests all implementations.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

namespace tessar {

class ProjectionKernels;
class RasterKernels;
class ResamplingKernels;
class ResidentKernels;
class SarKernels;

/// Measured transfer rates, in bytes per second.
struct Bandwidths {
  double copy = 0;  ///< Within the device's memory. Counts the bytes read and the bytes written.
  double from_host = 0;  ///< From pinned host memory to a GPU; 0 for the CPU.
};

/// Manages arrays on a GPU as an array library does, in the order of the legacy default stream.
/// Every function throws a DeviceError if the GPU fails.
class GpuMemory {
 public:
  virtual ~GpuMemory() = default;

  /// Returns `bytes` of uninitialized GPU memory, which must not outlive the device.
  virtual std::shared_ptr<std::byte> allocate_bytes(std::size_t bytes) = 0;

  /// Copies between any two of host and GPU memory after all queued work, and waits for the copy.
  virtual void copy_bytes(void* target, const void* source, std::size_t bytes) = 0;

  /// Waits for all work on the default stream and on the device's own stream.
  virtual void wait_until_idle() = 0;
};

/// One processor that a job can run on. One thread at a time may call a device or its kernels.
class Device {
 public:
  virtual ~Device() = default;

  /// Returns "cpu" or "cuda:N", as the `device` option spells it.
  [[nodiscard]] virtual std::string get_name() const = 0;

  /// Returns the CPU's active instruction set or the GPU's model name.
  [[nodiscard]] virtual std::string get_description() const = 0;

  /// Returns the hardware's limit in float32 operations per second.
  [[nodiscard]] virtual double get_peak_flops() const = 0;

  virtual Bandwidths measure_bandwidths() = 0;

  /// Return this device's raster or radar operations, which the device owns.
  virtual RasterKernels& get_raster_kernels() = 0;
  virtual SarKernels& get_sar_kernels() = 0;

  /// Return a GPU's memory, and its operations on rasters in that memory. A CPU returns null.
  virtual GpuMemory* get_gpu_memory() { return nullptr; }
  virtual ResidentKernels* get_resident_kernels() { return nullptr; }

  /// Returns a GPU's back-projection and forward projection. A CPU returns null.
  virtual ProjectionKernels* get_gpu_projection_kernels() { return nullptr; }

  /// Returns a GPU's resampling. A CPU returns null.
  virtual ResamplingKernels* get_gpu_resampling_kernels() { return nullptr; }
};

}  // namespace tessar
