// The point model for any geometry. Predictions and correlations are direct sums, and peaks are
// detected by back-projection.
#include "sar/points/geometric_points.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <ranges>
#include <utility>

#include "core/nested_progress.hpp"
#include "cpu/sar/point_sums.hpp"
#include "sar/geometry/pulse_paths.hpp"
#include "sar/geometry/scene_grid.hpp"
#include "sar/geometry/vectors.hpp"
#include "sar/model/geometry.hpp"
#include "sar/points/pixel_surface.hpp"
#include "sar/points/point_samples.hpp"
#include "sar/points/point_search.hpp"

namespace tessar::sar {
namespace {

/// The time of one CPU core for one point and one sample, in a prediction or a correlation.
constexpr double seconds_per_point_sample = 7e-10;

/// The selected pulses and columns of a collection, as the point operations read them.
struct PulseTable {
  std::vector<radar::PulsePath> pulses;
  std::vector<double> sweep_coordinates;
};

radar::PulsePath make_pulse_path(const PulseGeometry& geometry, Index pulse, double centre_hz,
                                 double half_band_hz, double range_skew) {
  const auto make_antenna = [](const Position& position) {
    return radar::AntennaPosition{convert_to_vector(position), compute_vector_length(position)};
  };
  radar::PulsePath path{make_antenna(geometry.transmitters[pulse]),
                        make_antenna(get_pulse_receiver(geometry, pulse)),
                        !geometry.receivers.empty(), std::sqrt(geometry.permittivity)};
  const double reference = geometry.reference_ranges.empty() ? 0 : geometry.reference_ranges[pulse];
  path.origin_path =
      path.refractive_index * (path.transmitter.range + path.receiver.range) - 2 * reference;
  path.wavenumber = centre_hz / speed_of_light;
  path.wavenumber_slope = half_band_hz / speed_of_light;
  if (range_skew != 0) {
    const radar::Vector3& antenna = path.transmitter.position;
    path.drift = radar::Vector3{antenna.y, -antenna.x, 0} *
                 (2 * range_skew * half_band_hz / centre_hz / path.transmitter.range);
  }
  return path;
}

PulseTable make_pulse_table(const PulseGeometry& geometry, std::span<const int> rows,
                            std::span<const int> columns, double range_skew) {
  // With a sweep for each pulse, the columns' indices take the role of their frequencies.
  const bool has_sweeps = !geometry.sweeps.empty();
  const auto last_column = static_cast<double>(geometry.frequencies.size() - 1);
  const double low = has_sweeps ? 0 : std::ranges::min(geometry.frequencies);
  const double high = has_sweeps ? last_column : std::ranges::max(geometry.frequencies);
  const double centre = (low + high) / 2;
  const double half_band = (high - low) / 2;
  PulseTable table;
  for (const int column : columns) {
    const double value = has_sweeps ? column : geometry.frequencies[column];
    table.sweep_coordinates.push_back(half_band > 0 ? (value - centre) / half_band : 0);
  }
  table.sweep_coordinates.resize(columns.size() + cpu::sweep_padding);
  for (const int row : rows) {
    const FrequencySweep sweep = has_sweeps ? geometry.sweeps[row] : FrequencySweep{0, 1};
    table.pulses.push_back(make_pulse_path(geometry, row, sweep.start + centre * sweep.step,
                                           half_band * sweep.step, range_skew));
  }
  return table;
}

/// The pixels on which peaks are detected, and their spacing in the rows, columns and slices of
/// the image.
struct SearchPixels {
  PixelSet pixels;
  PointCoordinates spacing{1, 1, 1};
};

/// Returns pixels that cover the grid of `problem` at about twice the resolution, unless they would
/// be too many. A surface is searched on its own pixels.
SearchPixels plan_search_pixels(const ProjectionProblem& problem) {
  if (problem.pixels.locate_pixels) return {problem.pixels};
  ImageGrid grid = problem.grid;
  const std::array axes{&grid.x, &grid.y, &grid.z};
  const double oversampling = grid.z.count > 1 ? 1.5 : 2;
  std::array<double, 3> intervals{};
  for (const Index corner : std::views::iota(0, 27)) {
    const std::array halves{corner % 3, corner / 3 % 3, corner / 9};
    Position point{};
    for (std::size_t i = 0; i < 3; ++i) {
      point[i] = std::lerp(axes[i]->first, axes[i]->get_last(), static_cast<double>(halves[i]) / 2);
    }
    const Position spacing = compute_nyquist_spacing(problem.geometry, point);
    for (std::size_t i = 0; i < 3; ++i) {
      intervals[i] = std::max(intervals[i],
                              oversampling * (axes[i]->get_last() - axes[i]->first) / spacing[i]);
    }
  }
  const double max_pixel_count =
      std::max(0x1p24, 4 * static_cast<double>(problem.pixels.get_image_shape().count_cells()));
  const double excess =
      (intervals[0] + 1) * (intervals[1] + 1) * (intervals[2] + 1) / max_pixel_count;
  const double coarsening = std::pow(std::max(1.0, excess), grid.z.count > 1 ? 1.0 / 3 : 0.5);
  std::array<double, 3> ratios{1, 1, 1};
  for (std::size_t i = 0; i < 3; ++i) {
    if (axes[i]->count == 1) continue;
    const double count =
        std::clamp<double>(std::ceil(intervals[i] / coarsening), 2, max_dimension - 1);
    ratios[i] = static_cast<double>(axes[i]->count - 1) / count;
    *axes[i] = {axes[i]->first, axes[i]->step * ratios[i], static_cast<Index>(count) + 1};
  }
  return {make_pixel_set(grid), {ratios[1], ratios[0], ratios[2]}};
}

class GeometricPointModel final : public PointModel {
 public:
  /// `memory` is what remains for the projector.
  GeometricPointModel(const DeviceEcho& echo, const ProjectionProblem& problem,
                      const SearchPixels& search, double range_skew, const MemoryLimit& memory,
                      Progress& progress)
      : problem_(problem),
        search_(search),
        range_skew_(range_skew),
        progress_(progress),
        surface_(problem.pixels),
        samples_(echo),
        table_(make_pulse_table(problem.geometry, samples_.get_rows(), samples_.get_columns(),
                                range_skew)),
        pulses_(DeviceMatrix<radar::PulsePath>::from_values(echo.get_gpu(), table_.pulses)),
        sweep_coordinates_(
            DeviceMatrix<double>::from_values(echo.get_gpu(), table_.sweep_coordinates)),
        projector_(problem.geometry, search.pixels, {min_accuracy_db, problem.options.algorithm},
                   problem.executor, memory, progress_) {}

  [[nodiscard]] PointModelProperties get_properties() const override {
    const PixelSet& pixels = problem_.pixels;
    const auto search_count = static_cast<double>(search_.pixels.get_image_shape().count_cells());
    return {count_dimensions(),
            {static_cast<double>(pixels.shape.rows), static_cast<double>(pixels.shape.columns),
             static_cast<double>(pixels.layer_count)},
            std::max(1.0, search_count / 3),
            samples_.count_samples(),
            samples_.get_rms_magnitude()};
  }

  [[nodiscard]] CentrePhase compute_centre_phase(const PointCoordinates& position) const override {
    constexpr Index max_sample_count = 64;
    const SurfacePoint point = surface_.locate_point(position);
    const std::span sketch = samples_.get_sketch(GramKind::atoms);
    const Index count = std::min(max_sample_count, std::ssize(sketch));
    const double weight = 1 / static_cast<double>(count);
    double cycles = 0;
    radar::Vector3 gradient;
    for (Index i = 0; i < count; ++i) {
      const SampleIndex sample = sketch[(2 * i + 1) * std::ssize(sketch) / (2 * count)];
      const radar::PhaseDelay delay = table_.pulses[sample.row].compute_delay(point.position);
      const double g = table_.sweep_coordinates[sample.column];
      cycles += weight * delay.cycles.evaluate_at(g);
      gradient = gradient + delay.gradient.evaluate_at(g) * weight;
    }
    return {cycles, point.project_gradient(gradient)};
  }

  [[nodiscard]] ComplexMatrix compute_gram(PointSpan points, GramKind kind) const override {
    const Index stride = kind == GramKind::atoms ? 1 : 1 + count_dimensions();
    const std::span sketch = samples_.get_sketch(kind);
    ComplexMatrix vectors({stride * std::ssize(points), std::ssize(sketch)});
    for_each_index(std::ssize(points), 16 * std::ssize(sketch), [&](Index k) {
      const SurfacePoint point = surface_.locate_point(points[k].position);
      const CentrePhase centre = compute_centre_phase(points[k].position);
      radar::PhaseDelay delay;
      for (Index i = 0; i < std::ssize(sketch); ++i) {
        if (i == 0 || sketch[i].row != sketch[i - 1].row) {
          delay = table_.pulses[sketch[i].row].compute_delay(point.position);
        }
        const double g = table_.sweep_coordinates[sketch[i].column];
        const radar::Complex atom =
            radar::compute_delay_phasor(delay.cycles.evaluate_at(g) - centre.cycles);
        vectors(stride * k, i) = {atom.re, atom.im};
        if (stride == 1) continue;
        const PointCoordinates gradient = point.project_gradient(delay.gradient.evaluate_at(g));
        for (Index j = 1; j < stride; ++j) {
          const double slope = 2 * std::numbers::pi * (gradient[j - 1] - centre.gradient[j - 1]);
          vectors(stride * k + j, i) = Sample(atom.im, -atom.re) * static_cast<float>(slope);
        }
      }
    });
    return samples_.estimate_gram(vectors);
  }

  double update_residual(PointSpan points) override {
    const DeviceMatrix<radar::ScenePoint> scene_points = make_scene_points(points);
    DeviceSamples& predictions = samples_.get_prediction_buffer();
    if (SarAccelerator* const gpu = samples_.get_gpu()) {
      map_cells(gpu, predictions.get_shape(),
                radar::SynthesizePoints{predictions.get_mutable_view(), make_scene(scene_points)});
    } else {
      cpu::synthesize_points(make_scene(scene_points), predictions.get_mutable_host());
    }
    return samples_.subtract_predictions();
  }

  [[nodiscard]] std::vector<PointCorrelations> correlate_residual(PointSpan points) const override {
    std::vector<PointCorrelations> correlations;
    const std::vector<radar::PointSums> point_sums = sum_residual(points);
    for (const auto& [point, sums] : std::views::zip(points, point_sums)) {
      const SurfacePoint located = surface_.locate_point(point.position);
      const PointCoordinates real_parts = located.project_gradient(sums.weighted_re);
      const PointCoordinates imaginary_parts = located.project_gradient(sums.weighted_im);
      const CentrePhase centre = compute_centre_phase(point.position);
      PointCorrelations& products = correlations.emplace_back();
      products[0] = {sums.plain.re, sums.plain.im};
      for (std::size_t i = 0; i < 3; ++i) {
        products[i + 1] =
            std::complex(0.0, 2 * std::numbers::pi) *
            (std::complex(real_parts[i], imaginary_parts[i]) - centre.gradient[i] * products[0]);
      }
    }
    return correlations;
  }

  std::vector<ResidualPeak> find_residual_peaks(Index tile_side) override {
    const Shape shape = problem_.geometry.get_echo_shape();
    const ComplexMatrix residual =
        gather_lines(samples_.get_residual(),
                     invert_line_indices(samples_.get_rows(), 0, shape.rows),
                     invert_line_indices(samples_.get_columns(), 0, shape.columns))
            .to_host();
    ComplexMatrix image(search_.pixels.get_image_shape());
    projector_.backproject(make_input_view(residual), make_output_view(image), 1, progress_);
    std::vector<ResidualPeak> peaks =
        find_image_peaks(std::move(image),
                         {.tile_side = tile_side,
                          .slice_rows = search_.pixels.shape.rows,
                          .slice_count = search_.pixels.layer_count},
                         1 / static_cast<double>(samples_.count_samples()));
    const ImageGrid& grid = problem_.grid;
    for (ResidualPeak& peak : peaks) {
      for (std::size_t i = 0; i < 3; ++i) peak.position[i] *= search_.spacing[i];
      if (range_skew_ == 0) continue;
      peak.position[1] -=
          range_skew_ * (grid.y.first + peak.position[0] * grid.y.step) / grid.x.step;
    }
    return peaks;
  }

 private:
  [[nodiscard]] int count_dimensions() const { return problem_.pixels.layer_count > 1 ? 3 : 2; }

  [[nodiscard]] DeviceMatrix<radar::ScenePoint> make_scene_points(PointSpan points) const {
    std::vector<radar::ScenePoint> scene_points;
    for (const FittedPoint& point : points) {
      const Sample amplitude(point.amplitude);
      scene_points.push_back({surface_.locate_point(point.position).position,
                              compute_centre_phase(point.position).cycles,
                              {amplitude.real(), amplitude.imag()}});
    }
    return DeviceMatrix<radar::ScenePoint>::from_values(samples_.get_gpu(), scene_points);
  }

  [[nodiscard]] radar::PointScene make_scene(const DeviceMatrix<radar::ScenePoint>& points) const {
    return {pulses_.get_view().data, sweep_coordinates_.get_view().data, points.get_view().data,
            points.get_column_count()};
  }

  [[nodiscard]] std::vector<radar::PointSums> sum_residual(PointSpan points) const {
    if (points.empty()) return {};
    const DeviceMatrix<radar::ScenePoint> scene_points = make_scene_points(points);
    const DeviceSamples& residual = samples_.get_residual();
    SarAccelerator* const gpu = samples_.get_gpu();
    if (gpu == nullptr) return cpu::correlate_points(make_scene(scene_points), residual.get_host());
    // A block sums one part of one point, and a few points must still fill the GPU.
    const Index sample_count = residual.get_shape().count_cells();
    const Index part_count = std::min<Index>(ceil_div(sample_count, 4096), 256);
    const Index part_size = ceil_div(sample_count, part_count);
    return reduce_rows(gpu, {part_count * std::ssize(points), part_size},
                       radar::CorrelatePoints{residual.get_view(), make_scene(scene_points),
                                              sample_count, part_count, part_size},
                       part_count)
        .to_vector();
  }

  const ProjectionProblem& problem_;
  const SearchPixels& search_;
  double range_skew_;
  NestedProgress progress_;
  PixelSurface surface_;
  PointSamples samples_;
  PulseTable table_;
  DeviceMatrix<radar::PulsePath> pulses_;
  DeviceMatrix<double> sweep_coordinates_;
  Projector projector_;
};

}  // namespace

PointFit fit_geometric_points(const DeviceEcho& echo, const ProjectionProblem& problem,
                              const PointFitOptions& options, Progress& progress,
                              double range_skew) {
  if (echo.has_only_zeros()) return {};
  const SearchPixels search = plan_search_pixels(problem);
  const int max_count = options.point_count.value_or(options.max_point_count);
  const Index sample_count = echo.measured.count_samples();
  const double bytes =
      sizeof(Sample) * (3.2 * static_cast<double>(echo.count_cells()) +
                        1.2 * static_cast<double>(search.pixels.get_image_shape().count_cells())) +
      2.0 * sizeof(radar::PulsePath) * static_cast<double>(echo.samples.get_row_count()) +
      estimate_point_search_bytes(max_count, sample_count);
  problem.memory.require_bytes(bytes, "fitting scatterers to " + echo.to_string());
  const auto fit_resident_echo = [&](const DeviceEcho& resident) {
    GeometricPointModel model(resident, problem, search, range_skew,
                              problem.memory.subtract_bytes(bytes), progress);
    return search_points(model, options, progress);
  };
  if (echo.get_gpu() != nullptr) return fit_resident_echo(echo);
  constexpr double typical_pass_count = 40;
  const double cpu_seconds = typical_pass_count * seconds_per_point_sample * max_count *
                             static_cast<double>(sample_count) / get_thread_count();
  runtime::DeviceSelector& devices = problem.executor.get_devices();
  return devices.run_on_device(devices.choose_device({cpu_seconds}), progress, [&](Device& device) {
    SarAccelerator* const gpu = device.get_sar_kernels().get_accelerator();
    return gpu != nullptr ? fit_resident_echo(echo.share_with(gpu)) : fit_resident_echo(echo);
  });
}

ComplexMatrix synthesize_geometric_points(const PointFit& fit, const ProjectionProblem& problem,
                                          Progress& progress) {
  progress.report_progress(0);
  ComplexMatrix samples(problem.geometry.get_echo_shape());
  const PulseTable table =
      make_pulse_table(problem.geometry, list_all_lines(samples.get_row_count()),
                       list_all_lines(samples.get_column_count()), 0);
  const PixelSurface surface(problem.pixels);
  std::vector<radar::ScenePoint> points;
  points.reserve(fit.points.size());
  for (const FittedPoint& point : fit.points) {
    const Sample amplitude(point.amplitude);
    points.push_back(
        {surface.locate_point(point.position).position, 0, {amplitude.real(), amplitude.imag()}});
  }
  cpu::synthesize_points(
      {table.pulses.data(), table.sweep_coordinates.data(), points.data(), std::ssize(points)},
      samples);
  return samples;
}

}  // namespace tessar::sar
