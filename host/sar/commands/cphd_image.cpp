// The image command for a CPHD file, whose pulses are streamed onto a map.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <memory>
#include <utility>

#include "core/error.hpp"
#include "sar/commands/geometric_image.hpp"
#include "sar/geometry/map_surface.hpp"
#include "sar/geometry/scene_grid.hpp"

namespace tessar::sar {
namespace {

/// Throws a UsageError if `echo` has an option that the file's own metadata replace, or that does
/// not apply to a map.
void check_cphd_options(const ImageOptions& options) {
  const EchoOptions& echo = options.echo;
  if (echo.files.size() > 1) {
    throw UsageError(
        "CPHD files cannot be joined; put {{name}} in the output's name for one image each");
  }
  if (echo.antennas.has_any_option()) {
    throw UsageError("a CPHD file has its own antenna positions and reference ranges");
  }
  for (const auto& [is_set, name] : {std::pair{!echo.variable.empty(), "variable"},
                                     {echo.rows.has_value(), "frequency-axis"},
                                     {echo.raw.has_value(), "raw"},
                                     {echo.fmcw_slope.has_value(), "fmcw-slope"},
                                     {!echo.background.empty(), "background"},
                                     {!echo.burst_index.empty(), "burst-index"},
                                     {!echo.frequency_index.empty(), "frequency-index"},
                                     {!echo.frequencies.empty(), "frequencies"},
                                     {echo.radar.start_frequency.has_value(), "start-frequency"},
                                     {echo.radar.frequency_step.has_value(), "frequency-step"},
                                     {echo.radar.angle_step.has_value(), "angle-step"}}) {
    if (is_set) throw UsageError("{} does not apply to a CPHD file", option_reference(name));
  }
  if (options.map.geoid_offset_m && options.map.dem.empty()) {
    throw UsageError("{} needs {}", option_reference("geoid-offset"), option_reference("dem"));
  }
  if (options.grid && !options.map.dem.empty() &&
      (options.grid->is_volume || options.grid->z.first != 0)) {
    throw UsageError("{} gives the heights, so {} must have no Z", option_reference("dem"),
                     option_reference("grid"));
  }
}

/// Returns the pulses of `file` whose vector indices the option `bursts` selects.
io::IndexRange select_cphd_pulses(const CphdFile& file, const std::optional<BurstRange>& bursts) {
  const std::span vectors = file.get_vectors();
  if (!bursts) return {0, std::ssize(vectors)};
  const auto find_pulse = [&](Index index) {
    return std::ranges::lower_bound(vectors, index, {}, &CphdFile::Vector::index) - vectors.begin();
  };
  const Index first = find_pulse(bursts->first);
  const Index end = find_pulse(bursts->end.value_or(max_dimension));
  if (first >= end) {
    throw UsageError("{} selects none of the vectors {}:{}", option_reference("bursts"),
                     vectors.front().index, vectors.back().index + 1);
  }
  return {first, end - first};
}

/// Reads the selected `vectors` of `scene` into memory, and applies the options that mask and
/// degrade them. A mask has a row for each stored vector that the option `bursts` selects.
Echo load_degraded_pulses(Job& job, const ImageOptions& options, const CphdFile& file,
                          std::span<const CphdFile::Vector> vectors, const ProjectionScene& scene) {
  const BurstRange bursts = options.echo.bursts.value_or(BurstRange{});
  const Index end = std::min(file.get_stored_vector_count(), bursts.end.value_or(max_dimension));
  const Shape shape{end - bursts.first, std::ssize(scene.geometry.frequencies)};
  const MemoryLimit& memory = options.common.memory;
  memory.require_bytes(2.5 * sizeof(Sample) * static_cast<double>(shape.count_cells()),
                       "masking an echo of " + shape.to_string());
  EchoRecord record{.samples = ComplexMatrix(shape)};
  for (Index pulse = 0; pulse < std::ssize(vectors); ++pulse) {
    scene.read_pulses(pulse, record.samples.get_row(vectors[pulse].index - bursts.first));
  }
  StoredEcho stored = arrange_echo(
      record, SampleSpacing::as_measured,
      {.arrays = options.echo.arrays, .files = options.echo.files, .mask = options.echo.mask},
      memory, job);
  const Echo all = prepare_geometric_echo(job, options, stored);
  const Shape pulse_shape = scene.geometry.get_echo_shape();
  Echo echo{ComplexMatrix(pulse_shape), Mask(pulse_shape)};
  for (Index pulse = 0; pulse < pulse_shape.rows; ++pulse) {
    const Index row = vectors[pulse].index - bursts.first;
    std::ranges::copy(all.samples.get_row(row), echo.samples.get_row(pulse).begin());
    std::ranges::copy(all.measured.get_row(row), echo.measured.get_row(pulse).begin());
  }
  return echo;
}

/// Returns a round pixel size in the units of `surface` that resolves one image of `geometry`.
double choose_map_resolution(const PulseGeometry& geometry,
                             const std::optional<FrameLayout>& frames, const MapSurface& surface) {
  constexpr double oversampling = 1.2;
  constexpr std::array mantissas{1.0, 1.25, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 8.0};
  const Index pulse_count = std::ssize(geometry.transmitters);
  const Index count = frames ? std::min(frames->length, pulse_count) : pulse_count;
  const Position spacing =
      compute_nyquist_spacing(select_pulse_range(geometry, (pulse_count - count) / 2, count), {});
  const double metres = std::min(spacing[0], spacing[1]) / oversampling;
  if (!std::isfinite(metres)) {
    throw UsageError("the pulses resolve nothing on the ground; give {}",
                     option_reference("resolution"));
  }
  return round_spacing_down(metres * surface.get_units_per_metre(), mantissas);
}

/// Excludes the `positions` that lie outside both the image area and the unambiguous range.
void exclude_aliased_pixels(const PulseGeometry& geometry, double ambiguous_path,
                            const MapSurface& surface, std::span<Position> positions) {
  const Index middle_pulse = std::ssize(geometry.transmitters) / 2;
  for (Position& position : positions) {
    if (surface.is_in_image_area(position)) continue;
    if (!is_unambiguous(geometry, middle_pulse, position, ambiguous_path)) {
      position.fill(std::numeric_limits<double>::quiet_NaN());
    }
  }
}

/// Returns the level plane or volume of the option `grid`, or else `surface`. It refers to the
/// arguments.
SceneDomain make_cphd_domain(const ImageOptions& options, const PulseGeometry& geometry,
                             const MapSurface& surface) {
  if (options.grid && options.map.dem.empty()) return {make_pixel_set};
  const double ambiguous_path = compute_ambiguous_path(geometry);
  const auto make_pixels = [&, ambiguous_path](const ImageGrid& grid) {
    PixelSet pixels = make_pixel_set(grid);
    pixels.locate_pixels = [&, ambiguous_path, grid](const Window& window,
                                                     std::span<Position> positions) {
      surface.locate_pixels(grid, window, positions);
      if (!options.grid) exclude_aliased_pixels(geometry, ambiguous_path, surface, positions);
    };
    return pixels;
  };
  return {make_pixels, surface.get_units_per_metre()};
}

}  // namespace

ImageResult form_cphd_images(Job& job, const ImageOptions& options) {
  check_projection_options(options, job);
  check_cphd_options(options);
  const std::string& path = options.echo.files.front();
  const MemoryLimit& memory = options.common.memory;
  const auto file = add_error_context(path, [&] {
    return std::make_unique<CphdFile>(path, options.echo.channel, options.echo.conjugate, memory,
                                      job);
  });
  const io::IndexRange pulses = select_cphd_pulses(*file, options.echo.bursts);
  const std::span vectors = file->get_vectors().subspan(pulses.first, pulses.count);
  ProjectionScene scene{select_pulse_range(file->get_geometry(), pulses.first, pulses.count)};
  scene.read_pulses = [&](Index first_pulse, std::span<Sample> samples) {
    add_error_context(path, [&] { file->read_pulses(pulses.first + first_pulse, samples); });
  };
  scene.first_burst = vectors.front().index;
  for (const CphdFile::Vector& vector : vectors) scene.bands.push_back(vector.band);
  Echo echo;
  if (const EchoOptions& input = options.echo;
      input.keep || input.snr_db || !input.mask.empty() || !options.save_mask.empty()) {
    echo = load_degraded_pulses(job, options, *file, vectors, scene);
    scene.measured = &echo.measured;
    scene.read_pulses = [&](Index first_pulse, std::span<Sample> samples) {
      std::copy_n(echo.samples.get_row(first_pulse).data(), samples.size(), samples.data());
    };
  }

  const GeodeticPoint& origin = file->get_scene().reference_point;
  MapOptions map = options.map;
  if (map.crs.empty()) map.crs = options.grid ? make_local_crs(origin) : find_utm_crs(origin);
  const MapSurface surface(file->get_scene(), map, memory);
  scene.crs = surface.get_projection().get_wkt();
  scene.unit = surface.get_projection().get_unit();
  if (options.grid) {
    if (map.dem.empty()) warn_of_range_aliases(scene.geometry, *options.grid, job);
    scene.grid = upsample_grid(*options.grid, options.presentation.upsample);
  } else {
    const double resolution = map.resolution
                                  ? *map.resolution
                                  : choose_map_resolution(scene.geometry, options.frames, surface);
    scene.grid = surface.make_area_grid(resolution / options.presentation.upsample);
    job.report_note(fmt::format("imaging {} x {} pixels of {:g} {} in {:.60}", scene.grid.y.count,
                                scene.grid.x.count, scene.grid.x.step, scene.unit, map.crs));
  }
  scene.domain = make_cphd_domain(options, scene.geometry, surface);
  scene.pixels = scene.domain.make_pixels(scene.grid);
  job.get_report().update({{"inputs", options.echo.files},
                           {"channel", file->get_channel()},
                           {"crs", map.crs},
                           {"reference_point",
                            {{"latitude", origin.latitude},
                             {"longitude", origin.longitude},
                             {"height", origin.height}}}});
  constexpr double bytes_per_vector = 300;
  return form_scene_images(job, options, scene,
                           bytes_per_vector * static_cast<double>(file->get_vectors().size()) +
                               static_cast<double>(echo.count_cells()) * (sizeof(Sample) + 1));
}

}  // namespace tessar::sar
