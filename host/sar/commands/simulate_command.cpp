// The simulate command.
#include <algorithm>
#include <cmath>
#include <utility>

#include "core/error.hpp"
#include "core/matrix_ops.hpp"
#include "cpu/sar/fft.hpp"
#include "io/arrays/writers.hpp"
#include "io/tables/scatterer_table.hpp"
#include "sar/commands/commands.hpp"
#include "sar/commands/image_outputs.hpp"
#include "sar/commands/projection_command.hpp"
#include "sar/geometry/scene_grid.hpp"
#include "sar/simulate/projected_echo.hpp"

namespace tessar::sar {
namespace {

/// Returns the scatterers of the built-in target or the CSV file that `target` names.
std::vector<Scatterer> load_target(const std::string& target, bool may_have_heights,
                                   const MemoryLimit& memory, Progress& progress) {
  if (target == "aircraft") return make_aircraft();
  if (target == "ship") return make_ship();
  if (target == "point") return {{0, 0, 1}};
  if (!io::exists(target)) {
    throw UsageError("{}: not aircraft, ship, point or a CSV file that exists",
                     option_reference("target", target));
  }
  return io::read_scatterers(target, may_have_heights, memory, progress);
}

/// Warns if scatterers lie outside the image, where they wrap around.
void warn_of_aliasing(std::span<const Scatterer> scatterers, const ImageScales& scales,
                      Progress& progress) {
  const auto check_axis = [&](const AxisScale& scale, double Scatterer::* position,
                              std::string_view option_name) {
    const double half_extent = std::abs(scale.first) + std::abs(scale.step) / 2;
    const auto outside_count = std::ranges::count_if(
        scatterers, [&](const Scatterer& s) { return std::abs(s.*position) > half_extent; });
    if (scale.unit != "m" || outside_count == 0) return;
    progress.report_warning(
        fmt::format("{} scatterers lie beyond {:.3g} m in {} and will wrap around; decrease {}",
                    outside_count, half_extent, scale.name, option_reference(option_name)));
  };
  check_axis(scales.range, &Scatterer::range, "frequency-step");
  check_axis(scales.azimuth, &Scatterer::cross_range, "rotation-rate");
}

/// Returns the geometry that `options` describe, or nothing for the model of a moving, rotating
/// target. `waveform` supplies the frequencies, the counts and the rotation that they leave open.
std::optional<Collection> plan_collection(const SimulateOptions& options,
                                          const Waveform& waveform) {
  EchoOptions echo = options.collection;
  if (!echo.antennas.has_any_option() && !echo.radar.angle_step && echo.frequencies.empty()) {
    return std::nullopt;
  }
  const Motion& motion = options.motion;
  for (const auto& [value, name] : {std::pair{motion.velocity, "velocity"},
                                    {motion.acceleration, "acceleration"},
                                    {motion.range_jitter, "range-jitter"},
                                    {motion.phase_error, "phase-error"}}) {
    if (value != 0) {
      throw UsageError("{} does not apply to a given geometry", option_reference(name));
    }
  }
  if (echo.frequencies.empty()) {
    echo.radar.start_frequency = waveform.compute_start_frequency();
    echo.radar.frequency_step = waveform.frequency_step;
  }
  if (echo.antennas.turntable_range_m && !echo.radar.angle_step && echo.frequencies.empty()) {
    echo.radar.angle_step = waveform.compute_angle_step();
  }
  return make_planned_collection(echo, waveform.shape, options.common.memory);
}

/// Adds the noise that `options` request to `samples`. Throws an Error if they are not finite.
Echo finish_simulated_echo(ComplexMatrix samples, const SimulateOptions& options) {
  Echo echo = make_complete_echo(std::move(samples), false);
  if (options.snr_db) add_noise(echo, *options.snr_db, options.seed);
  if (!is_finite(echo.samples)) throw Error("{}: the echo overflows float32", options.target);
  return echo;
}

/// Writes the preview and the output file of `echo`, and returns it as that file holds it.
SimulateResult write_simulated_echo(Job& job, const SimulateOptions& options, Echo echo,
                                    const ImageScales& scales,
                                    const std::optional<Shape>& scan_shape) {
  job.record_time(Phase::compute);
  const RowAxis rows = scan_shape ? RowAxis::bursts
                                  : options.rows.value_or(get_default_row_axis(
                                        io::get_extension(options.output) == ".mat"));
  if (!options.common.preview.empty()) {
    const OrientedImage image =
        make_oriented_image(cpu::compute_fourier_image(echo.samples, Axes::both), scales, rows);
    check_overflow(image.pixels);
    write_preview(job, image, find_peak_magnitude(image.pixels),
                  options.target + ": FFT of the simulated echo");
  }
  const Shape shape = echo.samples.get_shape();
  job.get_report().update({{"target", options.target},
                           {"size", {shape.rows, shape.columns}},
                           {"frequency_axis", rows == RowAxis::frequencies ? "rows" : "columns"},
                           {"seed", options.seed}});
  if (rows == RowAxis::frequencies) echo.samples = transpose_matrix(echo.samples);
  const std::vector<Index> dimensions = list_echo_dimensions(echo.samples.get_shape(), scan_shape);
  job.get_outputs().write_file(options.output, [&](const auto& path) {
    scan_shape ? io::write_labelled_arrays(path, {"echo", {&echo.samples, 1}, dimensions})
               : io::write_array(path, echo.samples, "echo");
  });
  return {.echo = std::move(echo.samples), .dimensions = dimensions};
}

/// Returns the options that give the frequencies of `waveform` to the image command.
std::string format_frequency_options(const Waveform& waveform) {
  return option_reference("start-frequency",
                          fmt::format("{:.10g}GHz", waveform.compute_start_frequency() / 1e9)) +
         " " +
         option_reference("frequency-step",
                          fmt::format("{:.10g}MHz", waveform.frequency_step / 1e6));
}

/// Simulates and writes the echo of `scatterers` for the antennas of `collection`.
SimulateResult simulate_collection(Job& job, const SimulateOptions& options,
                                   const Waveform& waveform, const Collection& collection,
                                   std::span<const Scatterer> scatterers, double bytes) {
  if (collection.scan_shape && io::get_extension(options.output).starts_with(".tif")) {
    throw UsageError("write the echo of {} as .npy or .mat", option_reference("scanner"));
  }
  const PulseGeometry& geometry = collection.geometry;
  const double ambiguous_path = compute_ambiguous_path(geometry);
  const auto outside_count = std::ranges::count_if(scatterers, [&](const Scatterer& scatterer) {
    return !is_unambiguous(geometry, std::ssize(geometry.transmitters) / 2,
                           {scatterer.range, scatterer.cross_range, scatterer.height},
                           ambiguous_path);
  });
  if (outside_count > 0) {
    job.report_warning(fmt::format(
        "{} scatterers lie outside the unambiguous range and will wrap around; decrease {}",
        outside_count, option_reference("frequency-step")));
  }
  runtime::StageExecutor& executor = job.open_executor(bytes, false);
  job.begin_stage("simulating");
  Echo echo =
      finish_simulated_echo(project_scatterers(scatterers, geometry, executor,
                                               options.common.memory.subtract_bytes(bytes), job),
                            options);
  if (options.collection.frequencies.empty()) {
    RadarSettings radar = waveform.make_radar_settings();
    if (options.collection.radar.angle_step || !options.collection.antennas.turntable_range_m) {
      radar.angle_step = options.collection.radar.angle_step;
    }
    job.report_note(fmt::format(
        "image it with the same geometry and {}{}", format_frequency_options(waveform),
        radar.angle_step
            ? " " + option_reference("angle-step", fmt::format("{:.10g}", *radar.angle_step))
            : ""));
    report_radar(job.get_report(), radar);
  }
  const ImageScales cells = compute_image_scales({}, geometry.get_echo_shape(), false);
  return write_simulated_echo(job, options, std::move(echo), cells, collection.scan_shape);
}

/// Simulates and writes the far-field echo of `scatterers` on a target that moves and rotates.
SimulateResult simulate_moving_target(Job& job, const SimulateOptions& options,
                                      const Waveform& waveform,
                                      std::span<const Scatterer> scatterers, double bytes) {
  job.open_devices(bytes);
  const ImageScales scales =
      compute_image_scales(waveform.make_radar_settings(), waveform.shape, false);
  job.begin_stage("simulating");
  Echo echo = finish_simulated_echo(
      simulate_echo(scatterers, waveform, options.motion, options.seed, job), options);
  warn_of_aliasing(scatterers, scales, job);
  if (waveform.compute_angle_step() != 0) {
    job.report_note(fmt::format(
        "for axes in metres, image it with {} {}{}", format_frequency_options(waveform),
        option_reference("angle-step", fmt::format("{:.6g}", waveform.compute_angle_step())),
        options.motion.velocity != 0
            ? " " + option_reference("prf", fmt::format("{:.10g}", waveform.prf))
            : ""));
  }
  job.get_report().update({{"carrier", waveform.carrier},
                           {"rotation_rate", waveform.compute_angle_step() * waveform.prf /
                                                 static_cast<double>(waveform.shape.columns)},
                           {"velocity", options.motion.velocity},
                           {"acceleration", options.motion.acceleration},
                           {"range_jitter", options.motion.range_jitter},
                           {"phase_error", options.motion.phase_error}});
  report_radar(job.get_report(), waveform.make_radar_settings());
  return write_simulated_echo(job, options, std::move(echo), scales, std::nullopt);
}

}  // namespace

SimulateResult run_simulate(const SimulateOptions& options, const runtime::JobContext& context) {
  if (!options.output.empty()) io::check_array_extension(options.output);
  std::vector<std::string> inputs = list_input_files(options.collection);
  inputs.push_back(options.target);
  Job job(options.common, context, {options.output}, inputs);
  Waveform waveform = options.waveform;
  if (options.start_frequency) {
    waveform.carrier += *options.start_frequency - waveform.compute_start_frequency();
  }
  const std::optional<Collection> collection = plan_collection(options, waveform);
  const Shape shape = collection ? collection->geometry.get_echo_shape() : waveform.shape;
  const double bytes = 4.0 * sizeof(Sample) * static_cast<double>(shape.count_cells());
  options.common.memory.require_bytes(bytes, "an echo of " + shape.to_string());
  const std::vector<Scatterer> scatterers =
      options.scatterers.empty()
          ? load_target(options.target, collection.has_value(), options.common.memory, job)
          : options.scatterers;
  job.get_report()["scatterers"] = scatterers.size();
  job.record_time(Phase::read);
  SimulateResult result =
      collection ? simulate_collection(job, options, waveform, *collection, scatterers, bytes)
                 : simulate_moving_target(job, options, waveform, scatterers, bytes);
  result.report = job.finish_job();
  return result;
}

}  // namespace tessar::sar
