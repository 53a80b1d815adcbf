#include "sar/projection/projection_stage.hpp"

#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/parallel.hpp"
#include "core/serialization.hpp"

namespace tessar {
namespace projection {

TESSAR_SERIALIZABLE(Point, x, y, z)
TESSAR_SERIALIZABLE(Box, center, extent)
TESSAR_SERIALIZABLE(PulseSpectrum, start, step, delay)
TESSAR_SERIALIZABLE(Node, center, parent, first_child, end_child)
TESSAR_SERIALIZABLE(Tile, bounds, origin, row, column, row_count, column_count, node)
TESSAR_SERIALIZABLE(MergeWeights, weights, first_output)
TESSAR_SERIALIZABLE(IndexRange, first, end)
TESSAR_SERIALIZABLE(Model, antenna_count, center_frequency, seconds_per_bin, bins_per_meter,
                    cycles_per_meter, row_step, column_step, is_flat, max_cell_radius,
                    series_factor, table_degree, interpolation_count, exact_taps, table_taps,
                    inverse_gain)

}  // namespace projection

TESSAR_SERIALIZABLE(ProjectionLevel, pulses, weights, nodes, bin_count)
TESSAR_SERIALIZABLE(ProjectionPlan, model, spectra, sample_coordinates, sample_columns,
                    spectrum_length, levels, tiles, max_table_bins, gpu_cell_radius)

namespace sar {

TESSAR_SERIALIZABLE(StepSizes, pulse_block_size, batch_bytes, root_fraction)
TESSAR_SERIALIZABLE(ImageRegion, window, blocks)

namespace {

constexpr const char* projection_stage_kind = "backprojection";

/// The parts of the stage's configuration that all tasks of a rank share.
struct ProjectionStageState {
  ProjectionPlan plan;
  StepSizes sizes;
  float scale = 1;
  double core_seconds = 0;
  std::string echo;
};

/// Returns the pixels of the region that `input` describes.
Payload run_projection_task(const ProjectionStageState& state, const Payload& input, Device& device,
                            Progress& progress) {
  const auto region = deserialize_as<ImageRegion>(input.at(0));
  const auto sample_count = std::ssize(state.plan.sample_columns);
  const ConstPlaneView echo{reinterpret_cast<const std::byte*>(state.echo.data()),
                            sample_count * Index{sizeof(Sample)}};
  Payload result(1);
  result[0].resize(region.window.shape.count_cells() * sizeof(Sample));
  const PlaneView image{reinterpret_cast<std::byte*>(result[0].data()),
                        region.window.shape.columns * Index{sizeof(Sample)}};
  const RegionProjection work{state.plan, state.sizes, region,
                              to_value_span<projection::SurfacePixel>(input.at(1)), state.scale};
  work.backproject(
      *work.make_steps(device, progress),
      [&](projection::IndexRange pulses) { return offset_view(echo, pulses.first, 0); }, image,
      progress);
  return result;
}

runtime::OpenedStage open_projection_stage(const Payload& config,
                                           const runtime::WorkerContext& context) {
  const auto state = std::make_shared<ProjectionStageState>();
  deserialize_into(config.at(0), state->plan, state->sizes, state->scale, state->core_seconds);
  state->echo = config.at(1);
  const runtime::CpuSeconds seconds{state->core_seconds * context.thread_fraction /
                                    get_thread_count()};
  const runtime::DeviceChoice choice = context.devices.choose_device(seconds);
  context.devices.record_work(seconds);
  runtime::OpenedStage opened;
  for (Device* device : context.devices.open_devices(choice, context.progress)) {
    opened.executors.push_back(
        {device, 1, [state, device, &context](Index /*task*/, const Payload& input) {
           return run_projection_task(*state, input, *device, context.progress);
         }});
  }
  return opened;
}

}  // namespace

void run_projection_stage(runtime::StageExecutor& executor, const PlannedProjection& planned,
                          const PixelLayout& layout, const StepSizes& sizes,
                          std::span<const ImageRegion> regions, const PulseReader& read_pulses,
                          const PixelWriter& write_pixels, float scale, Progress& progress) {
  const ProjectionPlan& plan = planned.plan;
  runtime::Stage stage{projection_stage_kind, Payload(2), open_projection_stage};
  stage.serialized_config[0] = serialize_values(plan, sizes, scale, planned.core_seconds);
  const std::size_t sample_count = plan.spectra.size() * plan.sample_columns.size();
  stage.serialized_config[1].resize(sample_count * sizeof(Sample));
  read_pulses(0, {reinterpret_cast<Sample*>(stage.serialized_config[1].data()), sample_count});
  stage.key = compute_hash(stage.serialized_config);
  for (const ImageRegion& region : regions) {
    const auto pixel_count = static_cast<double>(region.window.shape.count_cells());
    stage.tasks.push_back({pixel_count});
    stage.result_bytes = std::max(stage.result_bytes, pixel_count * sizeof(Sample));
    stage.key = compute_hash(serialize_values(region), stage.key);
  }
  stage.make_input = [&](Index task) {
    return Payload{serialize_values(regions[task]),
                   to_payload_part(layout.load_surface(regions[task].window, planned.tile_side))};
  };
  stage.merge = [&](Index task, const Payload& result) {
    write_pixels(regions[task].window, to_value_span<Sample>(result.at(0)));
  };
  executor.run_stage(stage, progress);
}

runtime::StageFactories get_projection_stage_factories() {
  return {{projection_stage_kind, open_projection_stage}};
}

}  // namespace sar
}  // namespace tessar
