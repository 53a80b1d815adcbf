// Writes the blocks of an empty GeoTIFF that GDAL has created. Internal to io/gdal.
//
// GDAL's writer takes three times as long to write blocks, and six times as long to deflate them.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "core/pool.hpp"
#include "core/raster.hpp"
#include "io/files/preallocated_file.hpp"

struct tiff;  // NOLINT(readability-identifier-naming)

namespace tessar::geo {

/// Compresses blocks in parallel with ISA-L, and writes them in order with libtiff. Uncompressed
/// blocks have fixed offsets instead, so that any thread can write them.
class RawTiffWriter final : public Sink {
 public:
  /// The storage of the file, which must be band-interleaved.
  struct Layout {
    Shape raster;
    Shape block;
    bool tiled = true;
    CellFormat format;
    int bands = 1;
    bool deflate = false;
    int predictor = 1;  ///< The value of TIFF's Predictor tag.
  };

  RawTiffWriter(const std::filesystem::path& path, const Layout& layout);

  /// The key under which a worker rank finds `make_mapper`.
  static constexpr const char* mapper_kind = "tiles";

  /// Returns a sink without a file, which only compresses blocks for another rank.
  static std::unique_ptr<Sink> make_mapper(std::string_view serialized_config);

  /// Appends the compressed blocks to `result.parts`, or may write the uncompressed ones.
  void map_window(const Window& window, BandBuffers bands, PartialResult& result) override;
  void merge_result(PartialResult& result) override;
  [[nodiscard]] MapperConfig get_mapper_config() const override;

  /// Closes the file. Throws an IoError if it is incomplete.
  void finish_file();

 private:
  /// The extent and band of one TIFF tile or strip.
  struct Block {
    Window window;
    int band = 0;
  };

  /// One thread's working memory for extracting and compressing a tile or strip.
  struct Buffers {
    std::vector<std::byte> cells;
    std::vector<std::byte> row;
    std::vector<std::byte> compressed;
    std::vector<std::uint8_t> deflate_tables;
  };

  explicit RawTiffWriter(const Layout& layout);

  /// Returns the tiles or strips of all bands in `window`, in the order of writing.
  [[nodiscard]] std::vector<Block> list_blocks(const Window& window) const;
  /// Returns the cells of `block` from `band`, which holds `window`. Copies only if necessary.
  std::span<std::byte> extract_block_cells(const Block& block, const Window& window,
                                           std::byte* band, Buffers& buffers) const;
  /// Applies the predictor to `cells` in place, and returns them deflated.
  std::string compress_block(std::span<std::byte> cells, Buffers& buffers) const;
  void append_compressed_block(const Block& block, std::span<std::byte> bytes);

  /// Returns the offset in the file and the size, in bytes, of the uncompressed `block`.
  [[nodiscard]] std::pair<Index, Index> locate_block(const Block& block) const;
  /// Extends the uncompressed file `path` to its full size, and writes the offsets of all blocks.
  void allocate_blocks(const std::filesystem::path& path);
  void write_uncompressed_blocks(const Window& window, BandBuffers bands);

  Layout layout_;
  std::unique_ptr<tiff, void (*)(tiff*)> file_;  ///< Set for compressed blocks.
  std::optional<io::PreallocatedFile> uncompressed_file_;
  Index first_block_offset_ = 0;
  bool writes_in_parallel_ = false;  ///< Whether `map_window` writes, instead of `merge_result`.
  Pool<Buffers> buffers_;
};

}  // namespace tessar::geo
