// Expresses an echo with measurement matrices in an orthonormal basis, in which it is an echo with
// random gaps: the measured coefficients are known, and the others are missing.
#pragma once

#include "sar/model/device_echo.hpp"

namespace tessar::sar {

/// The map from the samples X of a complete echo to the coefficients A X transpose(R), where the
/// rows of A and those of R are orthonormal. An empty matrix stands for the identity.
class SampleBasis {
 public:
  /// Copies the host matrices A and R to the device `gpu`.
  SampleBasis(SarAccelerator* gpu, const DeviceSamples& azimuth_matrix,
              const DeviceSamples& range_matrix);

  /// Returns the coefficients of `samples`.
  [[nodiscard]] DeviceSamples compute_coefficients(DeviceSamples samples) const;

  /// Applies the adjoint: returns the samples of least energy that have `coefficients`.
  [[nodiscard]] DeviceSamples compute_samples(DeviceSamples coefficients) const;

 private:
  DeviceSamples azimuth_;
  DeviceSamples azimuth_adjoint_;
  DeviceSamples range_;  ///< The transpose of R.
  DeviceSamples range_adjoint_;
};

/// Returns whether `orthonormalize_echo` accepts `echo`: its gaps must be entire rows or columns,
/// and a range matrix must mix frequencies, not range cells.
bool can_orthonormalize(const DeviceEcho& echo);

/// Returns the host echo that is equivalent to `echo`, and whose measurement matrices are unitary.
DeviceEcho orthonormalize_echo(const DeviceEcho& echo);

/// Returns whether the measurements of the orthonormalized `echo` treat all scene cells alike and
/// separately, as random ones do. Only then do held-out coefficients resemble the missing ones.
bool has_incoherent_matrices(const DeviceEcho& echo);

/// Returns the rows of `matrix` that `flags` selects, on its device. An empty matrix stays empty.
DeviceSamples gather_flagged_rows(const DeviceSamples& matrix, const Mask& flags);

}  // namespace tessar::sar
