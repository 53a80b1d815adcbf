// Chooses between the Fourier and the geometric model, and prepares an echo in memory for the
// latter.
#include "sar/commands/geometric_image.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/error.hpp"
#include "sar/geometry/scene_grid.hpp"
#include "sar/geometry/vectors.hpp"

namespace tessar::sar {
namespace {

/// The widest aperture for which `auto` uses the Fourier model.
constexpr double max_fourier_aperture_deg = 10;

/// Returns the name of an option that is set and that only the Fourier model has, or null.
const char* find_fourier_option(const ImageOptions& options) {
  const ImagingOptions& imaging = options.imaging;
  const EchoOptions& echo = options.echo;
  for (const auto& [is_set, name] : {std::pair{imaging.method == "omp", "method"},
                                     {imaging.atoms.has_value(), "atoms"},
                                     {imaging.oversample.has_value(), "oversample"},
                                     {imaging.extrapolates(), "extrapolate"},
                                     {options.focus.velocity.has_value(), "velocity"},
                                     {options.focus.align, "align"},
                                     {echo.range_compressed, "range-compressed"},
                                     {echo.focused, "focused"},
                                     {!echo.azimuth_matrix.empty(), "azimuth-matrix"},
                                     {!echo.range_matrix.empty(), "range-matrix"}}) {
    if (is_set) return name;
  }
  return nullptr;
}

/// Returns the rotation of the line of sight over one image in degrees, or 0 if it is unknown.
double compute_aperture(const ImageOptions& options, const EchoRecord& record) {
  const EchoOptions& echo = options.echo;
  const RadarSettings radar = echo.get_radar_settings();
  if (record.frequencies_hz.empty() && !(radar.start_frequency && radar.frequency_step)) return 0;
  const Index stored_count = echo.size ? echo.size->rows : record.samples.get_row_count();
  const BurstRange bursts = echo.bursts.value_or(BurstRange{});
  Index count = std::min(stored_count, bursts.end.value_or(stored_count)) - bursts.first;
  if (options.frames) count = std::min(count, options.frames->length);
  if (radar.angle_step) return std::abs(*radar.angle_step) * static_cast<double>(count);
  const auto& [azimuths, elevations, ranges, positions] = record.antenna;
  if (azimuths.size() < 2) return 0;
  const auto [first, last] = std::ranges::minmax(unwrap_azimuths(azimuths));
  return (last - first) * static_cast<double>(count) / static_cast<double>(azimuths.size() - 1) *
         std::cos(convert_to_radians(elevations.empty() ? 0 : elevations[elevations.size() / 2]));
}

/// Returns whether the transmitters of `geometry` end less than two steps from where they start.
bool is_closed_aperture(const PulseGeometry& geometry) {
  const std::vector<Position>& antennas = geometry.transmitters;
  const auto get_distance = [&](std::size_t index) {
    return compute_vector_length(subtract_vectors(antennas[index], antennas.front()));
  };
  return antennas.size() > 4 && get_distance(antennas.size() - 1) < 2 * get_distance(1);
}

std::string format_grid_axis(const GridAxis& axis) {
  return fmt::format("{:.10g}:{:.10g}:{:.10g}", axis.first, axis.get_last(), axis.step);
}

/// Returns the requested grid after checking it for aliases, or else the default one with a note.
ImageGrid resolve_grid(const ImageOptions& options, const Collection& collection,
                       Progress& progress) {
  if (options.grid) {
    warn_of_range_aliases(collection.geometry, *options.grid, progress);
    return *options.grid;
  }
  const ImageGrid grid = make_default_grid(collection);
  progress.report_note(
      "imaging the unambiguous scene, " +
      option_reference("grid", format_grid_axis(grid.x) + "," + format_grid_axis(grid.y) +
                                   (grid.is_volume ? "," + format_grid_axis(grid.z) : "")));
  return grid;
}

}  // namespace

bool selects_geometry(const ImageOptions& options, const EchoRecord& record, Progress& progress) {
  if (options.grid || options.echo.antennas.has_any_option()) return true;
  const double aperture = compute_aperture(options, record);
  if (aperture <= max_fourier_aperture_deg || options.echo.focused) return false;
  const char* fourier_option =
      options.imaging.method == "fft" ? "method" : find_fourier_option(options);
  if (fourier_option == nullptr) {
    progress.report_note(fmt::format("back-projecting an aperture of {:.3g} degrees", aperture));
    return true;
  }
  progress.report_warning(
      fmt::format("{} uses the small-angle Fourier model, which blurs an aperture of {:.3g} "
                  "degrees; without it, "
                  "the echo is back-projected",
                  option_reference(fourier_option), aperture));
  return false;
}

void check_projection_options(const ImageOptions& options, Progress& progress) {
  if (const char* name = find_fourier_option(options)) {
    throw UsageError("{} needs the Fourier model, and does not apply to back-projection",
                     option_reference(name));
  }
  if (options.focus.keystone) {
    progress.report_note(option_reference("keystone") +
                         " is not needed, because back-projection follows the range migration");
  }
}

Echo prepare_geometric_echo(Job& job, const ImageOptions& options, StoredEcho& stored) {
  const EchoOptions& input = options.echo;
  Echo echo = add_error_context(input.files.front(), [&] { return extract_echo(stored); });
  apply_degradation(echo, input.keep, input.snr_db, input.seed);
  const Index measured_count = count_nonzero(echo.measured);
  const Shape kept = echo.count_measured_lines();
  job.get_report()["seed"] = input.seed;
  job.get_report()["kept"] = {
      {"bursts", kept.rows}, {"frequencies", kept.columns}, {"samples", measured_count}};
  job.get_outputs().write_file(options.save_mask, [&](const auto& path) {
    io::write_array(
        path,
        stored.rows == RowAxis::bursts ? echo.measured.clone() : transpose_matrix(echo.measured),
        "mask");
  });
  return echo;
}

ImageGrid upsample_grid(ImageGrid grid, int factor) {
  for (GridAxis* axis : {&grid.x, &grid.y, &grid.z}) {
    if (axis->count > 1) *axis = {axis->first, axis->step / factor, (axis->count - 1) * factor + 1};
  }
  return grid;
}

ImageResult form_geometric_images(Job& job, const ImageOptions& options, EchoRecord record) {
  check_projection_options(options, job);
  const EchoOptions& input = options.echo;
  const MemoryLimit& memory = options.common.memory;
  if (record.samples.get_row_count() == 1 && record.frequencies_hz.empty() &&
      !input.get_radar_settings().frequency_step) {
    // A vector at a single frequency has one sample for each pulse.
    record.samples = transpose_matrix(record.samples);
  }
  StoredEcho stored = arrange_echo(record, SampleSpacing::as_measured, input, memory, job);
  const Shape shape = stored.echo.samples.get_shape();
  Collection collection =
      make_measured_collection(input, record, {stored.full_burst_count, shape.columns}, memory);
  const Index first_burst = input.bursts.value_or(BurstRange{}).first;
  collection.geometry = select_pulse_range(collection.geometry, first_burst, shape.rows);
  report_input(job.get_report(), input, stored);
  const Echo echo = prepare_geometric_echo(job, options, stored);
  const ImageGrid grid =
      upsample_grid(resolve_grid(options, collection, job), options.presentation.upsample);
  const bool is_open_aperture =
      input.antennas.pairs.empty() && !is_closed_aperture(collection.geometry);
  const auto read_pulses = [&](Index first_pulse, std::span<Sample> target) {
    std::copy_n(echo.samples.get_row(first_pulse).data(), target.size(), target.data());
  };
  return form_scene_images(
      job, options,
      {.geometry = std::move(collection.geometry),
       .read_pulses = read_pulses,
       .first_burst = first_burst,
       .measured = &echo.measured,
       .is_open_aperture = is_open_aperture,
       .scan_shape = collection.scan_shape,
       .grid = grid,
       .pixels = make_pixel_set(grid),
       .domain = {make_pixel_set, std::nullopt, collection.scan_shape.has_value()}},
      static_cast<double>(echo.count_cells()) * (sizeof(Sample) + 1));
}

}  // namespace tessar::sar
