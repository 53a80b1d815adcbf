// The samples, residuals and matrix operations that the point models share.
#pragma once

#include <span>
#include <vector>

#include "sar/model/device_echo.hpp"
#include "sar/points/point_model.hpp"

namespace tessar::sar {

/// The position of a sample among the measured rows and columns.
struct SampleIndex {
  Index row = 0;
  Index column = 0;
};

/// The rows and columns of an echo that contain a sample, normalized to a mean power of 1, and
/// their residual. Both are on the echo's device.
class PointSamples {
 public:
  /// `echo` must have a sample that is not zero.
  explicit PointSamples(const DeviceEcho& echo);

  /// Return the echo's index of each of these rows or columns.
  [[nodiscard]] const std::vector<int>& get_rows() const { return rows_; }
  [[nodiscard]] const std::vector<int>& get_columns() const { return columns_; }

  [[nodiscard]] SarAccelerator* get_gpu() const { return samples_.get_gpu(); }
  [[nodiscard]] Index count_samples() const { return sample_count_; }
  [[nodiscard]] double get_rms_magnitude() const { return rms_magnitude_; }

  /// Returns the fraction of these rows and columns that is measured.
  [[nodiscard]] double get_fill_fraction() const {
    return static_cast<double>(sample_count_) /
           static_cast<double>(samples_.get_shape().count_cells());
  }

  [[nodiscard]] const DeviceSamples& get_residual() const { return residual_; }

  /// Returns the matrix into which a model writes its predictions, in place of the residual.
  DeviceSamples& get_prediction_buffer() { return residual_; }

  /// Turns the predictions into the residual, and returns its energy.
  double subtract_predictions();

  /// Returns a stratified random subset of the measured samples, in row-major order, that is large
  /// enough to estimate a Gram matrix of `kind`.
  [[nodiscard]] std::span<const SampleIndex> get_sketch(GramKind kind) const {
    return kind == GramKind::precise_derivatives ? precise_sketch_ : sketch_;
  }

  /// Returns the Gram matrix that `vectors`, with one row for each vector and one column for each
  /// sample of a sketch, estimate.
  [[nodiscard]] ComplexMatrix estimate_gram(const ComplexMatrix& vectors) const;

 private:
  [[nodiscard]] std::vector<SampleIndex> draw_sketch(Index max_size) const;

  std::vector<int> rows_;
  std::vector<int> columns_;
  Index sample_count_;
  double rms_magnitude_;
  Mask mask_;  ///< A single row if the echo's mask is separable.
  DeviceMask device_mask_;
  DeviceSamples samples_;
  DeviceSamples residual_;
  std::vector<SampleIndex> sketch_;
  std::vector<SampleIndex> precise_sketch_;
};

/// Returns the indices from 0 to `count` - 1.
std::vector<int> list_all_lines(Index count);

/// Returns the index in `lines` of each of `count` lines from `first_line` on, or -1.
std::vector<int> invert_line_indices(std::span<const int> lines, Index first_line, Index count);

/// Returns the listed `rows` and `columns` of `matrix`, with zeros for a negative index.
DeviceSamples gather_lines(const DeviceSamples& matrix, std::span<const int> rows,
                           std::span<const int> columns);

/// Overwrites `product` with `left` times `right`. All three are on one device.
void multiply_into(DeviceSamples& product, const DeviceSamples& left, const DeviceSamples& right);
DeviceSamples compute_product(const DeviceSamples& left, const DeviceSamples& right);

/// Returns the sums of row i of `vectors` times the conjugate of row j.
ComplexMatrix compute_row_gram(const ComplexMatrix& vectors);

/// Runs `search`, whose `peaks` and `image` are ignored, on `image`. A peak's position is a
/// fractional row, column and slice, and its gain is its power times `gain_per_power`.
std::vector<ResidualPeak> find_image_peaks(const DeviceSamples& image, radar::FindTilePeaks search,
                                           double gain_per_power);

}  // namespace tessar::sar
