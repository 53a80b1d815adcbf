// The image command for one echo.
#include "sar/commands/image_command.hpp"

#include <array>
#include <utility>

#include "core/error.hpp"
#include "core/matrix_ops.hpp"
#include "io/files/paths.hpp"
#include "sar/commands/geometric_image.hpp"
#include "sar/commands/parameter_search.hpp"
#include "sar/commands/scatterer_outputs.hpp"
#include "sar/focus/focus_report.hpp"
#include "sar/readers/cphd_file.hpp"
#include "sar/readers/echo_files.hpp"

namespace tessar::sar {
namespace {

/// Writes the outputs of one image, and finishes `job`.
ImageResult write_image_outputs(Job& job, const ImageOptions& options, ProcessedImage processed,
                                Device& device) {
  const OrientedImage& image = processed.image;
  job.get_outputs().write_file(options.output, [&](const auto& path) { write_image(path, image); });
  ScattererTable scatterers = list_image_scatterers(options, std::array{&processed}, device);
  write_scatterers(job, options, scatterers);
  if (!options.common.preview.empty()) {
    write_preview(job, image, find_peak_magnitude(image.pixels),
                  fmt::format("{}: {}", format_echo_title(options.echo), processed.caption));
  }
  job.get_report().update(processed.report, true);
  ImageResult result{.report = job.finish_job(), .scatterers = std::move(scatterers)};
  result.images.push_back(std::move(processed.image.pixels));
  return result;
}

/// Extracts the echo, subsamples it, adds noise and removes the velocity, as `options` request.
Echo prepare_echo(Job& job, const ImageOptions& options, StoredEcho& stored) {
  const EchoOptions& input = options.echo;
  Echo echo = extract_echo(stored);
  if (input.keep && input.range_compressed) {
    job.report_note(option_reference("keep") +
                    " subsamples only the bursts of range-compressed data");
  }
  apply_degradation(echo, input.keep, input.snr_db, input.seed);
  job.get_report()["seed"] = input.seed;
  check_focusing(echo, options.focus, stored.radar, options.common.memory);
  if (const auto& velocity = options.focus.velocity) {
    const auto [speed, is_applied] = remove_velocity(echo, options.focus, stored.radar);
    if (!velocity->known_speed) {
      job.report_note(fmt::format("found a radial velocity of {:.4f} m/s", speed));
    }
    const Corrections corrections{.applied = {{"velocity", is_applied}}};
    report_corrections(corrections, false, job);
    job.get_report()["focus"] = serialize_corrections(corrections);
    job.get_report()["focus"]["velocity"] = speed;
  }
  return echo;
}

/// Forms and writes the image of `stored`, or its frames, and finishes `job`.
ImageResult form_echo_images(Job& job, const ImageOptions& options, StoredEcho stored,
                             PipelineSettings settings) {
  const std::string& name = options.echo.files.front();
  Echo echo = add_error_context(name, [&] { return prepare_echo(job, options, stored); });
  const Mask mask = options.save_mask.empty()        ? Mask{}
                    : stored.rows == RowAxis::bursts ? echo.measured.clone()
                                                     : transpose_matrix(echo.measured);
  const auto write_mask = [&] {
    job.get_outputs().write_file(options.save_mask,
                                 [&](const auto& path) { io::write_array(path, mask, "mask"); });
  };
  if (options.frames) {
    ImageResult result = write_frames(job, options, echo, settings);
    write_mask();
    result.report = job.finish_job();
    return result;
  }
  runtime::StageExecutor& executor =
      job.open_executor(fit_pipeline_to_memory(echo, settings, options.common.memory));
  job.register_inputs([&] { return list_input_files(options.echo); });
  ProcessedImage processed = add_error_context(
      name, [&] { return process_echo(std::move(echo), settings, executor, job, &job); });
  write_mask();
  return write_image_outputs(job, options, std::move(processed),
                             executor.get_devices().get_default_device());
}

/// Forms and writes the image of `record` in the model that it needs, and finishes `job`.
ImageResult form_record_images(Job& job, const ImageOptions& given, EchoRecord record) {
  const ImageOptions options = skip_unused_reconstruction(given, job);
  if (selects_geometry(given, record, job)) {
    return form_geometric_images(job, options, std::move(record));
  }
  StoredEcho stored =
      arrange_echo(record, SampleSpacing::uniform, options.echo, options.common.memory, job);
  report_input(job.get_report(), options.echo, stored);
  // This rejects inconsistent radar settings before any work is done.
  compute_image_scales(stored.radar, stored.echo.samples.get_shape(),
                       options.echo.range_compressed);
  const PipelineSettings settings{
      options.imaging, options.focus,      options.presentation,           stored.radar,
      stored.rows,     job.needs_report(), make_scatterer_request(options)};
  job.record_time(Phase::read);
  if (!options.echo.focused) return form_echo_images(job, options, std::move(stored), settings);
  job.register_inputs([&] { return list_image_inputs(options); });
  Device& device = job.open_devices(0).get_default_device();
  return write_image_outputs(
      job, options,
      process_focused_image(std::move(stored.echo.samples), settings, options.common.memory, job),
      device);
}

/// Throws a UsageError for conflicting options or a wrong output extension. It opens no file.
void check_image_options(const ImageOptions& options) {
  resolve_method(options.imaging);
  if (has_numbered_frames(options) && is_batch(options)) {
    throw UsageError("with {{name}}, {} go to one file for each echo; write .npy or .mat",
                     option_reference("frames"));
  }
  if (!options.output.empty() && io::get_extension(options.output) != ".npz") {
    io::check_array_extension(options.output);
  }
  if (!options.save_mask.empty()) io::check_array_extension(options.save_mask);
  check_extension("scatterers", options.scatterers, ".csv");
  if (options.point_count && !options.lists_scatterers()) {
    throw UsageError("{} needs {}", option_reference("points"), option_reference("scatterers"));
  }
}

/// Throws a UsageError if an option is set that applies only to a CPHD file.
void reject_map_options(const ImageOptions& options) {
  const MapOptions& map = options.map;
  for (const auto& [is_set, name] : {std::pair{!options.echo.channel.empty(), "channel"},
                                     {!map.crs.empty(), "target-crs"},
                                     {map.resolution.has_value(), "resolution"},
                                     {!map.dem.empty(), "dem"},
                                     {map.geoid_offset_m.has_value(), "geoid-offset"}}) {
    if (is_set) throw UsageError("{} applies only to a CPHD file", option_reference(name));
  }
}

}  // namespace

std::vector<std::string> list_image_inputs(const ImageOptions& options) {
  std::vector<std::string> files = list_input_files(options.echo);
  if (!options.map.dem.empty()) files.push_back(options.map.dem);
  return files;
}

ImageResult run_single_echo(const ImageOptions& options, const runtime::JobContext& context) {
  Job job(options.common, context,
          {has_numbered_frames(options) ? format_frame_path(options.output, 0) : options.output,
           options.scatterers, options.save_mask},
          list_image_inputs(options));
  if (is_cphd_file(options.echo.files.front())) return form_cphd_images(job, options);
  reject_map_options(options);
  EchoRecord record = read_echo_files(options.echo, options.common.memory, job);
  const ImageOptions resolved = resolve_searches(job, options, record);
  return form_record_images(job, resolved, std::move(record));
}

ImageResult run_image(const ImageOptions& options, const runtime::JobContext& context) {
  check_image_options(options);
  return is_batch(options) ? run_batch(options, context) : run_single_echo(options, context);
}

runtime::StageFactories get_image_stage_factories(const ImageOptions& options) {
  runtime::StageFactories factories = get_method_stage_factories();
  factories.merge(get_frame_stage_factories(options));
  factories.merge(get_projection_stage_factories());
  factories.merge(get_batch_stage_factories(options));
  return factories;
}

}  // namespace tessar::sar
