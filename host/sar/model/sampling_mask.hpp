// The set of an echo's measured samples, in a form whose size is usually that of the echo's sides.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "compute/device_matrix.hpp"

namespace tessar::sar {

/// A rectangle of samples, which may extend beyond an echo on any side.
struct SampleWindow {
  Index first_row = 0;
  Index first_column = 0;
  Shape shape;
};

/// Returns the indices at which the single row of `flags` is set.
template <class T>
std::vector<T> list_flagged_indices(const Mask& flags) {
  std::vector<T> indices;
  for (Index i = 0; i < flags.get_column_count(); ++i) {
    if (flags(0, i) != 0) indices.push_back(static_cast<T>(i));
  }
  return indices;
}

/// A mask that the operations on one device can read: bits on a GPU, and a view on the host.
class DeviceMask {
 public:
  /// A mask that is clear everywhere.
  DeviceMask() = default;

  /// `masks` has one row for all rows, or one for each. If `rows` is not empty, its zeros clear
  /// entire rows. Without a `gpu`, the cells of both must outlive this object.
  DeviceMask(SarAccelerator* gpu, const Mask& masks, const Mask& rows = {});

  [[nodiscard]] const radar::MaskView& get_view() const { return view_; }

 private:
  DeviceMatrix<std::uint8_t> bits_;
  DeviceMatrix<std::uint8_t> rows_;
  radar::MaskView view_;
};

/// The measured samples of an echo, on the host. The mask is separable if all gaps are entire
/// bursts or frequencies; only otherwise does it store a flag for each sample. Copies share their
/// flags.
class SamplingMask {
 public:
  SamplingMask() = default;

  /// The mask in which every sample of `shape` is measured.
  explicit SamplingMask(Shape shape);

  /// The separable mask of the flagged `rows` and `columns`. Each is a single row.
  SamplingMask(Mask rows, Mask columns);

  /// The mask with a flag in `cells` for each sample.
  explicit SamplingMask(Mask cells);

  /// Returns the mask of `cells`, which must outlive it and its copies.
  static SamplingMask borrow(const Mask& cells);

  [[nodiscard]] Shape get_shape() const {
    return {rows_->get_column_count(), columns_->get_column_count()};
  }
  [[nodiscard]] bool is_separable() const { return cells_ == nullptr; }
  [[nodiscard]] Index count_samples() const { return sample_count_; }

  /// Return one row that flags the rows, or the columns, that contain a sample.
  [[nodiscard]] const Mask& get_rows() const { return *rows_; }
  [[nodiscard]] const Mask& get_columns() const { return *columns_; }

  /// Returns the numbers of rows and of columns that contain a sample.
  [[nodiscard]] Shape count_lines() const;

  [[nodiscard]] bool is_measured(Index row, Index column) const {
    return (cells_ ? (*cells_)(row, column) : (*rows_)(0, row) & (*columns_)(0, column)) != 0;
  }

  /// Returns a flag for each sample.
  [[nodiscard]] Mask to_cells() const;

  /// Returns the mask of `window`, in which the samples beyond this mask are missing.
  [[nodiscard]] SamplingMask copy_window(const SampleWindow& window) const;

  /// Returns this mask for the operations on `gpu`. It must not outlive all copies of this one.
  [[nodiscard]] DeviceMask share_with(SarAccelerator* gpu) const;

 private:
  explicit SamplingMask(std::shared_ptr<const Mask> cells);

  std::shared_ptr<const Mask> rows_;
  std::shared_ptr<const Mask> columns_;
  std::shared_ptr<const Mask> cells_;  ///< Null if the mask is separable.
  Index sample_count_ = 0;
};

}  // namespace tessar::sar
