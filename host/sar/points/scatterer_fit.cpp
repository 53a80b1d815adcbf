// Lets the Fourier model compete with the exact models of a rotating target, and converts the
// winner's points to pixels.
#include "sar/points/scatterer_fit.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <string_view>
#include <utility>

#include "core/text.hpp"
#include "sar/geometry/antenna_layout.hpp"
#include "sar/geometry/scene_grid.hpp"
#include "sar/geometry/vectors.hpp"
#include "sar/metrics/metrics.hpp"
#include "sar/points/fourier_points.hpp"
#include "sar/points/geometric_points.hpp"
#include "sar/simulate/simulator.hpp"

namespace tessar::sar {
namespace {

/// The limits on points times samples, which bound the time of a dense scene in each model.
constexpr double max_fourier_work = 6e8;
constexpr double max_geometric_work = 1.5e8;

/// Returns the options for `point_count` points, or for as many as `max_work` allows.
PointFitOptions make_list_options(const DeviceEcho& echo, std::optional<int> point_count,
                                  double max_work) {
  constexpr double min_limit = 20;
  constexpr double max_limit = 1000;
  const double limit = max_work / static_cast<double>(echo.measured.count_samples() + 1);
  return {.max_point_count =
              point_count.value_or(static_cast<int>(std::clamp(limit, min_limit, max_limit))),
          .point_count = point_count,
          .computes_errors = true};
}

/// Returns the points of `fit` with their report entry, and notes why the list ends where it does.
FittedScatterers finish_scatterers(PointFit fit, std::string_view model,
                                   std::optional<int> point_count, Progress& progress) {
  const Index count = std::ssize(fit.points);
  const double residual_db = to_decibels(fit.relative_residual);
  const bool is_complete = fit.stop == PointStop::noise_level;
  std::string note = fmt::format("fitted {}; the residual is {:.1f} dB",
                                 format_count(count, "scatterer"), residual_db);
  if (!point_count) {
    note += is_complete ? ", and has no peak above its noise"
                        : fmt::format(", and has further peaks; {} sets their number",
                                      option_reference("points"));
  }
  progress.report_note(note);
  if (point_count && count < *point_count) {
    progress.report_warning(fmt::format("the samples determine only {} of {}", count,
                                        option_reference("points", std::to_string(*point_count))));
  }
  const char* const stop_reason = is_complete ? "noise" : "limit";
  return {std::move(fit.points),
          {{"count", count},
           {"model", model},
           {"stop_reason", point_count ? "points" : stop_reason},
           {"residual_db", residual_db}}};
}

/// A fit whose positions are in cycles per sample, and the name of its model.
struct NamedPointFit {
  PointFit fit;
  std::string_view model;
};

/// A target that rotates by a known angle per burst in the far field.
class RotatingTarget {
 public:
  RotatingTarget(const RadarSettings& radar, Shape shape)
      : radar_(radar), shape_(shape), scales_(compute_image_scales(radar, shape, false)) {
    waveform_.shape = shape;
    waveform_.frequency_step = radar.frequency_step.value_or(0);
    waveform_.carrier += radar.start_frequency.value_or(0) - waveform_.compute_start_frequency();
  }

  /// Returns whether the settings suggest that the target keeps turning during a burst: its pulses
  /// are timed, or the angle step is the one that the simulator derives for such a target.
  [[nodiscard]] bool suggests_stepped_timing() const {
    return radar_.prf ||
           std::abs(radar_.angle_step.value_or(0) / waveform_.compute_angle_step() - 1) < 2e-5;
  }

  /// Converts the phases of a Fourier fit from the first sample to the centre of rotation.
  void convert_fourier_phases(PointFit& fit) const {
    const double row_centre = static_cast<double>(shape_.rows - 1) / 2;
    const double first_step = waveform_.compute_start_frequency() / waveform_.frequency_step;
    const double carrier_step = waveform_.carrier / waveform_.frequency_step;
    const double column_centre = carrier_step - first_step;
    for (FittedPoint& point : fit.points) {
      point.amplitude *=
          std::polar(1.0, 2 * std::numbers::pi *
                              (first_step * point.position[1] - row_centre * point.position[0]));
      // The phase at the centre of the samples is uncorrelated with the position.
      const auto get_phase_variance = [&](double lever, std::size_t axis) {
        const double error = point.position_errors[axis];
        return lever == 0 ? 0 : std::pow(2 * std::numbers::pi * lever * error, 2);
      };
      point.phase_error = std::sqrt(std::max(
          0.0, std::pow(point.phase_error, 2) - get_phase_variance(row_centre, 0) -
                   get_phase_variance(column_centre, 1) + get_phase_variance(carrier_step, 1)));
    }
  }

  /// Fits the exact model, in which the target turns during each burst if `is_stepped`.
  [[nodiscard]] NamedPointFit fit_points(const DeviceEcho& echo, bool is_stepped,
                                         const PointFitOptions& options,
                                         runtime::StageExecutor& executor,
                                         const MemoryLimit& memory, Progress& progress) const {
    EchoOptions collection;
    collection.radar = radar_;
    const PulseGeometry geometry = make_planned_collection(collection, shape_, memory).geometry;
    const auto make_axis = [](const AxisScale& scale, Index count) {
      const double step = std::abs(scale.step);
      return GridAxis{-step * static_cast<double>(count) / 2, step, count + 1};
    };
    const ImageGrid grid{make_axis(scales_.range, shape_.columns),
                         make_axis(scales_.azimuth, shape_.rows)};
    const PixelSet pixels = make_pixel_set(grid);
    const double range_skew = waveform_.carrier *
                              convert_to_radians(radar_.angle_step.value_or(0)) /
                              (static_cast<double>(shape_.columns) * waveform_.frequency_step);
    PointFit fit = fit_geometric_points(echo, {geometry, grid, pixels, {}, executor, memory},
                                        options, progress, is_stepped ? range_skew : 0);
    for (FittedPoint& point : fit.points) {
      const auto convert_axis = [&](std::size_t axis, const AxisScale& scale, Index count) {
        const auto size = static_cast<double>(count);
        point.position[axis] = (point.position[axis] / size - 0.5) * std::copysign(1, scale.step);
        point.position_errors[axis] /= size;
      };
      convert_axis(0, scales_.azimuth, shape_.rows);
      convert_axis(1, scales_.range, shape_.columns);
    }
    return {std::move(fit), is_stepped ? "rotating" : "turntable"};
  }

 private:
  RadarSettings radar_;
  Shape shape_;
  ImageScales scales_;
  Waveform waveform_;
};

/// Returns the best of `fourier` and the two exact models of `target`. The exact model that its
/// settings suggest wins unless the samples clearly favour another.
NamedPointFit select_rotation_model(const DeviceEcho& echo, const RotatingTarget& target,
                                    NamedPointFit fourier, const ScattererRequest& request,
                                    runtime::StageExecutor& executor, Progress& progress) {
  constexpr double min_log_likelihood_ratio = 10;
  // The two timings differ by less than this fraction of the echo's energy.
  constexpr double max_timing_mismatch = 1e-3;
  PointFitOptions options = make_list_options(echo, request.point_count, max_geometric_work);
  const auto fit_model = [&](bool is_stepped, const PointFit& rival) {
    // A model that needs many more points than its rival cannot win.
    options.max_point_count =
        std::min(options.max_point_count, static_cast<int>(rival.points.size()) * 5 / 4 + 4);
    return target.fit_points(echo, is_stepped, options, executor, request.memory, progress);
  };
  NamedPointFit best = fit_model(target.suggests_stepped_timing(), fourier.fit);
  const double suggested_criterion = best.fit.information_criterion;
  double required_criterion = suggested_criterion - min_log_likelihood_ratio;
  const auto consider_rival = [&](NamedPointFit rival) {
    if (rival.fit.information_criterion >= required_criterion) return;
    best = std::move(rival);
    required_criterion = best.fit.information_criterion;
  };
  bool is_timing_tied = false;
  if (best.fit.stop == PointStop::noise_level || best.fit.relative_residual < max_timing_mismatch) {
    NamedPointFit rival = fit_model(!target.suggests_stepped_timing(), best.fit);
    is_timing_tied =
        std::abs(rival.fit.information_criterion - suggested_criterion) < min_log_likelihood_ratio;
    consider_rival(std::move(rival));
  }
  consider_rival(std::move(fourier));
  if (is_timing_tied && best.model != "fourier") {
    progress.report_note(
        fmt::format("the samples do not show whether the target turns during a burst, which moves "
                    "a range by up "
                    "to half a cell; the list assumes that it {}",
                    target.suggests_stepped_timing()
                        ? "does, unlike with " + option_reference("turntable", "inf")
                        : "does not, unlike with " + option_reference("prf")));
  }
  return best;
}

/// Moves `point` along `axis` by a multiple of `period`, to at least `lowest`.
void wrap_coordinate(FittedPoint& point, std::size_t axis, double lowest, double period) {
  point.position[axis] -= period * std::floor((point.position[axis] - lowest) / period);
}

/// Returns the index of the pixel at the position 0, along the rows and the columns of `shape`.
std::array<double, 2> get_origin_pixel(Shape shape, bool range_compressed) {
  const Index row = shape.rows / 2;
  const Index column = range_compressed ? 0 : shape.columns / 2;
  return {static_cast<double>(row), static_cast<double>(column)};
}

std::array<double, 2> convert_to_sizes(Shape shape) {
  return {static_cast<double>(shape.rows), static_cast<double>(shape.columns)};
}

}  // namespace

void wrap_into_pixels(std::span<FittedPoint> points, Shape shape) {
  for (FittedPoint& point : points) {
    for (const std::size_t axis : {0, 1}) {
      wrap_coordinate(point, axis, -0.5, convert_to_sizes(shape)[axis]);
    }
  }
}

double estimate_scatterer_bytes(const DeviceEcho& echo, const ScattererRequest& request) {
  return estimate_fourier_fit_bytes(
      echo, make_list_options(echo, request.point_count, max_fourier_work).max_point_count);
}

FittedScatterers fit_image_scatterers(const DeviceEcho& echo, const RadarSettings& radar,
                                      Shape image_shape, const ScattererRequest& request,
                                      runtime::StageExecutor& executor, Progress& progress) {
  NamedPointFit best{
      fit_fourier_points(echo, make_list_options(echo, request.point_count, max_fourier_work),
                         progress),
      "fourier"};
  const std::array origin = get_origin_pixel(image_shape, echo.range_compressed);
  const std::array sizes = convert_to_sizes(image_shape);
  for (FittedPoint& point : best.fit.points) {
    for (const std::size_t axis : {0, 1}) {
      wrap_coordinate(point, axis, -(origin[axis] + 0.5) / sizes[axis], 1);
    }
  }
  if (radar.angle_step && !echo.range_compressed) {
    const RotatingTarget target(radar, compute_oversampled_shape(echo, 1));
    target.convert_fourier_phases(best.fit);
    if (!request.is_keystoned && !echo.has_measurement_matrix() && !best.fit.points.empty()) {
      best = select_rotation_model(echo, target, std::move(best), request, executor, progress);
    }
  }
  for (FittedPoint& point : best.fit.points) {
    for (const std::size_t axis : {0, 1}) {
      point.position[axis] = point.position[axis] * sizes[axis] + origin[axis];
      point.position_errors[axis] *= sizes[axis];
    }
  }
  return finish_scatterers(std::move(best.fit), best.model, request.point_count, progress);
}

FittedScatterers fit_scene_scatterers(const DeviceEcho& echo, const ProjectionProblem& problem,
                                      std::optional<int> point_count, Progress& progress) {
  PointFit fit = fit_geometric_points(
      echo, problem, make_list_options(echo, point_count, max_geometric_work), progress);
  return finish_scatterers(std::move(fit), "geometry", point_count, progress);
}

}  // namespace tessar::sar
