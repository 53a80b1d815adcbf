// Polygonizes integer and Float32 bands with GDAL.
#include "io/gdal/polygonize.hpp"

#include <gdal_alg.h>

#include <bit>

#include "core/error.hpp"
#include "io/gdal/vector_layer_writer.hpp"

namespace tessar::geo {
namespace {

/// Throws an Error if a value exceeds Int32, the type in which GDAL polygonizes integers.
void require_int32(GDALRasterBand& band, CellType type) {
  if (is_floating_point(type) || get_type_size(type) < 4 || type == CellType::i32) return;
  const GdalErrorScope errors;
  std::array<double, 2> min_max{};
  if (band.ComputeRasterMinMax(FALSE, min_max.data()) != CE_None) return;
  if (min_max[0] < get_type_min(CellType::i32) || min_max[1] > get_type_max(CellType::i32)) {
    throw Error("polygon values must fit Int32, but the largest magnitude is {}",
                std::max(-min_max[0], min_max[1]));
  }
}

/// Presents Float32 cells as Int32 bit patterns, because GDAL treats floats within 10 ULP as equal.
class FloatBitsBand final : public GDALRasterBand {
 public:
  explicit FloatBitsBand(GDALRasterBand& float_band) : float_band_(float_band) {
    poDS = float_band.GetDataset();
    nRasterXSize = nBlockXSize = float_band.GetXSize();
    nRasterYSize = float_band.GetYSize();
    nBlockYSize = 1;
    eDataType = GDT_Int32;
  }

 protected:
  CPLErr IReadBlock(int /*column*/, int row, void* cells) override {
    const Window window{row, 0, {1, nRasterXSize}};
    if (!copy_window(float_band_, GF_Read, window, cells, {CellType::f32})) return CE_Failure;
    // Adding 0 converts -0 to 0, so that both zeros have the same bit pattern.
    for (float& cell : std::span(static_cast<float*>(cells), nRasterXSize)) cell += 0.0F;
    return CE_None;
  }

 private:
  GDALRasterBand& float_band_;
};

/// Adds a polygon to `layer` for each region of equal `cells`, with its value in `field`.
void polygonize_integers(GDALRasterBand& cells, GDALRasterBand& mask, OGRLayer& layer, int field,
                         Progress& progress) {
  const GdalErrorScope errors;
  GdalProgressAdapter adapter(progress);
  const CPLErr status = GDALPolygonize(&cells, &mask, OGRLayer::ToHandle(&layer), field, nullptr,
                                       GdalProgressAdapter::report_progress, &adapter);
  adapter.rethrow_exception();
  errors.check_written(status == CE_None);
}

/// Like `polygonize_integers`, for a Float32 band whose values must match exactly.
void polygonize_floats(GDALRasterBand& band, OGRLayer& layer, int field, Progress& progress) {
  const GdalErrorScope errors;
  const Dataset memory_file(get_driver("Memory")->Create("", 0, 0, 0, GDT_Unknown, nullptr));
  OGRLayer& traced = *memory_file->CreateLayer("traced");
  OGRFieldDefn definition("bits", OFTInteger);
  errors.check_status(traced.CreateField(&definition) == OGRERR_NONE, "cannot write");
  FloatBitsBand bits(band);
  polygonize_integers(bits, *band.GetMaskBand(), traced, 0, progress);
  for (const auto& polygon : traced) {
    OGRFeature feature(layer.GetLayerDefn());
    feature.SetField(field, double{std::bit_cast<float>(polygon->GetFieldAsInteger(0))});
    feature.SetGeometryDirectly(polygon->StealGeometry());
    errors.check_written(layer.CreateFeature(&feature) == OGRERR_NONE);
  }
}

}  // namespace

void polygonize_raster(GDALDataset& raster, const RasterLayout& layout,
                       const std::filesystem::path& path, const OutputFormat& format,
                       Progress& progress) {
  const CellType type = layout.bands[0].format.type;
  GDALRasterBand& band = *raster.GetRasterBand(1);
  require_int32(band, type);
  VectorLayerWriter file(path, format, layout.grid.transform ? layout.grid.crs : nullptr,
                         wkbPolygon);
  const int field = file.add_field("value", is_floating_point(type) ? OFTReal : OFTInteger);
  is_floating_point(type)
      ? polygonize_floats(band, file.get_layer(), field, progress)
      : polygonize_integers(band, *band.GetMaskBand(), file.get_layer(), field, progress);
  file.finish_file();
}

}  // namespace tessar::geo
