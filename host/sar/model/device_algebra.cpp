// Calls the CPU's cache-blocked routines for a host matrix, and launches kernels for one on a GPU.
#include "sar/model/device_algebra.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

#include "cpu/sar/linear_algebra.hpp"
#include "sar/model/echo.hpp"

namespace tessar::sar {
namespace {

TransformedLines get_transformed_lines(Axes along) {
  return along == Axes::both ? TransformedLines::both : TransformedLines::columns;
}

void multiply_lines(DeviceSamples& matrix, const DeviceSamples& factors, bool is_per_row) {
  const auto target = matrix.get_mutable_view();
  map_cells(matrix.get_gpu(), matrix.get_shape(),
            radar::MultiplyLines{target, matrix.get_view(), factors.get_view().data, is_per_row});
}

}  // namespace

radar::GatherCells plan_copy(const DeviceSamples& matrix) {
  const auto [rows, columns] = matrix.get_shape();
  return {.source = matrix.get_view().data, .rows = {rows, columns}, .columns = {columns, 1}};
}

DeviceSamples run_copy(SarAccelerator* gpu, Shape shape, radar::GatherCells copy) {
  DeviceSamples result(gpu, shape);
  copy.target = result.get_mutable_view();
  map_cells(gpu, shape, copy);
  return result;
}

DeviceSamples clone_matrix(const DeviceSamples& matrix) {
  if (matrix.get_gpu() == nullptr) return matrix.get_host().clone();
  return run_copy(matrix.get_gpu(), matrix.get_shape(), plan_copy(matrix));
}

DeviceSamples transpose_matrix(const DeviceSamples& matrix) {
  if (matrix.get_gpu() == nullptr) return transpose_matrix(matrix.get_host());
  radar::GatherCells copy = plan_copy(matrix);
  std::swap(copy.rows, copy.columns);
  return run_copy(matrix.get_gpu(), matrix.get_shape().swap_axes(), copy);
}

DeviceSamples apply_fftshift(const DeviceSamples& matrix, Axes axes, bool inverse, float scale) {
  if (matrix.get_gpu() == nullptr) return apply_fftshift(matrix.get_host(), axes, inverse, scale);
  const auto get_shift = [&](Index size) { return inverse ? size / 2 : size - size / 2; };
  radar::GatherCells copy = plan_copy(matrix);
  copy.rows.shift = get_shift(copy.rows.size);
  copy.columns.shift = axes == Axes::both ? get_shift(copy.columns.size) : 0;
  copy.scale = scale;
  return run_copy(matrix.get_gpu(), matrix.get_shape(), copy);
}

DeviceSamples pad_samples(const DeviceSamples& matrix, Shape shape) {
  return run_copy(matrix.get_gpu(), shape, plan_copy(matrix));
}

DeviceSamples gather_rows(const DeviceSamples& matrix, const DeviceMatrix<int>& rows) {
  radar::GatherCells copy = plan_copy(matrix);
  copy.source_rows = rows.get_view().data;
  return run_copy(matrix.get_gpu(), {rows.get_column_count(), matrix.get_column_count()}, copy);
}

void subtract_matrix(DeviceSamples& from, const DeviceSamples& amount) {
  map_cells(from.get_gpu(), from.get_shape(),
            radar::SubtractCells{from.get_mutable_view(), amount.get_view()});
}

void add_scaled_matrix(DeviceSamples& matrix, const DeviceSamples& amounts, double scale) {
  map_cells(matrix.get_gpu(), matrix.get_shape(),
            radar::AddScaledCells{matrix.get_mutable_view(), amounts.get_view(), scale});
}

DeviceSamples compute_matrix_product(const DeviceSamples& left, const DeviceSamples& right) {
  if (left.get_gpu() == nullptr) return cpu::multiply_matrices(left.get_host(), right.get_host());
  DeviceSamples product(left.get_gpu(), {left.get_row_count(), right.get_column_count()});
  map_cells(left.get_gpu(), product.get_shape(),
            radar::MultiplyMatrices{product.get_mutable_view(), left.get_view(), right.get_view()});
  return product;
}

void scale_matrix(DeviceSamples& matrix, double scale, double min_power) {
  map_cells(matrix.get_gpu(), matrix.get_shape(),
            radar::ScaleCells{matrix.get_mutable_view(), scale, min_power});
}

void multiply_rows(DeviceSamples& matrix, const DeviceSamples& factors) {
  multiply_lines(matrix, factors, true);
}

void multiply_columns(DeviceSamples& matrix, const DeviceSamples& factors) {
  multiply_lines(matrix, factors, false);
}

double compute_energy(const DeviceSamples& matrix) {
  if (matrix.get_gpu() == nullptr) return compute_energy(matrix.get_host());
  return reduce_cells(matrix.get_gpu(), matrix.get_shape(), radar::SumEnergy{matrix.get_view()});
}

std::vector<double> compute_row_energies(const DeviceSamples& matrix) {
  if (matrix.get_gpu() == nullptr) return compute_row_energies(matrix.get_host());
  return reduce_rows(matrix.get_gpu(), matrix.get_shape(), radar::SumEnergy{matrix.get_view()})
      .to_vector();
}

std::vector<int> rank_descending(std::span<const double> energies) {
  std::vector<int> order(energies.size());
  std::ranges::iota(order, 0);
  std::ranges::stable_sort(order, std::greater{}, [&](int index) { return energies[index]; });
  return order;
}

void transform_rows(DeviceSamples& matrix, cpu::Direction direction) {
  if (matrix.get_gpu() == nullptr) return cpu::transform_rows(matrix.get_mutable_host(), direction);
  const bool inverse = direction == cpu::Direction::inverse;
  matrix.get_gpu()->transform_lines(matrix, TransformedLines::rows, inverse);
  if (inverse) scale_matrix(matrix, 1 / static_cast<double>(matrix.get_column_count()));
}

DeviceSamples compute_fourier_image(const DeviceSamples& samples, Axes along) {
  if (samples.get_gpu() == nullptr) return cpu::compute_fourier_image(samples.get_host(), along);
  const auto [rows, columns] = samples.get_shape();
  DeviceSamples scene = clone_matrix(samples);
  samples.get_gpu()->transform_lines(scene, get_transformed_lines(along), true);
  return apply_fftshift(scene, along, false,
                        1 / static_cast<float>(along == Axes::both ? rows * columns : rows));
}

DeviceSamples compute_fourier_samples(const DeviceSamples& image, Axes along) {
  if (image.get_gpu() == nullptr) return cpu::compute_fourier_samples(image.get_host(), along);
  DeviceSamples samples = apply_fftshift(image, along, true);
  image.get_gpu()->transform_lines(samples, get_transformed_lines(along), false);
  return samples;
}

void check_overflow(const DeviceSamples& image) {
  if (image.get_gpu() == nullptr) return check_overflow(image.get_host());
  if (!std::isfinite(compute_energy(image))) throw_overflow_error();
}

}  // namespace tessar::sar
