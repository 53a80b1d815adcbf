// Lists a fold's held-out samples on its device.
#include "sar/validation/fold.hpp"

#include <algorithm>
#include <functional>
#include <utility>

namespace tessar::sar {
namespace {

/// Returns the flags of `lines` without those that have a kind of gap in `held_out`.
Mask remove_held_out_lines(const Mask& lines, std::span<const GapKind> held_out) {
  Mask remaining(lines.get_shape());
  std::ranges::transform(
      lines.get_cells(), held_out, remaining.data(),
      [](std::uint8_t flag, GapKind kind) { return kind == GapKind::none ? flag : 0; });
  return remaining;
}

}  // namespace

Fold::Fold(const GapMap& gaps, HeldOutSamples held_out, SarAccelerator* gpu,
           radar::MaskView measured)
    : measured_(gaps.get_mask()),
      held_out_(std::move(held_out)),
      row_kinds_(DeviceMatrix<GapKind>::from_values(gpu, held_out_.row_kinds)),
      column_kinds_(DeviceMatrix<GapKind>::from_values(gpu, held_out_.column_kinds)),
      scattered_(gpu, held_out_.scattered),
      view_{measured, row_kinds_.get_view().data, column_kinds_.get_view().data,
            scattered_.get_view(), gaps.get_scattered_kind()} {
  list_validation_samples(gpu);
}

void Fold::list_validation_samples(SarAccelerator* gpu) {
  const Shape shape = measured_.get_shape();
  DeviceMatrix<Index> row_starts = reduce_rows(gpu, shape, radar::CountHeldOut{view_});
  DeviceMatrix<Index> total(gpu, {1, 1});
  map_cells(gpu, {1, 1},
            radar::AccumulateCounts{row_starts.get_mutable_view().data, shape.rows,
                                    total.get_mutable_view().data});
  const Index held_out_count = total.to_vector().front();
  const Index interval = std::max<Index>(1, ceil_div(held_out_count, max_validation_count));
  const Index count = held_out_count / interval;
  indices_ = DeviceMatrix<Index>(gpu, {1, count});
  kinds_ = DeviceMatrix<GapKind>(gpu, {1, count});
  map_cells(gpu, {shape.rows, 1},
            radar::ListHeldOut{view_, shape.columns, row_starts.get_view().data, interval, count,
                               indices_.get_mutable_view().data, kinds_.get_mutable_view().data});
}

SamplingMask Fold::make_training_mask() const {
  Mask rows = remove_held_out_lines(measured_.get_rows(), held_out_.row_kinds);
  Mask columns = remove_held_out_lines(measured_.get_columns(), held_out_.column_kinds);
  if (measured_.is_separable() && held_out_.scattered.empty()) {
    return {std::move(rows), std::move(columns)};
  }
  Mask cells = measured_.to_cells();
  if (!held_out_.scattered.empty()) {
    std::ranges::transform(cells.get_cells(), held_out_.scattered.get_cells(), cells.data(),
                           std::minus{});
  }
  clear_unflagged_lines(cells, rows, columns);
  return SamplingMask(std::move(cells));
}

}  // namespace tessar::sar
