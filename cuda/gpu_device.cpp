#include "cuda/gpu_device.hpp"

#include <algorithm>
#include <utility>

#include "cuda/projection/gpu_projection.hpp"
#include "cuda/raster/cell_launcher.hpp"
#include "cuda/raster/gpu_resampling.hpp"
#include "cuda/raster/resident_job.hpp"
#include "cuda/runtime/device_array.hpp"
#include "cuda/sar/gpu_sar_kernels.hpp"

namespace tessar::cuda {

/// A runtime with the kernels that run on it, and everything that those keep between jobs.
struct GpuContext {
  explicit GpuContext(std::unique_ptr<Runtime> opened) : runtime(std::move(opened)) {}

  std::unique_ptr<Runtime> runtime;
  GpuRasterKernels raster_kernels{*runtime};
  GpuResidentKernels resident_kernels{*runtime};
  GpuResamplingKernels resampling_kernels{*runtime};
  GpuSarKernels sar_kernels{*runtime};
};

namespace {

/// Implements `GpuMemory` on the main stream of a runtime.
class RuntimeMemory final : public GpuMemory {
 public:
  explicit RuntimeMemory(Runtime& runtime) : runtime_(runtime) {}

  std::shared_ptr<std::byte> allocate_bytes(std::size_t bytes) override {
    const CallerStreamScope scope(runtime_.get_stream(), 0);
    return allocate_shared_bytes(runtime_, bytes);
  }

  void copy_bytes(void* target, const void* source, std::size_t bytes) override {
    runtime_.get_stream().order_after_stream(0);
    runtime_.get_stream().copy_bytes(target, source, bytes);
    runtime_.get_stream().wait_until_idle();
  }

  void wait_until_idle() override {
    runtime_.get_stream().order_after_stream(0);
    runtime_.get_stream().wait_until_idle();
  }

 private:
  Runtime& runtime_;
};

class GpuDevice final : public Device {
 public:
  explicit GpuDevice(std::shared_ptr<GpuContext> context) : context_(std::move(context)) {}

  [[nodiscard]] std::string get_name() const override {
    return fmt::format("cuda:{}", gpu_.ordinal);
  }
  [[nodiscard]] std::string get_description() const override { return gpu_.name; }
  [[nodiscard]] double get_peak_flops() const override { return gpu_.peak_flops; }
  RasterKernels& get_raster_kernels() override { return context_->raster_kernels; }
  SarKernels& get_sar_kernels() override { return context_->sar_kernels; }
  GpuMemory* get_gpu_memory() override { return &memory_; }
  ProjectionKernels* get_gpu_projection_kernels() override { return &projection_kernels_; }
  ResamplingKernels* get_gpu_resampling_kernels() override { return &context_->resampling_kernels; }
  ResidentKernels* get_resident_kernels() override { return &context_->resident_kernels; }

  Bandwidths measure_bandwidths() override {
    constexpr std::size_t bytes = 512 << 20;
    const auto host = runtime_.allocate_pinned(bytes);
    const DeviceArray<std::byte> device(runtime_, 2 * bytes);
    Stream& stream = runtime_.get_stream();
    const auto measure_rate = [&](std::byte* target, const std::byte* source) {
      return bytes / stream.measure_seconds([&] { stream.copy_bytes(target, source, bytes); });
    };
    Bandwidths best;
    for (int trial = 0; trial < 5; ++trial) {
      best.from_host = std::max(best.from_host, measure_rate(device.data(), host.get()));
      best.copy = std::max(best.copy, 2 * measure_rate(device.data() + bytes, device.data()));
    }
    return best;
  }

 private:
  std::shared_ptr<GpuContext> context_;
  Runtime& runtime_ = *context_->runtime;
  const DeviceProperties& gpu_ = runtime_.get_properties();
  RuntimeMemory memory_{runtime_};
  GpuProjectionKernels projection_kernels_{runtime_};
};

}  // namespace

std::unique_ptr<Device> make_device(std::unique_ptr<Runtime> runtime) {
  return std::make_unique<GpuDevice>(std::make_shared<GpuContext>(std::move(runtime)));
}

std::unique_ptr<Device> DeviceCache::open_device(int ordinal) {
  std::shared_ptr<GpuContext> context;
  {
    const std::scoped_lock lock(mutex_);
    if (auto& idle = idle_[ordinal]; !idle.empty()) {
      context = std::move(idle.back());
      idle.pop_back();
    }
  }
  if (!context) context = std::make_shared<GpuContext>(open_runtime_(ordinal));
  const auto make_idle = [this, ordinal, context](GpuContext* /*closed*/) {
    const std::scoped_lock lock(mutex_);
    idle_[ordinal].push_back(context);
  };
  return std::make_unique<GpuDevice>(std::shared_ptr<GpuContext>(context.get(), make_idle));
}

}  // namespace tessar::cuda
