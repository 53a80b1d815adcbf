// Copies, pads and masks echoes.
#include "sar/model/echo.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include "core/error.hpp"

namespace tessar::sar {

Echo Echo::clone() const {
  return {samples.clone(), measured.clone(), range_compressed, azimuth_matrix.clone(),
          range_matrix.clone()};
}

Shape Echo::count_measured_lines() const {
  return {count_nonzero(find_measured_rows(measured)),
          count_nonzero(find_measured_columns(measured))};
}

Echo make_complete_echo(ComplexMatrix samples, bool range_compressed) {
  Mask measured(samples.get_shape());
  std::ranges::fill(measured.get_cells(), 1);
  return {std::move(samples), std::move(measured), range_compressed};
}

Echo copy_bursts(const Echo& echo, Index first, Index count) {
  return {copy_rows(echo.samples, first, count),
          copy_rows(echo.measured, first, count),
          echo.range_compressed,
          {},
          echo.range_matrix.clone()};
}

void check_image_size(Shape shape, const std::string& option) {
  if (std::max(shape.rows, shape.columns) <= max_dimension) return;
  throw UsageError("{} makes the image {}; the limit is {} per dimension", option,
                   shape.to_string(), max_dimension);
}

void throw_overflow_error() {
  throw Error("the samples are too large to add up in float32; scale them down");
}

void check_overflow(const ComplexMatrix& image) {
  if (!is_finite(image)) throw_overflow_error();
}

std::vector<double> compute_row_energies(const ComplexMatrix& matrix) {
  std::vector<double> energies(matrix.get_row_count());
  for_each_row(matrix.get_shape(),
               [&](Index row) { energies[row] = compute_energy(matrix.get_row(row)); });
  return energies;
}

Mask find_measured_rows(const Mask& mask) {
  Mask used({1, mask.get_row_count()});
  for_each_row(mask.get_shape(), [&](Index row) {
    used(0, row) = std::ranges::contains(mask.get_row(row), 1) ? 1 : 0;
  });
  return used;
}

Mask find_measured_columns(const Mask& mask) {
  Mask used({1, mask.get_column_count()});
  for (Index row = 0; row < mask.get_row_count(); ++row) {
    std::ranges::transform(mask.get_row(row), used.get_row(0), used.data(), std::bit_or{});
  }
  return used;
}

void clear_unflagged_lines(Mask& mask, const Mask& rows, const Mask& columns) {
  for_each_row(mask.get_shape(), [&](Index row) {
    const std::uint8_t kept = rows(0, row);
    std::ranges::transform(mask.get_row(row), columns.get_row(0), mask.get_row(row).begin(),
                           [kept](std::uint8_t a, std::uint8_t b) { return a & b & kept; });
  });
}

void apply_mask(Echo& echo, const Mask& mask) {
  for_each_row(mask.get_shape(), [&](Index row) {
    for (Index column = 0; column < mask.get_column_count(); ++column) {
      if (mask(row, column) != 0) continue;
      echo.measured(row, column) = 0;
      echo.samples(row, column) = 0;
    }
  });
}

}  // namespace tessar::sar
