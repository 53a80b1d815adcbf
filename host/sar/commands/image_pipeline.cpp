// Runs focusing, imaging and presentation in sequence.
#include "sar/commands/image_pipeline.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "core/error.hpp"
#include "sar/focus/burst_focus.hpp"
#include "sar/focus/focus_report.hpp"
#include "sar/metrics/point_target.hpp"
#include "sar/model/measurement.hpp"

namespace tessar::sar {
namespace {

/// Returns the bytes to taper, upsample and write an image of `shape`. Throws if over `memory`.
double require_presentation_bytes(Shape shape, const MemoryLimit& memory) {
  const double bytes = 3.0 * sizeof(Sample) * static_cast<double>(shape.count_cells());
  memory.require_bytes(bytes, "an image of " + shape.to_string());
  return bytes;
}

TransformedAxes get_image_axes(const DeviceEcho& echo) {
  return echo.range_compressed ? TransformedAxes::azimuth : TransformedAxes::both;
}

Json to_decibels_or_null(std::optional<double> ratio) {
  return ratio ? Json(to_decibels(*ratio)) : Json();
}

/// Returns the window of the samples that the image of `echo` represents.
SampleWindow compute_image_window(const DeviceEcho& echo, const ImagingOptions& options) {
  return compute_extended_window(compute_oversampled_shape(echo, 1), echo.range_compressed,
                                 options.extrapolation);
}

/// Estimates the image's relative error energy from the error in the gaps and the fraction
/// `missing` of the samples. Returns nothing for a sparse image, or if that error is unknown.
std::optional<double> estimate_image_error(const Reconstruction& result, double missing) {
  if (!result.held_out_error || result.kind == ImageKind::sparse ||
      !result.unknown_error_reason.empty()) {
    return std::nullopt;
  }
  return result.gap_error.value_or(*result.held_out_error) * missing;
}

/// Adds `result`'s method, time and errors to `report`. `missing` is the fraction of gaps.
void report_reconstruction(Json& report, const Reconstruction& result, double missing) {
  constexpr std::array kinds{"zero-filled", "completed", "sparse"};
  report["method"] = result.method;
  report["image"] = kinds.at(static_cast<std::size_t>(result.kind));
  report["seconds"]["solver"] = result.solver_seconds;
  for (const char* key : {"atoms", "stop_reasons", "passes"}) report[key] = Json::object();
  report.update(result.report);
  report["withheld_error_db"] = to_decibels_or_null(result.held_out_error);
  report["expected_error_db"] = to_decibels_or_null(estimate_image_error(result, missing));
  if (!result.unknown_error_reason.empty()) {
    report["unknown_error_reason"] = result.unknown_error_reason;
  }
}

/// Returns a one-line note on the chosen method and parameters, or "" if there is nothing to say.
std::string describe_choice(const Reconstruction& result, double missing) {
  if (result.kind == ImageKind::zero_filled) {
    if (!result.held_out_error) return missing > 0 ? "" : "method fft: no samples are missing";
    return "method fft, with the gaps as zeros: no method predicted the held-out samples better";
  }
  if (!result.held_out_error) return result.parameter_summary;
  std::string choice = fmt::format("{}; error on held-out samples {:.1f} dB",
                                   result.parameter_summary, to_decibels(*result.held_out_error));
  if (const auto expected = estimate_image_error(result, missing)) {
    choice += fmt::format(", so about {:.1f} dB in the image", to_decibels(*expected));
  } else if (!result.unknown_error_reason.empty()) {
    choice += "; the image's error is unknown, since " + result.unknown_error_reason;
  }
  return choice;
}

/// Stores `image` in `processed`, in the input file's orientation, with its axes and metrics.
/// `cells` and `scales` are its shape and axes before oversampling and upsampling.
void finalize_image(ProcessedImage& processed, ComplexMatrix image, Shape cells, ImageScales scales,
                    TransformedAxes axes, const PipelineSettings& settings) {
  const auto refine = [](AxisScale& scale, Index size, Index fine, bool shifted) {
    scale = refine_axis_scale(scale, size, static_cast<int>(fine / size), shifted);
  };
  refine(scales.azimuth, cells.rows, image.get_row_count(), axes != TransformedAxes::none);
  refine(scales.range, cells.columns, image.get_column_count(), axes == TransformedAxes::both);
  processed.image = make_oriented_image(std::move(image), scales, settings.rows);
  for (FittedPoint& point : processed.points) {
    if (settings.rows == RowAxis::bursts) break;
    std::swap(point.position[0], point.position[1]);
    std::swap(point.position_errors[0], point.position_errors[1]);
  }
  if (!settings.includes_report) return;
  processed.report["taper"] = get_taper_name(settings.presentation.taper.kind);
  processed.report["upsample"] = settings.presentation.upsample;
  report_image(processed.report, processed.image, settings.rows, axes);
}

/// Sends notes on the effect of focusing, and on the method and parameters that were chosen.
void report_choices(const FocusedImage& focused, const ImagingOptions& options, double missing,
                    Progress& progress) {
  report_corrections(focused.corrections, missing > 0, progress);
  if (!resolve_method(options).has_free_parameters(options)) return;
  const std::string choice = describe_choice(focused.reconstruction, missing);
  if (!choice.empty()) progress.report_note(choice);
}

}  // namespace

void report_image(Json& report, const OrientedImage& image, RowAxis rows, TransformedAxes axes) {
  const ImageMetrics metrics = measure_image(image.pixels);
  report_axes(report, image);
  report["entropy"] = metrics.entropy;
  report["contrast"] = metrics.contrast;
  report["peak"] = {{"amplitude", metrics.peak},
                    {"row", metrics.peak_pixel.row},
                    {"column", metrics.peak_pixel.column}};
  const bool azimuth_is_rows = rows == RowAxis::bursts;
  const AxisScale& azimuth = azimuth_is_rows ? image.axes.rows : image.axes.columns;
  const AxisScale& range = azimuth_is_rows ? image.axes.columns : image.axes.rows;
  const PointResponse point =
      measure_point_response(image.pixels, metrics.peak_pixel, axes, azimuth_is_rows);
  report["point_target"] = {{"azimuth", serialize_response(point.azimuth, azimuth)},
                            {"range", serialize_response(point.range, range)}};
}

Shape upsample_shape(Shape shape, int factor) {
  const Shape fine{shape.rows * factor, shape.columns * factor};
  check_image_size(fine, option_reference("upsample", std::to_string(factor)));
  return fine;
}

Shape compute_output_shape(const DeviceEcho& echo, const PipelineSettings& settings) {
  const ImagingOptions& imaging = settings.imaging;
  return upsample_shape(imaging.oversample ? compute_oversampled_shape(echo, *imaging.oversample)
                                           : compute_image_window(echo, imaging).shape,
                        settings.presentation.upsample);
}

double fit_pipeline_to_memory(const DeviceEcho& echo, PipelineSettings& settings,
                              const MemoryLimit& memory) {
  double bytes = fit_to_memory(echo, settings.focus, settings.imaging, memory);
  if (auto& request = settings.scatterers) {
    // The echo and its image stay in memory during the fit.
    const auto retained_cells = static_cast<double>(
        echo.count_cells() + compute_output_shape(echo, settings).count_cells());
    request->memory = memory.subtract_bytes(sizeof(Sample) * retained_cells);
    const double fit_bytes =
        sizeof(Sample) * retained_cells + estimate_scatterer_bytes(echo, *request);
    memory.require_bytes(fit_bytes, "fitting scatterers to " + echo.to_string());
    bytes = std::max(bytes, fit_bytes);
  }
  if (!settings.presentation.has_effect()) return bytes;
  return std::max(bytes, require_presentation_bytes(compute_output_shape(echo, settings), memory));
}

DeviceImage process_device_echo(DeviceEcho echo, const PipelineSettings& settings,
                                runtime::StageExecutor& executor, Progress& progress,
                                Job* timed_job) {
  const Shape cells = compute_image_window(echo, settings.imaging).shape;
  const TransformedAxes axes = get_image_axes(echo);
  const Index measured_count = echo.measured.count_samples();
  const double missing = std::max(
      0.0, 1 - static_cast<double>(measured_count) / static_cast<double>(cells.count_cells()));
  DeviceImage processed;
  if (settings.includes_report) {
    const Shape kept = echo.measured.count_lines();
    processed.report["kept"] = {
        {"bursts", kept.rows}, {"frequencies", kept.columns}, {"samples", measured_count}};
  }
  if (echo.has_only_zeros()) {
    progress.report_warning("no sample is measured, so the image is zero");
    processed.caption = "no samples";
    processed.pixels = pad_samples(echo.samples, compute_output_shape(echo, settings));
    return processed;
  }

  FocusedImage focused = form_focused_image(echo, settings.focus, settings.radar, settings.imaging,
                                            executor, progress);
  Reconstruction& result = focused.reconstruction;
  report_choices(focused, settings.imaging, missing, progress);
  if (settings.scatterers) {
    ScattererRequest request = *settings.scatterers;
    request.is_keystoned = settings.focus.keystone && focused.corrections.applied.at("keystone");
    FittedScatterers fitted = fit_image_scatterers(
        echo, settings.radar, compute_output_shape(echo, settings), request, executor, progress);
    processed.points = std::move(fitted.points);
    processed.report["scatterers"] = std::move(fitted.report);
  }
  if (timed_job != nullptr) timed_job->record_time(Phase::compute);
  processed.sparse = result.kind == ImageKind::sparse && !settings.presentation.has_effect();
  processed.caption =
      fmt::format("{} from {:.0f}% of the samples", result.caption, 100 * (1 - missing));
  if (settings.includes_report) {
    report_reconstruction(processed.report, result, missing);
    if (!focused.corrections.applied.empty()) {
      processed.report["focus"] = serialize_corrections(focused.corrections);
    }
    processed.report["oversample"] = settings.imaging.oversample.value_or(1);
    processed.report["extrapolate"] = {settings.imaging.extrapolation.bursts,
                                       settings.imaging.extrapolation.frequencies};
    processed.report["residual"] = std::sqrt(
        compute_relative_residual(extend_echo(echo, settings.imaging.extrapolation), result.image));
  }
  echo.samples = {};
  if (timed_job != nullptr) timed_job->record_time(Phase::write);
  processed.pixels = apply_presentation(std::move(result.image), settings.presentation, axes);
  if (settings.presentation.has_effect()) check_overflow(processed.pixels);
  return processed;
}

ProcessedImage process_echo(Echo echo, const PipelineSettings& settings,
                            runtime::StageExecutor& executor, Progress& progress, Job* timed_job) {
  DeviceEcho host_echo(std::move(echo));
  const SampleWindow window = compute_image_window(host_echo, settings.imaging);
  const Shape cells = window.shape;
  const ImageScales scales = compute_image_scales(
      extend_radar_settings(settings.radar, compute_oversampled_shape(host_echo, 1).columns,
                            window),
      cells, host_echo.range_compressed);
  const TransformedAxes axes = get_image_axes(host_echo);
  runtime::DeviceSelector& devices = executor.get_devices();
  const runtime::DeviceChoice choice = choose_imaging_device(
      host_echo, settings.imaging,
      estimate_cpu_seconds(host_echo, settings.focus, settings.imaging), devices);
  DeviceImage image =
      run_with_echo_on(choice, std::move(host_echo), devices, progress, [&](DeviceEcho resident) {
        DeviceImage formed =
            process_device_echo(std::move(resident), settings, executor, progress, timed_job);
        formed.pixels = std::move(formed.pixels).move_to(nullptr);
        return formed;
      });
  if (timed_job != nullptr) timed_job->record_time(Phase::compute);
  ProcessedImage processed{
      {}, image.sparse, std::move(image.caption), std::move(image.report), std::move(image.points)};
  finalize_image(processed, std::move(image.pixels).to_host(), cells, scales, axes, settings);
  return processed;
}

ProcessedImage process_focused_image(ComplexMatrix image, const PipelineSettings& settings,
                                     const MemoryLimit& memory, Progress& progress) {
  const Shape cells = image.get_shape();
  if (settings.presentation.has_effect()) {
    require_presentation_bytes(upsample_shape(cells, settings.presentation.upsample), memory);
  }
  ProcessedImage processed{.caption = "as stored", .report = {{"method", "none"}}};
  if (settings.focus.autofocus) {
    const Corrections corrections = refocus_image(image, memory, progress);
    report_corrections(corrections, false, progress);
    processed.report["focus"] = serialize_corrections(corrections);
    if (corrections.applied.at("autofocus")) processed.caption = "after autofocus";
  }
  finalize_image(
      processed, apply_presentation(std::move(image), settings.presentation, TransformedAxes::none),
      cells, compute_image_scales(settings.radar, cells, false), TransformedAxes::none, settings);
  return processed;
}

}  // namespace tessar::sar
