// A wrong delay mostly shifts a scene, and blurs it only through the curvature of the wavefronts. A
// scan of whole images therefore only finds a strong scatterer. Its position and the delay are then
// fitted together by Newton's method, which neither the grid's spacing nor its edges bias.
#include "sar/focus/delay_search.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "core/error.hpp"
#include "sar/focus/maximum_search.hpp"
#include "sar/focus/pulse_imager.hpp"
#include "sar/geometry/pulse_paths.hpp"
#include "sar/geometry/scene_grid.hpp"
#include "sar/model/geometry.hpp"
#include "sar/model/line_ops.hpp"
#include "sar/readers/background.hpp"

namespace tessar::sar {
namespace {

/// A scatterer's x, y and z, and the length of path that the delay adds. All are in metres.
using DelayParameters = std::array<double, 4>;
constexpr std::size_t delay_index = 3;

/// The logarithm of the matched filter's magnitude, to second order in the `DelayParameters`.
struct FilterResponse {
  double magnitude = 0;
  DelayParameters gradient{};
  std::array<DelayParameters, 4> curvature{};  ///< The negated Hessian.
  /// The negated derivative of `gradient` by a relative error in the scale of the geometry.
  DelayParameters scale_coupling{};
};

/// Returns the length of path that sets the phase of `pulse`, without the delay's.
double compute_phase_path(const PulseGeometry& geometry, Index pulse,
                          const DelayParameters& parameters) {
  return compute_path_length(geometry, pulse, {parameters[0], parameters[1], parameters[2]}) -
         2 * geometry.reference_ranges[pulse];
}

/// Returns the sums of the matched samples of `pulse`, times the powers 0 to 2 of the wavenumber.
std::array<ComplexDouble, 3> match_pulse(std::span<const Sample> samples,
                                         const PulseGeometry& geometry, Index pulse,
                                         const DelayParameters& parameters) {
  const double path = compute_phase_path(geometry, pulse, parameters) + parameters[delay_index];
  std::array<ComplexDouble, 3> sums{};
  for (std::size_t i = 0; i < samples.size(); ++i) {
    const double wavenumber = two_pi * geometry.frequencies[i] / speed_of_light;
    const ComplexDouble term = ComplexDouble(samples[i]) * std::polar(1.0, wavenumber * path);
    sums[0] += term;
    sums[1] += term * wavenumber;
    sums[2] += term * wavenumber * wavenumber;
  }
  return sums;
}

/// Evaluates the matched filter. A coordinate along which the grid has one pixel stays fixed.
FilterResponse evaluate_filter(const ComplexMatrix& samples, const ProjectionProblem& problem,
                               const DelayParameters& parameters) {
  std::vector<std::array<ComplexDouble, 3>> sums(samples.get_row_count());
  for_each_index(std::ssize(sums), 16 * samples.get_column_count(), [&](Index pulse) {
    sums[pulse] = match_pulse(samples.get_row(pulse), problem.geometry, pulse, parameters);
  });
  const ImageGrid& grid = problem.grid;
  ComplexDouble total;
  // These have the derivatives by the parameters, and then by the scale.
  std::array<ComplexDouble, 5> first{};
  std::array<std::array<ComplexDouble, 5>, 5> second{};
  for (Index pulse = 0; pulse < std::ssize(sums); ++pulse) {
    const auto [x, y, z] = compute_path_gradient(problem.geometry, pulse,
                                                 {parameters[0], parameters[1], parameters[2]});
    const std::array<double, 5> slopes{grid.x.count > 1 ? x : 0, grid.y.count > 1 ? y : 0,
                                       grid.z.count > 1 ? z : 0, 1,
                                       compute_phase_path(problem.geometry, pulse, parameters)};
    total += sums[pulse][0];
    for (std::size_t i = 0; i < slopes.size(); ++i) {
      first.at(i) += sums[pulse][1] * slopes.at(i);
      for (std::size_t j = 0; j < slopes.size(); ++j) {
        second.at(i).at(j) += sums[pulse][2] * slopes.at(i) * slopes.at(j);
      }
    }
  }
  FilterResponse response{std::abs(total)};
  const auto compute_curvature = [&](std::size_t row, std::size_t column) {
    return (second.at(row).at(column) / total - first.at(row) / total * first.at(column) / total)
        .real();
  };
  for (std::size_t i = 0; i < parameters.size() && total != 0.0; ++i) {
    response.gradient.at(i) = -(first.at(i) / total).imag();
    response.scale_coupling.at(i) = compute_curvature(i, parameters.size());
    for (std::size_t j = 0; j < parameters.size(); ++j) {
      response.curvature.at(i).at(j) = compute_curvature(i, j);
    }
  }
  return response;
}

/// A Newton step, and the curvature along the delay if the position follows it.
struct DelayStep {
  DelayParameters change{};
  double delay_curvature = 0;
};

/// Solves for the Newton step by Gaussian elimination, after adding `damping` times the largest
/// curvature to the diagonal. Returns nothing unless the damped matrix is positive definite.
std::optional<DelayStep> solve_delay_step(FilterResponse response, double damping) {
  DelayParameters& change = response.gradient;
  auto& matrix = response.curvature;
  double max_curvature = 0;
  for (std::size_t i = 0; i < change.size(); ++i) {
    max_curvature = std::max(max_curvature, std::abs(matrix.at(i).at(i)));
  }
  for (std::size_t i = 0; i < change.size(); ++i) {
    const double pivot = matrix.at(i).at(i) += damping * max_curvature;
    if (pivot <= 0) return std::nullopt;
    for (std::size_t row = 0; row < change.size(); ++row) {
      const double factor = row == i ? 0 : matrix.at(row).at(i) / pivot;
      for (std::size_t j = i; j < change.size(); ++j) {
        matrix.at(row).at(j) -= factor * matrix.at(i).at(j);
      }
      change.at(row) -= factor * change.at(i);
    }
  }
  for (std::size_t i = 0; i < change.size(); ++i) change.at(i) /= matrix.at(i).at(i);
  return DelayStep{change, matrix[delay_index][delay_index]};
}

/// A fitted delay, and how much it depends on the geometry.
struct DelayFit {
  DelayEstimate estimate;
  /// The relative change of the scatterer's range over a relative error in the geometry's scale. It
  /// is about 1 for a rail or a turntable, and the range over the arm's length for a rotating arm.
  double error_gain = 0;
};

/// Maximizes the matched filter from `parameters` by the method of Levenberg and Marquardt.
std::optional<DelayFit> fit_delay(const ComplexMatrix& samples, const ProjectionProblem& problem,
                                  DelayParameters parameters, Progress& progress) {
  constexpr int iteration_count = 60;
  constexpr double min_damping = 1e-13;
  constexpr double max_damping = 1e3;
  FilterResponse response = evaluate_filter(samples, problem, parameters);
  double damping = 1e-2;
  for (int i = 0; i < iteration_count && damping < max_damping; ++i) {
    progress.report_progress(0);
    DelayParameters trial = parameters;
    FilterResponse trial_response;
    if (const auto step = solve_delay_step(response, damping)) {
      std::ranges::transform(trial, step->change, trial.begin(), std::plus{});
      trial_response = evaluate_filter(samples, problem, trial);
    }
    const bool is_better = trial_response.magnitude > response.magnitude;
    damping = is_better ? std::max(min_damping, damping / 10) : damping * 10;
    if (!is_better) continue;
    parameters = trial;
    response = trial_response;
  }
  const auto step = solve_delay_step(response, min_damping);
  response.gradient = response.scale_coupling;
  const auto scale_step = solve_delay_step(response, min_damping);
  if (!step || !scale_step) return std::nullopt;
  const double path =
      compute_path_length(problem.geometry, std::ssize(problem.geometry.transmitters) / 2,
                          {parameters[0], parameters[1], parameters[2]});
  return DelayFit{{parameters[delay_index] / speed_of_light,
                   0.1 / std::sqrt(step->delay_curvature) / speed_of_light},
                  std::abs(scale_step->change[delay_index]) / path};
}

/// Returns the correction that removes a delay of `seconds` from pulses of `frequencies`.
PulseImager::PulseCorrection make_delay_correction(std::span<const double> frequencies,
                                                   double seconds) {
  std::vector<Sample> factors(frequencies.size());
  std::ranges::transform(frequencies, factors.begin(), [&](double frequency) {
    return Sample(std::polar(1.0, two_pi * frequency * seconds));
  });
  return [factors](Index /*pulse*/, std::span<Sample> samples) {
    std::ranges::transform(samples, factors, samples.begin(), std::multiplies{});
  };
}

/// Returns how many delays to try in a `period` that has `cell_count` range cells: enough for each
/// scatterer to cross the grid in eight steps, but at most two in a cell.
Index count_trial_delays(const ProjectionProblem& problem, double period, double cell_count) {
  constexpr double min_count = 32;
  const auto& [x, y, z, is_volume] = problem.grid;
  const Position gradient =
      compute_path_gradient(problem.geometry, std::ssize(problem.geometry.transmitters) / 2,
                            {x.get_coordinate(x.count / 2), y.get_coordinate(y.count / 2),
                             z.get_coordinate(z.count / 2)});
  const double depth = std::abs(gradient[0]) * (x.get_last() - x.first) +
                       std::abs(gradient[1]) * (y.get_last() - y.first) +
                       std::abs(gradient[2]) * (z.get_last() - z.first);
  const double count = depth > 0 ? 8 * period * speed_of_light / depth : 2 * cell_count;
  return static_cast<Index>(std::max(min_count, std::min(count, 2 * cell_count)));
}

/// The outcome of a search on one version of the samples.
struct DelaySearch {
  bool has_scatterer = false;
  std::optional<DelayEstimate> estimate;
};

DelaySearch search_delay_in(const ComplexMatrix& samples, const ProjectionProblem& problem,
                            Progress& progress) {
  // Noise has a mean power of 1 in the images, and exceeds this in one of 7e10 pixels.
  constexpr double min_peak_power = 25;
  const PulseGeometry& geometry = problem.geometry;
  PulseImager imager(samples, problem, progress);
  const auto form_delayed_image = [&](double seconds) -> const ComplexMatrix& {
    return imager.form_corrected_image(make_delay_correction(geometry.frequencies, seconds));
  };
  const Objective objective = [&](double seconds) {
    return measure_peak_intensity(form_delayed_image(seconds));
  };
  const auto [low, high] = std::ranges::minmax(geometry.frequencies);
  const double period = compute_ambiguous_path(geometry) / speed_of_light;
  const Index count = count_trial_delays(problem, period, period * (high - low));
  const double step = period / static_cast<double>(count);
  // Cables only add to a delay, but a reference range may be too long or too short.
  const double first = -period * (geometry.reference_ranges.front() > 0 ? 0.5 : 0.125);
  const Maximum coarse = refine_maximum(objective, scan_for_maximum(objective, first, step, count),
                                        step, 0.25 / (high - low));
  const ImageMetrics metrics = measure_image(form_delayed_image(coarse.argument));
  if (metrics.peak * metrics.peak < min_peak_power) return {};

  const auto [x, y, z] = locate_image_pixel(problem.pixels, metrics.peak_pixel);
  const std::optional fit =
      fit_delay(samples, problem, {x, y, z, coarse.argument * speed_of_light}, progress);
  if (!fit) return {true};
  DelayEstimate estimate = fit->estimate;
  if (estimate.tolerance_seconds > period / 4 ||
      std::abs(estimate.seconds - coarse.argument) > period) {
    return {true};
  }
  // Either measure alone can prefer an image into which another scatterer has moved.
  estimate.is_sharper = std::abs(estimate.seconds) > estimate.tolerance_seconds &&
                        (objective(estimate.seconds) > objective(0) ||
                         measure_image(form_delayed_image(estimate.seconds)).entropy <
                             measure_image(form_delayed_image(0)).entropy);
  constexpr double max_error_gain = 4;
  if (estimate.is_sharper && fit->error_gain > max_error_gain) {
    throw Error(
        "{}: this geometry cannot tell a delay from an error in the antenna positions. {:.3g} ns "
        "focuses best, but an error of 1% in them would move the scene by {:.0f}% of its range; "
        "check the positions, or measure the delay on a target at a known distance",
        option_reference("delay", "search"), estimate.seconds * 1e9, fit->error_gain);
  }
  return {true, estimate};
}

}  // namespace

std::optional<DelayEstimate> search_delay(const Echo& echo, const ProjectionProblem& problem,
                                          Progress& progress) {
  // The coupling between the antennas is the same in all pulses, and would focus as a false point.
  ComplexMatrix varying = echo.samples.clone();
  subtract_mean_pulse(varying, echo.measured, false);
  std::ranges::transform(varying.get_cells(), varying.data(), replace_nonfinite_with_zero);
  constexpr double rounding_energy = 1e-10;
  if (compute_energy(varying) > rounding_energy * compute_energy(echo.samples)) {
    const DelaySearch search = search_delay_in(varying, problem, progress);
    if (search.has_scatterer) return search.estimate;
  }
  // A sphere on a turntable's axis is the same in all pulses too.
  return search_delay_in(echo.samples, problem, progress).estimate;
}

}  // namespace tessar::sar
