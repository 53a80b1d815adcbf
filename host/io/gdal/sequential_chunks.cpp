// Recognizes the sequential drivers, and reads their rows in order.
#include "io/gdal/sequential_chunks.hpp"

#include <algorithm>
#include <array>
#include <string_view>

namespace tessar::geo {
namespace {

/// Returns a decoder that reads the rows of `band_count` bands of `dataset` from the top.
RowDecoder make_row_reader(const std::shared_ptr<GDALDataset>& dataset, int first_band,
                           int band_count, Index row_bytes) {
  return [=, row = 0](Index row_count, std::byte* planes) mutable {
    const GdalErrorScope errors;
    for (Index i = 0; i < row_count; ++i, ++row) {
      for (int band = 0; band < band_count; ++band) {
        const CPLErr status = dataset->GetRasterBand(first_band + band + 1)
                                  ->ReadBlock(0, row, planes + (band * row_count + i) * row_bytes);
        errors.check_status(status == CE_None, "the file is damaged or truncated");
      }
    }
  };
}

}  // namespace

std::optional<ChunkLayout> find_sequential_chunks(GDALDataset& dataset, Index budget_bytes,
                                                  const DatasetSupplier& acquire_dataset) {
  GDALRasterBand& band = *dataset.GetRasterBand(1);
  const Shape shape{band.GetYSize(), band.GetXSize()};
  if (get_block_shape(band) != Shape{1, shape.columns}) return std::nullopt;
  const std::string_view driver = dataset.GetDriverName();
  const int cell_bytes = GDALGetDataTypeSizeBytes(band.GetRasterDataType());
  // These drivers start again at the top for each backward read.
  const bool is_sequential =
      shape.count_cells() > 1 << 18 &&
      std::ranges::contains(std::array{"PNG", "JPEG", "BIGGIF", "XYZ"}, driver);
  // This one decodes a whole message to read any row of it.
  const bool is_uncached = driver == "GRIB" && shape.count_cells() > budget_bytes / 2 / cell_bytes /
                                                                         dataset.GetRasterCount();
  if (!is_sequential && !is_uncached) return std::nullopt;
  const int band_count = is_sequential ? dataset.GetRasterCount() : 1;
  const auto open_decoder = [=](const Window& /*window*/, int first_band) {
    return make_row_reader(acquire_dataset(), first_band, band_count, shape.columns * cell_bytes);
  };
  return ChunkLayout{shape, shape, band_count, cell_bytes, open_decoder};
}

}  // namespace tessar::geo
