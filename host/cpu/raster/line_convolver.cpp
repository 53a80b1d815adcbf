// Long convolutions along one axis, by uniformly partitioned overlap-save. Blocks are anchored at
// the raster's origin, so that rounding does not depend on the tiles.
#include <fftw3.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <span>
#include <vector>

#include "cpu/raster/fftw_support.hpp"
#include "cpu/raster/filters.hpp"

namespace tessar::cpu {

/// Convolves lines of one length, with its own scratch memory.
class LineConvolver::LineWorker {
 public:
  /// Prepares for lines of `output_block_count` blocks, with the halo's blocks on both sides.
  LineWorker(const LineConvolver& convolver, Index output_block_count, CancellationPoller& poller)
      : convolver_(convolver),
        poller_(poller),
        length_(convolver.block_length_),
        bin_pitch_(convolver.get_bin_pitch()),
        blocks_(output_block_count + convolver.partition_count_),
        spectra_((blocks_.size() + 1) * bin_pitch_ * sizeof(Bin)) {}

  /// Replaces the first blocks of `line` by the results of the blocks that follow the first halo.
  void convolve_line(double* line) {
    for (Index block = 0; block < std::ssize(blocks_); ++block) measure_block(line, block);
    for (Index block = 0; block + 1 < std::ssize(blocks_); ++block) {
      if (!has_cells(block)) continue;
      fftw_execute_dft_r2c(convolver_.forward_, line + block * length_,
                           reinterpret_cast<fftw_complex*>(get_spectrum(block)));
    }
    for (Index block = 0; block + convolver_.partition_count_ < std::ssize(blocks_); ++block) {
      std::copy_n(compute_block(line, block), length_, line + block * length_);
    }
    poller_.add_work(std::ssize(blocks_) * length_ * 32);
  }

 private:
  using Bin = std::complex<double>;

  /// The largest magnitude in a block, and the indices in the line between which it is not 0.
  struct BlockExtent {
    double magnitude = 0;
    Index first = 0;
    Index end = 0;
  };

  void measure_block(const double* line, Index block) {
    BlockExtent extent{0, block * length_, (block + 1) * length_};
    while (extent.first < extent.end && line[extent.first] == 0) ++extent.first;
    while (extent.first < extent.end && line[extent.end - 1] == 0) --extent.end;
    for (Index i = extent.first; i < extent.end; ++i) {
      extent.magnitude = std::max(extent.magnitude, std::abs(line[i]));
    }
    blocks_[block] = extent;
  }

  /// Returns whether `block` or the next one has a cell that is not 0.
  [[nodiscard]] bool has_cells(Index block) const {
    return blocks_[block].magnitude > 0 || blocks_[block + 1].magnitude > 0;
  }

  /// Returns the spectrum of `block` and the next one. Two more rows are scratch memory.
  [[nodiscard]] Bin* get_spectrum(Index block) const {
    return spectra_.get_pointer<Bin>() + block * bin_pitch_;
  }

  /// Returns the results whose input starts at `block`.
  const double* compute_block(const double* line, Index block) {
    Bin* sums = get_spectrum(std::ssize(blocks_) - 1);
    auto* results = reinterpret_cast<double*>(sums + bin_pitch_);
    std::fill_n(sums, bin_pitch_, Bin{});
    double magnitude = 0;
    for (Index part = 0; part < convolver_.partition_count_; ++part) {
      if (!has_cells(block + part)) continue;
      magnitude = std::max(
          {magnitude, blocks_[block + part].magnitude, blocks_[block + part + 1].magnitude});
      const Bin* cells = get_spectrum(block + part);
      const Bin* weights = convolver_.spectra_.get_pointer<Bin>() + part * bin_pitch_;
      for (Index i = 0; i <= length_; ++i) sums[i] += multiply_complex(cells[i], weights[i]);
    }
    if (magnitude == 0) return reinterpret_cast<const double*>(sums);
    fftw_execute_dft_c2r(convolver_.backward_, reinterpret_cast<fftw_complex*>(sums), results);
    // Rounding errors scale with the largest cell, and must not show in a float32 result.
    const double min_result = 1e-8 * convolver_.gain_ * magnitude;
    for (Index i = 0; i < length_; ++i) {
      const bool is_accurate = std::isfinite(results[i]) && std::abs(results[i]) > min_result;
      if (!is_accurate) results[i] = sum_directly(line, block * length_ + i);
    }
    return results;
  }

  /// Returns the sum of the products of the padded weights and the cells from `start` on.
  double sum_directly(const double* line, Index start) {
    const std::vector<double>& weights = convolver_.weights_;
    const Index weight_end = start + std::ssize(weights) - convolver_.padding_;
    double sum = 0;
    for (const BlockExtent& extent :
         std::span(blocks_).subspan(start / length_, convolver_.partition_count_ + 1)) {
      const Index first = std::max(extent.first, start + convolver_.padding_);
      const Index end = std::min(extent.end, weight_end);
      for (Index i = first; i < end; ++i) {
        sum += weights[i - start] != 0 ? weights[i - start] * line[i] : 0;
      }
      poller_.add_work(std::max<Index>(1, end - first));
    }
    return sum;
  }

  const LineConvolver& convolver_;
  CancellationPoller& poller_;
  Index length_;
  Index bin_pitch_;
  std::vector<BlockExtent> blocks_;
  AlignedBuffer spectra_;
};

LineConvolver::LineConvolver(const Filter& filter)
    : filter_(filter), block_length_(filter.get_partition_length()) {
  const auto [rows, columns] = filter.get_support_radius();
  partition_count_ = 2 * ceil_div(rows + columns, block_length_);
  const Index centre = partition_count_ / 2 * block_length_;
  padding_ = centre - rows - columns;
  weights_.resize(2 * centre + 1);
  const double* weight = filter.weights.data();
  for (const Offset& offset : filter.window.list_offsets()) {
    for (Index row = -rows; row <= rows; ++row) {
      const double product = *weight * filter.column_weights[rows + row];
      weights_[centre + row + offset.column] = product;
      gain_ += std::abs(product);
    }
    ++weight;
  }

  spectra_ = AlignedBuffer(partition_count_ * get_bin_pitch() * sizeof(fftw_complex));
  const auto size = static_cast<int>(2 * block_length_);
  const AlignedBuffer buffer(size * sizeof(double));
  auto* cells = buffer.get_pointer<double>();
  auto* bins = spectra_.get_pointer<fftw_complex>();
  {
    const std::scoped_lock lock(get_planner_mutex());
    forward_ = fftw_plan_dft_r2c_1d(size, cells, bins, FFTW_ESTIMATE);
    backward_ = fftw_plan_dft_c2r_1d(size, bins, cells, FFTW_ESTIMATE);
  }
  for (Index part = 0; part < partition_count_; ++part) {
    const Index count = block_length_ + (part + 1 == partition_count_ ? 1 : 0);
    for (Index i = 0; i < count; ++i) {
      cells[i == 0 ? 0 : size - i] = weights_[part * block_length_ + i] / size;
    }
    fftw_execute_dft_r2c(forward_, cells, bins + part * get_bin_pitch());
  }
}

LineConvolver::~LineConvolver() {
  const std::scoped_lock lock(get_planner_mutex());
  fftw_destroy_plan(forward_);
  fftw_destroy_plan(backward_);
}

template <class T>
void LineConvolver::convolve_lines(const FilterTile& tile) const {
  constexpr Index group_size = 16;
  const bool is_vertical = filter_.column_weights.size() > 1;
  const auto orient = [&](Index vertical, Index horizontal) {
    return is_vertical ? std::pair{vertical, horizontal} : std::pair{horizontal, vertical};
  };
  const auto [length, line_count] = orient(tile.region.shape.rows, tile.region.shape.columns);
  const auto [input_step, input_line_step] = orient(tile.input_pitch, 1);
  const auto [output_step, output_line_step] = orient(tile.output_pitch, 1);
  const Index start = orient(tile.region.row, tile.region.column).first;
  const Index offset = (start % block_length_ + block_length_) % block_length_;
  const Index block_count = ceil_div(offset + length, block_length_);
  const Index input_length = (block_count + partition_count_) * block_length_;
  const Index pitch = input_length + 8;  // The padding spreads the lines over the cache sets.
  const AlignedBuffer buffer(group_size * pitch * sizeof(double));
  auto* lines = buffer.get_pointer<double>();
  LineWorker worker(*this, block_count, *tile.poller);
  for (Index first = 0; first < line_count; first += group_size) {
    const Index count = std::min(group_size, line_count - first);
    const T* input = tile.get_input<T>(0) + first * input_line_step -
                     (offset + partition_count_ / 2 * block_length_) * input_step;
    for (Index i = 0; i < input_length; ++i) {
      for (Index line = 0; line < count; ++line) {
        const T cell = input[i * input_step + line * input_line_step];
        lines[line * pitch + i] = std::isnan(cell) ? 0 : cell;
      }
    }
    for (Index line = 0; line < count; ++line) worker.convolve_line(lines + line * pitch);
    double* output = tile.get_output<double>(0) + first * output_line_step;
    for (Index i = 0; i < length; ++i) {
      for (Index line = 0; line < count; ++line) {
        output[i * output_step + line * output_line_step] = lines[line * pitch + offset + i];
      }
    }
  }
}

void LineConvolver::convolve_tile(const FilterTile& tile) const {
  filter_.type == CellType::f32 ? convolve_lines<float>(tile) : convolve_lines<double>(tile);
}

}  // namespace tessar::cpu
