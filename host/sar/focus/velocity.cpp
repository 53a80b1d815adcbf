// Estimates and removes a radial velocity. Within a burst it smears the range profile, since each
// frequency has its own pulse. Between bursts it causes range walk and a Doppler shift.
#include "sar/focus/corrections.hpp"

#include <cmath>
#include <optional>
#include <vector>

#include "core/matrix_ops.hpp"
#include "cpu/sar/fft.hpp"
#include "sar/metrics/metrics.hpp"
#include "sar/model/geometry.hpp"
#include "sar/model/line_ops.hpp"

namespace tessar::sar {
namespace {

/// Returns the time from one burst to the next, for an echo of `shape`.
double compute_burst_seconds(Shape shape, const PulseTrain& train) {
  return (train.is_stepped ? static_cast<double>(shape.columns) : 1) / train.prf;
}

/// Returns a copy of `samples` with `velocity` removed.
ComplexMatrix copy_compensated(const ComplexMatrix& samples, const PulseTrain& train,
                               double velocity) {
  ComplexMatrix copy = samples.clone();
  compensate_velocity(copy, train, velocity);
  return copy;
}

/// Returns the target's range shift per burst, as a fraction of the range extent. The shifts wrap
/// around and have outliers, so their slope is found as the strongest frequency of their phasors.
double estimate_range_walk(const ComplexMatrix& samples) {
  constexpr Index oversampling = 16;
  const std::vector<double> shifts = estimate_range_shifts(samples);
  const auto cells = static_cast<double>(samples.get_column_count());
  const Index size = oversampling * samples.get_row_count();
  cpu::Fft fft(size, cpu::Direction::forward);
  std::vector<Sample> phases(size);
  double walk = 0;
  // Each iteration magnifies the phases four times, until one cycle is four cells.
  for (Index level = 1; level == 1 || 4 * level <= samples.get_column_count(); level *= 4) {
    const auto zoom = static_cast<double>(level);
    for (Index row = 0; row < samples.get_row_count(); ++row) {
      const double residual = shifts[row] / cells - walk * static_cast<double>(row);
      phases[row] =
          is_zero(samples.get_row(row)) ? 0 : Sample(std::polar(1.0, two_pi * zoom * residual));
    }
    const auto spectrum = fft(phases);
    const auto power = [&](Index bin) {
      return compute_power(spectrum[(bin % size + size) % size]);
    };
    const Index radius = zoom == 1 ? size / 2 : 2 * oversampling;
    Index peak = 0;
    for (Index bin = -radius; bin < radius; ++bin) peak = power(bin) > power(peak) ? bin : peak;
    walk += (static_cast<double>(peak) +
             interpolate_peak(power(peak - 1), power(peak), power(peak + 1))) /
            static_cast<double>(size) / zoom;
  }
  return walk;
}

/// Returns the Doppler centroid in cycles per burst, or nothing if the bursts are incoherent.
std::optional<double> estimate_doppler_centroid(const ComplexMatrix& samples) {
  ComplexDouble sum;
  double magnitude_sum = 0;
  for (Index row = 1; row < samples.get_row_count(); ++row) {
    const ComplexDouble product =
        compute_inner_product(samples.get_row(row - 1), samples.get_row(row));
    sum += product;
    magnitude_sum += std::abs(product);
  }
  if (std::abs(sum) <= magnitude_sum / 2) return std::nullopt;
  return -std::arg(sum) / two_pi;
}

}  // namespace

void compensate_velocity(ComplexMatrix& samples, const PulseTrain& train, double velocity) {
  const double burst = compute_burst_seconds(samples.get_shape(), train);
  const double pulse = train.is_stepped ? 1 / train.prf : 0;
  const double middle = (burst * static_cast<double>(samples.get_row_count() - 1) +
                         pulse * static_cast<double>(samples.get_column_count() - 1)) /
                        2;
  const double rate = 2 * two_pi * velocity / speed_of_light;
  for_each_index(samples.get_row_count(), 4 * samples.get_column_count(), [&](Index row) {
    const double time = burst * static_cast<double>(row) - middle;
    multiply_by_ramp(samples.get_row(row), rate * train.start_frequency * time,
                     rate * (train.start_frequency * pulse + train.frequency_step * time),
                     rate * train.frequency_step * pulse);
  });
}

double search_velocity(const ComplexMatrix& samples, const PulseTrain& train) {
  const double burst = compute_burst_seconds(samples.get_shape(), train);
  const double window = speed_of_light / (2 * train.frequency_step);
  // The second estimate uses profiles that are no longer smeared.
  double velocity = estimate_range_walk(samples) * window / burst;
  velocity += estimate_range_walk(copy_compensated(samples, train, velocity)) * window / burst;

  // The Doppler estimate is far more precise, but ambiguous by half a wavelength per burst.
  const auto doppler = estimate_doppler_centroid(copy_compensated(samples, train, velocity));
  if (!doppler) return velocity;
  const double carrier =
      train.start_frequency +
      train.frequency_step * static_cast<double>(samples.get_column_count() - 1) / 2;
  const double period = speed_of_light / (2 * carrier * burst);
  velocity += *doppler * period;
  const auto compute_entropy = [&](double candidate) {
    return measure_image(
               cpu::compute_fourier_image(copy_compensated(samples, train, candidate), Axes::both))
        .entropy;
  };
  constexpr int max_alias_count = 8;
  constexpr double min_entropy_decrease = 1e-3;
  double min_entropy = compute_entropy(velocity);
  for (const double step : {period, -period}) {
    for (int steps = 0; steps < max_alias_count; ++steps) {
      const double entropy = compute_entropy(velocity + step);
      if (entropy > min_entropy - min_entropy_decrease) break;
      min_entropy = entropy;
      velocity += step;
    }
  }
  return velocity;
}

}  // namespace tessar::sar
