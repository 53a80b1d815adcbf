// Computes each pulse's geometry, and sums the scatterers' returns.
#include "sar/simulate/simulator.hpp"

#include <cmath>
#include <numbers>
#include <random>

#include "core/error.hpp"
#include "core/parallel.hpp"
#include "cpu/sar/echo_synthesis.hpp"

namespace tessar::sar {
namespace {

constexpr double radians_per_degree = std::numbers::pi / 180;

/// The random range error and phase error of one burst.
struct BurstError {
  double metres;
  double cycles;
};

/// Returns a Gaussian range error and phase error for each of `bursts`, with `motion`'s deviations.
std::vector<BurstError> draw_errors(const Motion& motion, Index bursts, std::uint64_t seed) {
  std::mt19937_64 rng(seed);
  std::normal_distribution normal;
  std::vector<BurstError> errors(bursts);
  for (BurstError& error : errors) {
    error = {motion.range_jitter * normal(rng), motion.phase_error / 360 * normal(rng)};
  }
  return errors;
}

}  // namespace

double Waveform::compute_start_frequency() const {
  return carrier - frequency_step * static_cast<double>(shape.columns - 1) / 2;
}

double Waveform::compute_angle_step() const {
  const auto frequencies = static_cast<double>(shape.columns);
  if (rotation_rate) return *rotation_rate * frequencies / prf;
  const double aperture = frequencies * std::abs(frequency_step) / carrier;
  return aperture / static_cast<double>(shape.rows) / radians_per_degree;
}

RadarSettings Waveform::make_radar_settings() const {
  return {compute_start_frequency(), frequency_step, prf,
          compute_angle_step() != 0 ? std::optional(compute_angle_step()) : std::nullopt};
}

ComplexMatrix simulate_echo(std::span<const Scatterer> scatterers, const Waveform& waveform,
                            const Motion& motion, std::uint64_t seed, Progress& progress) {
  const Shape shape = waveform.shape;
  const double start = waveform.compute_start_frequency();
  if (std::min(start, 2 * waveform.carrier - start) <= 0) {
    throw UsageError("{} steps of {:g} Hz around {:g} Hz extend below zero; use a smaller step",
                     shape.columns, waveform.frequency_step, waveform.carrier);
  }
  const double radians_per_pulse =
      waveform.compute_angle_step() * radians_per_degree / static_cast<double>(shape.columns);
  const double middle_pulse = static_cast<double>(shape.count_cells() - 1) / 2;

  const std::vector<BurstError> errors = draw_errors(motion, shape.rows, seed);
  ComplexMatrix echo(shape);
  for_each_index(shape.rows, shape.columns * std::ssize(scatterers), [&](Index burst) {
    cpu::PulsePhases pulses(shape.columns);
    for (Index step = 0; step < shape.columns; ++step) {
      const double pulse = static_cast<double>(burst * shape.columns + step) - middle_pulse;
      const double angle = radians_per_pulse * pulse;
      const double time = pulse / waveform.prf;
      const double displacement =
          (motion.velocity + motion.acceleration * time / 2) * time + errors[burst].metres;
      const double frequency = start + static_cast<double>(step) * waveform.frequency_step;
      const std::complex<double> cycles_per_metre =
          std::polar(2 * frequency / speed_of_light, angle);
      pulses.get_common_cycles(step) =
          2 * frequency / speed_of_light * displacement + errors[burst].cycles;
      pulses.get_range_cycles(step) = cycles_per_metre.real();
      pulses.get_cross_range_cycles(step) = cycles_per_metre.imag();
    }
    cpu::sum_point_echoes(scatterers, pulses, echo.get_row(burst));
    progress.report_progress(1 / static_cast<double>(shape.rows));
  });
  return echo;
}

}  // namespace tessar::sar
