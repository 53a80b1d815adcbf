#include "core/matrix_ops.hpp"

#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

namespace tessar {

ComplexMatrix apply_fftshift(const ComplexMatrix& matrix, Axes axes, bool inverse, float scale) {
  const auto amount = [&](Index size) { return inverse ? size - size / 2 : size / 2; };
  const Shape shape = matrix.get_shape();
  const Index split = axes == Axes::both ? shape.columns - amount(shape.columns) : 0;
  ComplexMatrix result(shape);
  for_each_row(shape, [&](Index row) {
    const auto cells = matrix.get_row(row);
    const auto target = result.get_row((row + amount(shape.rows)) % shape.rows);
    std::ranges::rotate_copy(cells, cells.begin() + split, target.begin());
    for (Sample& cell : target) cell *= scale;
  });
  return result;
}

void subtract_matrix(ComplexMatrix& from, const ComplexMatrix& amount) {
  for_each_row(from.get_shape(), [&](Index row) {
    std::ranges::transform(from.get_row(row), amount.get_row(row), from.get_row(row).begin(),
                           std::minus{});
  });
}

double compute_energy(std::span<const Sample> samples) {
  // Several partial sums, so that the additions need not wait for each other.
  constexpr std::size_t sum_count = 4;
  std::array<double, sum_count> sums{};
  const std::size_t unrolled_count = samples.size() / sum_count * sum_count;
  for (std::size_t i = 0; i < unrolled_count; i += sum_count) {
    for (std::size_t j = 0; j < sum_count; ++j) sums[j] += compute_power(samples[i + j]);
  }
  for (const Sample sample : samples.subspan(unrolled_count)) sums[0] += compute_power(sample);
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

double compute_energy(const ComplexMatrix& matrix) {
  return sum_over_rows(matrix.get_shape(),
                       [&](Index row) { return compute_energy(matrix.get_row(row)); });
}

bool is_finite(const ComplexMatrix& matrix) {
  return 0 == sum_over_rows(matrix.get_shape(), [&](Index row) {
           const std::span parts(reinterpret_cast<const float*>(matrix.get_row(row).data()),
                                 2 * matrix.get_column_count());
           int has_nonfinite = 0;
           for (const float part : parts) {
             has_nonfinite |= std::abs(part) <= std::numeric_limits<float>::max() ? 0 : 1;
           }
           return has_nonfinite;
         });
}

Index count_nonzero(const Mask& mask) {
  // Pass an eighth of the columns as the work estimate, since bytes sum faster than complex cells.
  return sum_over_rows({mask.get_row_count(), mask.get_column_count() / 8}, [&](Index row) {
    constexpr Index chunk_size = 240;  // Its sum fits a byte, so the additions need no widening.
    Index count = 0;
    for (Index first = 0; first < mask.get_column_count(); first += chunk_size) {
      std::uint8_t sum = 0;
      const Index size = std::min(chunk_size, mask.get_column_count() - first);
      for (const std::uint8_t cell : mask.get_row(row).subspan(first, size)) sum += cell;
      count += sum;
    }
    return count;
  });
}

}  // namespace tessar
