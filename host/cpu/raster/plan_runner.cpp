// The CPU's cell kernel, its workers and its cost model.
#include "cpu/raster/plan_runner.hpp"

#include <algorithm>
#include <cfenv>
#include <cmath>
#include <optional>

#include "cpu/cpu_backend.hpp"
#include "cpu/raster/cell_interpreter.hpp"
#include "cpu/raster/filters.hpp"
#include "cpu/raster/fused_ops.hpp"
#include "cpu/raster/peephole_optimizer.hpp"
#include "cpu/raster/series_loops.hpp"

namespace tessar::cpu {
namespace {

/// One plan stage's bytecode or FFT convolver. Other filters and series need neither.
struct CompiledStage {
  std::optional<BytecodeProgram> bytecode;
  std::unique_ptr<BlockConvolver> convolver;
  std::unique_ptr<LineConvolver> line_convolver;
};

/// A plan compiled for the CPU, which all its workers share.
struct CpuCellKernel final : CellKernel {
  Plan plan;
  std::vector<CompiledStage> stages;

  /// The bytecode that counts float32 overflows. It runs only for windows that raised the CPU's
  /// overflow flag, since checking every op would double the work.
  std::optional<BytecodeProgram> overflow;

  explicit CpuCellKernel(Plan source_plan) : plan(std::move(source_plan)) {
    for (const PlanStage& stage : plan.stages) {
      CompiledStage& compiled = stages.emplace_back();
      if (stage.filter && stage.filter->get_fft_size() > 0) {
        compiled.convolver = std::make_unique<BlockConvolver>(*stage.filter);
      }
      if (stage.filter && stage.filter->get_partition_length() > 0) {
        compiled.line_convolver = std::make_unique<LineConvolver>(*stage.filter);
      }
      if (!stage.is_program()) continue;
      Program main = stage.program;
      Program check{main.instructions, main.inputs};
      auto& flags = check.exception_flags.get(CellException::float32_overflow);
      flags.swap(main.exception_flags.get(CellException::float32_overflow));
      if (!flags.empty()) {
        overflow.emplace(schedule_instructions(std::move(check)));
        main = schedule_instructions(std::move(main));
      }
      compiled.bytecode.emplace(fuse_ops(apply_peephole_rules(std::move(main))));
    }
  }

  std::unique_ptr<CellWorker> make_worker(Shape max_shape) override;

  std::shared_ptr<std::byte> make_buffer(std::size_t bytes) override {
    const auto buffer = std::make_shared<AlignedBuffer>(bytes);
    return {buffer, buffer->get_pointer<std::byte>()};
  }

  [[nodiscard]] bool is_on_host() const override { return true; }
};

/// Evaluates windows of a compiled plan on one thread, with its own intermediate planes.
class CpuCellWorker final : public CellWorker {
 public:
  CpuCellWorker(const CpuCellKernel& compiled, Shape max_shape)
      : compiled_(compiled), plan_(compiled.plan), planes_(plan_.planes.size()) {
    std::vector<Index> starts{0};
    for (std::size_t i = plan_.input_count; i < planes_.size() - plan_.output_count; ++i) {
      const Plane& plane = plan_.planes[i];
      const Index cells = plane.geometry.get_region({0, 0, max_shape}).shape.count_cells();
      starts.push_back(starts.back() + plane.format.get_cell_bytes() * pad_cell_count(cells));
    }
    memory_ = AlignedBuffer(starts.back());
    for (std::size_t i = 0; i + 1 < starts.size(); ++i) {
      planes_[plan_.input_count + i] = memory_.get_pointer<std::byte>() + starts[i];
    }
    for (const CompiledStage& stage : compiled.stages) {
      interpreters_.push_back(stage.bytecode ? std::make_unique<Interpreter>(*stage.bytecode)
                                             : nullptr);
    }
  }

  ExceptionCounts evaluate_window(const Window& window, std::span<const ConstPlaneView> inputs,
                                  std::span<const PlaneView> outputs, Progress& progress) override {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      planes_[i] = const_cast<std::byte*>(inputs[i].cells);  // NOLINT(*-const-cast): only read
    }
    std::ranges::transform(outputs, planes_.end() - std::ssize(outputs), &PlaneView::cells);
    ExceptionCounts counts{};
    CancellationPoller poller(progress);
    std::feclearexcept(FE_OVERFLOW);
    for (std::size_t i = 0; i < plan_.stages.size(); ++i) {
      const PlanStage& stage = plan_.stages[i];
      if (stage.filter) run_filter(stage, *stage.filter, compiled_.stages[i], window, poller);
      if (stage.series) run_series_stage(stage, *stage.series, window, poller);
      if (stage.is_program()) run_program(*interpreters_[i], stage, window, counts, poller);
      for (const int plane : stage.outputs) {
        plan_.planes[plane].clear_overhang(window, planes_[plane]);
      }
    }
    if (compiled_.overflow && (plan_.has_folded_overflow || std::fetestexcept(FE_OVERFLOW) != 0)) {
      if (!overflow_) overflow_.emplace(*compiled_.overflow);
      run_program(*overflow_, plan_.stages.back(), window, counts, poller);
    }
    return counts;
  }

 private:
  /// Returns the rows of `view` that `stage` accesses for `window`, from its row `first_row` on.
  [[nodiscard]] PlaneRows get_plane_rows(const ShiftedPlane& view, const PlanStage& stage,
                                         const Window& window, Index first_row = 0) const {
    const Plane& plane = plan_.planes[view.plane];
    const Index pitch = plane.geometry.get_region(window).shape.columns;
    const Index start = plan_.compute_start_index(view, stage, window) + first_row * pitch;
    return {planes_[view.plane] + start * plane.format.get_cell_bytes(), pitch};
  }

  /// Sets `rows_` to the inputs and then the outputs of `stage`, from its row `first_row` on.
  void locate_stage_rows(const PlanStage& stage, const Window& window, Index first_row) {
    rows_.clear();
    for (const ShiftedPlane& view : stage.inputs) {
      rows_.push_back(get_plane_rows(view, stage, window, first_row));
    }
    for (const int plane : stage.outputs) {
      rows_.push_back(get_plane_rows({plane}, stage, window, first_row));
    }
  }

  void run_series_stage(const PlanStage& stage, const SeriesOperation& operation,
                        const Window& window, CancellationPoller& poller) {
    locate_stage_rows(stage, window, 0);
    run_series(operation, plan_.get_geometry(stage).get_region(window).shape,
               std::span(rows_).first(stage.inputs.size()),
               std::span(rows_).last(stage.outputs.size()), poller);
  }

  /// Runs a program in bands of rows that are short enough to poll between them.
  void run_program(Interpreter& interpreter, const PlanStage& stage, const Window& window,
                   ExceptionCounts& counts, CancellationPoller& poller) {
    const auto [top, left, shape] = plan_.get_geometry(stage).get_region(window);
    const Index row_work = 1 + shape.columns * std::ssize(stage.program.instructions);
    const Index band_rows = ceil_div(8 * CancellationPoller::poll_interval, row_work);
    for (Index first = 0; first < shape.rows; first += band_rows) {
      locate_stage_rows(stage, window, first);
      const Index row_count = std::min(band_rows, shape.rows - first);
      interpreter.run_window({top + first, left, {row_count, shape.columns}}, rows_, counts);
      poller.add_work(row_count * row_work);
    }
  }

  void run_filter(const PlanStage& stage, const Filter& filter, const CompiledStage& compiled,
                  const Window& window, CancellationPoller& poller) {
    const Window region = plan_.get_geometry(stage).get_region(window);
    const PlaneRows input = get_plane_rows(stage.inputs[0], stage, window);
    const FilterTile tile{
        region, input.cells, input.pitch, planes_[stage.outputs[0]], region.shape.columns, &poller};
    if (compiled.convolver) return compiled.convolver->convolve_tile(tile, workspace_);
    if (compiled.line_convolver) return compiled.line_convolver->convolve_tile(tile);
    const FilterDescriptor& descriptor = filter.get_descriptor();
    if (descriptor.algorithm == FilterAlgorithm::distance) {
      return apply_distance_filter(filter, tile);
    }
    // Summing a small non-rectangular window is faster cell by cell than run by run.
    if (descriptor.algorithm == FilterAlgorithm::convolution ||
        (filter.is_reduction() && descriptor.is_linear && filter.window.count_cells() <= 81 &&
         !filter.window.is_box())) {
      return convolve_directly(filter, tile, workspace_);
    }
    if (descriptor.algorithm == FilterAlgorithm::order_statistic &&
        filter.get_median_network_size() == 0) {
      return compute_order_statistics(filter, tile);
    }
    apply_row_filter(filter, tile, workspace_);
  }

  const CpuCellKernel& compiled_;
  const Plan& plan_;
  AlignedBuffer memory_;
  std::vector<std::byte*> planes_;
  std::vector<std::unique_ptr<Interpreter>> interpreters_;
  std::optional<Interpreter> overflow_;
  std::vector<PlaneRows> rows_;
  FilterWorkspace workspace_;
};

std::unique_ptr<CellWorker> CpuCellKernel::make_worker(Shape max_shape) {
  return std::make_unique<CpuCellWorker>(*this, max_shape);
}

// The costs below are per cell, measured on a Zen 5 core.

double estimate_nanoseconds(const Program& program) {
  double sum = 0;
  for (const Instruction& node : program.instructions) {
    const bool library = is_table_op(node.op) && get_op_descriptor(node.op).uses_math_library;
    if (node.operands[0] != no_instruction) {
      sum += get_type_size(node.operand_type) * (library ? 0.2 : 0.007);
    }
  }
  return sum;
}

double estimate_nanoseconds(const Filter& filter) {
  const auto runs = static_cast<double>(filter.window.runs.size());
  switch (filter.get_descriptor().algorithm) {
    case FilterAlgorithm::multilook:
      return 0.2 * static_cast<double>(filter.looks.count_cells());
    case FilterAlgorithm::convolution:
      return std::min(20.0, 0.5 + 0.04 * static_cast<double>(filter.weights.size() +
                                                             filter.column_weights.size()));
    case FilterAlgorithm::distance:
      return 4;
    case FilterAlgorithm::order_statistic:
      return filter.get_median_network_size() > 0 ? 0.05 * runs * runs : 15 + 1.5 * runs;
    default:
      return filter.window.is_box() ? 0.7 : 0.1 * runs;
  }
}

double estimate_nanoseconds(const PlanStage& stage) {
  if (stage.series) return 0.03 * stage.series->estimate_operations(stage.inputs.size());
  return stage.filter
             ? stage.filter->get_descriptor().cpu_cost * estimate_nanoseconds(*stage.filter)
             : estimate_nanoseconds(stage.program);
}

}  // namespace

std::unique_ptr<CellKernel> make_cell_kernel(const Plan& plan) {
  return std::make_unique<CpuCellKernel>(plan);
}

double estimate_seconds_per_cell(const Plan& plan) {
  double sum = 0;
  for (const PlanStage& stage : plan.stages) {
    sum += static_cast<double>(plan.get_geometry(stage).scale.count_cells()) *
           estimate_nanoseconds(stage);
  }
  return sum * 1e-9;
}

}  // namespace tessar::cpu
