// Back-projects each frame of a scene into memory or straight into a GeoTIFF, and writes the
// outputs.
#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "core/error.hpp"
#include "core/nested_progress.hpp"
#include "core/text.hpp"
#include "io/arrays/gdal_maps.hpp"
#include "io/arrays/writers.hpp"
#include "io/files/paths.hpp"
#include "sar/commands/geometric_image.hpp"
#include "sar/commands/image_command.hpp"
#include "sar/commands/message_filters.hpp"
#include "sar/commands/scatterer_outputs.hpp"
#include "sar/commands/scene_frame.hpp"
#include "sar/commands/scene_summary.hpp"
#include "sar/focus/geometric_focus.hpp"

namespace tessar::sar {
namespace {

constexpr Index max_preview_panel_count = 12;

/// Moves a job's progress bar by a fixed `fraction` of one frame's progress.
class FrameProgress final : public NestedProgress {
 public:
  FrameProgress(Progress& outer, double fraction)
      : NestedProgress(outer), job_progress_(outer), fraction_(fraction) {}

  void report_progress(double fraction) override {
    job_progress_.report_progress(fraction * fraction_);
  }

 private:
  Progress& job_progress_;
  double fraction_;
};

/// Forms the frames of one scene in sequence, and collects their outputs.
class SceneImager {
 public:
  SceneImager(Job& job, const ImageOptions& options, const ProjectionScene& scene)
      : job_(job),
        options_(options),
        scene_(scene),
        axes_(make_scene_axes(scene.grid, scene.unit, !scene.crs.empty())),
        frames_(options.frames.value_or(FrameLayout{std::ssize(scene.geometry.transmitters), 1})),
        is_tiff_(io::get_extension(options.output).starts_with(".tif")),
        is_in_memory_(!is_tiff_ || options.returns_images) {}

  ImageResult form_images(double reserved_bytes) && {
    const Index pulse_count = std::ssize(scene_.geometry.transmitters);
    check_frame_layout(frames_, pulse_count);
    frame_count_ = frames_.count_frames(pulse_count);
    if (options_.lists_scatterers()) scatterers_ = make_scatterer_table();
    if (has_numbered_frames(options_)) register_frame_outputs(job_, options_.output, frame_count_);
    reserved_bytes += require_output_bytes(options_.common.memory.subtract_bytes(reserved_bytes));
    executor_ = &job_.open_executor(reserved_bytes);
    memory_ = options_.common.memory.subtract_bytes(reserved_bytes);
    job_.register_inputs([&] { return list_image_inputs(options_); });
    job_.record_time(Phase::read);
    job_.get_report().update({{"method", "backprojection"}, {"image", "zero-filled"}});
    if (options_.frames) job_.begin_stage("imaging");
    for (Index frame = 0; frame < frame_count_; ++frame) form_frame(frame);
    if (options_.frames) {
      job_.report_note(fmt::format("{} frames of {} bursts", frame_count_, frames_.length));
    }
    write_outputs();
    return {split_slices(), job_.finish_job(), scene_.grid.is_volume ? scene_.grid.z.count : 0,
            std::move(scatterers_)};
  }

 private:
  /// Returns the bytes of the images and of their copies. Throws a MemoryError if over `memory`.
  [[nodiscard]] double require_output_bytes(const MemoryLimit& memory) const {
    const ImageGrid& grid = scene_.grid;
    const double image_bytes = sizeof(Sample) * static_cast<double>(grid.z.count) *
                               static_cast<double>(scene_.pixels.shape.count_cells());
    const bool is_copied = frame_count_ > 1 || io::get_extension(options_.output) == ".mat";
    const double bytes = is_in_memory_
                             ? image_bytes * static_cast<double>(frame_count_) * (is_copied ? 2 : 1)
                             : std::min(image_bytes, 2.0 * sizeof(Sample) * summary_strip_cells);
    memory.require_bytes(bytes,
                         fmt::format("{} of {}{}", format_count(frame_count_, "image"),
                                     grid.is_volume ? fmt::format("{} x ", grid.z.count) : "",
                                     scene_.pixels.shape.to_string()));
    return bytes;
  }

  [[nodiscard]] std::unique_ptr<io::TiffImage> create_tiff(const std::string& target) {
    io::TiffLayout layout{scene_.pixels.shape, {axes_.y, axes_.x}, {""}, scene_.crs};
    if (scene_.grid.is_volume) layout.band_names.clear();
    for (Index i = 0; scene_.grid.is_volume && i < scene_.grid.z.count; ++i) {
      layout.band_names.push_back(format_slice_name(axes_, i));
    }
    const std::string path = job_.get_outputs().stage_file(target);
    return add_error_context(target,
                             [&] { return io::load_map_functions().create_tiff(path, layout); });
  }

  /// Stores the `pixels` of `window` in `image` unless it is empty, and in `tiff` unless it is
  /// null.
  void store_pixels(const Window& window, std::span<const Sample> pixels, ComplexMatrix& image,
                    io::TiffImage* tiff) const {
    if (!std::isfinite(compute_energy(pixels))) throw_overflow_error();
    const Index width = window.shape.columns;
    for (Index row = 0; !image.empty() && row < window.shape.rows; ++row) {
      std::ranges::copy(pixels.subspan(row * width, width),
                        &image(window.row + row, window.column));
    }
    const Index height = scene_.pixels.shape.rows;
    for (Index row = window.row; tiff != nullptr && row < window.get_end_row();) {
      const Index count = std::min(window.get_end_row() - row, height - row % height);
      add_error_context(options_.output, [&] {
        tiff->write_window(row / height, {row % height, window.column, {count, width}},
                           pixels.subspan((row - window.row) * width, count * width));
      });
      row += count;
    }
  }

  /// Returns the empty list. It has z unless all pixels are at z = 0, or on the ground.
  [[nodiscard]] ScattererTable make_scatterer_table() const {
    std::vector axes{axes_.y, axes_.x};
    if (scene_.grid.is_volume || scene_.grid.z.first != 0) axes.push_back(axes_.z);
    return ScattererTable({std::move(axes), options_.frames.has_value(), true});
  }

  /// Corrects the phases of `frame`, which has the number `index`, lists its scatterers and fills
  /// its gaps. Returns the report's entries.
  Json prepare_frame(SceneFrame& frame, Index index) {
    Progress& progress = options_.frames ? static_cast<Progress&>(frame_messages_) : job_;
    Json report = Json::object();
    if (options_.focus.autofocus) {
      Echo& echo = frame.load_echo();
      report["focus"] = focus_through_geometry(echo, frame.get_problem(), options_.focus, progress);
    }
    if (options_.lists_scatterers()) {
      const Echo& echo = frame.load_echo();
      FittedScatterers fitted =
          fit_scene_scatterers(echo, frame.get_problem(), options_.point_count, progress);
      scatterers_.append_points(fitted.points, index);
      report["scatterers"] = std::move(fitted.report);
    }
    report.update(frame.fill_gaps(progress));
    progress.begin_stage("imaging");
    return report;
  }

  /// Back-projects `frame`, and returns the report entries of the algorithm.
  Json backproject_frame(const SceneFrame& frame, const PixelWriter& write_pixels) {
    FrameProgress progress(job_, 1 / static_cast<double>(frame_count_));
    const ProjectionProblem problem = frame.get_problem();
    Projector projector(problem.geometry, problem.pixels, problem.options, problem.executor,
                        problem.memory, progress);
    projector.backproject(frame.make_reader(), write_pixels,
                          1 / static_cast<double>(frame.count_samples()), progress,
                          job_.get_scratch_directory());
    const ProjectionSummary summary = projector.get_summary();
    const bool is_fast = summary.algorithm == ProjectionAlgorithm::fast;
    if (options_.projection.algorithm == ProjectionAlgorithm::fast && !is_fast) {
      frame_messages_.report_note(
          "used the direct algorithm: the pulses cannot be merged within the accuracy");
    }
    return {{"algorithm", is_fast ? "fast" : "direct"}, {"levels", summary.level_count}};
  }

  void form_frame(Index frame) {
    const io::IndexRange pulses{frame * frames_.step, frames_.length};
    const std::string target =
        has_numbered_frames(options_) ? format_frame_path(options_.output, frame) : options_.output;
    const std::unique_ptr<io::TiffImage> tiff = is_tiff_ ? create_tiff(target) : nullptr;
    ComplexMatrix image =
        is_in_memory_ ? ComplexMatrix(scene_.pixels.get_image_shape()) : ComplexMatrix{};
    SceneFrame samples(scene_, pulses, options_, *executor_, memory_);
    Json report = prepare_frame(samples, frame);
    report.update(
        backproject_frame(samples, [&](const Window& window, std::span<const Sample> pixels) {
          store_pixels(window, pixels, image, tiff.get());
        }));
    job_.record_time(Phase::compute);

    const SliceReader read_slice = [&](Index slice, const Window& window) {
      job_.report_progress(0);
      if (!is_in_memory_) return tiff->read_window(slice, window);
      return copy_window_cells(image, window.translate_by(slice * scene_.pixels.shape.rows, 0));
    };
    if (job_.needs_report() || !options_.common.preview.empty()) {
      const SceneMetrics metrics = measure_scene(read_slice, scene_.grid);
      if (job_.needs_report()) {
        report_scene_metrics(report, metrics, read_slice, scene_.grid, axes_);
      }
      if (!options_.common.preview.empty()) add_panels(frame, metrics, read_slice);
    }
    if (options_.frames) {
      const Index first = scene_.first_burst + pulses.first;
      report["bursts"] = {first, first + pulses.count};
      if (report.contains("image")) job_.get_report()["image"] = report["image"];
      job_.get_report()["frames"].push_back(std::move(report));
    } else {
      job_.get_report().update(report);
    }
    if (tiff) add_error_context(target, [&] { tiff->close_file(); });
    if (is_in_memory_) images_.push_back(std::move(image));
    job_.record_time(Phase::write);
  }

  /// Adds the preview's panels for `frame`: evenly spread frames, each at its strongest slice, or
  /// the strongest slice in each part of a single volume.
  void add_panels(Index frame, const SceneMetrics& metrics, const SliceReader& read_slice) {
    peak_magnitude_ = std::max(peak_magnitude_, metrics.image.peak);
    const auto add_panel = [&](Index slice, const std::string& title) {
      panels_.push_back(reduce_slice(read_slice, slice, scene_.grid, axes_));
      panel_titles_.push_back(title +
                              (scene_.grid.is_volume ? format_slice_name(axes_, slice) : ""));
    };
    if (options_.frames) {
      const Index last_panel = std::min(frame_count_, max_preview_panel_count) - 1;
      if (frame * last_panel >= std::ssize(panels_) * (frame_count_ - 1)) {
        add_panel(metrics.peak_slice,
                  fmt::format("frame {}{}", frame, scene_.grid.is_volume ? ", " : ""));
      }
    } else if (!scene_.grid.is_volume) {
      add_panel(0, format_echo_title(options_.echo) + ": back-projection");
    } else {
      const Index slice_count = scene_.grid.z.count;
      const Index count = std::min(slice_count, max_preview_panel_count);
      const auto peaks = metrics.slice_peaks.begin();
      for (Index i = 0; i < count; ++i) {
        add_panel(std::max_element(peaks + i * slice_count / count,
                                   peaks + (i + 1) * slice_count / count) -
                      peaks,
                  "");
      }
    }
  }

  void write_array_file(const std::filesystem::path& path) const {
    const ImageGrid& grid = scene_.grid;
    io::LabelledArrays arrays{
        "image", images_, {grid.y.count, grid.x.count}, options_.frames.has_value()};
    if (grid.is_volume) arrays.dimensions.insert(arrays.dimensions.begin(), grid.z.count);
    for (const auto& [name, axis] : {std::pair{"x", grid.x}, {"y", grid.y}, {"z", grid.z}}) {
      std::vector<double>& values = arrays.axes.emplace_back(name, std::vector<double>{}).second;
      for (Index i = 0; i < axis.count; ++i) values.push_back(axis.get_coordinate(i));
    }
    // The pixels of a map lie on the ground, not at one z.
    if (scene_.pixels.locate_pixels) arrays.axes.pop_back();
    io::write_labelled_arrays(path, arrays);
  }

  void write_outputs() {
    io::OutputTransaction& outputs = job_.get_outputs();
    outputs.write_file(is_tiff_ ? "" : options_.output,
                       [&](const auto& path) { write_array_file(path); });
    write_scatterers(job_, options_, scatterers_);
    outputs.write_file(options_.common.preview, [&](const auto& path) {
      std::vector<io::Plot> plots;
      plots.reserve(panels_.size());
      for (std::size_t i = 0; i < panels_.size(); ++i) {
        plots.push_back(
            make_image_plot(panels_[i], peak_magnitude_, panel_titles_[i], options_.common));
      }
      plots.size() == 1 ? io::write_plot(path, plots.front())
                        : io::write_plots(path, plots, std::min(static_cast<int>(plots.size()), 4));
    });
    job_.get_report().update({{"accuracy_db", options_.projection.accuracy_db},
                              {"taper", get_taper_name(options_.presentation.taper.kind)},
                              {"upsample", options_.presentation.upsample}});
    report_scene_axes(job_.get_report(), scene_.grid, axes_);
  }

  /// Returns the images that the caller receives, with one matrix for each slice of each frame.
  std::vector<ComplexMatrix> split_slices() {
    if (!options_.returns_images) return {};
    if (scene_.grid.z.count == 1) return std::move(images_);
    std::vector<ComplexMatrix> slices;
    const Index height = scene_.grid.y.count;
    for (ComplexMatrix& image : images_) {
      for (Index i = 0; i < scene_.grid.z.count; ++i) {
        slices.push_back(copy_rows(image, i * height, height));
      }
      image = {};
    }
    return slices;
  }

  Job& job_;
  const ImageOptions& options_;
  const ProjectionScene& scene_;
  DeduplicatingProgress frame_messages_{job_};
  SceneAxes axes_;
  FrameLayout frames_;
  bool is_tiff_;
  bool is_in_memory_;  ///< Otherwise the pixels go only to the GeoTIFF, and are read back from it.
  Index frame_count_ = 1;
  runtime::StageExecutor* executor_ = nullptr;
  MemoryLimit memory_{0};
  std::vector<ComplexMatrix> images_;
  ScattererTable scatterers_;
  std::vector<OrientedImage> panels_;
  std::vector<std::string> panel_titles_;
  double peak_magnitude_ = 0;
};

}  // namespace

ImageResult form_scene_images(Job& job, const ImageOptions& options, const ProjectionScene& scene,
                              double reserved_bytes) {
  return SceneImager(job, options, scene).form_images(reserved_bytes);
}

}  // namespace tessar::sar
