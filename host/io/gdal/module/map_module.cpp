// The part of the loadable module "gdal" that puts radar images on a map.
#include <ogr_spatialref.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <limits>
#include <utility>

#include "core/text.hpp"
#include "io/arrays/gdal_maps.hpp"
#include "io/gdal/library.hpp"

namespace tessar::io {
namespace {

using Transformation = std::unique_ptr<OGRCoordinateTransformation>;

/// GDAL's block cache is emptied after this many cells, because no memory limit covers it.
constexpr Index max_cached_cells = Index{1} << 20;

/// Returns WGS 84 with the longitude first: EPSG 4326, or 4979 with heights.
OGRSpatialReference make_wgs84(int code) {
  OGRSpatialReference crs;
  crs.importFromEPSG(code);
  crs.SetAxisMappingStrategy(OAMS_TRADITIONAL_GIS_ORDER);
  return crs;
}

Transformation create_transformation(const OGRSpatialReference& source,
                                     const OGRSpatialReference& target) {
  const geo::GdalErrorScope errors;
  Transformation transformation(OGRCreateCoordinateTransformation(&source, &target));
  errors.check_status(transformation != nullptr, "the CRS has no transformation to WGS 84");
  return transformation;
}

/// Transforms points in place, and returns whether all succeeded. `z` may be null.
bool try_transform_points(OGRCoordinateTransformation& transformation, std::span<double> x,
                          std::span<double> y, double* z) {
  const geo::GdalErrorScope errors;
  std::vector<int> successes(x.size());
  transformation.Transform(static_cast<int>(x.size()), x.data(), y.data(), z, successes.data());
  return !std::ranges::contains(successes, 0);
}

void transform_points(OGRCoordinateTransformation& transformation, std::span<double> x,
                      std::span<double> y) {
  if (!try_transform_points(transformation, x, y, nullptr)) {
    throw Error("the scene lies outside the domain of the CRS");
  }
}

class GdalMapProjection final : public MapProjection {
 public:
  explicit GdalMapProjection(const std::string& text) {
    const geo::GdalErrorScope errors;
    const bool is_known =
        crs_.SetFromUserInput(text.c_str(),
                              OGRSpatialReference::SET_FROM_USER_INPUT_LIMITATIONS_get()) ==
        OGRERR_NONE;
    errors.check_status(is_known && (crs_.IsProjected() != 0 || crs_.IsGeographic() != 0),
                        "expected a map's CRS, such as EPSG:32617", ErrorKind::usage);
    crs_.SetAxisMappingStrategy(OAMS_TRADITIONAL_GIS_ORDER);
    forward_ = create_transformation(make_wgs84(4326), crs_);
    inverse_ = create_transformation(crs_, make_wgs84(4326));
  }

  [[nodiscard]] std::string get_wkt() const override {
    const std::array<const char*, 2> options{"FORMAT=WKT2", nullptr};
    char* text = nullptr;
    crs_.exportToWkt(&text, options.data());
    return geo::consume_string(text);
  }

  [[nodiscard]] std::string get_unit() const override {
    if (crs_.IsGeographic() != 0) return "degree";
    const char* name = "";
    return crs_.GetLinearUnits(&name) == 1 ? "m" : name;
  }

  void convert_to_map(std::span<double> x, std::span<double> y) override {
    transform_points(*forward_, x, y);
  }
  void convert_to_geodetic(std::span<double> x, std::span<double> y) override {
    transform_points(*inverse_, x, y);
  }

 private:
  OGRSpatialReference crs_;
  Transformation forward_;
  Transformation inverse_;
};

class GdalElevationModel final : public ElevationModel {
 public:
  GdalElevationModel(const std::string& path, std::optional<double> geoid_offset)
      : geoid_offset_(geoid_offset.value_or(0)) {
    const geo::GdalErrorScope errors;
    const geo::ScopedGdalOption vertical_crs("GTIFF_REPORT_COMPD_CS", "YES", false);
    dataset_.reset(GDALDataset::Open(path.c_str(), GDAL_OF_RASTER | GDAL_OF_VERBOSE_ERROR));
    errors.check_status(dataset_ && dataset_->GetRasterCount() > 0, "not a raster that GDAL reads");
    std::array<double, 6> transform{};
    if (dataset_->GetSpatialRef() == nullptr ||
        GDALGetGeoTransform(dataset_.get(), transform.data()) != CE_None ||
        GDALInvGeoTransform(transform.data(), inverse_transform_.data()) == 0) {
      throw IoError("a DEM needs a CRS and a geotransform");
    }
    OGRSpatialReference crs(*dataset_->GetSpatialRef());
    crs.SetAxisMappingStrategy(OAMS_TRADITIONAL_GIS_ORDER);
    const std::string unit = to_lower_case(dataset_->GetRasterBand(1)->GetUnitType());
    if (unit == "ft" || unit == "foot" || unit == "feet") metres_per_unit_ = 0.3048;
    if (crs.IsCompound() != 0) {
      metres_per_unit_ = crs.GetTargetLinearUnits("VERT_CS");
      if (!geoid_offset) open_vertical_datum(crs);
      crs.StripVertical();
    }
    if (crs.IsGeographic() != 0) {
      central_longitude_ = transform[0] + transform[1] * dataset_->GetRasterXSize() / 2;
    }
    to_dem_ = create_transformation(make_wgs84(4326), crs);
  }

  [[nodiscard]] Shape get_shape() const override {
    return {dataset_->GetRasterYSize(), dataset_->GetRasterXSize()};
  }

  std::vector<double> convert_to_cells(std::span<double> x, std::span<double> y) override {
    transform_points(*to_dem_, x, y);
    std::vector<double> offsets(x.size(), geoid_offset_);
    if (to_ellipsoid_) {
      std::vector<double> longitudes(x.begin(), x.end());
      std::vector<double> latitudes(y.begin(), y.end());
      if (!try_transform_points(*to_ellipsoid_, longitudes, latitudes, offsets.data())) {
        throw_missing_geoid();
      }
    }
    for (std::size_t i = 0; i < x.size(); ++i) {
      if (central_longitude_) {
        x[i] = *central_longitude_ + std::remainder(x[i] - *central_longitude_, 360);
      }
      GDALApplyGeoTransform(inverse_transform_.data(), x[i], y[i], &x[i], &y[i]);
    }
    return offsets;
  }

  Matrix<float> read_heights(const Window& window) override {
    if (window.shape.count_cells() == 0) return {};
    const geo::GdalErrorScope errors;
    GDALRasterBand& band = *dataset_->GetRasterBand(1);
    Matrix<float> heights(window.shape);
    Mask valid(window.shape);
    errors.check_status(
        geo::copy_window(band, GF_Read, window, heights.data(), {CellType::f32}) &&
            geo::copy_window(*band.GetMaskBand(), GF_Read, window, valid.data(), {CellType::u8}),
        "the DEM is truncated or damaged");
    const double scale = band.GetScale() * metres_per_unit_;
    const double offset = band.GetOffset() * metres_per_unit_;
    std::ranges::transform(heights.get_cells(), valid.get_cells(), heights.data(),
                           [&](float height, std::uint8_t is_valid) {
                             return is_valid != 0 ? static_cast<float>(height * scale + offset)
                                                  : std::numeric_limits<float>::quiet_NaN();
                           });
    cached_cell_count_ += window.shape.count_cells();
    if (cached_cell_count_ > max_cached_cells) {
      dataset_->FlushCache();
      cached_cell_count_ = 0;
    }
    return heights;
  }

 private:
  [[noreturn]] static void throw_missing_geoid() {
    throw UsageError(
        "PROJ has no geoid grid for the DEM's vertical datum; give the geoid's height above the "
        "ellipsoid as {}",
        option_reference("geoid-offset", "METRES"));
  }

  void open_vertical_datum(const OGRSpatialReference& crs) {
    const geo::GdalErrorScope errors;
    // Without a grid, PROJ's ballpark transformation would leave the heights as they are.
    OGRCoordinateTransformationOptions options;
    options.SetBallparkAllowed(false);
    const OGRSpatialReference target = make_wgs84(4979);
    to_ellipsoid_.reset(OGRCreateCoordinateTransformation(&crs, &target, options));
    if (!to_ellipsoid_) throw_missing_geoid();
  }

  geo::Dataset dataset_;
  double geoid_offset_;
  double metres_per_unit_ = 1;
  std::optional<double> central_longitude_;  ///< Set if the DEM is geographic.
  std::array<double, 6> inverse_transform_{};
  Transformation to_dem_;
  Transformation to_ellipsoid_;
  Index cached_cell_count_ = 0;
};

class GdalTiffImage final : public TiffImage {
 public:
  GdalTiffImage(std::string path, const TiffLayout& layout)
      : path_(std::move(path)), shape_(layout.shape), band_count_(std::ssize(layout.band_names)) {
    const geo::GdalErrorScope errors;
    const bool is_tiled = std::min(shape_.rows, shape_.columns) > 256;
    CPLStringList options =
        geo::to_option_list({{"TILED", is_tiled ? "YES" : "NO"}, {"INTERLEAVE", "BAND"}});
    dataset_.reset(geo::get_driver("GTiff")->Create(
        path_.c_str(), static_cast<int>(shape_.columns), static_cast<int>(shape_.rows),
        static_cast<int>(band_count_), GDT_CFloat32, options.List()));
    errors.check_status(dataset_ != nullptr, "cannot write");
    const auto& [y, x] = layout.coordinates;
    std::array transform{x.at(-0.5), x.step, 0.0, y.at(static_cast<double>(shape_.rows) - 0.5),
                         0.0,        -y.step};
    GDALSetGeoTransform(dataset_.get(), transform.data());
    if (!layout.crs.empty()) dataset_->SetProjection(layout.crs.c_str());
    for (const auto& [axis, scale] : {std::pair{"X", x}, std::pair{"Y", y}}) {
      dataset_->SetMetadataItem(fmt::format("{}_AXIS", axis).c_str(), scale.name.c_str());
      dataset_->SetMetadataItem(fmt::format("{}_UNIT", axis).c_str(), scale.unit.c_str());
    }
    for (GDALRasterBand* band : dataset_->GetBands()) {
      band->SetDescription(layout.band_names[band->GetBand() - 1].c_str());
      if (!layout.crs.empty()) band->SetNoDataValue(0);
    }
    errors.check_status(true, "cannot write");
  }

  GdalTiffImage(const GdalTiffImage&) = delete;
  GdalTiffImage& operator=(const GdalTiffImage&) = delete;

  ~GdalTiffImage() override {
    const geo::GdalErrorScope errors;
    // Closing an unfinished file would first fill all of its missing blocks.
    if (dataset_) dataset_->MarkSuppressOnClose();
    dataset_.reset();
  }

  void write_window(Index band, const Window& window, std::span<const Sample> pixels) override {
    auto* cells = const_cast<Sample*>(pixels.data());  // NOLINT(*-const-cast): GDAL only reads them
    copy_flipped_window(GF_Write, band, window, cells);
  }

  ComplexMatrix read_window(Index band, const Window& window) override {
    ComplexMatrix pixels(window.shape);
    copy_flipped_window(GF_Read, band, window, pixels.data());
    return pixels;
  }

  void close_file() override {
    const geo::GdalErrorScope errors;
    dataset_.reset();
    std::error_code unknown;
    const auto pixel_bytes =
        static_cast<std::uintmax_t>(band_count_ * shape_.count_cells()) * sizeof(Sample);
    errors.check_written(std::filesystem::file_size(path_, unknown) > pixel_bytes && !unknown);
    const geo::Dataset written(
        GDALDataset::Open(path_.c_str(), GDAL_OF_RASTER | GDAL_OF_VERBOSE_ERROR));
    errors.check_written(written != nullptr);
  }

 private:
  /// Reads or writes `window`, whose rows are in the opposite order to the file's.
  void copy_flipped_window(GDALRWFlag direction, Index band, const Window& window, Sample* cells) {
    const geo::GdalErrorScope errors;
    const auto [row_count, column_count] = window.shape;
    const auto width = static_cast<int>(column_count);
    const Index strip_rows = ceil_div(max_cached_cells, column_count);
    for (Index first = 0; first < row_count; first += strip_rows) {
      const Index end = std::min(row_count, first + strip_rows);
      const auto height = static_cast<int>(end - first);
      const CPLErr status =
          dataset_->GetRasterBand(static_cast<int>(band) + 1)
              ->RasterIO(direction, static_cast<int>(window.column),
                         static_cast<int>(shape_.rows - window.row - end), width, height,
                         cells + (end - 1) * column_count, width, height, GDT_CFloat32,
                         sizeof(Sample), -column_count * GSpacing{sizeof(Sample)}, nullptr);
      cached_cell_count_ += height * column_count;
      if (cached_cell_count_ >= max_cached_cells) {
        dataset_->FlushCache();
        cached_cell_count_ = 0;
      }
      errors.check_written(status == CE_None);
    }
  }

  std::string path_;
  Shape shape_;
  Index band_count_;
  geo::Dataset dataset_;
  Index cached_cell_count_ = 0;
};

/// Constructs an `Implementation`, and returns it as its interface `Base`.
template <class Base, class Implementation, class... Arguments>
std::unique_ptr<Base> make_gdal_object(Arguments... arguments) {
  return std::make_unique<Implementation>(arguments...);
}

}  // namespace
}  // namespace tessar::io

extern "C" [[gnu::visibility("default")]] const tessar::io::GdalMapFunctions* tessar_gdal_maps_1() {
  namespace io = tessar::io;
  static const io::GdalMapFunctions functions{
      io::make_gdal_object<io::MapProjection, io::GdalMapProjection>,
      io::make_gdal_object<io::ElevationModel, io::GdalElevationModel>,
      io::make_gdal_object<io::TiffImage, io::GdalTiffImage>};
  return &functions;
}
