// Finds the pulses and frequencies that are missing from an uneven list of positions or
// frequencies.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "sar/model/echo.hpp"
#include "sar/projection/pulse_geometry.hpp"

namespace tessar::sar {

enum class GapInference : std::uint8_t {
  /// Only where all steps are multiples of the smallest one, and a twentieth of the lines or more
  /// are missing.
  thinned,
  any_long_step,  ///< Wherever a step is long compared with the short ones.
};

/// An aperture and a band without long steps, which contain those of a measured echo.
struct EvenSampling {
  PulseGeometry geometry;
  std::vector<Index> rows;  ///< The index of each measured pulse.
  std::vector<Index> columns;

  /// Returns the measured `echo` in this sampling, where the inserted samples are missing.
  [[nodiscard]] Echo expand_echo(const Echo& echo) const;
};

/// Returns `geometry` with pulses and frequencies interpolated into its long steps, or nothing if
/// it has none. Pulses are inserted only along a track without sharp turns, and frequencies only if
/// they are in order and common to all pulses.
std::optional<EvenSampling> infer_even_sampling(const PulseGeometry& geometry,
                                                GapInference inference);

}  // namespace tessar::sar
