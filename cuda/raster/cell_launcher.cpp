#include "cuda/raster/cell_launcher.hpp"

#include <cstring>
#include <vector>

#include "cuda/raster/plan_launcher.hpp"

namespace tessar::cuda {
namespace {

/// Returns the bytes that `plane` occupies for `window` in a buffer of several planes.
Index count_staged_bytes(const Plane& plane, const Window& window) {
  return plane.format.get_cell_bytes() *
         pad_cell_count(plane.geometry.get_region(window).shape.count_cells());
}

/// The copies in GPU memory of a plan's input planes, or of its output planes.
class StagedPlanes {
 public:
  StagedPlanes(Runtime& runtime, Stream& stream, std::span<const Plane> planes, Shape max_shape)
      : planes_(planes) {
    Index bytes = 2 * buffer_padding_bytes;
    for (const Plane& plane : planes) bytes += count_staged_bytes(plane, {0, 0, max_shape});
    memory_ = DeviceArray<std::byte>(runtime, stream, bytes);
    memory_.fill_zero();  // Kernels load, and copies transfer, some of the padding.
  }

  /// Lays out the planes for `window`, in the same way as a buffer on the host.
  void set_window(const Window& window) {
    views_.clear();
    blocks_.clear();
    std::byte* cells = memory_.data() + buffer_padding_bytes;
    for (const Plane& plane : planes_) {
      const Window region = plane.geometry.get_region(window);
      views_.push_back(make_region_view(cells, region, plane.format.get_cell_bytes()));
      blocks_.emplace_back(cells, region.shape.count_cells() * plane.format.get_cell_bytes());
      cells += count_staged_bytes(plane, window);
    }
  }

  [[nodiscard]] std::span<const cell::View> get_views() const { return views_; }

  /// Queues copies from the `host` planes if they are const, or else to them. Consecutive planes
  /// that have the same layout on both sides take one copy.
  template <class Byte>
  void copy_planes(Stream& stream, std::span<const BasicPlaneView<Byte>> host) const {
    for (std::size_t first = 0, last = 0; first < host.size(); first = ++last) {
      while (last + 1 < host.size() && host[last + 1].cells - host[last].cells ==
                                           blocks_[last + 1].data() - blocks_[last].data()) {
        ++last;
      }
      const std::size_t bytes = blocks_[last].data() - blocks_[first].data() + blocks_[last].size();
      if constexpr (std::is_const_v<Byte>) {
        stream.copy_bytes(blocks_[first].data(), host[first].cells, bytes);
      } else {
        stream.copy_bytes(host[first].cells, blocks_[first].data(), bytes);
      }
    }
  }

 private:
  std::span<const Plane> planes_;
  DeviceArray<std::byte> memory_;
  std::vector<cell::View> views_;
  std::vector<std::span<std::byte>> blocks_;  ///< The cells of each plane, without the padding.
};

/// Evaluates windows of a compiled plan with its own stream and device buffers.
class GpuCellWorker final : public CellWorker {
 public:
  GpuCellWorker(Runtime& runtime, const PlanLauncher& launcher, Shape max_shape)
      : launcher_(launcher),
        host_counts_(runtime.allocate_pinned(sizeof(ExceptionCounts))),
        stream_(runtime.open_stream()),
        inputs_(runtime, *stream_, launcher.get_plan().get_inputs(), max_shape),
        outputs_(runtime, *stream_, launcher.get_plan().get_outputs(), max_shape),
        workspace_(runtime, *stream_, launcher.count_workspace_bytes(max_shape)),
        counts_(runtime, *stream_, ExceptionCounts{}.size()) {
    if (workspace_.size() > 0) workspace_.fill_zero();  // Kernels load some of its padding.
  }

  ExceptionCounts evaluate_window(const Window& window, std::span<const ConstPlaneView> inputs,
                                  std::span<const PlaneView> outputs,
                                  Progress& /*progress*/) override {
    window_ = window;
    inputs_.set_window(window);
    outputs_.set_window(window);
    ExceptionCounts counts{};
    const bool has_counts = launcher_.has_exception_counts();
    if (has_counts) counts_.fill_zero();
    inputs_.copy_planes(*stream_, inputs);
    enqueue_kernels();
    outputs_.copy_planes(*stream_, outputs);
    if (has_counts) stream_->copy_bytes(host_counts_.get(), counts_.data(), sizeof counts);
    stream_->wait_until_idle();
    if (has_counts) std::memcpy(counts.data(), host_counts_.get(), sizeof counts);
    return counts;
  }

  double measure_kernel_seconds() override {
    return stream_->measure_seconds([&] { enqueue_kernels(); });
  }

 private:
  void enqueue_kernels() {
    launcher_.enqueue_window(*stream_, window_,
                             {inputs_.get_views(), outputs_.get_views(), nullptr, counts_.data()},
                             workspace_.data());
  }

  const PlanLauncher& launcher_;
  std::shared_ptr<std::byte> host_counts_;
  std::unique_ptr<Stream> stream_;
  StagedPlanes inputs_;
  StagedPlanes outputs_;
  DeviceArray<std::byte> workspace_;
  DeviceArray<unsigned long long> counts_;
  Window window_;
};

/// Compiles a plan's CUDA kernels, and creates the workers that launch them.
class GpuCellKernel final : public CellKernel {
 public:
  GpuCellKernel(Runtime& runtime, const Plan& plan) : runtime_(runtime), launcher_(runtime, plan) {}

  std::unique_ptr<CellWorker> make_worker(Shape max_shape) override {
    return std::make_unique<GpuCellWorker>(runtime_, launcher_, max_shape);
  }
  std::shared_ptr<std::byte> make_buffer(std::size_t bytes) override {
    return runtime_.allocate_pinned(bytes);
  }
  [[nodiscard]] bool is_on_host() const override { return false; }

 private:
  Runtime& runtime_;
  PlanLauncher launcher_;
};

}  // namespace

std::unique_ptr<CellKernel> GpuRasterKernels::compile_plan(const Plan& plan) {
  return std::make_unique<GpuCellKernel>(runtime_, plan);
}

}  // namespace tessar::cuda
