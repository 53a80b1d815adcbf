// Reads a TIFF's storage parameters with libtiff, and reverses its predictors and interleaving.
#include "io/gdal/tiff_chunks.hpp"

#include <tiffio.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <string>
#include <vector>

#include "core/regrid/regridded_source.hpp"
#include "io/gdal/tiff_codecs.hpp"
#include "io/gdal/tiff_handle.hpp"

namespace tessar::geo {
namespace {

/// How the chunks of a TIFF are encoded, and where they are.
struct TiffEncoding {
  std::string path;
  int compression = COMPRESSION_NONE;
  int predictor = PREDICTOR_NONE;
  bool is_byte_swapped = false;
  int cell_bytes = 0;
  Index samples_per_pixel = 1;                  ///< The number of bands that one chunk interleaves.
  Index columns = 0;                            ///< The width of a chunk.
  std::vector<std::pair<Index, Index>> chunks;  ///< The offset and the size of each, in bytes.
};

/// Returns the integer tag `id` of `file`, which has the type `T`, or else `default_value`.
template <class T>
T get_integer_tag(TIFF* file, std::uint32_t id, T default_value) {
  TIFFGetField(file, id, &default_value);  // NOLINT(*-vararg)
  return default_value;
}

/// Returns an input that reads `size` bytes of the file `path` from `offset` on.
CompressedInput open_byte_range(const std::string& path, Index offset, Index size) {
  VSILFILE* handle = VSIFOpenL(path.c_str(), "rb");
  if (handle == nullptr) throw IoError("cannot open the file again");
  const std::shared_ptr<VSILFILE> file(handle, VSIFCloseL);
  if (VSIFSeekL(handle, offset, SEEK_SET) != 0) throw IoError("the file is truncated");
  return [file, size, buffer = std::vector<std::uint8_t>(128 << 10)] mutable {
    const Index count = std::min(size, std::ssize(buffer));
    size -= count;
    return std::span(buffer).first(VSIFReadL(buffer.data(), 1, count, file.get()));
  };
}

/// Reverses predictor 3 on one row: sums the differences between bytes `stride` apart, and
/// reassembles floats of `cell_bytes` bytes, whose most significant bytes come first.
void reverse_float_predictor(std::span<std::byte> row, std::size_t stride, std::size_t cell_bytes,
                             std::vector<std::uint8_t>& sums) {
  sums.resize(row.size());
  for (std::size_t first = 0; first < stride; ++first) {
    std::uint8_t sum = 0;
    for (std::size_t i = first; i < row.size(); i += stride) {
      sum += std::to_integer<std::uint8_t>(row[i]);
      sums[i] = sum;
    }
  }
  const std::size_t count = row.size() / cell_bytes;
  for (std::size_t byte = 0; byte < cell_bytes; ++byte) {
    const std::uint8_t* plane = &sums[(cell_bytes - 1 - byte) * count];
    for (std::size_t i = 0; i < count; ++i) row[i * cell_bytes + byte] = std::byte{plane[i]};
  }
}

/// Copies `pixel_count` pixels of `band_count` interleaved samples to one plane per band.
template <class T>
void deinterleave_samples(const T* pixels, Index pixel_count, Index band_count, T* planes) {
  constexpr Index run_length = 64;  // The pixels of one run stay in the L1 or L2 cache.
  for (Index first = 0; first < pixel_count; first += run_length) {
    const Index end = std::min(pixel_count, first + run_length);
    for (Index band = 0; band < band_count; ++band) {
      for (Index i = first; i < end; ++i) {
        planes[band * pixel_count + i] = pixels[i * band_count + band];
      }
    }
  }
}

/// Converts rows of `columns` samples to the native byte order, and reverses predictor 2.
template <class T>
void restore_integers(std::span<T> samples, const TiffEncoding& encoding) {
  if (encoding.is_byte_swapped) std::ranges::transform(samples, samples.begin(), std::byteswap<T>);
  if (encoding.predictor != PREDICTOR_HORIZONTAL) return;
  for (auto row = samples.begin(); row != samples.end(); row += encoding.columns) {
    std::partial_sum(row, row + encoding.columns, row, std::plus<T>{});
  }
}

/// The `RowDecoder` of one strip or tile.
class TiffRowDecoder {
 public:
  TiffRowDecoder(std::shared_ptr<const TiffEncoding> encoding, Index chunk_index)
      : encoding_(std::move(encoding)) {
    const auto [offset, size] = encoding_->chunks.at(chunk_index);
    stream_ =
        make_decompressor(encoding_->compression, open_byte_range(encoding_->path, offset, size));
  }

  void operator()(Index row_count, std::byte* planes) {
    const TiffEncoding& encoding = *encoding_;
    const Index band_count = encoding.samples_per_pixel;
    const Index pixel_count = row_count * encoding.columns;
    const std::size_t row_bytes = encoding.columns * band_count * encoding.cell_bytes;
    if (band_count > 1) pixels_.resize(row_count * row_bytes);
    const std::span rows(band_count > 1 ? pixels_.data() : planes, row_count * row_bytes);
    stream_->read_bytes(rows);
    for (Index row = 0; encoding.predictor == PREDICTOR_FLOATINGPOINT && row < row_count; ++row) {
      reverse_float_predictor(rows.subspan(row * row_bytes, row_bytes), band_count,
                              encoding.cell_bytes, sums_);
    }
    regrid::visit_type_of_size(encoding.cell_bytes, [&]<class T>(T) {
      const std::span samples(reinterpret_cast<T*>(planes), pixel_count * band_count);
      if (band_count > 1) {
        deinterleave_samples(reinterpret_cast<const T*>(rows.data()), pixel_count, band_count,
                             samples.data());
      }
      if constexpr (std::is_integral_v<T>) restore_integers(samples, encoding);
    });
  }

 private:
  std::shared_ptr<const TiffEncoding> encoding_;
  std::shared_ptr<Decompressor> stream_;
  std::vector<std::byte> pixels_;
  std::vector<std::uint8_t> sums_;
};

/// Returns whether the first image of `file` is `dataset`, and GDAL would not convert its samples.
bool has_plain_samples(TIFF* file, GDALDataset& dataset, int cell_bytes) {
  const auto get_short = std::bind_front(get_integer_tag<std::uint16_t>, file);
  const auto get_long = std::bind_front(get_integer_tag<std::uint32_t>, file);
  return std::cmp_equal(get_long(TIFFTAG_IMAGEWIDTH, 0), dataset.GetRasterXSize()) &&
         std::cmp_equal(get_long(TIFFTAG_IMAGELENGTH, 0), dataset.GetRasterYSize()) &&
         std::cmp_equal(get_short(TIFFTAG_SAMPLESPERPIXEL, 1), dataset.GetRasterCount()) &&
         std::cmp_equal(get_short(TIFFTAG_BITSPERSAMPLE, 1), 8 * cell_bytes) &&
         get_short(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK) <= PHOTOMETRIC_PALETTE &&
         get_short(TIFFTAG_FILLORDER, FILLORDER_MSB2LSB) == FILLORDER_MSB2LSB;
}

/// Returns the shape of a strip or tile of `file`, an image of the shape `raster`.
Shape get_chunk_shape(TIFF* file, Shape raster) {
  const auto get_long = std::bind_front(get_integer_tag<std::uint32_t>, file);
  if (TIFFIsTiled(file) != 0) {
    return {get_long(TIFFTAG_TILELENGTH, 1), get_long(TIFFTAG_TILEWIDTH, 1)};
  }
  return {std::clamp<Index>(get_long(TIFFTAG_ROWSPERSTRIP, raster.rows), 1, raster.rows),
          raster.columns};
}

/// Returns the encoding of `file`, or null if `TiffRowDecoder` does not support it.
std::shared_ptr<const TiffEncoding> read_encoding(TIFF* file, const std::string& path,
                                                  const ChunkLayout& layout, bool is_complex) {
  const int compression = get_integer_tag<std::uint16_t>(file, TIFFTAG_COMPRESSION, 1);
  if (!make_decompressor(compression, nullptr)) return nullptr;
  const int predictor = compression == COMPRESSION_NONE
                            ? PREDICTOR_NONE
                            : get_integer_tag<std::uint16_t>(file, TIFFTAG_PREDICTOR, 1);
  const bool is_swapped = TIFFIsByteSwapped(file) != 0;
  // Writers disagree about the byte order under predictor 3 in a big-endian file.
  if (predictor > (is_swapped ? PREDICTOR_HORIZONTAL : PREDICTOR_FLOATINGPOINT) ||
      (is_complex && (is_swapped || predictor != PREDICTOR_NONE))) {
    return nullptr;
  }
  TiffEncoding encoding{path,
                        compression,
                        predictor,
                        is_swapped,
                        layout.cell_bytes,
                        layout.bands_per_chunk,
                        layout.chunk.columns};
  const std::uint32_t count =
      TIFFIsTiled(file) != 0 ? TIFFNumberOfTiles(file) : TIFFNumberOfStrips(file);
  for (std::uint32_t index = 0; index < count; ++index) {
    encoding.chunks.emplace_back(TIFFGetStrileOffset(file, index),
                                 TIFFGetStrileByteCount(file, index));
    if (encoding.chunks.back().second <= 0) return nullptr;  // The file is sparse.
  }
  return std::make_shared<const TiffEncoding>(std::move(encoding));
}

}  // namespace

std::optional<ChunkLayout> find_tiff_chunks(GDALDataset& dataset, Index max_block_bytes) {
  GDALRasterBand& band = *dataset.GetRasterBand(1);
  const bool is_interleaved = EQUAL(get_item(dataset, "INTERLEAVE", "IMAGE_STRUCTURE"), "PIXEL");
  ChunkLayout layout{{band.GetYSize(), band.GetXSize()},
                     get_block_shape(band),
                     is_interleaved ? dataset.GetRasterCount() : 1,
                     GDALGetDataTypeSizeBytes(band.GetRasterDataType())};
  const auto is_large = [&](Shape shape) {
    return shape.count_cells() > max_block_bytes / layout.bands_per_chunk / layout.cell_bytes;
  };
  // GDAL presents a single compressed strip of bytes as blocks of one row.
  const bool may_be_split = layout.chunk.rows == 1 && layout.cell_bytes == 1 &&
                            *get_item(dataset, "COMPRESSION", "IMAGE_STRUCTURE") != 0;
  if (!may_be_split && !is_large(layout.chunk)) return std::nullopt;
  const std::string path = dataset.GetDescription();
  const TiffHandle file = open_tiff_for_reading(path);
  if (!file || !has_plain_samples(file.get(), dataset, layout.cell_bytes)) return std::nullopt;
  layout.chunk = get_chunk_shape(file.get(), layout.raster);
  if (layout.chunk.rows == 1) return std::nullopt;
  const auto encoding =
      read_encoding(file.get(), path, layout, GDALDataTypeIsComplex(band.GetRasterDataType()) != 0);
  if (!encoding) return std::nullopt;
  const Shape chunk = layout.chunk;
  const Shape counts{ceil_div(layout.raster.rows, chunk.rows),
                     ceil_div(layout.raster.columns, chunk.columns)};
  layout.open_decoder = [=](const Window& window, int first_band) {
    return TiffRowDecoder(encoding, first_band * counts.count_cells() +
                                        window.row / chunk.rows * counts.columns +
                                        window.column / chunk.columns);
  };
  return layout;
}

}  // namespace tessar::geo
