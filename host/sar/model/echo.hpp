// An echo with its mask of measured samples. The signal model is far-field and small-angle:
//
//   echo[m, n] = sum over p, q of x[p, q] exp(-2 pi j (m p / M + n q / N)),  image = fftshift(x)
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/matrix_ops.hpp"

namespace tessar::sar {

/// The maximum number of rows or columns of an echo or an image.
inline constexpr Index max_dimension = Index{1} << 20;

/// Stepped-frequency samples, with one row per burst and one column per frequency.
struct Echo {
  ComplexMatrix samples;  ///< Zero where not measured.
  Mask measured;
  bool range_compressed = false;  ///< The columns are range cells already.

  /// Optional measurement matrices: that axis of `samples` is the matrix times the full axis.
  ComplexMatrix azimuth_matrix;
  ComplexMatrix range_matrix;

  /// Returns the axes that imaging transforms and shifts.
  [[nodiscard]] Axes get_transformed_axes() const {
    return range_compressed ? Axes::columns : Axes::both;
  }
  [[nodiscard]] bool has_measurement_matrix() const {
    return !azimuth_matrix.empty() || !range_matrix.empty();
  }
  [[nodiscard]] Index count_cells() const { return samples.get_shape().count_cells(); }
  [[nodiscard]] bool has_gaps() const { return count_nonzero(measured) < count_cells(); }

  /// Returns the numbers of bursts and of frequencies that have a measured sample.
  [[nodiscard]] Shape count_measured_lines() const;
  /// Returns a phrase for messages, such as "an echo of 64 x 32".
  [[nodiscard]] std::string to_string() const {
    return "an echo of " + samples.get_shape().to_string();
  }
  [[nodiscard]] Echo clone() const;
};

/// Returns an echo in which every sample is measured.
Echo make_complete_echo(ComplexMatrix samples, bool range_compressed);

template <class T>
Matrix<T> copy_rows(const Matrix<T>& matrix, Index first, Index count) {
  Matrix<T> rows({count, matrix.get_column_count()});
  std::copy_n(matrix.get_row(first).data(), rows.get_shape().count_cells(), rows.data());
  return rows;
}

/// Copies `count` bursts, starting at `first`. `echo` must have no azimuth matrix.
Echo copy_bursts(const Echo& echo, Index first, Index count);

/// Returns the image's shape on a grid `factor` times as fine along each transformed axis. `echo`
/// is an `Echo` or a `DeviceEcho`.
Shape compute_oversampled_shape(const auto& echo, int factor) {
  auto [rows, columns] = echo.samples.get_shape();
  if (!echo.azimuth_matrix.empty()) rows = echo.azimuth_matrix.get_column_count();
  if (!echo.range_matrix.empty()) columns = echo.range_matrix.get_column_count();
  return {rows * factor, echo.range_compressed ? columns : columns * factor};
}

/// Throws a UsageError that names `option` if an image of `shape` exceeds `max_dimension`.
void check_image_size(Shape shape, const std::string& option);

/// Throws an Error if `image` is not finite, which means that a sum of samples has overflowed.
void check_overflow(const ComplexMatrix& image);
/// Throws the Error that says that the samples are too large to sum in float32.
[[noreturn]] void throw_overflow_error();

std::vector<double> compute_row_energies(const ComplexMatrix& matrix);

/// Returns an echo of `samples` in which NaNs and all-zero rows and columns are marked as missing.
/// Throws an Error for an infinite sample.
Echo find_gaps(ComplexMatrix samples, bool range_compressed);

/// Clears each cell of `mask` whose row is zero in `rows` or whose column is zero in `columns`.
void clear_unflagged_lines(Mask& mask, const Mask& rows, const Mask& columns);

/// Marks the samples where `mask` is zero as missing, and zeroes them.
void apply_mask(Echo& echo, const Mask& mask);

/// Keeps `kept.rows` bursts and `kept.columns` frequencies, chosen at random among those measured.
void subsample_echo(Echo& echo, Shape kept, std::uint64_t seed);

/// Adds white Gaussian noise to the measured samples, `snr_db` below their mean power.
void add_noise(Echo& echo, double snr_db, std::uint64_t seed);

/// Returns one row that flags the rows of `mask` that contain a sample.
Mask find_measured_rows(const Mask& mask);

/// Returns one row that flags the columns of `mask` that contain a sample.
Mask find_measured_columns(const Mask& mask);

}  // namespace tessar::sar
