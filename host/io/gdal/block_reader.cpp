// Decodes each block into its destination, or through the cache if other windows need it too.
#include "io/gdal/block_reader.hpp"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

namespace tessar::geo {

bool BlockReader::read_window(GDALDataset& dataset, const Window& window,
                              std::span<const BandCells> requested, const Window& region) {
  const auto read = [&](const Window& block, const BandCells& request, bool may_wait) {
    GDALRasterBand& band = *dataset.GetRasterBand(request.band + 1);
    const int cell_bytes = GDALGetDataTypeSizeBytes(band.GetRasterDataType());
    return read_block(band, block, {request.cells, window, region, cell_bytes}, may_wait);
  };
  // Threads that need the same blocks first decode different ones.
  std::vector<std::pair<Window, BandCells>> postponed;
  const auto [rows, columns] = blocks_.shape;
  for (Index row = window.row / rows * rows; row < window.get_end_row(); row += rows) {
    for (Index column = window.column / columns * columns; column < window.get_end_column();
         column += columns) {
      for (const BandCells& request : requested) {
        const Window block{row, column, blocks_.shape};
        const BlockStatus status = read(block, request, false);
        if (status == BlockStatus::failed) return false;
        if (status == BlockStatus::busy) postponed.emplace_back(block, request);
      }
    }
  }
  return std::ranges::all_of(postponed, [&](const auto& entry) {
    return read(entry.first, entry.second, true) == BlockStatus::copied;
  });
}

BlockStatus BlockReader::read_block(GDALRasterBand& band, const Window& block,
                                    const CellTarget& target, bool may_wait) {
  const auto& [cells, window, region, cell_bytes] = target;
  const auto x = static_cast<int>(block.column / block.shape.columns);
  const auto y = static_cast<int>(block.row / block.shape.rows);
  const Index block_bytes = block.shape.count_cells() * cell_bytes;
  const auto decode = [&](std::byte* destination) {
    if (!is_interleaved_) return band.ReadBlock(x, y, destination) == CE_None;
    GDALRasterBlock* cached = band.GetLockedBlockRef(x, y);
    if (cached == nullptr) return false;
    std::memcpy(destination, cached->GetDataRef(), block_bytes);
    cached->DropLock();
    return band.FlushBlock(x, y, FALSE) == CE_None;
  };
  if (is_block_shared(block, window)) {
    return cache_.copy_block(block, band.GetBand(), target, may_wait, decode);
  }
  if (block.intersect_with(window) == block && block.shape.columns == region.shape.columns) {
    const Index offset = (block.row - region.row) * block.shape.columns * cell_bytes;
    return decode(cells + offset) ? BlockStatus::copied : BlockStatus::failed;
  }
  thread_local std::vector<std::byte> buffer;
  buffer.resize(std::max<std::size_t>(buffer.size(), block_bytes));
  if (!decode(buffer.data())) return BlockStatus::failed;
  copy_overlap(buffer.data(), block, cells, region, cell_bytes);
  return BlockStatus::copied;
}

bool BlockReader::is_block_shared(const Window& block, const Window& window) const {
  const auto is_partly_read = [&](Index row, Index column) {
    const Window extent{row - row % block.shape.rows, column - column % block.shape.columns,
                        block.shape};
    return extent.intersect_with(window) != extent.intersect_with({0, 0, raster_});
  };
  if (blocks_.is_striped) return is_partly_read(block.row, block.column);
  return is_partly_read(window.row, window.column) ||
         is_partly_read(window.get_end_row() - 1, window.get_end_column() - 1);
}

}  // namespace tessar::geo
