// A scatterer at the range x from the axis has the phase 2 pi x angle^2 / wavelength, which is a
// chirp. Its rate is linear in the range, with a slope that gives the rotation, and an offset that
// absorbs the unknown axis and any radial acceleration.
#include "sar/focus/rotation_search.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <vector>

#include "cpu/sar/fft.hpp"
#include "cpu/sar/joint_lanes.hpp"
#include "sar/focus/corrections.hpp"
#include "sar/focus/maximum_search.hpp"
#include "sar/focus/pulse_imager.hpp"
#include "sar/model/device_algebra.hpp"
#include "sar/model/echo.hpp"

namespace tessar::sar {
namespace {

/// A chirp is its phase at the ends of the aperture, in multiples of `chirp_unit` radians.
constexpr double chirp_unit = std::numbers::pi / 8;
constexpr Index max_chirp = 80;
constexpr Index chirp_count = 2 * max_chirp + 1;

/// The sharpness of the strongest range cells after each chirp is removed.
struct ChirpTable {
  Matrix<double> sharpness;  ///< One row per cell, and one column per chirp from `-max_chirp`.
  std::vector<double>
      ranges;              ///< Of each cell from the target's middle, in units of `half_length`.
  double half_length = 0;  ///< Twice the standard deviation of the target's range, in cells.

  /// Interpolates the sharpness of the cell `row` at `chirp` by a Catmull-Rom spline.
  [[nodiscard]] double interpolate_sharpness(Index row, double chirp) const {
    const double position = std::clamp<double>(chirp + max_chirp, 1, chirp_count - 3);
    const double t = position - std::floor(position);
    const auto v = sharpness.get_row(row).subspan(static_cast<std::size_t>(position) - 1, 4);
    return v[1] + t / 2 *
                      (v[2] - v[0] +
                       t * (2 * v[0] - 5 * v[1] + 4 * v[2] - v[3] +
                            t * (3 * (v[1] - v[2]) + v[3] - v[0])));
  }
};

/// Stores the sharpness of the spectrum of `cell` without each chirp. `mean_power` is that of a
/// pixel.
void measure_chirp_sharpness(std::span<const Sample> cell, double mean_power,
                             std::span<double> sharpness) {
  const Index count = std::ssize(cell);
  const double time_step = 2 / static_cast<double>(count - 1);
  cpu::Fft fft(cpu::find_fast_length(2 * count), cpu::Direction::inverse);
  std::vector<Sample> padded(cpu::find_fast_length(2 * count));
  std::vector<Sample> pixels(padded.size());
  for (Index i = 0; i < chirp_count; ++i) {
    const double phase = chirp_unit * static_cast<double>(i - max_chirp);
    std::ranges::copy(cell, padded.begin());
    multiply_by_ramp(std::span(padded).first(count), 0, 2 * phase * time_step,
                     -phase * time_step * time_step);
    std::ranges::copy(fft(padded), pixels.begin());
    sharpness[i] = apply_entropy_weights(pixels, mean_power);
  }
}

/// Sets the `ranges` and the `half_length` of `table`, whose rows are the range cells `indices` of
/// `cell_count`. Each cell counts by how much its sharpness depends on the chirp.
void measure_cell_ranges(ChirpTable& table, std::span<const int> indices, Index cell_count) {
  const auto period = static_cast<double>(cell_count);
  std::vector<double> weights;
  ComplexDouble centroid;
  for (Index row = 0; row < std::ssize(indices); ++row) {
    const auto [low, high] = std::ranges::minmax(table.sharpness.get_row(row));
    weights.push_back(high - low);
    centroid += std::polar(high - low, two_pi * indices[row] / period);
  }
  double square_sum = 0;
  for (Index row = 0; row < std::ssize(indices); ++row) {
    const double range =
        std::remainder(indices[row] - std::arg(centroid) * period / two_pi, period);
    table.ranges.push_back(range);
    square_sum += weights[row] * range * range;
  }
  const double weight_sum = std::accumulate(weights.begin(), weights.end(), 0.0);
  table.half_length = std::max(1.0, weight_sum > 0 ? 2 * std::sqrt(square_sum / weight_sum) : 0);
  for (double& range : table.ranges) range /= table.half_length;
}

/// Returns the table of `samples`, which are free of range migration.
ChirpTable make_chirp_table(ComplexMatrix samples, Progress& progress) {
  constexpr std::size_t max_cell_count = 128;
  cpu::transform_rows(samples, cpu::Direction::inverse);
  const ComplexMatrix cells = transpose_matrix(samples);
  std::vector<int> order = rank_descending(compute_row_energies(cells));
  order.resize(std::min(max_cell_count, order.size()));
  const double mean_power = compute_energy(cells) / static_cast<double>(cells.get_row_count());
  ChirpTable table{Matrix<double>({std::ssize(order), chirp_count})};
  for_each_index(std::ssize(order), 16 * chirp_count * cells.get_column_count(), [&](Index row) {
    progress.report_progress(0);
    measure_chirp_sharpness(cells.get_row(order[row]), mean_power > 0 ? mean_power : 1,
                            table.sharpness.get_row(row));
  });
  measure_cell_ranges(table, order, cells.get_row_count());
  return table;
}

/// Returns the slope of the line of chirps against `table.ranges` that gives the sharpest image. It
/// uses every `row_step`-th cell from `first_row` on.
double fit_chirp_slope(const ChirpTable& table, Index first_row, Index row_step) {
  constexpr double coarse_step = 2;
  constexpr double tolerance = 2e-3;
  const auto find_best_chirp = [&](const Objective& objective) {
    return refine_maximum(objective,
                          scan_for_maximum(objective, -max_chirp, coarse_step, max_chirp + 1),
                          coarse_step, tolerance);
  };
  const auto measure_slope = [&](double slope) {
    const auto measure_line = [&](double offset) {
      double sum = 0;
      for (Index row = first_row; row < table.sharpness.get_row_count(); row += row_step) {
        sum += table.interpolate_sharpness(row, offset + slope * table.ranges[row]);
      }
      return sum;
    };
    return find_best_chirp(measure_line).value;
  };
  return find_best_chirp(measure_slope).argument;
}

/// Returns whether `slope` is large enough to measure, and both halves of the cells confirm it.
bool is_slope_confirmed(const ChirpTable& table, double slope) {
  constexpr double min_phase = 0.1;
  const auto is_similar = [&](Index first_row) {
    const double ratio = fit_chirp_slope(table, first_row, 2) / slope;
    return ratio > 0.5 && ratio < 2;
  };
  return std::abs(slope) * chirp_unit > min_phase && is_similar(0) && is_similar(1);
}

}  // namespace

std::optional<double> estimate_angle_step(const ComplexMatrix& samples, double start_frequency,
                                          double frequency_step, Progress& progress) {
  constexpr Index min_burst_count = 16;
  const auto [total, cell_count] = samples.get_shape();
  if (total < min_burst_count) return std::nullopt;
  // The aperture doubles until the chirps would outgrow the table and the quadratic model.
  Index count = total;
  while (count >= 2 * min_burst_count) count = ceil_div(count, Index{2});
  for (;; count = std::min(total, 2 * count)) {
    const ChirpTable table =
        make_chirp_table(apply_keystone(copy_rows(samples, (total - count) / 2, count),
                                        start_frequency, frequency_step),
                         progress);
    const double slope = fit_chirp_slope(table, 0, 1);
    const bool is_last = count == total;
    if (!is_last && std::abs(slope) * chirp_unit < two_pi) continue;
    if (!is_slope_confirmed(table, slope)) {
      if (is_last) return std::nullopt;
      continue;
    }
    const double bandwidth = frequency_step * static_cast<double>(cell_count);
    const double carrier = start_frequency + (bandwidth - frequency_step) / 2;
    const double square =
        slope * chirp_unit / table.half_length * bandwidth / carrier / std::numbers::pi;
    if (square <= 0) return std::nullopt;
    return std::sqrt(square) * 2 / static_cast<double>(count - 1) * 180 / std::numbers::pi;
  }
}

double refine_angle_step(const ComplexMatrix& samples, double degrees,
                         const std::function<PulseGeometry(double)>& make_geometry,
                         const ProjectionProblem& problem, Progress& progress) {
  const Objective objective = [&](double candidate) {
    const PulseGeometry geometry = make_geometry(candidate);
    const ProjectionProblem rotated{geometry,        problem.grid,     problem.pixels,
                                    problem.options, problem.executor, problem.memory};
    return measure_peak_intensity(PulseImager(samples, rotated, progress).form_corrected_image());
  };
  const double step = 0.015 * degrees;
  return refine_maximum(objective, scan_for_maximum(objective, degrees - 8 * step, step, 17), step,
                        step / 100)
      .argument;
}

}  // namespace tessar::sar
