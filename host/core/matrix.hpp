// A dense matrix in row-major order.
#pragma once

#include <algorithm>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "core/aligned_buffer.hpp"

namespace tessar {

using Index = std::ptrdiff_t;
using Sample = std::complex<float>;

/// Divides and rounds up. `value` must not be negative.
constexpr Index ceil_div(Index value, Index divisor) { return (value + divisor - 1) / divisor; }

/// The dimensions of a matrix or a raster, or any other pair of row and column counts.
struct Shape {
  Index rows = 0;
  Index columns = 0;

  [[nodiscard]] Index count_cells() const { return rows * columns; }
  [[nodiscard]] Shape swap_axes() const { return {columns, rows}; }
  [[nodiscard]] std::string to_string() const {
    return std::to_string(rows) + " x " + std::to_string(columns);
  }
  bool operator==(const Shape&) const = default;
};

/// A zero-initialized, move-only matrix. Use `clone` to copy it.
template <class T>
class Matrix {
 public:
  Matrix() = default;
  explicit Matrix(Shape shape)
      : shape_(shape), buffer_(static_cast<std::size_t>(shape.count_cells()) * sizeof(T)) {}

  [[nodiscard]] Shape get_shape() const { return shape_; }
  [[nodiscard]] Index get_row_count() const { return shape_.rows; }
  [[nodiscard]] Index get_column_count() const { return shape_.columns; }
  [[nodiscard]] bool empty() const { return shape_.count_cells() == 0; }

  [[nodiscard]] T* data() { return buffer_.get_pointer<T>(); }
  [[nodiscard]] const T* data() const { return buffer_.get_pointer<T>(); }
  [[nodiscard]] std::span<T> get_cells() { return {data(), data() + shape_.count_cells()}; }
  [[nodiscard]] std::span<const T> get_cells() const {
    return {data(), data() + shape_.count_cells()};
  }
  [[nodiscard]] std::span<T> get_row(Index r) {
    return get_cells().subspan(r * shape_.columns, shape_.columns);
  }
  [[nodiscard]] std::span<const T> get_row(Index r) const {
    return get_cells().subspan(r * shape_.columns, shape_.columns);
  }
  T& operator()(Index r, Index c) { return data()[r * shape_.columns + c]; }
  const T& operator()(Index r, Index c) const { return data()[r * shape_.columns + c]; }

  [[nodiscard]] Matrix clone() const {
    Matrix copy(shape_);
    std::ranges::copy(get_cells(), copy.data());
    return copy;
  }

 private:
  Shape shape_;
  AlignedBuffer buffer_;
};

using ComplexMatrix = Matrix<Sample>;

/// Holds 1 where a sample was measured, and 0 where it is missing.
using Mask = Matrix<std::uint8_t>;

/// Returns |value|^2 in double precision, which no float32 input overflows.
inline double compute_power(Sample value) {
  const double re = value.real();
  const double im = value.imag();
  return re * re + im * im;
}

}  // namespace tessar
