// Divides each step between pulses or frequencies by a base step, and interpolates linearly.
//
// An inserted pulse need not be where the antenna was: its samples are predicted and back-projected
// with the same position, so only its direction from the scene matters.
#include "sar/completion/uneven_sampling.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <span>
#include <utility>

#include "sar/geometry/pulse_paths.hpp"

namespace tessar::sar {
namespace {

/// Returns the base step of which all `steps` are multiples, if there is one. They are sorted.
std::optional<double> find_common_step(std::span<const double> steps) {
  const auto singles = std::span(steps.begin(), std::ranges::upper_bound(steps, 1.5 * steps[0]));
  const double base =
      std::accumulate(singles.begin(), singles.end(), 0.0) / static_cast<double>(singles.size());
  const bool is_common = std::ranges::all_of(steps, [&](double step) {
    // A long step is a chord of the track, and also accumulates any drift of the speed.
    return std::abs(step / base - std::round(step / base)) <= 0.1 + 0.02 * step / base;
  });
  return is_common ? std::optional(base) : std::nullopt;
}

/// Returns the index of each of `line_count` lines after the insertion. `steps` are the distances
/// between them, or empty if none may be inserted.
std::vector<Index> assign_line_indices(const std::vector<double>& steps, Index line_count,
                                       GapInference inference) {
  constexpr std::size_t min_step_count = 8;
  constexpr double max_growth = 16;
  std::vector<Index> indices(line_count);
  std::ranges::iota(indices, 0);
  std::vector<double> sorted = steps;
  std::ranges::sort(sorted);
  if (sorted.size() < min_step_count || sorted.front() <= 0) return indices;
  const bool is_strict = inference == GapInference::thinned;
  const std::optional<double> common_step = find_common_step(sorted);
  if (is_strict && !common_step) return indices;
  const double base = common_step.value_or(sorted[sorted.size() / 4]);
  std::vector<double> positions{0};
  for (const double step : steps) {
    positions.push_back(positions.back() + std::max(1.0, std::round(step / base)));
  }
  const double growth = (positions.back() + 1) / static_cast<double>(line_count);
  if (growth > max_growth || (is_strict && growth < 1.05)) return indices;
  std::ranges::transform(positions, indices.begin(),
                         [](double position) { return static_cast<Index>(position); });
  return indices;
}

/// Returns the distances between consecutive pulses, or nothing if the track has a sharp turn.
std::vector<double> list_track_steps(const PulseGeometry& geometry) {
  constexpr double min_turn_cosine = 0.8;
  std::vector<double> steps;
  std::array<Position, 2> previous{};
  for (Index pulse = 1; pulse < std::ssize(geometry.transmitters); ++pulse) {
    const std::array move{
        subtract_vectors(geometry.transmitters[pulse], geometry.transmitters[pulse - 1]),
        subtract_vectors(get_pulse_receiver(geometry, pulse),
                         get_pulse_receiver(geometry, pulse - 1))};
    const double step = std::hypot(compute_vector_length(move[0]), compute_vector_length(move[1]));
    const double product =
        compute_dot_product(move[0], previous[0]) + compute_dot_product(move[1], previous[1]);
    if (!steps.empty() && product < min_turn_cosine * step * steps.back()) return {};
    steps.push_back(step);
    previous = move;
  }
  return steps;
}

/// Returns the distances between consecutive frequencies, of which some are negative unless the
/// frequencies are in order. It is empty if each pulse has its own.
std::vector<double> list_frequency_steps(const PulseGeometry& geometry) {
  const std::vector<double>& frequencies = geometry.frequencies;
  const double sign = frequencies.back() < frequencies.front() ? -1 : 1;
  std::vector<double> steps;
  for (std::size_t index = 1; geometry.sweeps.empty() && index < frequencies.size(); ++index) {
    steps.push_back(sign * (frequencies[index] - frequencies[index - 1]));
  }
  return steps;
}

double interpolate_line(double a, double b, double fraction) { return std::lerp(a, b, fraction); }

Position interpolate_line(const Position& a, const Position& b, double fraction) {
  return {std::lerp(a[0], b[0], fraction), std::lerp(a[1], b[1], fraction),
          std::lerp(a[2], b[2], fraction)};
}

FrequencySweep interpolate_line(FrequencySweep a, FrequencySweep b, double fraction) {
  return {std::lerp(a.start, b.start, fraction), std::lerp(a.step, b.step, fraction)};
}

/// Returns `values` at `indices`, with interpolated ones between them. `values` may be empty.
template <class T>
std::vector<T> insert_interpolated_lines(const std::vector<T>& values,
                                         std::span<const Index> indices) {
  std::vector<T> result;
  for (std::size_t line = 0; line < values.size(); ++line) {
    const Index count = line > 0 ? indices[line] - indices[line - 1] : 1;
    for (Index offset = 1; offset < count; ++offset) {
      result.push_back(interpolate_line(values[line - 1], values[line],
                                        static_cast<double>(offset) / static_cast<double>(count)));
    }
    result.push_back(values[line]);
  }
  return result;
}

}  // namespace

Echo EvenSampling::expand_echo(const Echo& echo) const {
  Echo expanded{ComplexMatrix(geometry.get_echo_shape()), Mask(geometry.get_echo_shape())};
  for (Index row = 0; row < std::ssize(rows); ++row) {
    for (Index column = 0; column < std::ssize(columns); ++column) {
      expanded.samples(rows[row], columns[column]) = echo.samples(row, column);
      expanded.measured(rows[row], columns[column]) = echo.measured(row, column);
    }
  }
  return expanded;
}

std::optional<EvenSampling> infer_even_sampling(const PulseGeometry& geometry,
                                                GapInference inference) {
  const Shape shape = geometry.get_echo_shape();
  std::vector<Index> rows = assign_line_indices(list_track_steps(geometry), shape.rows, inference);
  std::vector<Index> columns =
      assign_line_indices(list_frequency_steps(geometry), shape.columns, inference);
  if (Shape{rows.back() + 1, columns.back() + 1} == shape) return std::nullopt;
  return EvenSampling{
      {insert_interpolated_lines(geometry.transmitters, rows),
       insert_interpolated_lines(geometry.receivers, rows),
       insert_interpolated_lines(geometry.reference_ranges, rows), geometry.permittivity,
       insert_interpolated_lines(geometry.frequencies, columns),
       insert_interpolated_lines(geometry.sweeps, rows)},
      std::move(rows),
      std::move(columns)};
}

}  // namespace tessar::sar
