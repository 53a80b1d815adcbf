#include "raster/engine/shard_evaluator.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "core/stopwatch.hpp"

namespace tessar::raster {
namespace {

/// Makes a progress that of the calling thread's shard, until it is destroyed.
class ShardProgressScope {
 public:
  explicit ShardProgressScope(Progress& progress)
      : previous_(std::exchange(get_current_progress(), &progress)) {}
  ShardProgressScope(const ShardProgressScope&) = delete;
  ShardProgressScope& operator=(const ShardProgressScope&) = delete;
  ~ShardProgressScope() { get_current_progress() = previous_; }

  static Progress*& get_current_progress() {
    static Progress silent;
    thread_local Progress* current = &silent;  // NOLINT(*-non-const-global-variables)
    return current;
  }

 private:
  Progress* previous_;
};

/// Returns the cells of a plane that `window` needs, including the halo, clipped to the raster.
Window clip_region(const PlaneGeometry& geometry, const Window& window) {
  const Window region = geometry.get_region(window);
  return geometry.has_overhang(window) ? region.intersect_with({0, 0, geometry.raster_shape})
                                       : region;
}

/// Returns the part of `array` that a worker uses in place for `window`, or a null view if the
/// plane needs a buffer. The CPU needs contiguous rows, and a GPU needs host memory to be pinned.
template <class Byte>
BasicPlaneView<Byte> find_in_place_view(BasicPlaneView<Byte> array, const Plane& plane,
                                        const Window& window, const CellKernel& kernel) {
  if (array.cells == nullptr) return {};
  const auto [row, column, shape] = clip_region(plane.geometry, window);
  const Index cell_bytes = plane.format.get_cell_bytes();
  if (array.device) throw std::logic_error("only a resident job can access an array on a GPU");
  if (!kernel.is_on_host() || plane.geometry.has_overhang(window) ||
      (shape.rows > 1 && array.row_stride != shape.columns * cell_bytes)) {
    return {};
  }
  array.cells += row * array.row_stride + column * cell_bytes;
  return array;
}

/// Moves the contiguous rows of `inside` to their offsets in `region`, within the same buffer.
void scatter_rows(std::byte* cells, const Window& inside, const Window& region, Index cell_bytes) {
  for (Index row = inside == region ? -1 : inside.shape.rows - 1; row >= 0; --row) {
    const Index offset =
        (inside.row + row - region.row) * region.shape.columns + inside.column - region.column;
    std::memmove(cells + offset * cell_bytes, cells + row * inside.shape.columns * cell_bytes,
                 inside.shape.columns * cell_bytes);
  }
}

/// Reads adjacent inputs that share a source and a geometry, starting at input `first`, in one
/// call. Null `buffers` are skipped, and the others are set to null once they are filled.
void read_source(const Pass& pass, std::size_t first, std::span<std::byte*> buffers,
                 const Window& window) {
  std::vector<BandCells> bands;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i] != nullptr) bands.push_back({pass.inputs[first + i].band, buffers[i]});
  }
  if (bands.empty()) return;
  const PlaneGeometry& geometry = pass.plan.planes[first].geometry;
  const Window region = geometry.get_region(window);
  const Window inside = clip_region(geometry, window);
  Source& source = *pass.inputs[first].source;
  if (!source.read_into_region(inside, bands, region)) {
    source.read_window(inside, bands);
    for (const auto& [band, cells] : bands) {
      scatter_rows(cells, inside, region, source.bands[band].format.get_cell_bytes());
    }
  }
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (std::byte* cells = std::exchange(buffers[i], nullptr)) {
      pass.plan.planes[first + i].clear_overhang(window, cells);
    }
  }
}

/// Reads `window` of each input whose entry in `buffers` is not null. If the clip mask, whose cells
/// are at `clip_cells`, excludes the entire window, the other inputs are not read.
void read_planes(const Pass& pass, const Window& window, std::span<std::byte*> buffers,
                 const std::byte* clip_cells) {
  const std::span<const Plane> planes = pass.plan.get_inputs();
  if (const auto clip = pass.clip) {
    read_source(pass, *clip, buffers.subspan(*clip, 1), window);
    const Index cell_count = planes[*clip].geometry.get_region(window).shape.count_cells();
    if (std::memchr(clip_cells, 1, cell_count) == nullptr) return;
  }
  for (std::size_t first = 0, end = 0; first < buffers.size(); first = end) {
    while (end < buffers.size() && pass.inputs[end].source == pass.inputs[first].source &&
           planes[end].geometry == planes[first].geometry) {
      ++end;
    }
    read_source(pass, first, buffers.subspan(first, end - first), window);
  }
}

/// Returns whether every output of `plan` is an unchanged input and no exception is counted.
bool is_plain_copy(const Plan& plan) {
  const Program& program = plan.stages[0].program;
  const auto is_load = [&](const Instruction& instruction) {
    return instruction.op == Op::input && !program.inputs[instruction.bits].complex;
  };
  return plan.is_local() && std::ranges::all_of(program.instructions, is_load) &&
         std::ranges::all_of(program.exception_flags, &std::vector<InstructionId>::empty) &&
         std::ranges::count(program.outputs, no_instruction, &ProgramOutput::imaginary) ==
             std::ssize(program.outputs);
}

}  // namespace

Index count_plane_bytes(std::span<const Plane> planes, const Window& window) {
  Index bytes = 0;
  for (const auto& [format, geometry] : planes) {
    bytes +=
        format.get_cell_bytes() * pad_cell_count(geometry.get_region(window).shape.count_cells());
  }
  return bytes;
}

ShardEvaluator::ShardEvaluator(const Pass& pass, CellKernel& kernel)
    : pass_(pass),
      kernel_(kernel),
      worker_(kernel.make_worker(pass.tiling.get_max_piece_shape())),
      inputs_(pass.plan.input_count),
      outputs_(pass.plan.output_count) {}

PlaneView ShardEvaluator::allocate_plane(PlaneBuffer& buffer, std::span<const Plane> planes,
                                         std::size_t index, const Window& window) {
  if (!buffer.memory) {
    buffer.memory =
        kernel_.make_buffer(count_plane_bytes(planes, {0, 0, pass_.tiling.get_max_piece_shape()}));
  }
  std::byte* cells = buffer.memory.get() + buffer.used_bytes;
  buffer.used_bytes += count_plane_bytes(planes.subspan(index, 1), window);
  const auto& [format, geometry] = planes[index];
  return {cells, geometry.get_region(window).shape.columns * format.get_cell_bytes()};
}

void ShardEvaluator::load_inputs(const Window& window, std::string_view serialized) {
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    const PlaneView view = allocate_plane(input_buffer_, pass_.plan.get_inputs(), i, window);
    inputs_[i] = {view.cells, view.row_stride};
  }
  serialized.copy(reinterpret_cast<char*>(input_buffer_.memory.get()), input_buffer_.used_bytes);
}

void ShardEvaluator::read_inputs(const Window& window) {
  const std::span<const Plane> planes = pass_.plan.get_inputs();
  std::vector<std::byte*> buffers;
  for (std::size_t i = 0; i < planes.size(); ++i) {
    const auto& [source, band] = pass_.inputs[i];
    inputs_[i] = find_in_place_view(source->get_view(band), planes[i], window, kernel_);
    if (inputs_[i].cells != nullptr) continue;
    const PlaneView view = allocate_plane(input_buffer_, planes, i, window);
    inputs_[i] = {view.cells, view.row_stride};
    buffers.resize(planes.size());
    buffers[i] = view.cells;
  }
  if (buffers.empty()) return;
  read_planes(pass_, window, buffers, pass_.clip ? inputs_[*pass_.clip].cells : nullptr);
}

void ShardEvaluator::compute_outputs(std::span<const Target> targets, const Window& window,
                                     ShardOutput& output, Progress& progress) {
  const Plan& plan = pass_.plan;
  output.bands.resize(plan.output_count);
  if (std::ranges::all_of(targets, &Sink::can_use_input_buffers, &Target::sink) &&
      is_plain_copy(plan)) {
    const PlanStage& stage = plan.stages[0];
    for (std::size_t i = 0; i < plan.output_count; ++i) {
      const auto input = stage.program.instructions[stage.program.outputs[i].real].bits;
      // NOLINTNEXTLINE(*-const-cast): these sinks only read the cells
      output.bands[i] = const_cast<std::byte*>(inputs_[stage.inputs[input].plane].cells);
    }
    return;
  }

  output.buffer.used_bytes = 0;
  const Window relative = window.make_relative_to(pass_.tiling.area);
  for (std::size_t i = 0; const auto& [sink, band_count] : targets) {
    for (int band = 0; std::cmp_less(band, band_count); ++band, ++i) {
      outputs_[i] =
          find_in_place_view(sink->get_view(band), plan.get_outputs()[i], relative, kernel_);
      if (outputs_[i].cells == nullptr) {
        outputs_[i] = allocate_plane(output.buffer, plan.get_outputs(), i, relative);
      }
      output.bands[i] = outputs_[i].cells;
    }
  }
  const ExceptionCounts counts = worker_->evaluate_window(window, inputs_, outputs_, progress);
  reject_overflow(counts, window);
  output.statistics.add_statistics({counts});
}

void ShardEvaluator::evaluate_shard(std::span<const Target> targets, ShardOutput& output,
                                    Progress& progress,
                                    std::span<const std::string> serialized_inputs) {
  const ShardProgressScope progress_scope(progress);
  const Tiling& tiling = pass_.tiling;
  const Window extent = tiling.get_extent(output.shard);
  output.results.assign(targets.size(), {output.shard, extent.make_relative_to(tiling.area)});
  output.statistics = {};
  BusySeconds& busy = output.statistics.busy;
  // Count `map_window` as write time for shards that are split into pieces, since their sinks write
  // files or tables in it.
  const bool has_pieces = tiling.piece_rows > 0;
  double& map_seconds = has_pieces ? busy.write : busy.compute;
  Stopwatch watch;
  for (std::size_t piece = 0; const Window& window : tiling.split_into_pieces(output.shard)) {
    if (has_pieces) progress.report_progress(0);  // Throws if the job is cancelled.
    input_buffer_.used_bytes = 0;
    serialized_inputs.empty() ? read_inputs(window)
                              : load_inputs(window, serialized_inputs[piece++]);
    busy.read += watch.reset_and_get_seconds();
    compute_outputs(targets, window, output, progress);
    busy.compute += watch.reset_and_get_seconds();
    BandBuffers remaining = output.bands;
    for (std::size_t i = 0; i < targets.size(); ++i) {
      PartialResult& result = output.results[i];
      result.bands = remaining.first(targets[i].band_count);
      remaining = remaining.subspan(targets[i].band_count);
      targets[i].sink->map_window(window.make_relative_to(tiling.area), result.bands, result);
      if (window.get_end_row() == extent.get_end_row()) targets[i].sink->finish_shard(result);
    }
    map_seconds += watch.reset_and_get_seconds();
  }
}

Progress& get_shard_progress() { return *ShardProgressScope::get_current_progress(); }

std::string serialize_inputs(const Pass& pass, const Window& window) {
  const std::span<const Plane> planes = pass.plan.get_inputs();
  std::string serialized(count_plane_bytes(planes, window), '\0');
  std::vector<std::byte*> buffers;
  buffers.reserve(planes.size());
  for (auto* next = reinterpret_cast<std::byte*>(serialized.data()); const Plane& plane : planes) {
    buffers.push_back(std::exchange(next, next + count_plane_bytes({&plane, 1}, window)));
  }
  read_planes(pass, window, buffers, pass.clip ? buffers[*pass.clip] : nullptr);
  return serialized;
}

bool has_shard_inputs(const Pass& pass, Index shard) {
  const auto is_split = [](auto& input) { return input.source->blocks.has_file_per_block; };
  if (std::ranges::none_of(pass.inputs, is_split)) return true;
  for (const Window& window : pass.tiling.split_into_pieces(shard)) {
    for (const auto& [input, plane] : std::views::zip(pass.inputs, pass.plan.planes)) {
      if (!input.source->has_window_files(clip_region(plane.geometry, window))) return false;
    }
  }
  return true;
}

}  // namespace tessar::raster
