// Chooses between one read for many rows and one read for each row.
#include "io/gdal/stored_cells.hpp"

#include <algorithm>
#include <vector>

namespace tessar::geo {

void read_stored_cells(const io::ScratchPool::Extent& extent, Index offset, const Window& stored,
                       const CellTarget& target) {
  const Window part = stored.intersect_with(target.window);
  if (part.empty()) return;
  const Index cell_bytes = target.cell_bytes;
  const Index row_bytes = stored.shape.columns * cell_bytes;
  const auto read_run = [&](Index row, Index column, std::byte* cells, Index bytes) {
    extent.read_at(offset + (row - stored.row) * row_bytes + (column - stored.column) * cell_bytes,
                   {cells, static_cast<std::size_t>(bytes)});
  };
  const auto get_target_row = [&](Index row) {
    const Window& region = target.region;
    return target.cells +
           ((row - region.row) * region.shape.columns + part.column - region.column) * cell_bytes;
  };
  const Index part_row_bytes = part.shape.columns * cell_bytes;
  if (part_row_bytes == row_bytes && part.shape.columns == target.region.shape.columns) {
    return read_run(part.row, part.column, get_target_row(part.row), part.shape.rows * row_bytes);
  }
  // A system call takes about as long as copying this many bytes.
  constexpr Index max_buffered_row_bytes = 8 << 10;
  if (row_bytes > max_buffered_row_bytes) {
    for (Index row = part.row; row < part.get_end_row(); ++row) {
      read_run(row, part.column, get_target_row(row), part_row_bytes);
    }
    return;
  }
  constexpr Index batch_rows = 32;
  thread_local std::vector<std::byte> buffer(batch_rows * max_buffered_row_bytes);
  for (Index row = part.row; row < part.get_end_row(); row += batch_rows) {
    const Index row_count = std::min(batch_rows, part.get_end_row() - row);
    read_run(row, stored.column, buffer.data(), row_count * row_bytes);
    for (Index i = 0; i < row_count; ++i) {
      std::copy_n(&buffer[i * row_bytes + (part.column - stored.column) * cell_bytes],
                  part_row_bytes, get_target_row(row + i));
    }
  }
}

}  // namespace tessar::geo
