// The CPU's filters, which dispatch on the active instruction set.
#pragma once

#include <span>
#include <vector>

#include "compute/filter.hpp"
#include "core/aligned_buffer.hpp"
#include "core/grid.hpp"
#include "cpu/raster/cancellation_poller.hpp"

struct fftw_plan_s;

namespace tessar::cpu {

/// The output cells that one call of a filter computes, and their input.
struct FilterTile {
  Window region;  ///< The output's position in its raster.
  /// The input cell under the first output cell. The filter's halo surrounds the tile.
  const std::byte* input = nullptr;
  Index input_pitch = 0;  ///< In cells, as is `output_pitch`.
  std::byte* output = nullptr;
  Index output_pitch = 0;
  CancellationPoller* poller = nullptr;  ///< A filter reports its work to it. Must not be null.

  template <class T>
  [[nodiscard]] const T* get_input(Index row, Index column = 0) const {
    return reinterpret_cast<const T*>(input) + row * input_pitch + column;
  }

  template <class T>
  [[nodiscard]] T* get_output(Index row, Index column = 0) const {
    return reinterpret_cast<T*>(output) + row * output_pitch + column;
  }

  /// Returns the part of this tile in `window`, which is relative to this tile's first cell.
  [[nodiscard]] FilterTile get_subtile(const Window& window, const Filter& filter) const {
    return {window.translate_by(region.row, region.column),
            input + (window.row * input_pitch + window.column) * get_type_size(filter.type),
            input_pitch,
            output + (window.row * output_pitch + window.column) *
                         get_type_size(filter.get_result_type()),
            output_pitch,
            poller};
  }
};

/// One thread's scratch memory, which all its filters share. Its contents are not initialized.
class FilterWorkspace {
 public:
  /// Returns memory for `count` elements, which is valid until the next call.
  template <class T>
  T* reserve_array(Index count) {
    const std::size_t bytes = count * sizeof(T);
    if (bytes > bytes_) buffer_ = AlignedBuffer(bytes_ = bytes);
    return buffer_.get_pointer<T>();
  }

 private:
  AlignedBuffer buffer_;
  std::size_t bytes_ = 0;
};

// In all the filters below, a cell's result is independent of how the raster is tiled. They throw
// what `FilterTile::poller` throws.

/// Computes a reduction, a 3 x 3 or 5 x 5 median, or a multilook.
void apply_row_filter(const Filter& filter, const FilterTile& tile, FilterWorkspace& workspace);

/// Computes a percentile, a mode or a count of distinct values.
void compute_order_statistics(const Filter& filter, const FilterTile& tile);

/// Computes the distance to the nearest cell that is not NaN.
void apply_distance_filter(const Filter& filter, const FilterTile& tile);

/// Computes a linear filter by direct sums of products.
void convolve_directly(const Filter& filter, const FilterTile& tile, FilterWorkspace& workspace);

/// Convolves by FFT, in blocks anchored at the raster's origin. The filter must outlive it.
class BlockConvolver {
 public:
  explicit BlockConvolver(const Filter& filter);
  BlockConvolver(const BlockConvolver&) = delete;
  BlockConvolver& operator=(const BlockConvolver&) = delete;
  ~BlockConvolver();

  /// Computes `tile`. Several threads may call this at once.
  void convolve_tile(const FilterTile& tile, FilterWorkspace& workspace) const;

 private:
  /// Convolves a block in place. Results within the rounding error for inputs up to `magnitude`
  /// become 0, because a window of zeros must yield exactly 0. `scratch` holds one spectrum.
  void convolve_block(std::span<double> cells, double magnitude, double* scratch) const;

  const Filter& filter_;
  Index side_;
  Index bin_count_;
  AlignedBuffer spectrum_;
  double gain_ = 0;  ///< The sum of the absolute weights.
  fftw_plan_s* forward_ = nullptr;
  fftw_plan_s* backward_ = nullptr;
};

/// Computes a convolution that has a `get_partition_length`, by FFT. The filter must outlive it.
class LineConvolver {
 public:
  explicit LineConvolver(const Filter& filter);
  LineConvolver(const LineConvolver&) = delete;
  LineConvolver& operator=(const LineConvolver&) = delete;
  ~LineConvolver();

  /// Computes `tile`. Several threads may call this at once.
  void convolve_tile(const FilterTile& tile) const;

 private:
  class LineWorker;

  template <class T>
  void convolve_lines(const FilterTile& tile) const;

  /// Returns the bins from one spectrum to the next, which keeps all equally aligned.
  [[nodiscard]] Index get_bin_pitch() const { return block_length_ + 4; }

  const Filter& filter_;
  Index block_length_;
  Index partition_count_ = 0;    ///< The blocks that `weights_` spans, apart from one cell.
  Index padding_ = 0;            ///< The zeros at each end of `weights_`.
  std::vector<double> weights_;  ///< In the order of the cells that they multiply.
  AlignedBuffer spectra_;        ///< One per partition of `weights_`.
  double gain_ = 0;              ///< The sum of the absolute weights.
  fftw_plan_s* forward_ = nullptr;
  fftw_plan_s* backward_ = nullptr;
};

}  // namespace tessar::cpu
