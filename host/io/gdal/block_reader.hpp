// Reads windows of a GDAL dataset one storage block at a time. Internal to io/gdal.
#pragma once

#include <span>

#include "core/raster.hpp"
#include "io/gdal/block_cache.hpp"
#include "io/gdal/library.hpp"

namespace tessar::geo {

/// Reads blocks without RasterIO. GDAL's cache is separate for each handle, so it is bypassed,
/// except for the other bands of a pixel-interleaved block. Thread-safe.
class BlockReader {
 public:
  /// The raster has the shape `raster`, and all its bands have the same `blocks` and type.
  BlockReader(Shape raster, const BlockLayout& blocks, bool is_interleaved,
              const ReadContext& context)
      : raster_(raster),
        blocks_(blocks),
        is_interleaved_(is_interleaved),
        cache_(context, blocks.is_compressed || is_interleaved) {}

  /// Reads `window` into buffers that hold `region`, and returns false on failure. No other thread
  /// may be using the handle `dataset`.
  bool read_window(GDALDataset& dataset, const Window& window, std::span<const BandCells> requested,
                   const Window& region);

 private:
  /// Copies one block's part of a window.
  BlockStatus read_block(GDALRasterBand& band, const Window& block, const CellTarget& target,
                         bool may_wait);

  /// Returns whether the neighbours of `window` also need `block`. If a window is not aligned to
  /// tiles, that includes the tiles that it contains entirely.
  [[nodiscard]] bool is_block_shared(const Window& block, const Window& window) const;

  Shape raster_;
  BlockLayout blocks_;
  bool is_interleaved_;
  BlockCache cache_;
};

}  // namespace tessar::geo
