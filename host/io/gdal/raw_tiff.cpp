// Implements TIFF's predictors, deflate compression and raw block output.
#include "io/gdal/raw_tiff.hpp"

#include <isa-l/igzip_lib.h>
#include <tiffio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "core/error.hpp"
#include "core/parallel.hpp"
#include "core/serialization.hpp"
#include "io/files/paths.hpp"
#include "io/gdal/tiff_handle.hpp"
#include "io/gdal/tiff_tags.hpp"

namespace tessar::geo {

TESSAR_SERIALIZABLE(RawTiffWriter::Layout, raster, block, tiled, format, bands, deflate, predictor)

namespace {

static_assert(std::endian::native == std::endian::little);

[[noreturn]] void throw_write_error() {
  throw IoError("cannot write: {}", io::get_errno_message());
}

/// Writes each `T` of `from` minus its predecessor to `to`. The first is copied.
template <class T>
void compute_differences(const std::byte* from, std::byte* to, std::size_t bytes) {
  const T* __restrict values = reinterpret_cast<const T*>(from);
  T* __restrict differences = reinterpret_cast<T*>(to);
  differences[0] = values[0];
  for (std::size_t i = 1; i < bytes / sizeof(T); ++i) differences[i] = values[i] - values[i - 1];
}

/// Applies a TIFF predictor to `row`, whose cells have `size` bytes. Predictor 2 subtracts the
/// previous cell from each cell. Predictor 3 does so for the bytes of floats, after ordering a
/// row's bytes from most to least significant (Adobe's TIFF Technical Note 3).
void apply_predictor(std::span<std::byte> row, std::span<std::byte> buffer, int predictor,
                     std::size_t size) {
  const std::size_t count = row.size() / size;
  if (predictor == 2) std::ranges::copy(row, buffer.begin());
  for (std::size_t byte = 0; predictor == 3 && byte < size; ++byte) {
    for (std::size_t i = 0; i < count; ++i) {
      buffer[byte * count + i] = row[i * size + size - 1 - byte];
    }
  }
  const auto differences = predictor == 3 || size == 1 ? compute_differences<std::uint8_t>
                           : size == 2                 ? compute_differences<std::uint16_t>
                           : size == 4                 ? compute_differences<std::uint32_t>
                                                       : compute_differences<std::uint64_t>;
  differences(buffer.data(), row.data(), row.size());
}

}  // namespace

RawTiffWriter::RawTiffWriter(const Layout& layout) : layout_(layout), file_(nullptr, TIFFClose) {}

RawTiffWriter::RawTiffWriter(const std::filesystem::path& path, const Layout& layout)
    : RawTiffWriter(layout) {
  if (layout.deflate) {
    file_ = open_tiff_for_update(path);
    if (!file_) throw_write_error();
    return;
  }
  allocate_blocks(path);
  // One writer keeps up with a few threads, and needs less processor time than several writers.
  writes_in_parallel_ = get_thread_count() > 4;
}

// Blocks are stored by row, then by column, then by band.
std::pair<Index, Index> RawTiffWriter::locate_block(const Block& block) const {
  const Index columns = layout_.block.columns;
  const Index cell_bytes = layout_.format.get_cell_bytes();
  const Index row_bytes = ceil_div(layout_.raster.columns, columns) * columns * cell_bytes;
  const Index bytes = block.window.shape.count_cells() * cell_bytes;
  return {first_block_offset_ + block.window.row * row_bytes * layout_.bands +
              (block.window.column / columns * layout_.bands + block.band) * bytes,
          bytes};
}

void RawTiffWriter::allocate_blocks(const std::filesystem::path& path) {
  constexpr Index page_bytes = 4096;
  first_block_offset_ =
      ceil_div(static_cast<Index>(std::filesystem::file_size(path)), page_bytes) * page_bytes;
  const std::array<int, 2> tag_ids =
      layout_.tiled ? std::array{TIFFTAG_TILEOFFSETS, TIFFTAG_TILEBYTECOUNTS}
                    : std::array{TIFFTAG_STRIPOFFSETS, TIFFTAG_STRIPBYTECOUNTS};
  std::map<int, TiffTag> tags = read_tiff_tags(path, tag_ids);
  const Index column_count = ceil_div(layout_.raster.columns, layout_.block.columns);
  const Index blocks_per_band = ceil_div(layout_.raster.rows, layout_.block.rows) * column_count;
  // Sets one entry of a tag's array, whose integer width libtiff has chosen.
  const auto set_entry = [&](std::string& entries, Index index, Index value) {
    const Index width = std::ssize(entries) / (blocks_per_band * layout_.bands);
    if (width < 8 && value >> (8 * width) != 0) {
      throw UsageError("the file would exceed 4 GiB; give {}",
                       option_reference("co", "BIGTIFF=YES"));
    }
    std::memcpy(&entries[index * width], &value, width);
  };
  Index end = 0;
  for (Index row = 0; row < layout_.raster.rows; row += layout_.block.rows) {
    const Index rows = std::min(layout_.block.rows, layout_.raster.rows - row);
    for (const Block& block : list_blocks({row, 0, {rows, layout_.raster.columns}})) {
      const Index index = block.band * blocks_per_band + row / layout_.block.rows * column_count +
                          block.window.column / layout_.block.columns;
      const auto [offset, bytes] = locate_block(block);
      set_entry(tags[tag_ids[0]].value, index, offset);
      set_entry(tags[tag_ids[1]].value, index, bytes);
      end = offset + bytes;
    }
  }
  io::PreallocatedFile& file = uncompressed_file_.emplace(path, end);
  for (const auto& [id, tag] : tags) {
    file.write_at(static_cast<Index>(tag.offset), std::as_bytes(std::span(tag.value)));
  }
}

std::vector<RawTiffWriter::Block> RawTiffWriter::list_blocks(const Window& window) const {
  std::vector<Block> blocks;
  for (Index row = window.row; row < window.get_end_row(); row += layout_.block.rows) {
    for (Index column = window.column; column < window.get_end_column();
         column += layout_.block.columns) {
      const Window block{row, column, layout_.block};
      // The last strip ends with the raster, whereas the last tile is padded to full size.
      for (int band = 0; band < layout_.bands; ++band) {
        blocks.push_back({layout_.tiled ? block : block.intersect_with(window), band});
      }
    }
  }
  return blocks;
}

std::span<std::byte> RawTiffWriter::extract_block_cells(const Block& block, const Window& window,
                                                        std::byte* band, Buffers& buffers) const {
  const int cell_bytes = layout_.format.get_cell_bytes();
  const std::size_t bytes = block.window.shape.count_cells() * cell_bytes;
  const bool inside = block.window.intersect_with(window) == block.window;
  if (inside && block.window.shape.columns == window.shape.columns && layout_.predictor == 1) {
    return {band + (block.window.row - window.row) * window.shape.columns * cell_bytes, bytes};
  }
  buffers.cells.resize(bytes);
  if (!inside) std::ranges::fill(buffers.cells, std::byte{});
  copy_overlap(band, window, buffers.cells.data(), block.window, cell_bytes);
  return buffers.cells;
}

std::string RawTiffWriter::compress_block(std::span<std::byte> cells, Buffers& buffers) const {
  buffers.row.resize(layout_.block.columns * layout_.format.get_cell_bytes());
  for (std::size_t start = 0; layout_.predictor > 1 && start < cells.size();
       start += buffers.row.size()) {
    apply_predictor(cells.subspan(start, buffers.row.size()), buffers.row, layout_.predictor,
                    layout_.format.get_cell_bytes());
  }
  buffers.deflate_tables.resize(ISAL_DEF_LVL2_DEFAULT);
  buffers.compressed.resize(cells.size() + cells.size() / 8 + 1024);
  isal_zstream stream;
  isal_deflate_stateless_init(&stream);
  stream.level = 2;
  stream.level_buf = buffers.deflate_tables.data();
  stream.level_buf_size = buffers.deflate_tables.size();
  stream.gzip_flag = IGZIP_ZLIB;
  stream.end_of_stream = 1;
  stream.next_in = reinterpret_cast<std::uint8_t*>(cells.data());
  stream.avail_in = cells.size();
  stream.next_out = reinterpret_cast<std::uint8_t*>(buffers.compressed.data());
  stream.avail_out = buffers.compressed.size();
  if (isal_deflate_stateless(&stream) != COMP_OK) throw Error("cannot compress a block");
  return {reinterpret_cast<const char*>(buffers.compressed.data()), stream.total_out};
}

void RawTiffWriter::append_compressed_block(const Block& block, std::span<std::byte> bytes) {
  const auto [row, column, shape] = block.window;
  TIFF* file = file_.get();
  errno = EFBIG;  // libtiff sets no errno when a file exceeds 4 GiB under BIGTIFF=NO.
  const tmsize_t written =
      layout_.tiled ? TIFFWriteRawTile(file, TIFFComputeTile(file, column, row, 0, block.band),
                                       bytes.data(), std::ssize(bytes))
                    : TIFFWriteRawStrip(file, TIFFComputeStrip(file, row, block.band), bytes.data(),
                                        std::ssize(bytes));
  if (written != std::ssize(bytes)) throw_write_error();
}

void RawTiffWriter::write_uncompressed_blocks(const Window& window, BandBuffers bands) {
  if (!uncompressed_file_) return;
  const auto buffers = buffers_.acquire_object([] { return Buffers{}; });
  for (const Block& block : list_blocks(window)) {
    uncompressed_file_->write_at(locate_block(block).first,
                                 extract_block_cells(block, window, bands[block.band], *buffers));
  }
}

void RawTiffWriter::map_window(const Window& window, BandBuffers bands, PartialResult& result) {
  if (writes_in_parallel_) write_uncompressed_blocks(window, bands);
  if (!layout_.deflate) return;
  const auto buffers = buffers_.acquire_object([] { return Buffers{}; });
  for (const Block& block : list_blocks(window)) {
    result.parts.push_back(
        compress_block(extract_block_cells(block, window, bands[block.band], *buffers), *buffers));
  }
}

void RawTiffWriter::merge_result(PartialResult& result) {
  if (!writes_in_parallel_) write_uncompressed_blocks(result.window, result.bands);
  if (!layout_.deflate) return;
  auto compressed = result.parts.begin();
  for (const Block& block : list_blocks(result.window)) {
    append_compressed_block(block, std::as_writable_bytes(std::span(*compressed++)));
  }
}

Sink::MapperConfig RawTiffWriter::get_mapper_config() const {
  return layout_.deflate ? MapperConfig{mapper_kind, serialize_values(layout_)} : MapperConfig{};
}

std::unique_ptr<Sink> RawTiffWriter::make_mapper(std::string_view serialized_config) {
  return std::unique_ptr<Sink>(new RawTiffWriter(deserialize_as<Layout>(serialized_config)));
}

void RawTiffWriter::finish_file() {
  if (uncompressed_file_) return uncompressed_file_->close_file();
  // A network file system may report a failed write only when the file is closed.
  if (TIFFFlush(file_.get()) != 1) throw_write_error();
  const int descriptor = TIFFFileno(file_.get());
  TIFFCleanup(file_.release());
  if (close(descriptor) != 0) throw_write_error();
}

}  // namespace tessar::geo
