// Compacts an echo to its measured lines, and launches the point models' shared operations.
#include "sar/points/point_samples.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <ranges>
#include <utility>

#include "cpu/sar/panel_product.hpp"

namespace tessar::sar {
namespace {

std::vector<int> list_flagged_lines(const Mask& flags) {
  std::vector<int> lines;
  for (int i = 0; i < flags.get_column_count(); ++i) {
    if (flags(0, i) != 0) lines.push_back(i);
  }
  return lines;
}

/// Returns the flags of `mask` in `rows` and `columns`, or one row of ones if it is separable.
Mask compact_sampling_mask(const SamplingMask& mask, std::span<const int> rows,
                           std::span<const int> columns) {
  Mask compact({mask.is_separable() ? 1 : std::ssize(rows), std::ssize(columns)});
  for_each_row(compact.get_shape(), [&](Index row) {
    std::ranges::transform(columns, compact.get_row(row).begin(),
                           [&](int column) { return mask.is_measured(rows[row], column) ? 1 : 0; });
  });
  return compact;
}

}  // namespace

PointSamples::PointSamples(const DeviceEcho& echo)
    : rows_(list_flagged_lines(echo.measured.get_rows())),
      columns_(list_flagged_lines(echo.measured.get_columns())),
      sample_count_(echo.measured.count_samples()),
      rms_magnitude_(std::sqrt(echo.get_energy() / static_cast<double>(sample_count_))),
      mask_(compact_sampling_mask(echo.measured, rows_, columns_)),
      device_mask_(echo.get_gpu(), mask_),
      samples_(gather_lines(echo.samples, rows_, columns_)),
      residual_(echo.get_gpu(), samples_.get_shape()) {
  scale_matrix(samples_, 1 / rms_magnitude_);
  sketch_ = draw_sketch(1024);
  precise_sketch_ = draw_sketch(8192);
}

double PointSamples::subtract_predictions() {
  return reduce_cells(get_gpu(), samples_.get_shape(),
                      radar::SubtractPredictions{residual_.get_mutable_view(), samples_.get_view(),
                                                 device_mask_.get_view()});
}

std::vector<SampleIndex> PointSamples::draw_sketch(Index max_size) const {
  const Index size = std::min(max_size, sample_count_);
  std::minstd_rand rng(size);
  std::vector<SampleIndex> sketch;
  // Returns the rank, among the measured samples, of the next one to take.
  const auto draw_rank = [&] {
    const Index first = std::ssize(sketch) * sample_count_ / size;
    const Index end = (std::ssize(sketch) + 1) * sample_count_ / size;
    return first + static_cast<Index>(rng()) % (end - first);
  };
  Index rank = 0;
  Index next_rank = draw_rank();
  for (Index row = 0; row < std::ssize(rows_); ++row) {
    const std::span flags = mask_.get_row(std::min(row, mask_.get_row_count() - 1));
    for (Index column = 0; column < std::ssize(flags); ++column) {
      if (flags[column] == 0 || rank++ != next_rank) continue;
      sketch.push_back({row, column});
      next_rank = draw_rank();
    }
  }
  return sketch;
}

ComplexMatrix PointSamples::estimate_gram(const ComplexMatrix& vectors) const {
  ComplexMatrix gram = compute_row_gram(vectors);
  const float scale =
      static_cast<float>(sample_count_) / static_cast<float>(vectors.get_column_count());
  for (Sample& cell : gram.get_cells()) cell *= scale;
  return gram;
}

std::vector<int> list_all_lines(Index count) {
  return {std::from_range, std::views::iota(0, static_cast<int>(count))};
}

std::vector<int> invert_line_indices(std::span<const int> lines, Index first_line, Index count) {
  std::vector<int> indices(count, -1);
  for (int i = 0; i < std::ssize(lines); ++i) indices[lines[i] - first_line] = i;
  return indices;
}

DeviceSamples gather_lines(const DeviceSamples& matrix, std::span<const int> rows,
                           std::span<const int> columns) {
  SarAccelerator* const gpu = matrix.get_gpu();
  const auto row_indices = DeviceMatrix<int>::from_values(gpu, rows);
  const auto column_indices = DeviceMatrix<int>::from_values(gpu, columns);
  DeviceSamples result(gpu, {std::ssize(rows), std::ssize(columns)});
  map_cells(gpu, result.get_shape(),
            radar::GatherLines{result.get_mutable_view(), matrix.get_view(),
                               row_indices.get_view().data, column_indices.get_view().data});
  return result;
}

void multiply_into(DeviceSamples& product, const DeviceSamples& left, const DeviceSamples& right) {
  if (product.get_gpu() == nullptr) {
    cpu::multiply_panels(left.get_host(), right.get_host(), cpu::RightOperand::plain,
                         product.get_mutable_host());
    return;
  }
  map_cells(product.get_gpu(), product.get_shape(),
            radar::MultiplyMatrices{product.get_mutable_view(), left.get_view(), right.get_view()});
}

DeviceSamples compute_product(const DeviceSamples& left, const DeviceSamples& right) {
  DeviceSamples product(left.get_gpu(), {left.get_row_count(), right.get_column_count()});
  multiply_into(product, left, right);
  return product;
}

ComplexMatrix compute_row_gram(const ComplexMatrix& vectors) {
  ComplexMatrix gram({vectors.get_row_count(), vectors.get_row_count()});
  cpu::multiply_panels(vectors, vectors, cpu::RightOperand::adjoint, gram);
  return gram;
}

std::vector<ResidualPeak> find_image_peaks(const DeviceSamples& image, radar::FindTilePeaks search,
                                           double gain_per_power) {
  const Index side = search.tile_side;
  DeviceMatrix<radar::ImagePeak> tiles(image.get_gpu(), {ceil_div(image.get_row_count(), side),
                                                         ceil_div(image.get_column_count(), side)});
  search.peaks = tiles.get_mutable_view();
  search.image = image.get_view();
  map_cells(image.get_gpu(), tiles.get_shape(), search);
  std::vector<ResidualPeak> peaks;
  const Matrix<radar::ImagePeak> host_tiles = std::move(tiles).to_host();
  for (const radar::ImagePeak& peak : host_tiles.get_cells()) {
    if (peak.power <= 0) continue;
    const Index slice = peak.row / search.slice_rows;
    peaks.push_back({{static_cast<double>(peak.row % search.slice_rows) + peak.row_offset,
                      static_cast<double>(peak.column) + peak.column_offset,
                      static_cast<double>(slice) + peak.slice_offset},
                     gain_per_power * peak.power});
  }
  return peaks;
}

}  // namespace tessar::sar
