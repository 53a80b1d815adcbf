// Advances each chunk's decoder, and reads windows from the rows that it has stored.
#include "io/gdal/chunk_store.hpp"

#include <algorithm>
#include <optional>
#include <vector>

#include "io/gdal/file_handle_permit.hpp"
#include "io/gdal/stored_cells.hpp"

namespace tessar::geo {

/// One chunk. Its extent of the scratch file holds one complete plane for each band.
class ChunkStore::Chunk {
 public:
  Chunk(const ChunkLayout& layout, const Window& window, int first_band, io::ScratchPool& pool)
      : layout_(layout),
        window_(window),
        first_band_(first_band),
        row_bytes_(window.shape.columns * layout.cell_bytes),
        plane_bytes_(window.shape.rows * row_bytes_),
        extent_(pool, plane_bytes_ * layout.bands_per_chunk) {}

  /// Decodes the rows above the raster's row `end_row`. Unless `may_wait` is set, it does nothing
  /// while another thread is decoding.
  void decode_until(Index end_row, bool may_wait) {
    std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock && !may_wait) return;
    if (!lock) lock.lock();
    const Index row_count = std::min(end_row - window_.row, window_.shape.rows);
    if (decoded_row_count_ >= row_count) return;
    // A decoder that has thrown is discarded, and the next reader starts a new one.
    RowDecoder decoder = std::exchange(decoder_, nullptr);
    if (!decoder) {
      decoder = layout_.open_decoder(window_, first_band_);
      decoder_row_ = 0;
      permit_.emplace();
    }
    // A suspended decoder holds a file handle and buffers, which only a large chunk justifies.
    constexpr Index min_suspended_bytes = 32 << 20;
    const bool may_suspend = permit_ && permit_->is_granted() &&
                             plane_bytes_ * layout_.bands_per_chunk > min_suspended_bytes;
    store_rows(decoder, may_suspend ? row_count : window_.shape.rows);
    if (decoded_row_count_ < window_.shape.rows) {
      decoder_ = std::move(decoder);
    } else {
      permit_.reset();
    }
  }

  /// Copies cells of `band` that have been decoded.
  void read_cells(int band, const CellTarget& target) const {
    read_stored_cells(extent_, (band - first_band_) * plane_bytes_, window_, target);
  }

 private:
  /// Runs `decoder` until at least `row_count` rows of the chunk are stored.
  void store_rows(const RowDecoder& decoder, Index row_count) {
    const Index band_count = layout_.bands_per_chunk;
    const Index batch_bytes = std::clamp<Index>(band_count * (16 << 10), 256 << 10, 2 << 20);
    const Index batch_rows = std::max<Index>(1, batch_bytes / (row_bytes_ * band_count));
    std::vector<std::byte> planes(batch_rows * row_bytes_ * band_count);
    while (decoder_row_ < row_count) {
      const Index count = std::min(batch_rows, window_.shape.rows - decoder_row_);
      decoder(count, planes.data());
      for (Index band = 0; band < band_count; ++band) {
        extent_.write_at(band * plane_bytes_ + decoder_row_ * row_bytes_,
                         std::span(planes).subspan(band * count * row_bytes_, count * row_bytes_));
      }
      decoder_row_ += count;
    }
    decoded_row_count_ = decoder_row_;
  }

  const ChunkLayout& layout_;
  Window window_;
  int first_band_;
  Index row_bytes_;
  Index plane_bytes_;
  io::ScratchPool::Extent extent_;
  std::mutex mutex_;  ///< Guards the remaining members.
  Index decoded_row_count_ = 0;
  Index decoder_row_ = 0;  ///< The next row of the current decoder, within the chunk.
  RowDecoder decoder_;
  std::optional<FileHandlePermit> permit_;
};

BlockLayout ChunkStore::get_block_layout() const {
  if (layout_.chunk.columns >= layout_.raster.columns) {
    return {.shape = {1, layout_.raster.columns}, .is_striped = true};
  }
  constexpr Index max_side = 256;
  return {.shape = {std::min(layout_.chunk.rows, max_side), layout_.chunk.columns}};
}

std::shared_ptr<ChunkStore::Chunk> ChunkStore::acquire_chunk(Index row, Index column,
                                                             int first_band) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<Chunk>& chunk = chunks_[{row, column, first_band}];
  if (!chunk) {
    const Shape shape{std::min(layout_.chunk.rows, layout_.raster.rows - row),
                      layout_.chunk.columns};
    chunk = std::make_shared<Chunk>(layout_, Window{row, column, shape}, first_band,
                                    context_.get_scratch_pool());
  }
  return chunk;
}

void ChunkStore::evict_chunks(const Window& window) {
  const std::scoped_lock lock(mutex_);
  const Index first_row = window.row - window.shape.rows - 2 * layout_.chunk.rows;
  chunks_.erase(chunks_.begin(), chunks_.lower_bound({first_row, 0, 0}));
}

void ChunkStore::read_window(const Window& window, std::span<const BandCells> requested,
                             const Window& region) {
  evict_chunks(window);
  const auto [rows, columns] = layout_.chunk;
  std::vector<std::pair<std::shared_ptr<Chunk>, BandCells>> reads;
  for (Index row = window.row / rows * rows; row < window.get_end_row(); row += rows) {
    for (Index column = window.column / columns * columns; column < window.get_end_column();
         column += columns) {
      for (const BandCells& request : requested) {
        const int first_band = layout_.bands_per_chunk > 1 ? 0 : request.band;
        reads.emplace_back(acquire_chunk(row, column, first_band), request);
      }
    }
  }
  // Threads that need the same chunks first decode different ones.
  for (const auto& [chunk, request] : reads) chunk->decode_until(window.get_end_row(), false);
  for (const auto& [chunk, request] : reads) {
    chunk->decode_until(window.get_end_row(), true);
    chunk->read_cells(request.band, {request.cells, window, region, layout_.cell_bytes});
  }
}

}  // namespace tessar::geo
