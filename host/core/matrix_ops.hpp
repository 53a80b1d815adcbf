// Parallel operations on entire matrices.
#pragma once

#include <algorithm>
#include <span>

#include "core/matrix.hpp"
#include "core/parallel.hpp"

namespace tessar {

template <class T>
Matrix<T> transpose_matrix(const Matrix<T>& matrix) {
  constexpr Index block = 16;
  const Shape shape = matrix.get_shape().swap_axes();
  Matrix<T> result(shape);
  for_each_index(ceil_div(shape.rows, block), block * shape.columns, [&](Index band) {
    const Index last_row = std::min(shape.rows, (band + 1) * block);
    for (Index left = 0; left < shape.columns; left += block) {
      const Index right = std::min(shape.columns, left + block);
      for (Index row = band * block; row < last_row; ++row) {
        for (Index i = left; i < right; ++i) result(row, i) = matrix(i, row);
      }
    }
  });
  return result;
}

/// The axes of a matrix that an operation runs along.
enum class Axes : std::uint8_t { columns, both };

/// Returns NumPy's `fftshift`, or with `inverse` its `ifftshift`, times `scale`.
ComplexMatrix apply_fftshift(const ComplexMatrix& matrix, Axes axes, bool inverse = false,
                             float scale = 1);

/// Subtracts `amount` from `from` in place, cell by cell.
void subtract_matrix(ComplexMatrix& from, const ComplexMatrix& amount);

/// Returns the sum of |value|^2.
double compute_energy(std::span<const Sample> samples);
double compute_energy(const ComplexMatrix& matrix);

inline bool is_zero(std::span<const Sample> samples) {
  return std::ranges::all_of(samples, [](Sample sample) { return sample == 0.0F; });
}

bool is_finite(const ComplexMatrix& matrix);

/// Returns the number of cells that are 1 in a mask of 0s and 1s.
Index count_nonzero(const Mask& mask);

}  // namespace tessar
