// Runs the joint solver on a GPU, with all folds in each launch and one graph for a step.
#include <algorithm>
#include <cstddef>
#include <limits>
#include <ranges>
#include <utility>

#include "compute/joint_solver.hpp"
#include "cuda/sar/gpu_sar_kernels.hpp"

namespace tessar::cuda {
namespace {

using block::JointKernel;
using block::JointSchedule;

/// The joint solver whose arrays stay in GPU memory between steps.
class DeviceJoint final : public JointSolver {
 public:
  DeviceJoint(Runtime& runtime, SarAccelerator& gpu, const JointProblem& problem)
      : runtime_(runtime),
        gpu_(gpu),
        grid_(problem.grid),
        validation_shape_(problem.get_validation_shape()),
        phase_corrections_(
            runtime, problem.refocus ? fold_count_ * problem.folds[0].known.get_row_count() : 0),
        arguments_(make_arguments(problem)) {
    previous_.fill_zero();
    shrunk_.fill_zero();
  }

  void run_steps(std::span<const JointStep> steps, Progress& progress) override {
    JointSchedule schedule;
    for (const auto chunk : std::views::chunk(steps, std::ssize(schedule.steps))) {
      for (std::size_t i = 0; i < chunk.size(); ++i) {
        schedule.steps.at(i) = {chunk[i].shrinkage, std::exchange(momentum_, chunk[i].momentum)};
      }
      runtime_.upload_bytes(
          schedule_.data(), &schedule,
          offsetof(JointSchedule, steps) + chunk.size() * sizeof(JointSchedule::Step));
      for (std::size_t i = 0; i < chunk.size(); ++i) launch_step();
      progress.report_progress(0);
    }
  }

  // Each step reads the known samples in place.
  void reload_known_samples() override {}

  DeviceSamples get_validation_samples() override {
    return read_output(JointKernel::sample, validation_shape_);
  }

  DeviceSamples get_estimate(Shape corner) override {
    return read_output(JointKernel::read, corner);
  }

  DeviceSamples get_phase_corrections() override {
    DeviceSamples factors(&gpu_, {1, arguments_.bursts});
    map_cells(
        &gpu_, factors.get_shape(),
        radar::GatherCells{
            factors.get_mutable_view(), phase_corrections_.data(), {1, 0}, {arguments_.bursts, 1}});
    return factors;
  }

 private:
  [[nodiscard]] block::JointArguments make_arguments(const JointProblem& problem) const {
    const auto narrow = [](auto size) { return static_cast<unsigned>(size); };
    const Index length =
        grid_.get_segment_rows() * (grid_.range_compressed ? 1 : grid_.shape.columns);
    block::JointArguments arguments{
        .bursts = narrow(problem.folds[0].known.get_row_count()),
        .frequencies = narrow(problem.folds[0].known.get_column_count()),
        .rows = narrow(grid_.shape.rows),
        .columns = narrow(grid_.shape.columns),
        .segments = narrow(grid_.segments),
        .segment_rows = narrow(grid_.get_segment_rows()),
        .fold_count = narrow(fold_count_),
        .inverse_length = 1 / static_cast<float>(length),
        .schedule = schedule_.data(),
        .phase_corrections = phase_corrections_.data(),
        .previous = previous_.data(),
        .scenes = scenes_.data(),
        .shrunk = shrunk_.data()};
    for (std::size_t i = 0; const auto& [known, indices] : problem.folds) {
      arguments.folds.at(i++) = {known.get_view().data, indices.get_view().data,
                                 narrow(indices.get_column_count())};
    }
    return arguments;
  }

  /// Queues the schedule's next step. The first step creates cuFFT's plans, which a graph needs.
  void launch_step() {
    if (graph_) return runtime_.get_stream().launch_graph(*graph_);
    enqueue_step();
    graph_ = runtime_.get_stream().capture_graph([&] { enqueue_step(); });
  }

  void enqueue_step() {
    if (phase_corrections_.size() > 0) {
      launch_kernel(JointKernel::refocus, fold_count_ * arguments_.bursts * block::warp_size,
                    arguments_);
    }
    launch_kernel(JointKernel::split, fold_count_ * grid_.shape.count_cells(), arguments_);
    transform_scenes(scenes_, FftDirection::inverse);
    launch_kernel(JointKernel::shrink,
                  fold_count_ * grid_.count_scene_cells() / block::shrink_row_count, arguments_);
    transform_scenes(shrunk_, FftDirection::forward);
  }

  /// Returns the matrix of `shape` that `kernel` writes.
  DeviceSamples read_output(JointKernel kernel, Shape shape) {
    DeviceSamples output(&gpu_, shape);
    block::JointArguments arguments = arguments_;
    arguments.output = output.get_mutable_view().data;
    arguments.output_rows = static_cast<unsigned>(shape.rows);
    arguments.output_columns = static_cast<unsigned>(shape.columns);
    launch_kernel(kernel, shape.count_cells(), arguments);
    return output;
  }

  void launch_kernel(JointKernel kernel, Index threads, const block::JointArguments& arguments) {
    const int blocks = count_filling_blocks(runtime_.get_properties(), block::joint_threads,
                                            threads / block::joint_threads + 1);
    runtime_.get_stream().launch(get_joint_kernel(kernel), {blocks, block::joint_threads},
                                 arguments);
  }

  /// Transforms each segment in place: in 2-D, or along azimuth only if range-compressed.
  void transform_scenes(const ComplexArray& cells, FftDirection direction) {
    const Index rows = grid_.get_segment_rows();
    const Index columns = grid_.shape.columns;
    const Index scene_count = fold_count_ * grid_.segments;
    if (!grid_.range_compressed && columns > 1) {
      return runtime_.execute_fft_batch(cells.data(),
                                        {columns, 1, scene_count, rows * columns, rows}, direction);
    }
    for (Index scene = 0; scene < scene_count; ++scene) {
      runtime_.execute_fft_batch(cells.data() + scene * rows * columns, {rows, columns, columns, 1},
                                 direction);
    }
  }

  Runtime& runtime_;
  SarAccelerator& gpu_;
  JointGrid grid_;
  Shape validation_shape_;
  Index fold_count_ = validation_shape_.rows;
  DeviceArray<JointSchedule> schedule_{runtime_, 1};
  ComplexArray phase_corrections_;
  ComplexArray previous_ = ComplexArray(runtime_, fold_count_* grid_.shape.count_cells());
  ComplexArray scenes_ = ComplexArray(runtime_, fold_count_* grid_.count_scene_cells());
  ComplexArray shrunk_ = ComplexArray(runtime_, fold_count_* grid_.count_scene_cells());
  block::JointArguments arguments_;
  float momentum_ = 0;  ///< That of the last step, which the next one applies.
  std::unique_ptr<Graph> graph_;
};

}  // namespace

std::unique_ptr<JointSolver> GpuSarKernels::make_joint_solver(const JointProblem& problem) {
  if (std::ssize(problem.folds) * problem.grid.count_scene_cells() >
      std::numeric_limits<int>::max()) {
    throw_device_error(fmt::format("a grid of {} exceeds the GPU limit of 2^31 cells",
                                   problem.grid.shape.to_string()));
  }
  return std::make_unique<DeviceJoint>(runtime_, *this, problem);
}

}  // namespace tessar::cuda
