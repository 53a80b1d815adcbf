// Writes and reads the windows of a cell store, with few system calls even for small windows.
#include "io/gdal/cf_cell_store.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace tessar::geo {
namespace {

/// Small bands are transferred together, in runs of this size, which stay in a CPU core's cache.
constexpr Index store_run_bytes = 256 << 10;

}  // namespace

void CellStore::add_window(const Window& window, BandBuffers bands) {
  const Index band_bytes = window.shape.count_cells() * cell_bytes_;
  std::unique_lock lock(mutex_);
  const Index offset = std::exchange(end_offset_, end_offset_ + band_bytes * std::ssize(bands));
  windows_.push_back({window, offset});
  lock.unlock();

  const Index run_length = std::clamp<Index>(store_run_bytes / band_bytes, 1, std::ssize(bands));
  std::vector<std::byte> gathered(run_length > 1 ? run_length * band_bytes : 0);
  for (Index first = 0; first < std::ssize(bands); first += run_length) {
    const Index count = std::min(run_length, std::ssize(bands) - first);
    for (Index i = 0; count > 1 && i < count; ++i) {
      std::memcpy(&gathered[i * band_bytes], bands[first + i], band_bytes);
    }
    file_.write_at(offset + first * band_bytes,
                   std::span(count > 1 ? gathered.data() : bands[first], count * band_bytes));
  }
}

void CellStore::read_bands(const Window& window, Index first_band,
                           std::span<const StridedCells> targets) {
  for (const auto& [stored, offset] : windows_) {
    const Window part = stored.intersect_with(window);
    if (part.empty()) continue;
    const Index row_bytes = stored.shape.columns * cell_bytes_;
    const Index band_bytes = stored.shape.rows * row_bytes;
    const Index part_bytes = part.shape.rows * row_bytes;
    const Index run_length =
        part_bytes == band_bytes ? std::max<Index>(1, store_run_bytes / band_bytes) : 1;
    for (Index first = 0; first < std::ssize(targets); first += run_length) {
      const Index count = std::min(run_length, std::ssize(targets) - first);
      read_buffer_.resize(std::max(std::ssize(read_buffer_), count * part_bytes));
      file_.read_at(
          offset + (first_band + first) * band_bytes + (part.row - stored.row) * row_bytes,
          std::span(read_buffer_).first(count * part_bytes));
      for (Index i = 0; i < count; ++i) {
        StridedCells target = targets[first + i];
        target.first_cell += (part.row - window.row) * target.row_stride +
                             (part.column - window.column) * target.column_stride;
        std::byte* cells =
            &read_buffer_[i * part_bytes + (part.column - stored.column) * cell_bytes_];
        copy_strided_cells({cells, row_bytes, cell_bytes_}, target, part.shape, cell_bytes_);
      }
    }
  }
}

}  // namespace tessar::geo
