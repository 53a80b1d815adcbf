// Transforms, copies and sums of complex matrices on any device. Each result is on the device of
// its argument. On a GPU, only a function that returns host data waits.
#pragma once

#include <span>
#include <vector>

#include "compute/sar_accelerator.hpp"
#include "core/matrix_ops.hpp"
#include "cpu/sar/fft.hpp"

namespace tessar::sar {

// These functions overload those of core/matrix_ops.hpp for host matrices.
using tessar::apply_fftshift, tessar::compute_energy, tessar::subtract_matrix,
    tessar::transpose_matrix;

DeviceSamples transpose_matrix(const DeviceSamples& matrix);
DeviceSamples apply_fftshift(const DeviceSamples& matrix, Axes axes, bool inverse = false,
                             float scale = 1);
void subtract_matrix(DeviceSamples& from, const DeviceSamples& amount);
double compute_energy(const DeviceSamples& matrix);

/// Returns the operation that copies all of `matrix`, for the caller to adjust and run.
radar::GatherCells plan_copy(const DeviceSamples& matrix);

/// Runs `copy`, whose `target` is ignored, into a new matrix of `shape`.
DeviceSamples run_copy(SarAccelerator* gpu, Shape shape, radar::GatherCells copy);

DeviceSamples clone_matrix(const DeviceSamples& matrix);

/// Returns a zero matrix of `shape` with `matrix` in its first rows and columns.
DeviceSamples pad_samples(const DeviceSamples& matrix, Shape shape);

/// Returns the rows of `matrix` whose indices are in the single row of `rows`.
DeviceSamples gather_rows(const DeviceSamples& matrix, const DeviceMatrix<int>& rows);

/// Adds `amounts` times `scale` to `matrix`.
void add_scaled_matrix(DeviceSamples& matrix, const DeviceSamples& amounts, double scale = 1);

/// Returns the matrix product of `left` and `right`.
DeviceSamples compute_matrix_product(const DeviceSamples& left, const DeviceSamples& right);

/// Multiplies `matrix` by `scale`, after zeroing the cells whose power is below `min_power`.
void scale_matrix(DeviceSamples& matrix, double scale, double min_power = 0);

/// Multiplies each row, or each column, of `matrix` by its entry in the single row of `factors`.
void multiply_rows(DeviceSamples& matrix, const DeviceSamples& factors);
void multiply_columns(DeviceSamples& matrix, const DeviceSamples& factors);

/// Returns the sum of |value|^2 of each row.
std::vector<double> compute_row_energies(const DeviceSamples& matrix);

/// Returns the indices of `energies` from the largest to the smallest. The sort is stable.
std::vector<int> rank_descending(std::span<const double> energies);

/// Transforms each row in place. The inverse divides by the length.
void transform_rows(DeviceSamples& matrix, cpu::Direction direction);

/// Returns `fftshift(ifft(samples))` along the columns, or along both axes.
DeviceSamples compute_fourier_image(const DeviceSamples& samples, Axes along);

/// The inverse of `compute_fourier_image`.
DeviceSamples compute_fourier_samples(const DeviceSamples& image, Axes along);

/// Throws an Error if `image` is not finite, which means that a sum of samples has overflowed.
void check_overflow(const DeviceSamples& image);

}  // namespace tessar::sar
