// Streams blocks into a GeoTIFF. Other formats, except NetCDF and Zarr, are converted from it.
#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <span>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/files/paths.hpp"
#include "io/gdal/cf_writer.hpp"
#include "io/gdal/dataset_properties.hpp"
#include "io/gdal/polygonize.hpp"
#include "io/gdal/raw_tiff.hpp"
#include "io/gdal/round_trip.hpp"

namespace tessar::geo {
namespace {

namespace fs = std::filesystem;

using CreationOptions = std::map<std::string, std::string>;

/// Returns the user's `options`, with Tessar's defaults for those that are not set.
CreationOptions build_tiff_options(CreationOptions options, const RasterLayout& layout,
                                   Shape block) {
  const std::vector<Band>& bands = layout.bands;
  const bool strips = block.columns == layout.grid.shape.columns &&
                      (options.contains("TILED") ? !CPLTestBool(options["TILED"].c_str())
                                                 : block.columns % 16 != 0 || block.rows % 16 != 0);
  options["TILED"] = strips ? "NO" : "YES";
  options["BLOCKYSIZE"] = std::to_string(block.rows);
  if (!strips) options["BLOCKXSIZE"] = std::to_string(block.columns);
  options.try_emplace("BIGTIFF", "IF_SAFER");
  if (options.contains("COMPRESS") && layout.grid.shape.count_cells() > 4 * block.count_cells()) {
    options.try_emplace("NUM_THREADS", get_gdal_thread_option());
  }
  // By default, GDAL interprets three byte bands as RGB, and a fourth as alpha.
  const bool colours = bands.size() >= 3 && bands[0].colour == "Red" &&
                       bands[1].colour == "Green" && bands[2].colour == "Blue";
  if (bands.size() > 1) options.try_emplace("PHOTOMETRIC", colours ? "RGB" : "MINISBLACK");
  const auto has_option = [&](const char* key, const char* value) {
    return options.contains(key) && EQUAL(options[key].c_str(), value);
  };
  if (bands.size() > 1 && !has_option("COMPRESS", "WEBP") && !has_option("PHOTOMETRIC", "YCBCR")) {
    options.try_emplace("INTERLEAVE", "BAND");
  }
  if (to_gdal_type(bands[0].format) == GDT_Byte && bands[0].format.type == CellType::i8) {
    options["PIXELTYPE"] = "SIGNEDBYTE";
  }
  return options;
}

/// Returns the layout for `RawTiffWriter`, which writes blocks faster than GDAL. Returns nothing if
/// the file is too small to benefit, or needs a feature that only GDAL supports.
std::optional<RawTiffWriter::Layout> plan_raw_layout(const CreationOptions& options,
                                                     const RasterLayout& layout, Shape block) {
  const CellFormat cells = layout.bands[0].format;
  RawTiffWriter::Layout raw{layout.grid.shape, block, options.at("TILED") == "YES", cells,
                            static_cast<int>(layout.bands.size())};
  const std::set<std::string> supported_keys{"TILED",   "BLOCKXSIZE",  "BLOCKYSIZE",
                                             "BIGTIFF", "NUM_THREADS", "PIXELTYPE"};
  const std::set<std::string> supported_options{"COMPRESS=none", "PREDICTOR=1", "INTERLEAVE=band",
                                                "PHOTOMETRIC=rgb", "PHOTOMETRIC=minisblack"};
  for (const auto& [key, value] : options) {
    const std::string option = key + '=' + to_lower_case(value);
    if (option == "COMPRESS=deflate") {
      raw.deflate = true;
    } else if (raw.deflate && !cells.complex &&
               (option == "PREDICTOR=2" ||
                (option == "PREDICTOR=3" && is_floating_point(cells.type)))) {
      raw.predictor = value[0] - '0';
    } else if (!supported_keys.contains(key) && !supported_options.contains(option)) {
      return std::nullopt;
    }
  }
  const bool is_supported = layout.mask_count == 0 && !layout.is_float16 &&
                            block.count_cells() * cells.get_cell_bytes() < (1 << 30);
  return is_supported && raw.raster.count_cells() > 4 * block.count_cells() ? std::optional(raw)
                                                                            : std::nullopt;
}

/// Throws an IoError if the last block of a band cannot be read, for example because the disk was
/// full. Some GDAL drivers close a truncated file without an error.
void verify_written_file(const fs::path& path, const CreationOptions& options) {
  const GdalErrorScope errors;
  const Dataset dataset(GDALDataset::Open(path.c_str(), GDAL_OF_RASTER));
  errors.check_written(dataset != nullptr);
  for (const int number : {1, dataset->GetRasterCount()}) {
    if (dataset->GetRasterCount() == 0) break;
    GDALRasterBand& band = *dataset->GetRasterBand(number);
    // If a codec fails on one of GDAL's worker threads, its blocks are omitted without an error.
    if (options.contains("COMPRESS") && !options.contains("SPARSE_OK") &&
        EQUAL(dataset->GetDriverName(), "GTiff") &&
        band.GetMetadataItem("BLOCK_OFFSET_0_0", "TIFF") == nullptr) {
      throw Error("COMPRESS={} does not support this cell type; DEFLATE supports all types",
                  options.at("COMPRESS"));
    }
    std::array<std::byte, 16> cell{};
    for (const Index row : {0, band.GetYSize() - 1}) {
      const Window corner{row, band.GetXSize() - 1, {1, 1}};
      errors.check_written(copy_window(band, GF_Read, corner, cell.data(), {CellType::f64, true}));
    }
  }
}

/// Returns the largest finite magnitude among `count` cells of an unsigned or floating-point
/// `type`.
ScalarValue find_max_magnitude(const std::byte* cells, Index count, CellType type) {
  return visit_cell_type(type, [&]<class T>(T largest) {
    for (const T cell : std::span(reinterpret_cast<const T*>(cells), count)) {
      if constexpr (std::is_floating_point_v<T>) {
        if (std::isfinite(cell)) largest = std::max(largest, std::abs(cell));
      } else {
        largest = std::max(largest, cell);
      }
    }
    return static_cast<ScalarValue>(largest);
  });
}

/// Stores the CRS and the NoData value of `layout` in a sidecar of the file `path`, if its driver
/// has omitted them.
void add_missing_properties(const fs::path& path, const RasterLayout& layout) {
  const GdalErrorScope errors;
  const Dataset dataset(GDALDataset::Open(path.c_str(), GDAL_OF_RASTER));
  if (!dataset) return;
  if (layout.grid.crs && layout.grid.transform && dataset->GetSpatialRef() == nullptr) {
    const OGRSpatialReference reference = to_spatial_reference(*layout.grid.crs);
    dataset->SetSpatialRef(&reference);
  }
  const std::optional<ScalarValue> nodata = layout.bands[0].nodata;
  for (GDALRasterBand* band : dataset->GetBands()) {
    if (nodata && band->GetMaskFlags() == GMF_ALL_VALID) {
      band->SetNoDataValue(static_cast<double>(*nodata));
    }
  }
}

/// Writes windows to a GeoTIFF, and on finishing converts it if the output has another format.
class GdalRasterWriter final : public RasterWriter {
 public:
  GdalRasterWriter(const fs::path& path, OutputFormat format, RasterLayout layout, Shape block)
      : path_(path), tiff_path_(path), format_(std::move(format)), layout_(std::move(layout)) {
    const GdalErrorScope errors;
    if (format_.driver != "GTiff") {
      tiff_path_ = scratch_.emplace(path.parent_path()).get_path() / "cells.tif";
    }
    // An ASCII grid always has a position. GDAL's default is south-up, and would reverse the rows.
    if (Grid& grid = layout_.grid; format_.driver == "AAIGrid" && !grid.is_georeferenced()) {
      grid.transform = Transform{{0, 1, 0, static_cast<double>(grid.shape.rows), 0, -1}};
    }
    const CellFormat cells = layout_.bands[0].format;
    const GDALDataType type = layout_.is_float16
                                  ? GDALGetDataTypeByName(cells.complex ? "CFloat16" : "Float16")
                                  : to_gdal_type(cells);
    const auto [rows, columns] = layout_.grid.shape;
    CreationOptions options =
        build_tiff_options(scratch_ ? CreationOptions{} : format_.options, layout_, block);
    const auto raw = plan_raw_layout(options, layout_, block);
    // GDAL_TIFF_ENDIANNESS would otherwise declare another byte order than raw blocks have.
    options.try_emplace("ENDIANNESS", "LITTLE");
    if (raw) options["SPARSE_OK"] = "YES";
    if (raw) options.erase("NUM_THREADS");
    // GDAL would treat a block of -0 as empty, and fill it with 0 on closing.
    if (!raw) options["@WRITE_EMPTY_TILES_SYNCHRONOUSLY"] = "YES";
    dataset_.reset(get_driver("GTiff")->Create(
        tiff_path_.c_str(), static_cast<int>(columns), static_cast<int>(rows),
        static_cast<int>(layout_.bands.size()), type, to_option_list(options).List()));
    errors.check_written(dataset_ != nullptr);
    apply_metadata(layout_.metadata, *dataset_);
    apply_grid(layout_.grid, *dataset_);
    for (GDALRasterBand* band : dataset_->GetBands()) {
      apply_band_properties(layout_.bands[target_bands_.size()], *band);
      target_bands_.push_back(band);
    }
    // A GeoTIFF stores one mask for all bands. Per-band masks go into a sidecar file.
    const bool is_shared = layout_.mask_count == 1;
    const ScopedGdalOption internal_mask("GDAL_TIFF_INTERNAL_MASK", is_shared ? "YES" : "NO",
                                         false);
    for (std::size_t mask = 0; mask < layout_.mask_count; ++mask) {
      const CPLErr status = target_bands_[mask]->CreateMaskBand(is_shared ? GMF_PER_DATASET : 0);
      errors.check_status(status == CE_None, "cannot write the mask");
    }
    for (std::size_t mask = 0; mask < layout_.mask_count; ++mask) {
      target_bands_.push_back(target_bands_[mask]->GetMaskBand());
    }
    // Writes the header now. If that failed with the first block, GDAL's threads would hang on
    // closing.
    if (!raw) dataset_->FlushCache(false);
    if (raw) dataset_.reset();
    errors.check_status(true, "cannot write");
    if (raw) raw_.emplace(tiff_path_, *raw);
  }

  // Discards an unfinished file. GDAL would otherwise fill all missing blocks before closing it.
  ~GdalRasterWriter() override {
    if (dataset_) dataset_->MarkSuppressOnClose();
  }

  void map_window(const Window& window, BandBuffers bands, PartialResult& result) override {
    add_error_context(path_.filename().string(), [&] {
      check_bit_depth(window, bands);
      if (raw_) raw_->map_window(window, bands, result);
    });
  }

  void merge_result(PartialResult& result) override {
    add_error_context(path_.filename().string(), [&] {
      raw_ ? raw_->merge_result(result) : write_window(result.window, result.bands);
    });
  }

  [[nodiscard]] MapperConfig get_mapper_config() const override {
    return raw_ ? raw_->get_mapper_config() : MapperConfig{};
  }

  void set_statistics(int band, const BandStatistics& statistics) override {
    statistics_[band] = statistics;
  }

  void finish_file(Progress& progress) override {
    close_tiff();
    verify_written_file(tiff_path_, scratch_ ? CreationOptions{} : format_.options);
    if (!scratch_) return;
    progress.begin_stage(fmt::format("writing {}", format_.driver));
    const GdalErrorScope errors;
    Dataset cells(GDALDataset::Open(tiff_path_.c_str(), GDAL_OF_RASTER));
    errors.check_written(cells != nullptr);
    if (format_.is_vector) {
      polygonize_raster(*cells, layout_, path_, format_, progress);
    } else {
      copy_to_format(*cells, progress);
    }
    cells.reset();
    scratch_.reset();
  }

 private:
  /// Throws an Error if a cell exceeds what the option NBITS can store, because GDAL would clip it.
  void check_bit_depth(const Window& window, BandBuffers bands) const {
    const CellType type = layout_.bands[0].format.type;
    const std::optional<ScalarValue> limit = format_.get_value_limit(type);
    if (!limit) return;
    for (const std::byte* cells : bands.first(layout_.bands.size())) {
      const ScalarValue magnitude = find_max_magnitude(cells, window.shape.count_cells(), type);
      if (magnitude <= *limit) continue;
      throw Error("{} holds magnitudes up to {}, and the result has {}",
                  option_reference("co", "NBITS=" + format_.options.at("NBITS")),
                  format_cell_value(type, *limit), format_cell_value(type, magnitude));
    }
  }

  /// Stores the band statistics and closes the GeoTIFF.
  void close_tiff() {
    const GdalErrorScope errors;
    if (raw_) raw_->finish_file();
    if (raw_ && !statistics_.empty()) {
      dataset_.reset(GDALDataset::Open(tiff_path_.c_str(), GDAL_OF_RASTER | GDAL_OF_UPDATE));
      errors.check_written(dataset_ != nullptr);
    }
    for (const auto& [band, values] : statistics_) {
      const auto [min, max, mean, deviation] = values;
      dataset_->GetRasterBand(band + 1)->SetStatistics(min, max, mean, deviation);
    }
    dataset_.reset();
    errors.check_written(true);
  }

  void write_window(const Window& window, BandBuffers bands) {
    const GdalErrorScope errors;
    bool ok = true;
    for (std::size_t band = 0; band < bands.size(); ++band) {
      const CellFormat format =
          band < layout_.bands.size() ? layout_.bands[0].format : CellFormat{};
      ok = ok && copy_window(*target_bands_[band], GF_Write, window, bands[band], format);
    }
    // Flushes now, because another thread's reads could otherwise evict and write these blocks.
    for (GDALRasterBand* target : target_bands_) ok = ok && target->FlushCache(false) == CE_None;
    errors.check_written(ok);
  }

  /// Converts the intermediate GeoTIFF `cells` to the output's raster format.
  void copy_to_format(GDALDataset& cells, Progress& progress) {
    const GdalErrorScope errors;
    CreationOptions options = format_.options;
    if (format_.driver == "COG") {
      options.try_emplace("NUM_THREADS", get_gdal_thread_option());
      options.try_emplace("BIGTIFF", "IF_SAFER");
      // Interpolation would create new class values in the overviews.
      if (!is_floating_point(layout_.bands[0].format.type)) {
        options.try_emplace("RESAMPLING", "NEAREST");
      }
    } else if (format_.driver == "JP2OpenJPEG" && !options.contains("QUALITY")) {
      // The driver's defaults are lossy.
      options.insert({{"QUALITY", "100"}, {"REVERSIBLE", "YES"}});
    } else if (format_.driver == "WEBP" && !options.contains("QUALITY")) {
      options.try_emplace("LOSSLESS", "YES");
    } else if (format_.driver == "GPKG") {
      options.try_emplace("TILE_FORMAT",
                          layout_.bands[0].format.type == CellType::f32 ? "TIFF" : "PNG");
    } else if (format_.driver == "JPEG") {
      // A mask that is appended to the image would vanish unnoticed from a truncated file.
      options.try_emplace("INTERNAL_MASK", "NO");
    }
    GdalProgressAdapter adapter(progress);
    Dataset copied(get_driver(format_.driver)
                       ->CreateCopy(path_.c_str(), &cells, FALSE, to_option_list(options).List(),
                                    GdalProgressAdapter::report_progress, &adapter));
    const bool created = copied != nullptr;
    copied.reset();
    adapter.rethrow_exception();
    errors.check_written(created);
    if (!errors.get_first_warning().empty()) {
      progress.report_warning(
          fmt::format("{}: {}", path_.filename().string(), errors.get_first_warning()));
    }
    verify_written_file(path_, options);
    add_missing_properties(path_, layout_);
    check_round_trip(tiff_path_, path_, format_, progress);
  }

  fs::path path_;
  fs::path tiff_path_;
  OutputFormat format_;
  RasterLayout layout_;

  std::optional<io::TemporaryDirectory> scratch_;
  Dataset dataset_;
  std::vector<GDALRasterBand*> target_bands_;
  std::optional<RawTiffWriter> raw_;  ///< If set, replaces `dataset_` and `target_bands_`.
  std::map<int, BandStatistics> statistics_;
};

}  // namespace

MapperFactories get_mapper_factories() {
  return {{RawTiffWriter::mapper_kind, RawTiffWriter::make_mapper}};
}

std::unique_ptr<RasterWriter> create_raster(const fs::path& path, const OutputFormat& format,
                                            const RasterLayout& layout, Shape block) {
  if (format.is_cf()) return create_cf_writer(path, format, layout);
  return std::make_unique<GdalRasterWriter>(path, format, layout, block);
}

}  // namespace tessar::geo
