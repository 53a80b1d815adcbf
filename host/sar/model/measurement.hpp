// The linear operator from a scene's cells to an echo's samples, along one axis.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compute/dictionary.hpp"
#include "core/progress.hpp"
#include "sar/model/device_echo.hpp"
#include "sar/model/gap_pattern.hpp"

namespace tessar::sar {

/// The linear operator from a scene's cells along one axis to the measured samples (a signal): a
/// DFT, an optional measurement matrix, then a mask. Scenes and signals are rows of matrices,
/// which must all be on one device: the host if there is a measurement matrix.
class Measurement {
 public:
  /// `masks` has one row for all signals, or one per signal. `measurement_matrix` is empty, or has
  /// one row per sample and one column per cell; it throws an Error if the masks then differ.
  Measurement(Mask masks, const ComplexMatrix& measurement_matrix);

  [[nodiscard]] Measurement copy_with_masks(Mask masks) const;

  /// Returns whether the operator includes a measurement matrix.
  [[nodiscard]] bool is_dense() const { return atoms_ != nullptr; }
  [[nodiscard]] const Mask& get_masks() const { return masks_; }
  [[nodiscard]] std::span<const std::uint8_t> get_signal_mask(Index signal) const {
    return masks_.get_row(masks_.get_row_count() > 1 ? signal : 0);
  }

  /// Returns the fraction of a scene's dimensions that the samples do not determine.
  [[nodiscard]] double compute_missing_fraction() const;

  /// Returns the masks for the operations on `gpu`, which must be the same in each call.
  [[nodiscard]] radar::MaskView get_mask_view(SarAccelerator* gpu) const;

  /// Returns OMP's dictionary, in which each atom is the masked signal of one scene cell. With a
  /// `gpu`, its tables are in that GPU's memory.
  [[nodiscard]] Dictionary make_dictionary(SarAccelerator* gpu) const;

  /// Zeroes the samples of `signals` that are not in the masks.
  void drop_gaps(DeviceSamples& signals) const;

  /// Applies the operator: returns the masked signal of each row of `scenes`.
  [[nodiscard]] DeviceSamples compute_samples(DeviceSamples scenes) const;

  /// Returns the minimum-norm scenes for `signals`: without a matrix, the zero-filled inverse DFT.
  [[nodiscard]] DeviceSamples apply_pseudoinverse(DeviceSamples signals) const;

  /// Returns the scenes nearest to `estimates` that reproduce the measured `signals` exactly.
  [[nodiscard]] DeviceSamples project_onto_samples(const DeviceSamples& signals,
                                                   DeviceSamples estimates) const;

 private:
  Measurement(Mask masks, std::shared_ptr<const ComplexMatrix> atoms);

  /// Returns a copy of the dense atoms, one per row, with the unmeasured samples set to zero.
  [[nodiscard]] ComplexMatrix make_masked_atoms() const;

  Mask masks_;
  mutable std::optional<DeviceMask> device_masks_;  ///< Made on first use.
  std::shared_ptr<const ComplexMatrix> atoms_;      ///< If dense, one row of samples per cell.
  mutable ComplexMatrix pseudo_inverse_;            ///< Computed on first use.
};

/// One of the axes that imaging transforms.
struct EchoAxis {
  std::string name;         ///< "range" or "azimuth".
  std::string sample_name;  ///< The noun for its samples in messages: "frequencies" or "bursts".
  Measurement measurement;
  bool is_last = false;  ///< True for azimuth, which is processed last.
  GapPattern pattern;    ///< Left at its default for the caller to compute.
};

/// Returns the range axis, unless `echo` is range-compressed, and then the azimuth axis.
std::vector<EchoAxis> make_echo_axes(const DeviceEcho& echo);

/// Warns if an axis has regular gaps or a long gap, which make the scene ambiguous.
void warn_of_ambiguity(const DeviceEcho& echo, Progress& progress);

/// Returns the energy of the difference between the measured samples and those that `image`
/// predicts, relative to the measured energy. `image` is on the device of `echo`, and may be
/// oversampled.
double compute_relative_residual(const DeviceEcho& echo, const DeviceSamples& image);

}  // namespace tessar::sar
