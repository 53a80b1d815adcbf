// The radar operations on a GPU.
#pragma once

#include "compute/sar_accelerator.hpp"
#include "cuda/runtime/device_array.hpp"
#include "cuda/sar/entries.hpp"

namespace tessar::cuda {

using ComplexArray = DeviceArray<block::Complex>;

class GpuSarKernels final : public SarKernels, public SarAccelerator {
 public:
  explicit GpuSarKernels(Runtime& runtime) : runtime_(runtime) {}

  /// Runs one thread block for each signal.
  std::vector<OmpOutcome> solve_dense_omp(const DenseProblem& problem, Progress& progress) override;
  std::vector<int> argsort_descending(std::span<const float> values) override;
  SarAccelerator* get_accelerator() override { return this; }

  std::shared_ptr<std::byte> allocate_bytes(std::size_t bytes) override;
  void upload_bytes(void* device, const void* host, std::size_t bytes) override;
  void download_bytes(void* host, const void* device, std::size_t bytes) override;
  void fill_zero(void* device, std::size_t bytes) override;
  void launch_map(Shape shape, const radar::CellOperation& operation) override;
  void launch_reduction(Shape shape, Index group_rows, const radar::Reduction& reduction,
                        void* results) override;
  void transform_lines(DeviceSamples& cells, TransformedLines lines, bool inverse) override;
  DeviceOmpResult solve_device_omp(const DeviceSamples& signals,
                                   std::span<const OmpPass> passes) override;
  std::unique_ptr<JointSolver> make_joint_solver(const JointProblem& problem) override;
  void run_in_stream_order(std::uintptr_t stream, const std::function<void()>& function) override;
  void wait_until_idle() override { runtime_.get_stream().wait_until_idle(); }

 private:
  OmpResult run_omp_passes(const ComplexMatrix& signals, std::span<const OmpPass> passes,
                           Progress& progress) override;

  Runtime& runtime_;
};

/// Returns the number of blocks of `threads` threads that fill `gpu`, but at most `task_count`.
inline int count_filling_blocks(const DeviceProperties& gpu, int threads, Index task_count) {
  constexpr int threads_per_multiprocessor = 2048;  // Of an H100.
  return static_cast<int>(
      std::min<Index>(task_count, threads_per_multiprocessor / threads * gpu.multiprocessor_count));
}

}  // namespace tessar::cuda
