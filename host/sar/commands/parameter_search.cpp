// Runs the searches on a copy of the echo, on this process's devices. The image is then formed
// exactly as if the user had given their results.
#include "sar/commands/parameter_search.hpp"

#include <optional>
#include <string>
#include <utility>

#include "core/error.hpp"
#include "core/nested_progress.hpp"
#include "cpu/cpu_backend.hpp"
#include "sar/commands/message_filters.hpp"
#include "sar/focus/burst_focus.hpp"
#include "sar/focus/delay_search.hpp"
#include "sar/focus/rotation_search.hpp"
#include "sar/geometry/scene_grid.hpp"

namespace tessar::sar {
namespace {

/// Arranges and degrades a copy of the samples of `record`, as imaging does later.
StoredEcho copy_search_echo(const ImageOptions& options, const EchoRecord& record,
                            SampleSpacing spacing) {
  // The searches hold the record, the echo, its mask and a few working copies.
  constexpr double bytes_per_sample = 57;
  const EchoOptions& input = options.echo;
  const MemoryLimit& memory = options.common.memory;
  const Shape shape = record.samples.get_shape();
  memory.require_bytes(bytes_per_sample * static_cast<double>(shape.count_cells()),
                       "a search on an echo of " + shape.to_string());
  EchoRecord copy{record.samples.clone(), record.rows,    record.variable,
                  record.frequencies_hz,  record.antenna, record.scan_shape};
  Progress silent;
  StoredEcho stored = arrange_echo(copy, spacing, input, memory, silent);
  stored.echo = add_error_context(input.files.front(), [&] { return extract_echo(stored); });
  apply_degradation(stored.echo, input.keep, input.snr_db, input.seed);
  return stored;
}

/// Returns an executor on the devices of this process that `options` select.
runtime::StageExecutor open_search_executor(const ImageOptions& options,
                                            const MemoryLimit& memory) {
  return runtime::StageExecutor({options.common.device, cpu::make_device(memory)}, memory);
}

/// Returns all samples of `echo`, with its gaps filled by the default method.
ComplexMatrix complete_search_echo(Echo echo, const ImageOptions& options, Progress& progress) {
  if (!echo.has_gaps()) return std::move(echo.samples);
  ImagingOptions imaging;
  fit_to_memory(echo, imaging, options.common.memory);
  runtime::StageExecutor executor = open_search_executor(options, options.common.memory);
  BufferedProgress muted(progress);
  return compute_fourier_samples(form_image(echo, imaging, executor, muted).image,
                                 echo.get_transformed_axes())
      .to_host();
}

/// The echo, the geometry and the grid that a search back-projects.
class SearchScene {
 public:
  SearchScene(const ImageOptions& options, const EchoRecord& record)
      : options_(options),
        record_(record),
        stored_(copy_search_echo(options, record, SampleSpacing::as_measured)),
        collection_(make_collection(options.echo)),
        grid_(options.grid ? *options.grid : make_default_grid(collection_)),
        memory_(options.common.memory.subtract_bytes(
            3.5 * static_cast<double>(stored_.echo.samples.get_cells().size_bytes()))),
        executor_(open_search_executor(options, memory_)) {}

  [[nodiscard]] const Echo& get_echo() const { return stored_.echo; }

  [[nodiscard]] ProjectionProblem get_problem() {
    return {collection_.geometry, grid_, pixels_, options_.projection, executor_, memory_};
  }

  /// Returns the antennas that `input` describes, for the bursts of the echo.
  [[nodiscard]] Collection make_collection(const EchoOptions& input) const {
    const Shape shape = stored_.echo.samples.get_shape();
    Collection collection = make_measured_collection(
        input, record_, {stored_.full_burst_count, shape.columns}, options_.common.memory);
    collection.geometry = select_pulse_range(collection.geometry,
                                             input.bursts.value_or(BurstRange{}).first, shape.rows);
    return collection;
  }

 private:
  const ImageOptions& options_;
  const EchoRecord& record_;
  StoredEcho stored_;
  Collection collection_;
  ImageGrid grid_;
  PixelSet pixels_ = make_pixel_set(grid_);
  MemoryLimit memory_;
  runtime::StageExecutor executor_;
};

/// Throws a UsageError if an option contradicts a search.
void check_search_options(const ImageOptions& options, const EchoRecord& record) {
  const EchoOptions& echo = options.echo;
  const std::string search =
      option_reference(options.searches.angle_step ? "angle-step" : "delay", "search");
  for (const auto& [is_set, name] : {std::pair{echo.focused, "focused"},
                                     {!echo.azimuth_matrix.empty(), "azimuth-matrix"},
                                     {!echo.range_matrix.empty(), "range-matrix"}}) {
    if (is_set) throw UsageError("{} excludes {}", search, option_reference(name));
  }
  if (options.searches.angle_step && echo.antennas.has_layout() &&
      !echo.antennas.turntable_range_m) {
    throw UsageError("{} applies to a rotating target, not to given antenna positions", search);
  }
  if (record.samples.get_column_count() < 2 ||
      (record.frequencies_hz.empty() && !echo.get_radar_settings().frequency_step)) {
    throw UsageError("{} needs several frequencies; give {} and {}, or {}", search,
                     option_reference("start-frequency"), option_reference("frequency-step"),
                     option_reference("frequencies"));
  }
}

/// Sets the angle step of `options` from the echo's chirps, after the motion corrections. Returns
/// the aperture in degrees.
double set_angle_step(ImageOptions& options, const EchoRecord& record, Progress& progress) {
  StoredEcho stored = copy_search_echo(options, record, SampleSpacing::uniform);
  const RadarSettings& radar = stored.radar;
  const std::string search = option_reference("angle-step", "search");
  require_radar_settings(search, stored.echo, radar, false);
  check_focusing(stored.echo, options.focus, radar, options.common.memory);
  if (options.focus.velocity) remove_velocity(stored.echo, options.focus, radar);
  DeviceEcho echo(std::move(stored.echo));
  focus_bursts(echo, options.focus, radar, progress);
  ComplexMatrix samples = complete_search_echo(echo.copy_to_host(), options, progress);
  if (echo.range_compressed) cpu::transform_rows(samples, cpu::Direction::forward);
  const std::optional degrees = estimate_angle_step(samples, radar.start_frequency.value_or(0),
                                                    radar.frequency_step.value_or(0), progress);
  if (!degrees) {
    throw Error(
        "{}: the echo does not show a rotation. That needs focused scatterers at several ranges, "
        "over a wide enough aperture; try {} or {}, or give the angle step",
        search, option_reference("align"), option_reference("conjugate"));
  }
  options.echo.radar.angle_step = degrees;
  return *degrees * static_cast<double>(echo.samples.get_row_count());
}

/// Refines the angle step of `options` by back-projection.
void refine_wide_angle_step(ImageOptions& options, const EchoRecord& record, Progress& progress) {
  SearchScene scene(options, record);
  const auto make_geometry = [&](double degrees) {
    EchoOptions input = options.echo;
    input.radar.angle_step = degrees;
    return scene.make_collection(input).geometry;
  };
  options.echo.radar.angle_step =
      refine_angle_step(scene.get_echo().samples, options.echo.radar.angle_step.value_or(0),
                        make_geometry, scene.get_problem(), progress);
}

/// Sets the delay of `options`, if one sharpens the image, and reports it.
void set_delay(Job& job, ImageOptions& options, const EchoRecord& record) {
  constexpr double nanosecond = 1e-9;
  SearchScene scene(options, record);
  const std::optional estimate = search_delay(scene.get_echo(), scene.get_problem(), job);
  Json& report = job.get_report()["search"];
  report["delay"] = 0.0;
  if (!estimate) {
    job.report_warning(option_reference("delay", "search") +
                       " applies no delay, because no scatterer's focus depends on it");
    return;
  }
  report["delay_tolerance"] = estimate->tolerance_seconds;
  if (!estimate->is_sharper) {
    job.report_note(fmt::format("applied no delay: {:.4g} ± {:.2g} ns does not sharpen the image",
                                estimate->seconds / nanosecond,
                                estimate->tolerance_seconds / nanosecond));
    return;
  }
  options.echo.antennas.delay_s = estimate->seconds;
  report["delay"] = estimate->seconds;
  job.report_note(fmt::format(
      "found {}, which is {:.3g} m of range in air; {:.2g} ns more or less lowers the peak by 1%",
      option_reference("delay", fmt::format("{:.5g}ns", estimate->seconds / nanosecond)),
      estimate->seconds * speed_of_light / 2, estimate->tolerance_seconds / nanosecond));
}

}  // namespace

ImageOptions resolve_searches(Job& job, ImageOptions options, const EchoRecord& record) {
  // Over a wider aperture, the phase of a scatterer is no longer a chirp.
  constexpr double max_chirp_aperture_deg = 10;
  const ParameterSearches searches = options.searches;
  if (!searches.angle_step && !searches.delay) return options;
  check_search_options(options, record);
  job.record_time(Phase::read);
  job.begin_stage("searching");
  NestedProgress nested(job);
  const double aperture = searches.angle_step ? set_angle_step(options, record, nested) : 0;
  if (searches.delay) set_delay(job, options, record);
  const FocusOptions& focus = options.focus;
  if (aperture > max_chirp_aperture_deg && !options.echo.range_compressed && !focus.velocity &&
      !focus.align && !focus.autofocus) {
    refine_wide_angle_step(options, record, nested);
  }
  if (searches.angle_step) {
    const double degrees = options.echo.radar.angle_step.value_or(0);
    job.get_report()["search"]["angle_step"] = degrees;
    job.report_note("found " + option_reference("angle-step", fmt::format("{:.5g}", degrees)));
  }
  job.record_time(Phase::compute);
  return options;
}

}  // namespace tessar::sar
