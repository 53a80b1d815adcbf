// Converts masks between their separable, full and packed forms.
#include "sar/model/sampling_mask.hpp"

#include <algorithm>
#include <utility>

#include "sar/model/echo.hpp"

namespace tessar::sar {
namespace {

/// Returns `masks` with eight cells in each byte, the first in the lowest bit.
Mask pack_mask_bits(const Mask& masks) {
  Mask bits({masks.get_row_count(), ceil_div(masks.get_column_count(), 8)});
  for_each_row(masks.get_shape(), [&](Index row) {
    const auto cells = masks.get_row(row);
    const auto bytes = bits.get_row(row);
    for (std::size_t i = 0; i < cells.size(); ++i) bytes[i / 8] |= cells[i] << (i % 8);
  });
  return bits;
}

/// Returns a mask of `shape` that is set everywhere.
Mask make_full_mask(Shape shape) {
  Mask mask(shape);
  std::ranges::fill(mask.get_cells(), 1);
  return mask;
}

/// Returns the flags of `mask` in `window`, which must overlap it, and zeros beyond it.
Mask copy_mask_window(const Mask& mask, const SampleWindow& window) {
  Mask copy(window.shape);
  const Index left = std::max<Index>(0, window.first_column);
  const Index right = std::min(mask.get_column_count(), window.first_column + window.shape.columns);
  for_each_row(window.shape, [&](Index row) {
    const Index source_row = window.first_row + row;
    if (source_row < 0 || source_row >= mask.get_row_count()) return;
    std::ranges::copy(mask.get_row(source_row).subspan(left, right - left),
                      &copy(row, left - window.first_column));
  });
  return copy;
}

}  // namespace

DeviceMask::DeviceMask(SarAccelerator* gpu, const Mask& masks, const Mask& rows)
    : bits_(gpu != nullptr ? DeviceMatrix(pack_mask_bits(masks)).move_to(gpu)
                           : DeviceMatrix<std::uint8_t>::borrow(masks)),
      rows_(DeviceMatrix<std::uint8_t>::borrow(rows).share_with(gpu)),
      view_{bits_.get_view().data, masks.get_row_count() > 1 ? bits_.get_column_count() : 0,
            gpu != nullptr, rows_.get_view().data} {}

SamplingMask::SamplingMask(Shape shape)
    : SamplingMask(make_full_mask({1, shape.rows}), make_full_mask({1, shape.columns})) {}

SamplingMask::SamplingMask(Mask rows, Mask columns)
    : rows_(std::make_shared<Mask>(std::move(rows))),
      columns_(std::make_shared<Mask>(std::move(columns))),
      sample_count_(count_lines().count_cells()) {}

SamplingMask::SamplingMask(Mask cells)
    : SamplingMask(std::make_shared<const Mask>(std::move(cells))) {}

SamplingMask::SamplingMask(std::shared_ptr<const Mask> cells)
    : SamplingMask(find_measured_rows(*cells), find_measured_columns(*cells)) {
  const Index count = count_nonzero(*cells);
  if (count < std::exchange(sample_count_, count)) cells_ = std::move(cells);
}

SamplingMask SamplingMask::borrow(const Mask& cells) {
  return SamplingMask(std::shared_ptr<const Mask>(std::shared_ptr<void>(), &cells));
}

Shape SamplingMask::count_lines() const {
  return {count_nonzero(*rows_), count_nonzero(*columns_)};
}

Mask SamplingMask::to_cells() const {
  if (cells_) return cells_->clone();
  Mask cells = make_full_mask(get_shape());
  clear_unflagged_lines(cells, *rows_, *columns_);
  return cells;
}

SamplingMask SamplingMask::copy_window(const SampleWindow& window) const {
  if (cells_) return SamplingMask(copy_mask_window(*cells_, window));
  return {copy_mask_window(*rows_, {0, window.first_row, {1, window.shape.rows}}),
          copy_mask_window(*columns_, {0, window.first_column, {1, window.shape.columns}})};
}

DeviceMask SamplingMask::share_with(SarAccelerator* gpu) const {
  return cells_ ? DeviceMask(gpu, *cells_) : DeviceMask(gpu, *columns_, *rows_);
}

}  // namespace tessar::sar
