// Forms the images of many arrays concurrently, each with its own thread and, on a GPU, its own
// stream.
#include "sar/commands/array_command.hpp"

#include <algorithm>
#include <atomic>
#include <ranges>
#include <utility>

#include "core/error.hpp"
#include "core/parallel.hpp"
#include "cpu/cpu_backend.hpp"
#include "sar/commands/image_command.hpp"
#include "sar/commands/message_filters.hpp"
#include "sar/method/device_tasks.hpp"

namespace tessar::sar {
namespace {

/// The memory per sample of the default method on an echo with gaps.
constexpr double default_bytes_per_sample = 110;

/// Calls `form_one(index, progress)` for each of `count` images, on up to `worker_count` threads.
/// Each note or warning reaches `progress` once, after `noun` and the index of the first image that
/// has it.
template <class FormOne>
void form_concurrently(Index count, int worker_count, std::string_view noun, Progress& progress,
                       const FormOne& form_one) {
  std::vector<Messages> messages(count);
  std::atomic<Index> next_index = 0;
  tbb::parallel_for(0, worker_count, [&](int /*worker*/) {
    try {
      for (Index index = next_index++; index < count; index = next_index++) {
        progress.report_progress(1 / static_cast<double>(count));
        BufferedProgress buffered(progress);
        // Without isolation, a thread that waits in a parallel loop could start another worker.
        tbb::this_task_arena::isolate([&] {
          add_error_context(fmt::format("{} {}", noun, index), [&] { form_one(index, buffered); });
        });
        messages[index] = std::move(buffered.messages);
      }
    } catch (...) {
      next_index = count;
      throw;
    }
  });
  DeduplicatingProgress deduplicated(progress);
  for (const auto& [index, image_messages] : std::views::enumerate(messages)) {
    image_messages.forward_to(deduplicated, fmt::format("{} {}: ", noun, index));
  }
}

/// Throws a UsageError if `options` request what a stack of echoes does not support.
void check_stack_options(const ImageOptions& options) {
  for (const auto& [name, is_set] : {std::pair{"frames", options.frames.has_value()},
                                     {"output", !options.output.empty()},
                                     {"scatterers", !options.scatterers.empty()},
                                     {"save-mask", !options.save_mask.empty()},
                                     {"preview", !options.common.preview.empty()},
                                     {"report", !options.common.report.empty()},
                                     {"resume", options.common.resume}}) {
    if (!is_set) continue;
    throw UsageError("{} applies to a single echo, not to a stack of them", option_reference(name));
  }
}

/// Estimates the cost of a stack of `count` echoes of `shape` from the one that `options` name.
StageLoad estimate_stack_load(const ImageOptions& options, Shape shape, double count) {
  StageLoad load{0, count, default_bytes_per_sample * static_cast<double>(shape.count_cells())};
  if (options.echo.focused || options.grid || options.echo.antennas.has_any_option()) return load;
  Progress silent;
  StoredEcho stored = read_echo(options.echo, options.common.memory, silent);
  Echo echo = extract_echo(stored);
  apply_degradation(echo, options.echo.keep, {}, options.echo.seed);
  const DeviceEcho view(echo);
  PipelineSettings settings{options.imaging, options.focus, options.presentation};
  load.task_bytes =
      std::max(load.task_bytes, fit_pipeline_to_memory(view, settings, options.common.memory));
  load.core_seconds = count * estimate_cpu_seconds(view, options.focus, options.imaging) *
                      cpu::estimate_radar_speedup();
  return load;
}

/// Returns `echoes` with one row per burst, and with their frames as the echoes if `options`
/// request frames.
GpuEchoes arrange_gpu_echoes(const ImageOptions& options, GpuEchoes echoes) {
  StridedSamples& first = echoes.first;
  if (options.echo.rows == RowAxis::frequencies) {
    first = {first.cells, first.shape.swap_axes(), first.column_stride, first.row_stride};
  }
  check_image_size(first.shape, "the echo");
  if (const auto& frames = options.frames) {
    if (echoes.count > 1) check_stack_options(options);
    check_frame_layout(*frames, first.shape.rows);
    echoes.count = frames->count_frames(first.shape.rows);
    echoes.echo_stride = frames->step * first.row_stride;
    first.shape.rows = frames->length;
  }
  return echoes;
}

/// Opens a stream on the GPU of `echoes`.
runtime::StageExecutor open_gpu_executor(const GpuEchoes& echoes, const MemoryLimit& memory,
                                         const runtime::GpuDriver& driver) {
  return runtime::StageExecutor(
      {{runtime::DeviceRequest::Kind::cuda, echoes.ordinal}, cpu::make_device(memory), driver},
      memory);
}

SarAccelerator& get_executor_gpu(runtime::StageExecutor& executor) {
  return *executor.get_devices().get_default_device().get_sar_kernels().get_accelerator();
}

/// Queues the image of echo `index` of the arranged `echoes`, into its part of `images`.
void form_gpu_image(const ImageOptions& options, const GpuEchoes& echoes, Index index,
                    Sample* images, runtime::StageExecutor& executor, Progress& progress) {
  SarAccelerator& gpu = get_executor_gpu(executor);
  StridedSamples source = echoes.first;
  source.cells += index * echoes.echo_stride;
  DeviceEcho echo =
      find_gaps_on_gpu(gpu, source, options.echo.conjugate, options.echo.range_compressed);
  if (echo.measured.count_samples() == 0 && !options.frames) {
    throw Error("every sample is zero or missing");
  }
  check_focusing(echo, options.focus, options.echo.radar, options.common.memory);
  const DeviceImage image = process_device_echo(
      std::move(echo), {options.imaging, options.focus, options.presentation, options.echo.radar},
      executor, progress);

  radar::GatherCells copy = plan_copy(image.pixels);
  if (options.echo.rows == RowAxis::frequencies) std::swap(copy.rows, copy.columns);
  const Shape shape{copy.rows.size, copy.columns.size};
  copy.target = {reinterpret_cast<radar::Complex*>(images) + index * shape.count_cells(),
                 shape.columns};
  map_cells(&gpu, shape, copy);
}

}  // namespace

std::vector<ImageResult> run_image_stack(const ImageOptions& options,
                                         const runtime::JobContext& context) {
  using Kind = runtime::DeviceRequest::Kind;
  check_stack_options(options);
  const std::string& name = options.echo.files.front();
  const io::ArrayView& stack = options.echo.arrays.at(name);
  const auto select_echo = [&](Index index) {
    ImageOptions selected = options;
    io::ArrayView& echo = selected.echo.arrays.at(name);
    echo.cells += index * stack.layer_stride;
    echo.layer_count = 1;
    return selected;
  };
  const auto count = static_cast<double>(stack.layer_count);
  const StageLoad load = add_error_context(
      "echo 0", [&] { return estimate_stack_load(select_echo(0), stack.shape, count); });
  const double max_worker_count =
      std::clamp<double>(std::min(count, options.common.memory.get_free_bytes() / load.task_bytes),
                         1, get_thread_count());

  runtime::DeviceSelector devices(options.common.device, cpu::make_device(options.common.memory));
  std::vector<ImageResult> results(stack.layer_count);
  const runtime::DeviceChoice choice{
      devices.choose_device({load.core_seconds / get_thread_count()}).use_gpu};
  devices.run_on_device(choice, context.progress, [&](const Device& device) {
    const runtime::DeviceRequest request = make_device_request(device);
    const int worker_count = request.kind == Kind::cpu
                                 ? static_cast<int>(max_worker_count)
                                 : count_gpu_streams(max_worker_count, load.task_bytes);
    form_concurrently(
        stack.layer_count, worker_count, "echo", context.progress,
        [&](Index index, Progress& progress) {
          ImageOptions selected = select_echo(index);
          selected.common.device = request;
          results[index] = run_image(
              selected, {progress, nullptr, 0, context.returns_report, context.option_formatter});
        });
  });
  return results;
}

ImageStackShape compute_gpu_image_shape(const ImageOptions& options, const GpuEchoes& echoes) {
  resolve_method(options.imaging);
  const GpuEchoes arranged = arrange_gpu_echoes(options, echoes);
  const auto [bursts, frequencies] =
      compute_extended_window(arranged.first.shape, options.echo.range_compressed,
                              options.imaging.extrapolation)
          .shape;
  // This rejects inconsistent radar settings.
  compute_image_scales(options.echo.radar, arranged.first.shape, options.echo.range_compressed);
  const int oversample = options.imaging.oversample.value_or(1);
  const Shape cells{bursts * oversample,
                    frequencies * (options.echo.range_compressed ? 1 : oversample)};
  check_image_size(cells, option_reference("oversample"));
  const Shape image = upsample_shape(cells, options.presentation.upsample);
  return {arranged.count, options.echo.rows == RowAxis::frequencies ? image.swap_axes() : image};
}

void run_gpu_images(const ImageOptions& options, const GpuEchoes& echoes, Sample* images,
                    Progress& progress, const runtime::GpuDriver& driver) {
  const GpuEchoes arranged = arrange_gpu_echoes(options, echoes);
  const MemoryLimit& memory = options.common.memory;
  runtime::StageExecutor executor = open_gpu_executor(echoes, memory, driver);
  SarAccelerator& gpu = get_executor_gpu(executor);
  gpu.run_in_stream_order(echoes.stream, [&] {
    if (arranged.count == 1) {
      return form_gpu_image(options, arranged, 0, images, executor, progress);
    }
    // The workers' streams are ordered within the caller's by waiting before and after their work.
    gpu.wait_until_idle();
    const auto cells =
        static_cast<double>(compute_gpu_image_shape(options, echoes).image.count_cells());
    form_concurrently(
        arranged.count,
        count_gpu_streams(static_cast<double>(arranged.count), default_bytes_per_sample * cells),
        options.frames ? "frame" : "echo", progress, [&](Index index, Progress& task_progress) {
          runtime::StageExecutor worker = open_gpu_executor(echoes, memory, driver);
          SarAccelerator& worker_gpu = get_executor_gpu(worker);
          try {
            form_gpu_image(options, arranged, index, images, worker, task_progress);
          } catch (...) {
            worker_gpu.wait_until_idle();  // Queued kernels may still read the caller's echo.
            throw;
          }
          worker_gpu.wait_until_idle();
        });
  });
}

}  // namespace tessar::sar
