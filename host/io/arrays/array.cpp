// Implements the shape queries and conversions of array variables.
#include "io/arrays/array.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <utility>

#include "core/matrix_ops.hpp"

namespace tessar::io {

double Variable::count_cells() const {
  return std::accumulate(dimensions.begin(), dimensions.end(), 1.0, [](double cells, Index length) {
    return cells * static_cast<double>(length);
  });
}

Index Variable::get_rank() const {
  return std::ranges::count_if(dimensions, [](Index length) { return length > 1; });
}

Shape Variable::get_shape() const {
  std::vector<Index> lengths = dimensions;
  if (lengths.size() > 2) std::erase(lengths, 1);
  while (lengths.size() < 2) lengths.insert(lengths.begin(), 1);
  return {std::accumulate(lengths.begin(), lengths.end() - 1, Index{1}, std::multiplies{}),
          lengths.back()};
}

std::string Variable::format_summary() const {
  constexpr std::array kinds{"real", "complex", "not numbers"};
  const char* kind_text = kinds.at(static_cast<std::size_t>(kind));
  const std::string size =
      dimensions.empty() ? "1" : fmt::format("{}", fmt::join(dimensions, " x "));
  if (name.empty()) return fmt::format("{} {}", size, kind_text);
  if (kind == Kind::other) return fmt::format("{} ({})", name, kind_text);
  return fmt::format("{} ({} {})", name, size, kind_text);
}

Array::Array(const Variable& variable, bool column_major) : transposed(column_major) {
  const Shape shape = column_major ? variable.get_shape().swap_axes() : variable.get_shape();
  if (variable.kind == Variable::Kind::complex) {
    complex = ComplexMatrix(shape);
  } else {
    real = Matrix<double>(shape);
  }
}

ComplexMatrix Array::to_complex_matrix(bool transpose) && {
  if (complex.empty()) {
    complex = ComplexMatrix(real.get_shape());
    std::ranges::transform(real.get_cells(), complex.data(),
                           [](double v) { return static_cast<float>(v); });
  }
  return transposed == transpose ? std::move(complex) : tessar::transpose_matrix(complex);
}

Matrix<double> Array::to_real_matrix(bool transpose) && {
  return transposed == transpose ? std::move(real) : tessar::transpose_matrix(real);
}

}  // namespace tessar::io
