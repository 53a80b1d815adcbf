// Reads windows of decoded cells from a scratch file. Internal to io/gdal.
#pragma once

#include "core/grid.hpp"
#include "io/files/scratch_pool.hpp"

namespace tessar::geo {

/// The destination of a read: the cells of `window` go into `cells`, which holds the same or a
/// larger `region` in row-major order.
struct CellTarget {
  std::byte* cells = nullptr;
  Window window;
  Window region;
  int cell_bytes = 0;
};

/// Copies the cells that `stored` and `target.window` have in common. `extent` holds `stored` in
/// row-major order from byte `offset` on. Throws an IoError on failure.
void read_stored_cells(const io::ScratchPool::Extent& extent, Index offset, const Window& stored,
                       const CellTarget& target);

}  // namespace tessar::geo
