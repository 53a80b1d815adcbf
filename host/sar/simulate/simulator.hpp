// Simulates stepped-frequency echoes of point scatterers that rotate about the origin.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/matrix.hpp"
#include "core/progress.hpp"
#include "core/scatterer.hpp"
#include "sar/model/geometry.hpp"

namespace tessar::sar {

/// The simulated radar's frequencies and timing, and the target's rotation rate.
struct Waveform {
  Shape shape{256, 256};  ///< Bursts by frequencies.
  double carrier = 35e9;  ///< Hz, at the middle of the band.
  double frequency_step = 2e6;
  double prf = 20e3;  ///< Pulses per second.
  /// Degrees per second; by default, the rate that makes the image's pixels square.
  std::optional<double> rotation_rate;

  [[nodiscard]] double compute_start_frequency() const;
  [[nodiscard]] double compute_angle_step() const;  ///< Degrees per burst.
  [[nodiscard]] RadarSettings make_radar_settings() const;
};

/// The whole target's motion along the line of sight. Time is measured from the middle pulse.
struct Motion {
  double velocity = 0;      ///< m/s, away from the radar.
  double acceleration = 0;  ///< m/s^2
  double range_jitter = 0;  ///< The standard deviation of each burst's range error, in metres.
  double phase_error = 0;   ///< The deviation of each burst's phase, in degrees; uniform from 360.
};

/// Returns the echo of `scatterers`, one row per burst. Each pulse uses the far-field ranges at its
/// own time, so a wide angle or band blurs the image. Throws a UsageError for a frequency <= 0.
ComplexMatrix simulate_echo(std::span<const Scatterer> scatterers, const Waveform& waveform,
                            const Motion& motion, std::uint64_t seed, Progress& progress);

/// Returns a twin-engined airliner from above, 40 m long, with its nose toward the radar.
std::vector<Scatterer> make_aircraft();

/// Returns a cargo ship from the side, 60 m long, with its bow toward the radar.
std::vector<Scatterer> make_ship();

}  // namespace tessar::sar
