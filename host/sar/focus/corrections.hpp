// The motion corrections: velocity, range alignment, autofocus and the keystone
// transform.
//
// `samples` has one row per burst and one column per frequency; `profiles` has one column per range
// cell instead. Missing samples are zero. Shifts are in range cells, positive away from the radar.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "compute/device_matrix.hpp"
#include "core/progress.hpp"
#include "kernels/radar/matrix_operations.hpp"
#include "sar/model/line_ops.hpp"

namespace tessar::sar {

/// The time and frequency of each sample.
struct PulseTrain {
  double start_frequency = 0;  ///< In Hz, as are `frequency_step` and `prf`.
  double frequency_step = 0;
  double prf = 0;
  bool is_stepped = true;  ///< There is one pulse per frequency; otherwise one per burst.
};

/// Removes a radial `velocity`, in m/s away from the radar, about the middle pulse.
void compensate_velocity(ComplexMatrix& samples, const PulseTrain& train, double velocity);

/// Estimates the target's radial velocity in m/s. Its power centroid must move by less than half
/// the range window (the unambiguous range extent) per burst.
double search_velocity(const ComplexMatrix& samples, const PulseTrain& train);

/// Estimates each burst's range shift from its profile's magnitude, which phase errors do not
/// affect. Shifts are modulo the range window, with a circular mean of 0. A missing burst's is 0.
std::vector<double> estimate_range_shifts(const ComplexMatrix& samples);

/// Moves each burst back by its shift, preserving its phase at the centre of the band.
void remove_range_shifts(ComplexMatrix& samples, std::span<const double> shifts);

/// After autofocus, refines each burst's shift and phase to minimize the image's entropy, since the
/// magnitudes alone leave errors of a tenth of a cell. Adds the refinements to `shifts`.
void refine_range_shifts(ComplexMatrix& samples, std::span<double> shifts, Progress& progress);

/// Returns `sum` scaled to unit magnitude, or 1 if it is zero.
Sample normalize_phasor(ComplexDouble sum);

/// The result of one autofocus iteration.
struct FocusStep {
  double sharpness = 0;   ///< Of the image before the step.
  DeviceSamples factors;  ///< One row, with a unit phase factor for each burst.
};

/// Runs one autofocus iteration from the given phase factors.
using FocusIteration = std::function<FocusStep(const DeviceSamples&)>;

/// An ascent ends after `max_stall_count` consecutive iterations whose relative gain in sharpness
/// is below `min_gain`.
struct AscentLimits {
  int max_iteration_count = 300;
  int max_stall_count = 4;
  double min_gain = 1e-5;
};

/// Returns the phase factors that maximize the image's sharpness, by calling `iterate` from `start`
/// on with Nesterov's momentum.
FocusStep run_sharpness_ascent(const FocusIteration& iterate, DeviceSamples start,
                               const AscentLimits& limits, Progress& progress);

/// Estimates the phase errors of the bursts of one echo, on the device of its range profiles. Phase
/// factors are one row on that device, with a unit factor for each burst.
class Autofocus {
 public:
  explicit Autofocus(const DeviceSamples& profiles);

  /// Returns the factors that minimize the image's entropy.
  [[nodiscard]] DeviceSamples estimate_phase_corrections(Progress& progress) const;

  /// The phase ramp that keeps the scene in position, and the corrections that include it.
  struct Recentring {
    DeviceSamples ramp;
    std::vector<double> phases;  ///< In radians; 0 for a missing burst.
  };

  /// Returns the ramp by which to multiply `factors` to keep the scene in position, or to centre it
  /// if the errors hide its position. The entropy ignores shifts by whole cells.
  [[nodiscard]] Recentring restore_scene_position(const DeviceSamples& factors) const;

 private:
  DeviceSamples cells_;                       ///< The strongest range cells, as rows.
  DeviceMatrix<radar::NonzeroFlag> nonzero_;  ///< For each burst.
  DeviceMatrix<radar::ComplexSum> products_;  ///< See `radar::CorrelateBursts`.
};

/// Returns `samples` without linear range migration, by resampling each frequency's bursts about
/// the middle one with a chirp-z transform. `samples` must have no gaps. Frequencies are in Hz.
ComplexMatrix apply_keystone(const ComplexMatrix& samples, double start_frequency,
                             double frequency_step);

}  // namespace tessar::sar
