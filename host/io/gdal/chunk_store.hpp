// Gives random access to cells that can only be decoded from top to bottom. Internal to io/gdal.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <tuple>
#include <utility>

#include "core/raster.hpp"
#include "io/gdal/read_context.hpp"

namespace tessar::geo {

/// Decodes the next `row_count` rows of a chunk into `planes`, which holds those rows of each of
/// the chunk's bands in turn. Throws an IoError on failure.
using RowDecoder = std::function<void(Index row_count, std::byte* planes)>;

/// The division of a raster into chunks, each of which is one compressed stream: a whole PNG image,
/// a GRIB message, or a strip or tile of a TIFF.
struct ChunkLayout {
  Shape raster;
  Shape chunk;
  int bands_per_chunk = 1;  ///< Either 1 or all bands.
  int cell_bytes = 0;
  /// Returns a decoder that starts at the top of the chunk `window` of the band `first_band`.
  std::function<RowDecoder(const Window& window, int first_band)> open_decoder;
};

/// Decodes each chunk once, a few rows at a time and as far as it is needed, into the scratch file
/// of a `ReadContext`. Its memory use does not depend on the chunks' size. Thread-safe.
class ChunkStore {
 public:
  /// `context` must have a scratch directory.
  ChunkStore(ChunkLayout layout, ReadContext context)
      : layout_(std::move(layout)), context_(std::move(context)) {}

  /// Returns the windows that are cheap to read from this store.
  [[nodiscard]] BlockLayout get_block_layout() const;

  /// Reads `window` into buffers that hold `region`. Throws an IoError on failure.
  void read_window(const Window& window, std::span<const BandCells> requested,
                   const Window& region);

 private:
  class Chunk;

  /// Returns the chunk whose first cell is (`row`, `column`) in the band `first_band`.
  std::shared_ptr<Chunk> acquire_chunk(Index row, Index column, int first_band);

  /// Frees the chunks that a pass, which moves down the raster, has left behind at `window`.
  void evict_chunks(const Window& window);

  ChunkLayout layout_;
  ReadContext context_;
  std::mutex mutex_;
  std::map<std::tuple<Index, Index, int>, std::shared_ptr<Chunk>> chunks_;
};

}  // namespace tessar::geo
