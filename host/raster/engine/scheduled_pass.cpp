#include "raster/engine/scheduled_pass.hpp"

#include <algorithm>

#include "core/parallel.hpp"
#include "core/pool.hpp"
#include "core/serialization.hpp"
#include "core/stopwatch.hpp"
#include "raster/engine/global_statistics.hpp"
#include "raster/engine/shard_evaluator.hpp"
#include "raster/engine/thumbnail.hpp"

namespace tessar {

TESSAR_SERIALIZABLE(Instruction, op, type, operand_type, operands, bits)
TESSAR_SERIALIZABLE(ProgramOutput, real, imaginary)
TESSAR_SERIALIZABLE(Program, instructions, inputs, outputs, exception_flags)
TESSAR_SERIALIZABLE(RowRun, row, first_column, length)
TESSAR_SERIALIZABLE(Offset, row, column)
TESSAR_SERIALIZABLE(Neighbourhood, runs)
TESSAR_SERIALIZABLE(Filter, kind, type, window, preserve_nodata, parameter, weights, looks,
                    missing_policy, column_weights)
TESSAR_SERIALIZABLE(PlaneGeometry, halo, scale, raster_shape)
TESSAR_SERIALIZABLE(Plane, format, geometry)
TESSAR_SERIALIZABLE(ShiftedPlane, plane, offset)
TESSAR_SERIALIZABLE(SeriesOperation, kind, type, percent, seconds, first_steps)
TESSAR_SERIALIZABLE(PlanStage, program, filter, inputs, outputs, series)
TESSAR_SERIALIZABLE(Plan, planes, input_count, output_count, stages, has_folded_overflow)
TESSAR_SERIALIZABLE(Sink::MapperConfig, kind, serialized_config)

}  // namespace tessar

namespace tessar::raster {

TESSAR_SERIALIZABLE(Tiling, area, shard, output_block, max_in_flight, bytes, halo, piece_rows)
TESSAR_SERIALIZABLE(BusySeconds, read, compute, write)
TESSAR_SERIALIZABLE(PassStatistics, exception_counts, busy)

namespace {

/// A pass as it is sent to each rank, with indices in place of pointers.
struct PassConfig {
  Plan plan;
  Tiling tiling;
  std::optional<std::size_t> clip;
  std::uint64_t sources_hash = 0;
  std::vector<std::pair<int, int>> inputs;  ///< The source index and the band.
  /// For each target, the configuration of its sink's replica and its band count.
  std::vector<std::pair<Sink::MapperConfig, std::size_t>> mappers;
  std::vector<Index> shards;  ///< The shard of each task. Empty if all shards are needed.
};
TESSAR_SERIALIZABLE(PassConfig, plan, tiling, clip, sources_hash, inputs, mappers, shards)

/// The last part of a task's result. The parts of each target precede it, in order.
struct ResultTrailer {
  PassStatistics statistics;
  std::vector<std::size_t> part_counts;  ///< One per target.
};
TESSAR_SERIALIZABLE(ResultTrailer, statistics, part_counts)

/// Stands in on a worker for a sink that cannot be replicated there. It copies the computed cells
/// into the result, one part per band, so that the coordinator can pass them to the real sink.
class CellCopier final : public Sink {
 public:
  explicit CellCopier(std::span<const Plane> planes) : planes_(planes) {}

  void map_window(const Window& window, BandBuffers bands, PartialResult& result) override {
    for (std::size_t i = 0; i < bands.size(); ++i) {
      result.parts.emplace_back(reinterpret_cast<const char*>(bands[i]),
                                window.shape.count_cells() * planes_[i].format.get_cell_bytes());
    }
  }

 private:
  std::span<const Plane> planes_;
};

/// Merges a worker's `parts` for the shard of `result` into `sink`. They are a serialized partial
/// result if `has_mapper` is set, and otherwise the cells of each band.
void merge_parts(Sink& sink, bool has_mapper, std::span<std::string> parts, PartialResult result) {
  std::vector<std::byte*> bands;
  if (has_mapper) {
    std::ranges::move(parts, std::back_inserter(result.parts));
    sink.deserialize_result(result);
  } else {
    for (std::string& part : parts) bands.push_back(reinterpret_cast<std::byte*>(part.data()));
    result.bands = bands;
    sink.map_window(result.window, bands, result);
    sink.finish_shard(result);
  }
  sink.merge_result(result);
}

/// The state that all devices of one rank share during a pass.
struct RankPass {
  Pass pass;
  std::vector<Index> shards;  ///< The shard of each task.
  std::vector<std::unique_ptr<Sink>> mappers;
  std::vector<Target> targets;
};

/// Runs the tasks of one device, on several threads at once.
class DeviceTaskRunner {
 public:
  DeviceTaskRunner(std::shared_ptr<const RankPass> state, Device& device, Progress& progress)
      : state_(std::move(state)),
        kernel_(device.get_raster_kernels().compile_plan(state_->pass.plan)),
        progress_(progress) {}

  /// Evaluates the shard of `task`. Returns each target's serialized parts and a `ResultTrailer`.
  Payload run_task(Index task, const Payload& input) {
    progress_.report_progress(0);  // Throws if the stage is cancelled.
    const auto thread_state = thread_states_.acquire_object(
        [&] { return std::pair(ShardEvaluator(state_->pass, *kernel_), ShardOutput{}); });
    auto& [evaluator, output] = *thread_state;
    output.shard = state_->shards[task];
    evaluator.evaluate_shard(state_->targets, output, progress_, input);
    ResultTrailer trailer{output.statistics};
    Payload parts;
    for (std::size_t i = 0; PartialResult& result : output.results) {
      state_->mappers[i++]->serialize_result(result);
      trailer.part_counts.push_back(result.parts.size());
      std::ranges::move(result.parts, std::back_inserter(parts));
    }
    output.results.clear();
    parts.push_back(serialize_values(trailer));
    return parts;
  }

 private:
  std::shared_ptr<const RankPass> state_;
  std::unique_ptr<CellKernel> kernel_;
  Progress& progress_;
  Pool<std::pair<ShardEvaluator, ShardOutput>> thread_states_;
};

}  // namespace

runtime::OpenedStage serve_pass(const Payload& serialized_config,
                                const runtime::WorkerContext& context, SourceList& sources,
                                MapperFactories factories) {
  auto config = deserialize_as<PassConfig>(serialized_config.at(0));
  const auto state = std::make_shared<RankPass>(
      RankPass{{std::move(config.plan), {}, config.clip, config.tiling}, std::move(config.shards)});
  Pass& pass = state->pass;
  if (state->shards.empty()) {
    state->shards.assign_range(std::views::iota(Index{0}, pass.tiling.get_shard_count()));
  }
  factories[GlobalStatistics::kind] = GlobalStatistics::make_mapper;
  factories[Thumbnail::kind] = Thumbnail::make_mapper;
  std::span<const Plane> outputs = pass.plan.get_outputs();
  for (const auto& [mapper, band_count] : config.mappers) {
    state->mappers.push_back(mapper.kind.empty()
                                 ? std::make_unique<CellCopier>(outputs)
                                 : factories.at(mapper.kind)(mapper.serialized_config));
    state->targets.push_back({state->mappers.back().get(), band_count});
    outputs = outputs.subspan(band_count);
  }

  runtime::OpenedStage opened;
  if (context.can_read_inputs && config.sources_hash == sources.get_hash()) {
    for (const auto& [source, band] : config.inputs) {
      pass.inputs.push_back({sources.get_source(source), band});
    }
    if (!std::ranges::contains(pass.inputs, nullptr, &SourceBand::source)) {
      std::vector<Index>& tasks = opened.local_tasks.indices;
      for (Index task = 0; task < std::ssize(state->shards); ++task) {
        if (has_shard_inputs(pass, state->shards[task])) tasks.push_back(task);
      }
      if (tasks.size() == state->shards.size()) opened.local_tasks = {true};
    }
  }
  const Window max_window{0, 0, pass.tiling.get_max_piece_shape()};
  const auto task_bytes =
      static_cast<double>(count_plane_bytes(pass.plan.planes, max_window) +
                          count_plane_bytes(pass.plan.get_outputs(), max_window));
  const double cell_count =
      context.thread_fraction * static_cast<double>(pass.tiling.area.shape.count_cells());
  const std::vector<Device*> devices = context.devices.open_devices(
      choose_device(context.devices, pass.plan, cell_count), context.progress);
  const auto device_count = static_cast<double>(devices.size());
  for (Device* device : devices) {
    // With two concurrent tasks, a GPU's transfers overlap its kernels.
    const double max_tasks =
        std::max(get_thread_count() / device_count, device->get_name() == "cpu" ? 1.0 : 2.0);
    const double concurrency =
        std::clamp(context.memory.get_free_bytes() / 2 / device_count / task_bytes, 1.0, max_tasks);
    opened.executors.push_back(
        {device, static_cast<int>(concurrency),
         std::bind_front(&DeviceTaskRunner::run_task,
                         std::make_shared<DeviceTaskRunner>(state, *device, context.progress))});
  }
  return opened;
}

PassStatistics run_scheduled_pass(const Pass& pass, std::span<const Target> targets,
                                  runtime::StageExecutor& executor, SourceList& sources,
                                  const MapperFactories& factories, Progress& progress) {
  const Tiling& tiling = pass.tiling;
  PassConfig config{pass.plan, tiling, pass.clip, sources.get_hash()};
  for (const auto& [source, band] : pass.inputs) {
    config.inputs.emplace_back(sources.find_index(source), band);
  }
  for (const auto& [sink, band_count] : targets) {
    config.mappers.emplace_back(sink->get_mapper_config(), band_count);
  }
  std::vector<Index> shards;
  for (Index shard = 0; shard < tiling.get_shard_count(); ++shard) {
    if (is_shard_needed(targets, shard)) shards.push_back(shard);
  }
  if (shards.empty()) return {};
  if (std::ssize(shards) < tiling.get_shard_count()) config.shards = shards;

  runtime::Stage stage{pass_kind, {serialize_values(config)}};
  stage.factory = [&](const Payload& serialized_config, const runtime::WorkerContext& context) {
    return serve_pass(serialized_config, context, sources, factories);
  };
  stage.key = compute_hash(stage.serialized_config);
  stage.in_order = std::ranges::any_of(targets, &Sink::requires_order, &Target::sink);
  stage.result_bytes =
      static_cast<double>(count_plane_bytes(pass.plan.get_outputs(), {0, 0, tiling.shard}));
  for (const Index shard : shards) {
    // The inputs of all pieces of a shard are sent in one message, which limits their size.
    const Window window = tiling.get_extent(shard);
    const bool is_too_large =
        tiling.piece_rows > 0 && count_plane_bytes(pass.plan.get_inputs(), window) > 256 << 20;
    stage.tasks.push_back({static_cast<double>(window.shape.count_cells()),
                           is_too_large || !has_shard_inputs(pass, shard)});
  }
  stage.make_input = [&](Index task) {
    Payload input;
    for (const Window& piece : tiling.split_into_pieces(shards[task])) {
      input.push_back(serialize_inputs(pass, piece));
    }
    return input;
  };
  stage.is_result_valid = [&](std::span<const std::string> parts) {
    const auto trailer = deserialize_as<ResultTrailer>(parts.back());
    for (std::size_t i = 0; i < targets.size(); parts = parts.subspan(trailer.part_counts[i++])) {
      if (!targets[i].sink->is_result_valid(parts.first(trailer.part_counts.at(i)))) return false;
    }
    return true;
  };
  PassStatistics statistics;
  stage.merge = [&](Index task, std::span<std::string> parts) {
    const Stopwatch watch;
    const auto trailer = deserialize_as<ResultTrailer>(parts.back());
    for (std::size_t i = 0; i < targets.size(); parts = parts.subspan(trailer.part_counts[i++])) {
      merge_parts(*targets[i].sink, !config.mappers[i].first.kind.empty(),
                  parts.first(trailer.part_counts.at(i)),
                  {shards[task], tiling.get_extent(shards[task]).make_relative_to(tiling.area)});
    }
    statistics.add_statistics(trailer.statistics);
    statistics.busy.write += watch.get_seconds();
  };
  executor.run_stage(stage, progress);
  return statistics;
}

}  // namespace tessar::raster
