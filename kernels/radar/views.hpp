// The views of matrices and masks through which the radar operations access memory.
//
// An operation is a struct of views and parameters, which one launcher runs on the CPU's threads
// and another on a GPU. A cell operation has `apply(row, column)`. A reduction has a `Result` with
// `operator+`, whose default value is neutral, and `accumulate(result, row, column)`.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/math/block_complex.hpp"

namespace tessar::radar {

using block::Complex;
using Index = std::ptrdiff_t;

/// A row-major matrix in host or GPU memory.
template <class T>
struct Cells {
  T* data = nullptr;
  Index columns = 0;

  TESSAR_INLINE T& operator()(Index row, Index column) const {
    return data[row * columns + column];
  }
};

/// A mask with one byte or one bit for each cell. The default is clear everywhere.
struct MaskView {
  const std::uint8_t* cells = nullptr;
  Index row_bytes = 0;  ///< 0 if all rows share one mask.
  bool is_packed = false;
  const std::uint8_t* rows = nullptr;  ///< If not null, the rows with a zero here are clear.

  [[nodiscard]] TESSAR_INLINE bool is_set(Index row, Index column) const {
    if (cells == nullptr || (rows != nullptr && rows[row] == 0)) return false;
    const std::uint8_t* line = cells + row * row_bytes;
    return (is_packed ? (line[column >> 3] >> (column & 7)) & 1 : line[column]) != 0;
  }
};

/// A complex sum in double precision.
struct ComplexSum {
  double re = 0;
  double im = 0;

  TESSAR_INLINE ComplexSum operator+(const ComplexSum& other) const {
    return {re + other.re, im + other.im};
  }
};

TESSAR_INLINE ComplexSum widen_complex(Complex value) { return {value.re, value.im}; }

/// Returns `a` `b`.
TESSAR_INLINE ComplexSum multiply_sums(ComplexSum a, ComplexSum b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

/// Returns Re(conj(`a`) `b`) in double precision, which no float32 input overflows.
TESSAR_INLINE double compute_dot_product(Complex a, Complex b) {
  return double{a.re} * b.re + double{a.im} * b.im;
}

/// Multiplies in double precision, so that `scale` may be outside the range of float.
TESSAR_INLINE Complex scale_precisely(Complex value, double scale) {
  return {static_cast<float>(value.re * scale), static_cast<float>(value.im * scale)};
}

}  // namespace tessar::radar
