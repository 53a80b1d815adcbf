// Implements a thread-safe source for a raster that GDAL reads.
#include <algorithm>
#include <map>
#include <utility>

#include "core/error.hpp"
#include "core/parallel.hpp"
#include "core/pool.hpp"
#include "io/cf/spatial_layout.hpp"
#include "io/gdal/ascii_grid_check.hpp"
#include "io/gdal/block_reader.hpp"
#include "io/gdal/cf_source.hpp"
#include "io/gdal/dataset_opener.hpp"
#include "io/gdal/dataset_properties.hpp"
#include "io/gdal/date_metadata.hpp"
#include "io/gdal/file_handle_permit.hpp"
#include "io/gdal/input_checks.hpp"
#include "io/gdal/inputs.hpp"
#include "io/gdal/remote_dataset.hpp"
#include "io/gdal/remote_inputs.hpp"
#include "io/gdal/sequential_chunks.hpp"
#include "io/gdal/tiff_chunks.hpp"

namespace tessar::geo {
namespace {

/// An open dataset, which stays open between reads only if its permit is granted and its buffers
/// fit in the budget.
struct DatasetHandle {
  Dataset dataset;
  FileHandlePermit permit;
  Index located_row = 0;  ///< For `locate_ascii_rows`.
  std::shared_ptr<const void> buffer_reservation;
};

/// Returns whether the metadata, which a file converted from NetCDF keeps, give the axes' units as
/// degrees east and degrees north.
bool has_axes_in_degrees(GDALDataset& dataset, const Transform& transform) {
  const auto has_unit = [&](std::string_view units) {
    return std::ranges::any_of(view_list(dataset.GetMetadata()), [&](std::string_view item) {
      constexpr std::string_view key = "#units=";
      return item.contains(key) &&
             cf::is_listed_name(item.substr(item.find(key) + key.size()), units);
    });
  };
  const double first_latitude = transform({0.5, 0.5}).y;
  return std::abs(first_latitude) < 90.001 && has_unit(cf::longitude_units) &&
         has_unit(cf::latitude_units);
}

/// A thread-safe source for a raster file. Each concurrent read uses its own GDAL dataset handle.
class GdalRasterSource final : public Source {
 public:
  GdalRasterSource(std::string label, DatasetOpener opener, Dataset dataset,
                   const InputOverrides& overrides, ReadContext context)
      : label_(std::move(label)),
        context_(std::move(context)),
        opener_(std::move(opener)),
        stored_band_count_(dataset->GetRasterCount()) {
    grid = opener_.is_cells_only() ? Grid{{dataset->GetRasterYSize(), dataset->GetRasterXSize()}}
                                   : read_grid(*dataset);

    if (!grid.crs && grid.transform && has_axes_in_degrees(*dataset, *grid.transform)) {
      grid.crs = parse_crs("EPSG:4326");
    }
    bands = read_bands(*dataset, mask_owners_);
    read_storage_layout(*dataset);
    overrides.apply_to(*this);
    if (!opener_.is_cells_only()) read_dates(read_default_metadata(*dataset), *this);
    release_handle(handles_.acquire_object([&] { return DatasetHandle{std::move(dataset)}; }));
  }

  void read_window(const Window& window, std::span<const BandCells> requested) override {
    read_through_gdal(window, requested, window);
  }

  bool read_into_region(const Window& window, std::span<const BandCells> requested,
                        const Window& region) override {
    const bool is_supported =
        std::ranges::all_of(requested, [&](auto one) { return !is_read_with_raster_io(one.band); });
    if (is_supported) read_through_gdal(window, requested, region);
    return is_supported;
  }

  /// Reads `window`, whose cells each cover a block of `looks` cells of the file.
  void read_downsampled(const Window& window, Shape looks, std::span<const BandCells> requested) {
    run_with_dataset([&](GDALDataset& dataset) {
      return std::ranges::all_of(requested,
                                 [&](auto one) { return read_band(dataset, window, one, looks); });
    });
  }

  /// Implements `announce_read_area`. It must precede any read.
  void announce_area(const Grid& area) {
    RemoteFile* file = opener_.get_remote_file();
    if (file == nullptr || !block_reader_) return;
    prefetcher_.emplace(*file, area, grid);
  }

  std::vector<Metadata> read_metadata() override {
    std::vector<Metadata> result;
    run_with_dataset([&](GDALDataset& dataset) {
      const GdalErrorScope ignored;
      result = read_all_metadata(dataset);
      return true;
    });
    return result;
  }

 private:
  /// Calls `function` with a dataset that no other thread uses. Throws an IoError if it returns
  /// false, if GDAL reports a failure, or if the file has changed since it was opened.
  /// `function` reads from the row `first_row` on.
  template <class Function>
  void run_with_dataset(const Function& function, Index first_row = 0) {
    const GdalErrorScope errors;
    auto handle = acquire_handle();
    const bool succeeded = handle->dataset && is_unchanged(*handle->dataset) &&
                           locate_ascii_rows(*handle->dataset, first_row, handle->located_row) &&
                           function(*handle->dataset);
    add_error_context(label_, [&] { errors.check_status(succeeded, read_failure); });
    if (!handle->buffer_reservation) {
      handle->buffer_reservation = context_.try_reserve_handle(handle_bytes_);
    }
    if (!handle->buffer_reservation) return close_handle(std::move(handle));
    release_handle(std::move(handle));
  }

  /// Reads `window` into buffers that hold `region`, which may exceed `window` only for bands that
  /// are not read with RasterIO.
  void read_through_gdal(const Window& window, std::span<const BandCells> requested,
                         const Window& region) {
    std::vector<BandCells> direct;
    std::vector<BandCells> others;
    for (const BandCells& request : requested) {
      (is_read_with_raster_io(request.band) ? others : direct).push_back(request);
    }
    if (chunks_) {
      add_error_context(label_, [&] {
        const GdalErrorScope errors;
        chunks_->read_window(window, direct, region);
      });
      if (others.empty()) return;
    }
    const auto read_cells = [&](GDALDataset& dataset) {
      if (prefetcher_) prefetcher_->add_bands(list_gdal_bands(dataset, requested));
      return std::ranges::all_of(others,
                                 [&](auto one) { return read_band(dataset, window, one); }) &&
             (!block_reader_ || block_reader_->read_window(dataset, window, direct, region));
    };
    run_with_dataset(read_cells, window.row);
  }

  /// Returns whether `band` is read with RasterIO, and neither by block nor by chunk.
  [[nodiscard]] bool is_read_with_raster_io(int band) const {
    return band >= stored_band_count_ || (!block_reader_ && !chunks_);
  }

  /// Returns GDAL's band or mask for the index `band` of this source.
  GDALRasterBand* get_gdal_band(GDALDataset& dataset, int band) const {
    const int mask = band - stored_band_count_;
    return mask < 0 ? dataset.GetRasterBand(band + 1)
                    : dataset.GetRasterBand(mask_owners_[mask])->GetMaskBand();
  }

  /// Returns the bands whose blocks hold the `requested` ones, by index.
  std::map<int, GDALRasterBand*> list_gdal_bands(GDALDataset& dataset,
                                                 std::span<const BandCells> requested) const {
    std::map<int, GDALRasterBand*> result;
    for (const BandCells& request : requested) {
      const int band = interleaved_ && request.band < stored_band_count_ ? 0 : request.band;
      result[band] = get_gdal_band(dataset, band);
    }
    return result;
  }

  /// Reads one band or mask with RasterIO, and returns false on failure.
  bool read_band(GDALDataset& dataset, const Window& window, BandCells request,
                 Shape looks = {1, 1}) const {
    return copy_window(*get_gdal_band(dataset, request.band), GF_Read, window, request.cells,
                       bands[request.band].format, looks);
  }

  Pool<DatasetHandle>::Handle acquire_handle() {
    return handles_.acquire_object([&] { return DatasetHandle{opener_.reopen_dataset()}; });
  }

  /// Returns `handle` to the pool if it has a permit, and otherwise closes it.
  static void release_handle(Pool<DatasetHandle>::Handle handle) {
    if (!handle->permit.is_granted()) close_handle(std::move(handle));
  }

  static void close_handle(Pool<DatasetHandle>::Handle handle) {
    const std::unique_ptr<DatasetHandle> closed(handle.release());
  }

  /// Returns whether a reopened dataset has the original's shape, bands, blocks and type.
  [[nodiscard]] bool is_unchanged(GDALDataset& dataset) const {
    if (dataset.GetRasterCount() != stored_band_count_) return false;
    GDALRasterBand& band = *dataset.GetRasterBand(1);
    return Shape{band.GetYSize(), band.GetXSize()} == grid.shape &&
           get_block_shape(band) == block_shape_ && band.GetRasterDataType() == first_type_;
  }

  /// Records the file's block shape, compression and interleaving, and chooses how to read it.
  void read_storage_layout(GDALDataset& dataset) {
    GDALRasterBand& first = *dataset.GetRasterBand(1);
    const std::string_view driver = dataset.GetDriverName();
    const char* order = get_item(dataset, "INTERLEAVE", "IMAGE_STRUCTURE");
    first_type_ = first.GetRasterDataType();
    blocks.shape = block_shape_ = get_block_shape(first);
    blocks.is_striped = blocks.shape.columns >= grid.shape.columns;
    blocks.is_compressed =
        driver != "GTiff" || *get_item(dataset, "COMPRESSION", "IMAGE_STRUCTURE") != 0;
    interleaved_ = stored_band_count_ > 1 && EQUAL(order, "PIXEL");
    for (int index = 0; index < stored_band_count_; ++index) {
      GDALRasterBand& band = *dataset.GetRasterBand(index + 1);
      if (get_block_shape(band) != block_shape_ || band.GetRasterDataType() != first_type_ ||
          first_type_ != to_gdal_type(bands[index].format)) {
        return;
      }
    }
    const Index block_bytes = block_shape_.count_cells() * bands[0].format.get_cell_bytes();
    if (auto layout = find_chunks(dataset)) {
      blocks = chunks_.emplace(std::move(*layout), context_).get_block_layout();
    } else if (driver == "GTiff" || driver == "JP2OpenJPEG" || (interleaved_ && driver != "VRT")) {
      // The remaining formats are read with RasterIO, for which their drivers are optimized.
      block_reader_.emplace(grid.shape, blocks, interleaved_, context_);
      // After a read, a handle keeps a compressed block, and an interleaved one also decoded.
      handle_bytes_ = block_bytes * (interleaved_ ? stored_band_count_ : 1) *
                      ((blocks.is_compressed ? 1 : 0) + (interleaved_ ? 1 : 0));
    }
    // This driver decodes a block again for each band that it cannot keep in GDAL's cache.
    if (driver == "JP2OpenJPEG" && interleaved_ && !context_.get_scratch_directory().empty()) {
      context_.grow_gdal_cache(block_bytes * (stored_band_count_ + 1) * get_thread_count());
    }
  }

  /// Returns the file's chunks, if reading windows through GDAL would decode them many times or
  /// exceed the budget of `context_`.
  std::optional<ChunkLayout> find_chunks(GDALDataset& dataset) {
    if (context_.get_scratch_directory().empty()) return std::nullopt;
    const Index budget_bytes = context_.get_budget_bytes();
    if (std::string_view(dataset.GetDriverName()) == "GTiff") {
      return find_tiff_chunks(dataset,
                              std::max<Index>(2 * budget_bytes / get_thread_count(), 2 << 20));
    }
    return find_sequential_chunks(dataset, budget_bytes, [this] {
      const std::shared_ptr<DatasetHandle> handle(
          acquire_handle().release(),
          [this](DatasetHandle* used) { release_handle({used, {&handles_}}); });
      if (!handle->dataset || !is_unchanged(*handle->dataset)) throw IoError("{}", read_failure);
      return std::shared_ptr<GDALDataset>(handle, handle->dataset.get());
    });
  }

  static constexpr std::string_view read_failure =
      "the file is damaged, is truncated or has changed";

  std::string label_;
  ReadContext context_;
  DatasetOpener opener_;
  int stored_band_count_;
  /// For each mask, the 1-based number of a GDAL band that has it.
  std::vector<int> mask_owners_;
  GDALDataType first_type_ = GDT_Unknown;
  Shape block_shape_;  ///< GDAL's, which differs from `blocks` if there are `chunks_`.
  bool interleaved_ = false;
  Index handle_bytes_ = 0;  ///< The size of the buffers that a handle keeps after a read.
  Pool<DatasetHandle> handles_;
  std::optional<BlockReader> block_reader_;
  std::optional<ChunkStore> chunks_;
  std::optional<BlockPrefetcher> prefetcher_;
};

/// A raster file downsampled by `looks`, for which GDAL uses overviews if there are any.
class OverviewSource final : public Source {
 public:
  OverviewSource(std::shared_ptr<GdalRasterSource> file, Shape looks)
      : file_(std::move(file)), looks_(looks) {
    grid = file_->grid.to_coarser_grid(looks);
    bands = file_->bands;
    blocks.shape = {256, 256};
    bands_are_times = file_->bands_are_times;
  }

  void read_window(const Window& window, std::span<const BandCells> requested) override {
    file_->read_downsampled(window, looks_, requested);
  }

 private:
  std::shared_ptr<GdalRasterSource> file_;
  Shape looks_;
};

/// Opens the TIFF `path`, which `find_remote_tiff` has returned. Returns null if it fails, or if a
/// file on a web server may have its georeferencing in a sidecar that was not sought.
std::shared_ptr<Source> open_remote_tiff(const std::string& path, const InputName& name,
                                         const InputOverrides& overrides,
                                         const ReadContext& context) {
  const GdalErrorScope errors;
  const bool is_on_web_server = path.starts_with("/vsicurl/");
  DatasetOpener opener(std::make_shared<RemoteFile>(path, context), {},
                       is_on_web_server ? probe_tiff_siblings(path) : CPLStringList());
  Dataset dataset = opener.reopen_dataset();
  if (!dataset || dataset->GetRasterCount() == 0) return nullptr;
  check_dataset_integrity(*dataset, errors);
  const auto source = std::make_shared<GdalRasterSource>(name.file, std::move(opener),
                                                         std::move(dataset), overrides, context);
  return source->grid.is_georeferenced() || !is_on_web_server ? source : nullptr;
}

}  // namespace

std::shared_ptr<Source> open_raster(const InputName& name, const InputOverrides& overrides,
                                    const ReadContext& context) {
  return add_error_context(name.to_string(), [&]() -> std::shared_ptr<Source> {
    if (const std::string path = find_remote_tiff(name.to_string()); !path.empty()) {
      if (auto source = open_remote_tiff(path, name, overrides, context)) return source;
    }
    if (auto variable = open_cf_variable(name, overrides, context)) return variable;
    const GdalErrorScope errors;
    DatasetOpener opener(name);
    if (!context.get_scratch_directory().empty()) {
      opener.limit_grib_cache(context.get_budget_bytes());
    }
    Dataset dataset = opener.resolve_dataset();
    if (dataset && dataset->GetRasterCount() > 0) {
      check_dataset_integrity(*dataset, errors);
      const bool is_hdf4 = EQUAL(dataset->GetDriverName(), "HDF4Image");
      const auto source = std::make_shared<GdalRasterSource>(
          name.to_string(), std::move(opener), std::move(dataset), overrides, context);
      return is_hdf4 ? decode_hdf4_source(source, overrides) : source;
    }
    if (const Dataset vectors = open_dataset(name.file, GDAL_OF_VECTOR);
        vectors && vectors->GetLayerCount() > 0) {
      return nullptr;
    }
    if (errors.get_first_failure().ends_with("No such file or directory")) {
      throw IoError("no such file");
    }
    errors.check_status(false, "GDAL finds no raster or vector data in the file");
    return nullptr;
  });
}

std::shared_ptr<Source> open_remote_image(const std::string& path, const ReadContext& context) {
  return add_error_context(path, [&] {
    const GdalErrorScope errors;
    CPLStringList siblings;
    siblings.AddString(CPLGetFilename(path.c_str()));
    DatasetOpener opener(std::make_shared<RemoteFile>(path, context),
                         CPLStringList(CSLTokenizeString("GTiff JP2OpenJPEG PNG JPEG")), siblings);
    Dataset dataset = opener.reopen_dataset();
    if (!dataset || dataset->GetRasterCount() == 0) {
      errors.check_status(false, "cannot open the asset as a GeoTIFF, JPEG 2000, PNG or JPEG file");
    }
    if (*get_item(*dataset, "OVERVIEW_FILE", "OVERVIEWS") != 0) {
      throw IoError("the asset's metadata refer to another file");
    }
    check_dataset_integrity(*dataset, errors);
    return std::make_shared<GdalRasterSource>(path, std::move(opener), std::move(dataset),
                                              InputOverrides{}, context);
  });
}

void announce_read_area(Source& source, const Grid& area) {
  if (auto* file = dynamic_cast<GdalRasterSource*>(&source)) file->announce_area(area);
}

std::shared_ptr<Source> make_overview(const std::shared_ptr<Source>& source, Index factor) {
  const Shape looks{std::min(factor, source->grid.shape.rows),
                    std::min(factor, source->grid.shape.columns)};
  if (looks == Shape{1, 1}) return source;

  const auto file = std::dynamic_pointer_cast<GdalRasterSource>(source);
  const auto scale_coordinates = [looks](std::span<double> x, std::span<double> y) {
    for (double& column : x) column *= static_cast<double>(looks.columns);
    for (double& row : y) row *= static_cast<double>(looks.rows);
  };
  const Grid grid = source->grid.to_coarser_grid(looks);
  const auto coarse =
      file ? std::make_shared<OverviewSource>(file, looks)
           : regrid::make_nearest_source(
                 source, grid,
                 regrid::CellMapper(scale_coordinates, grid.shape, source->grid.shape, 0));
  coarse->date = source->date;
  return coarse;
}

std::shared_ptr<Source> open_tiff_cells(const std::string& path, bool has_mask_file,
                                        const ReadContext& context) {
  const GdalErrorScope errors;
  CPLStringList siblings;
  const std::string name = CPLGetFilename(path.c_str());
  siblings.AddString((has_mask_file ? name + ".msk" : name).c_str());
  const DatasetOpener opener({path}, siblings);
  Dataset dataset = opener.reopen_dataset();
  errors.check_status(dataset != nullptr, "the file is damaged or is not a GeoTIFF");
  return std::make_shared<GdalRasterSource>("", opener, std::move(dataset), InputOverrides{},
                                            context);
}

void InputOverrides::apply_to(Source& source) const {
  if (!crs.empty()) source.grid.crs = parse_crs(crs);
  for (Band& band : source.bands) {
    if (alpha_is_data && band.mask && source.bands[*band.mask].role == Band::Role::alpha) {
      band.mask.reset();
    }
    if (alpha_is_data && band.role == Band::Role::alpha) {
      band.role = Band::Role::data;
      band.colour.clear();
    }
    if (band.role != Band::Role::data) continue;
    if (nodata) band.nodata = nodata;
    band.scale = scale.value_or(band.scale);
    band.offset = offset.value_or(band.offset);
    band.unit = unit.value_or(band.unit);
  }
}

}  // namespace tessar::geo
