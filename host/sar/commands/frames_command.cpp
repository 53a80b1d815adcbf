// The image command for a sequence of frames. A frame is the image of a range of consecutive
// bursts, and is one task of a distributed stage.
#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>
#include <utility>

#include "core/error.hpp"
#include "cpu/cpu_backend.hpp"
#include "io/files/paths.hpp"
#include "sar/commands/image_command.hpp"
#include "sar/commands/message_filters.hpp"
#include "sar/commands/scatterer_outputs.hpp"
#include "sar/focus/registration.hpp"
#include "sar/method/device_tasks.hpp"

namespace tessar {
TESSAR_SERIALIZABLE(AxisScale, name, unit, first, step)
}  // namespace tessar

namespace tessar::sar {

TESSAR_SERIALIZABLE(RadarSettings, start_frequency, frequency_step, prf, angle_step)
TESSAR_SERIALIZABLE(FittedPoint, position, amplitude, position_errors, magnitude_error, phase_error)

namespace {

constexpr const char* frame_stage_kind = "frames";
constexpr Index max_frame_count = 10'000;

/// Returns the frame with the fewest measured samples, whose method needs the most memory.
Echo copy_sparsest_frame(const Echo& echo, const FrameLayout& layout) {
  const Index burst_count = echo.samples.get_row_count();
  std::vector<Index> totals(burst_count + 1);
  for (Index row = 0; row < burst_count; ++row) {
    totals[row + 1] = totals[row] + std::ranges::count(echo.measured.get_row(row), 1);
  }
  const auto count_samples_from = [&](Index first) {
    return totals[first + layout.length] - totals[first];
  };
  Index sparsest = 0;
  for (Index first = 0; first + layout.length <= burst_count; first += layout.step) {
    if (count_samples_from(first) < count_samples_from(sparsest)) sparsest = first;
  }
  return copy_bursts(echo, sparsest, layout.length);
}

/// The result of one frame's task.
struct FrameResult : ProcessedImage {
  Messages messages;
};

Payload serialize_frame(const ProcessedImage& frame, const Messages& messages) {
  const auto& [pixels, axes] = frame.image;
  return {serialize_values(pixels, axes.rows, axes.columns, frame.sparse, frame.points, messages),
          runtime::format_json(frame.report)};
}

FrameResult deserialize_frame(const Payload& result) {
  FrameResult frame;
  auto& [pixels, axes] = frame.image;
  deserialize_into(result.at(0), pixels, axes.rows, axes.columns, frame.sparse, frame.points,
                   frame.messages);
  frame.report = Json::parse(result.at(1));
  return frame;
}

/// Prepares one rank to image frames. `config` has the coordinator's settings and the StageLoad.
runtime::OpenedStage open_frame_stage(const ImageOptions& options, const Payload& config,
                                      const runtime::WorkerContext& context) {
  PipelineSettings settings{options.imaging, options.focus, options.presentation};
  settings.imaging.validates_concurrently = false;
  settings.scatterers = make_scatterer_request(options);
  deserialize_into(config.at(0), settings.radar, settings.rows, settings.includes_report);
  return open_solve_workers(
      context, deserialize_as<StageLoad>(config.at(1)),
      [settings](const Payload& input, runtime::StageExecutor& executor, Progress& progress) {
        BufferedProgress buffered(progress);
        const auto frame =
            process_echo(deserialize_as<Echo>(input.at(0)), settings, executor, buffered);
        return serialize_frame(frame, buffered.messages);
      });
}

/// Forms all frames of `echo`. Each running task needs `frame_bytes` of memory.
std::vector<FrameResult> run_frame_stage(const Echo& echo, const ImageOptions& options,
                                         const PipelineSettings& settings, double frame_bytes,
                                         runtime::StageExecutor& executor, Progress& progress) {
  const FrameLayout layout = options.frames.value_or(FrameLayout{});
  std::vector<FrameResult> frames(layout.count_frames(echo.samples.get_row_count()));
  runtime::Stage stage{frame_stage_kind,
                       {serialize_values(settings.radar, settings.rows, settings.includes_report)},
                       get_frame_stage_factories(options).at(frame_stage_kind)};
  stage.key =
      compute_hash(to_byte_view(echo.samples.get_cells()), compute_hash(stage.serialized_config));
  stage.tasks.resize(frames.size());

  const auto count = static_cast<double>(frames.size());
  const double frame_seconds = estimate_cpu_seconds(DeviceEcho(copy_sparsest_frame(echo, layout)),
                                                    settings.focus, settings.imaging);
  stage.serialized_config.push_back(serialize_values(
      StageLoad{count * frame_seconds * cpu::estimate_radar_speedup(), count, frame_bytes}));
  stage.result_bytes =
      static_cast<double>(layout.length * echo.samples.get_column_count()) * sizeof(Sample);
  stage.make_input = [&](Index task) {
    return Payload{serialize_values(copy_bursts(echo, task * layout.step, layout.length))};
  };
  stage.merge = [&](Index task, const Payload& result) {
    frames[task] = deserialize_frame(result);
  };
  progress.begin_stage("imaging");
  executor.run_stage(stage, progress);
  return frames;
}

/// Shifts each frame by whole pixels, so that the target stays where it is in the middle frame.
/// `axes` are the frames' transformed axes.
void register_frames(std::span<FrameResult> frames, const PipelineSettings& settings,
                     TransformedAxes axes, Progress& progress) {
  ImageRegistration registration;
  std::vector<Pixel> displacements;
  for (const FrameResult& frame : frames) {
    progress.report_progress(0);
    displacements.push_back(registration.measure_displacement(frame.image.pixels));
  }
  const Pixel middle = displacements[frames.size() / 2];
  for (auto&& [frame, measured] : std::views::zip(frames, displacements)) {
    const Shape shape = frame.image.pixels.get_shape();
    const Pixel displacement{
        std::lround(std::remainder(measured.row - middle.row, shape.rows)),
        std::lround(std::remainder(measured.column - middle.column, shape.columns))};
    frame.report["focus"]["displacement"] = {displacement.row, displacement.column};
    if (displacement.row == 0 && displacement.column == 0) continue;
    frame.image.pixels = remove_displacement(frame.image.pixels, displacement);
    for (FittedPoint& point : frame.points) {
      point.position[0] -= static_cast<double>(displacement.row);
      point.position[1] -= static_cast<double>(displacement.column);
    }
    wrap_into_pixels(frame.points, shape);
    if (settings.includes_report) report_image(frame.report, frame.image, settings.rows, axes);
  }
}

/// Returns the half-open range of burst indices of `frame`, counted in the input files.
std::array<Index, 2> get_frame_bursts(const ImageOptions& options, Index frame) {
  const FrameLayout layout = options.frames.value_or(FrameLayout{});
  const Index first = options.echo.bursts.value_or(BurstRange{}).first + frame * layout.step;
  return {first, first + layout.length};
}

/// Sends the warnings of `frames` and frame 0's notes to `job`, and reports each frame in JSON.
void report_frames(Job& job, const ImageOptions& options, std::span<const FrameResult> frames) {
  for (const std::string& text : frames[0].messages.notes) job.report_note("frame 0: " + text);
  DeduplicatingProgress deduplicated(job);
  if (job.needs_report()) report_axes(job.get_report(), frames[0].image);
  for (const auto& [i, frame] : std::views::enumerate(frames)) {
    const auto& [notes, warnings] = frame.messages;
    for (const std::string& text : warnings) {
      deduplicated.report_warning(fmt::format("frame {}: {}", i, text));
    }
    if (!job.needs_report()) continue;
    Json entry{{"bursts", get_frame_bursts(options, i)}, {"notes", notes}, {"warnings", warnings}};
    entry.update(frame.report);
    entry.erase("shape");
    entry.erase("axes");
    job.get_report()["frames"].push_back(std::move(entry));
  }
}

/// Plots up to twelve evenly spaced frames, in dB relative to the peak of all frames.
void plot_frames(const std::filesystem::path& path, const ImageOptions& options,
                 std::span<const FrameResult> frames) {
  double peak = 0;
  for (const auto& frame : frames) peak = std::max(peak, find_peak_magnitude(frame.image.pixels));
  std::vector<io::Plot> plots(std::min<Index>(std::ssize(frames), 12));
  for (Index panel = 0; panel < std::ssize(plots); ++panel) {
    const Index i = panel * (std::ssize(frames) - 1) / std::max<Index>(1, std::ssize(plots) - 1);
    const auto [first, end] = get_frame_bursts(options, i);
    const std::string title = fmt::format("frame {}: bursts {}:{}", i, first, end);
    plots[panel] = make_image_plot(frames[i].image, peak, title, options.common);
  }
  io::write_plots(path, plots, static_cast<int>(std::min<Index>(std::ssize(plots), 4)));
}

/// Writes the scatterers, the preview and the images of `frames`. Returns the images and
/// the scatterers.
ImageResult write_frame_outputs(Job& job, const ImageOptions& options,
                                std::vector<FrameResult> frames, Device& device) {
  auto& outputs = job.get_outputs();
  std::vector<const ProcessedImage*> processed;
  processed.reserve(frames.size());
  for (const FrameResult& frame : frames) processed.push_back(&frame);
  ScattererTable scatterers = list_image_scatterers(options, processed, device);
  write_scatterers(job, options, scatterers);
  outputs.write_file(options.common.preview,
                     [&](const auto& path) { plot_frames(path, options, frames); });
  const bool is_numbered = has_numbered_frames(options);
  std::vector<ComplexMatrix> images;
  for (Index i = 0; i < std::ssize(frames); ++i) {
    outputs.write_file(is_numbered ? format_frame_path(options.output, i) : "",
                       [&](const auto& path) { write_image(path, frames[i].image); });
    images.push_back(std::move(frames[i].image.pixels));
  }
  outputs.write_file(is_numbered ? "" : options.output, [&](const auto& path) {
    write_image_arrays(path, images, frames.front().image.axes, true);
  });
  return {.images = std::move(images), .scatterers = std::move(scatterers)};
}

}  // namespace

void check_frame_layout(const FrameLayout& layout, Index burst_count) {
  if (layout.length > burst_count) {
    throw UsageError("{} of {} bursts are longer than the echo's {}; check {}",
                     option_reference("frames"), layout.length, burst_count,
                     option_reference("frequency-axis"));
  }
  if (layout.count_frames(burst_count) > max_frame_count) {
    throw UsageError("{} gives {} images, more than the limit of {}; use a longer step",
                     option_reference("frames", fmt::format("{}:{}", layout.length, layout.step)),
                     layout.count_frames(burst_count), max_frame_count);
  }
}

void register_frame_outputs(Job& job, const std::string& output, Index count) {
  std::vector<std::string> paths;
  for (Index frame = 1; frame < count; ++frame) paths.push_back(format_frame_path(output, frame));
  job.get_outputs().add_targets(paths);
  for (Index frame = count; io::exists(format_frame_path(output, frame)); ++frame) {
    job.get_outputs().add_stale_file(format_frame_path(output, 0),
                                     format_frame_path(output, frame));
  }
}

bool has_numbered_frames(const ImageOptions& options) {
  return options.frames && io::get_extension(options.output).starts_with(".tif");
}

std::string format_frame_path(const std::string& path, Index frame) {
  const std::size_t dot = path.rfind('.');
  return fmt::format("{}-{:04}{}", path.substr(0, dot), frame, path.substr(dot));
}

runtime::StageFactories get_frame_stage_factories(const ImageOptions& options) {
  return {{frame_stage_kind, std::bind_front(open_frame_stage, std::cref(options))}};
}

ImageResult write_frames(Job& job, const ImageOptions& options, const Echo& echo,
                         PipelineSettings settings) {
  const FrameLayout layout = options.frames.value_or(FrameLayout{});
  if (!echo.azimuth_matrix.empty()) {
    throw UsageError("{} mixes all bursts, so {} does not apply",
                     option_reference("azimuth-matrix"), option_reference("frames"));
  }
  check_frame_layout(layout, echo.samples.get_row_count());
  Echo sparsest = copy_sparsest_frame(echo, layout);
  const Shape shape = compute_output_shape(sparsest, settings);
  const Index count = layout.count_frames(echo.samples.get_row_count());
  if (has_numbered_frames(options)) register_frame_outputs(job, options.output, count);
  // The echo, the images and the writer's copy of the images stay in memory.
  const double retained_bytes =
      9 * static_cast<double>(echo.count_cells()) +
      16 * static_cast<double>(count) * static_cast<double>(shape.count_cells());
  options.common.memory.require_bytes(
      retained_bytes, fmt::format("a sequence of {} images of {}", count, shape.to_string()));
  const double frame_bytes = fit_pipeline_to_memory(
      sparsest, settings, options.common.memory.subtract_bytes(retained_bytes));
  sparsest = {};

  runtime::StageExecutor& executor = job.open_executor(retained_bytes);
  job.register_inputs([&] { return list_input_files(options.echo); });
  auto frames = run_frame_stage(echo, options, settings, frame_bytes, executor, job);
  if (options.focus.align) {
    register_frames(frames, settings,
                    echo.range_compressed ? TransformedAxes::azimuth : TransformedAxes::both, job);
  }
  job.record_time(Phase::compute);
  job.report_note(fmt::format("{} frames of {} bursts", count, layout.length));
  report_frames(job, options, frames);
  return write_frame_outputs(job, options, std::move(frames),
                             executor.get_devices().get_default_device());
}

}  // namespace tessar::sar
