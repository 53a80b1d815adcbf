#include "sar/projection/projector.hpp"

#include <algorithm>
#include <cstring>
#include <functional>
#include <optional>
#include <string>
#include <system_error>
#include <tuple>
#include <utility>
#include <vector>

#include "core/parallel.hpp"
#include "sar/projection/profile_spill.hpp"
#include "sar/projection/projection_stage.hpp"

namespace tessar::sar {

/// Chooses the device, plans for it, and runs the image's regions on it or as a stage.
class Projector::Implementation {
 public:
  Implementation(const PulseGeometry& geometry, PixelSet pixels, const ProjectionOptions& options,
                 runtime::StageExecutor& executor, const MemoryLimit& memory, Progress& progress)
      : echo_shape_(geometry.get_echo_shape()),
        layout_(std::move(pixels)),
        executor_(executor),
        host_memory_(memory),
        memory_(memory) {
    const Shape image_shape = layout_.get_image_shape();
    // Planning holds a few copies of the tiles, each of at least 1024 pixels unless at an edge.
    const auto [rows, columns] = layout_.get_layer_shape();
    memory.require_bytes(4.0 * sizeof(projection::Tile) *
                             static_cast<double>(layout_.get_layer_count()) *
                             static_cast<double>(ceil_div(rows, 32) * ceil_div(columns, 32)),
                         "planning the back-projection");
    planned_.core_seconds = estimate_min_core_seconds(echo_shape_, image_shape, options.algorithm);
    // The plan's own estimate is higher, so it may select a GPU where the first estimate did not.
    for (const Device* planned_device = nullptr;;) {
      Device* device = executor.get_devices().open_devices(choose_device(), progress).front();
      if (device == planned_device) break;
      const ProjectionTuning tuning = get_projection_kernels(*device).get_tuning();
      if (tuning.memory_bytes < memory_.get_free_bytes()) {
        memory_ = MemoryLimit(tuning.memory_bytes);
      }
      planned_ = plan_projection(geometry, layout_, options, tuning, memory_.get_free_bytes() / 2,
                                 progress);
      sizes_ = select_step_sizes(planned_, tuning, memory_.get_free_bytes());
      planned_device = device;
      if (device->get_gpu_memory() != nullptr) break;
    }
    // This refuses a limit that is too low before any data are read.
    std::ignore = partition_regions(memory_, 1);
  }

  [[nodiscard]] const ProjectionSummary& get_summary() const { return planned_.summary; }

  void backproject(const PulseReader& read_pulses, const PixelWriter& write_pixels, float scale,
                   Progress& progress, const std::filesystem::path& scratch_directory) {
    if (try_run_stage(read_pulses, write_pixels, scale, progress)) return;
    ComplexMatrix block({sizes_.pulse_block_size, echo_shape_.columns});
    const PulseSource get_pulses = [&](projection::IndexRange pulses) {
      read_pulses(pulses.first, block.get_cells().first(pulses.size() * echo_shape_.columns));
      return make_input_view(block);
    };
    executor_.get_devices().record_work(estimate_cpu_seconds());
    const std::vector<ImageRegion> regions = partition_regions(memory_, 1);
    std::error_code error;
    const std::filesystem::space_info space = std::filesystem::space(scratch_directory, error);
    // The image itself is usually written to the same file system.
    const double max_scratch_bytes =
        error ? 0 : 0.8 * static_cast<double>(space.available) - count_pixels() * sizeof(Sample);
    for (const RegionGroup& group :
         group_regions(planned_.plan, sizes_, regions, memory_, max_scratch_bytes)) {
      std::optional<ProfileSpill> spill;
      if (group.window_size > 0) {
        spill.emplace(planned_.plan, group, scratch_directory);
        store_group_profiles(group, *spill, get_pulses, scale, progress);
      }
      for (const ImageRegion& region : group.regions) {
        const RegionProjection work = load_region(region, scale);
        ComplexMatrix pixels(region.window.shape);
        run_steps(work, std::nullopt, progress, [&](ProjectionSteps& steps) {
          if (!spill) {
            return work.backproject(steps, get_pulses, make_output_view(pixels), progress);
          }
          spill->load_profiles(steps, region.blocks);
          work.backproject_profiles(steps, make_output_view(pixels), progress);
        });
        write_pixels(region.window, pixels.get_cells());
      }
    }
  }

  void backproject(ConstPlaneView echo, PlaneView image, float scale, Progress& progress) {
    const std::optional<DeviceLocation> location = echo.device ? echo.device : image.device;
    const auto read_pulses = [&](Index first_pulse, std::span<Sample> samples) {
      const Shape shape{std::ssize(samples) / echo_shape_.columns, echo_shape_.columns};
      copy_host_rows(offset_view(echo, first_pulse, 0),
                     make_span_view(std::as_writable_bytes(samples), shape), shape);
    };
    const auto write_pixels = [&](const Window& window, std::span<const Sample> pixels) {
      copy_host_rows(make_span_view(std::as_bytes(pixels), window.shape),
                     offset_view(image, window.row, window.column), window.shape);
    };
    if (!location && try_run_stage(read_pulses, write_pixels, scale, progress)) return;
    const auto get_pulses = [&](projection::IndexRange pulses) {
      return offset_view(echo, pulses.first, 0);
    };
    for_each_region(scale, [&](const RegionProjection& work) {
      const Window& window = work.region.window;
      run_steps(work, location, progress, [&](ProjectionSteps& steps) {
        work.backproject(steps, get_pulses, offset_view(image, window.row, window.column),
                         progress);
      });
    });
  }

  void project(ConstPlaneView image, PlaneView echo, float scale, Progress& progress) {
    // All regions add to the echo, so after a GPU's failure all of them run again.
    run_on_device(echo.device ? echo.device : image.device, progress, [&](Device& device) {
      bool accumulates = false;
      for_each_region(scale, [&](const RegionProjection& work) {
        const Window& window = work.region.window;
        work.project(*work.make_steps(device, progress),
                     offset_view(image, window.row, window.column), echo,
                     std::exchange(accumulates, true), progress);
      });
    });
  }

 private:
  template <class Byte>
  static BasicPlaneView<Byte> make_span_view(std::span<Byte> bytes, Shape shape) {
    return {bytes.data(), shape.columns * Index{sizeof(Sample)}};
  }

  static void copy_host_rows(ConstPlaneView source, PlaneView target, Shape shape) {
    for_each_row(shape, [&](Index row) {
      std::memcpy(target.cells + row * target.row_stride, source.cells + row * source.row_stride,
                  shape.columns * sizeof(Sample));
    });
  }

  [[nodiscard]] runtime::CpuSeconds estimate_cpu_seconds() const {
    return {planned_.core_seconds / get_thread_count()};
  }

  [[nodiscard]] runtime::DeviceChoice choose_device() const {
    return executor_.get_devices().choose_device(estimate_cpu_seconds());
  }

  /// Calls `run(device)` on the GPU at `location`, or else on the chosen device with fallback.
  void run_on_device(const std::optional<DeviceLocation>& location, Progress& progress,
                     const std::function<void(Device&)>& run) {
    runtime::DeviceSelector& devices = executor_.get_devices();
    if (!location) return devices.run_on_device(choose_device(), progress, run);
    const std::string name = fmt::format("cuda:{}", location->ordinal);
    const std::vector<Device*> open = devices.open_devices({.use_gpu = true}, progress);
    const auto match = std::ranges::find(open, name, &Device::get_name);
    if (match == open.end()) {
      throw UsageError("an array is on {}, but {} selects {}", name, option_reference("device"),
                       open.front()->get_name());
    }
    run(**match);
  }

  [[nodiscard]] std::vector<ImageRegion> partition_regions(const MemoryLimit& memory,
                                                           Index min_count, int copies = 1) const {
    return partition_image(planned_, layout_, sizes_, copies * layout_.get_pixel_bytes(), memory,
                           min_count);
  }

  /// Calls `run(steps)` with new steps for `work`, on the device that `run_on_device` selects.
  void run_steps(const RegionProjection& work, const std::optional<DeviceLocation>& location,
                 Progress& progress, const std::function<void(ProjectionSteps&)>& run) {
    run_on_device(location, progress,
                  [&](Device& device) { run(*work.make_steps(device, progress)); });
  }

  [[nodiscard]] double count_pixels() const {
    return static_cast<double>(layout_.get_image_shape().count_cells());
  }

  void release_surface() {
    surface_ = std::vector<projection::SurfacePixel>();
    surface_window_ = {};
  }

  /// Returns the work on `region`, which is valid until the next call.
  RegionProjection load_region(const ImageRegion& region, float scale) {
    if (region.window != surface_window_) {
      release_surface();
      surface_ = layout_.load_surface(region.window, planned_.tile_side);
      surface_window_ = region.window;
    }
    return {planned_.plan, sizes_,
            region,        surface_,
            scale,         static_cast<double>(region.window.shape.count_cells()) / count_pixels()};
  }

  /// Calls `visit(work)` for each of the fewest regions that fit the memory.
  void for_each_region(float scale, const std::function<void(const RegionProjection&)>& visit) {
    executor_.get_devices().record_work(estimate_cpu_seconds());
    for (const ImageRegion& region : partition_regions(memory_, 1)) {
      visit(load_region(region, scale));
    }
  }

  /// Fills `spill` for `group` in one pass over the pulses.
  void store_group_profiles(const RegionGroup& group, const ProfileSpill& spill,
                            const PulseSource& get_pulses, float scale, Progress& progress) {
    release_surface();
    RegionProjection work{planned_.plan, sizes_, {{}, group.blocks}, {}, scale};
    for (const ImageRegion& region : group.regions) {
      work.progress_fraction +=
          static_cast<double>(region.window.shape.count_cells()) / count_pixels();
    }
    run_steps(work, std::nullopt, progress, [&](ProjectionSteps& steps) {
      spill.store_profiles(work, steps, get_pulses, progress);
    });
  }

  /// Runs the back-projection as a stage, if the job needs one and each rank can hold the echo.
  bool try_run_stage(const PulseReader& read_pulses, const PixelWriter& write_pixels, float scale,
                     Progress& progress) {
    if (executor_.find_direct_device(choose_device(), progress) != nullptr) return false;
    const double echo_bytes =
        stage_echo_copies * static_cast<double>(echo_shape_.count_cells()) * sizeof(Sample);
    if (echo_bytes > host_memory_.get_free_bytes() / 2) {
      progress.report_note(fmt::format(
          "back-projecting on one device: to distribute or resume it, {} must be at least {}",
          option_reference("memory"), format_bytes(2 * echo_bytes)));
      return false;
    }
    // Each task compresses all pulses again, so there are only a few for each worker.
    const Index worker_count = std::max<Index>(2, std::ssize(executor_.get_worker_records()));
    const MemoryLimit host_remainder = host_memory_.subtract_bytes(echo_bytes);
    const MemoryLimit task_memory =
        host_remainder.get_free_bytes() < memory_.get_free_bytes() ? host_remainder : memory_;
    run_projection_stage(executor_, planned_, layout_, sizes_,
                         partition_regions(task_memory, 2 * worker_count, 3), read_pulses,
                         write_pixels, scale, progress);
    return true;
  }

  Shape echo_shape_;
  PixelLayout layout_;
  runtime::StageExecutor& executor_;
  MemoryLimit host_memory_;
  MemoryLimit memory_;  ///< The smaller of the host's limit and the device's.
  PlannedProjection planned_;
  StepSizes sizes_;
  Window surface_window_;  ///< The last region, whose pixels are kept for the next call.
  std::vector<projection::SurfacePixel> surface_;
};

Projector::Projector(const PulseGeometry& geometry, PixelSet pixels,
                     const ProjectionOptions& options, runtime::StageExecutor& executor,
                     const MemoryLimit& memory, Progress& progress) {
  validate_projection(geometry, options);
  implementation_ = std::make_unique<Implementation>(geometry, std::move(pixels), options, executor,
                                                     memory, progress);
}

Projector::~Projector() = default;

ProjectionSummary Projector::get_summary() const { return implementation_->get_summary(); }

void Projector::backproject(const PulseReader& read_pulses, const PixelWriter& write_pixels,
                            double scale, Progress& progress,
                            const std::filesystem::path& scratch_directory) {
  implementation_->backproject(read_pulses, write_pixels, static_cast<float>(scale), progress,
                               scratch_directory);
}

void Projector::backproject(ConstPlaneView echo, PlaneView image, double scale,
                            Progress& progress) {
  implementation_->backproject(echo, image, static_cast<float>(scale), progress);
}

void Projector::project(ConstPlaneView image, PlaneView echo, double scale, Progress& progress) {
  implementation_->project(image, echo, static_cast<float>(scale), progress);
}

}  // namespace tessar::sar
