// Implements a thread-safe source for a variable of a NetCDF, HDF5 or Zarr file.
#include "io/gdal/cf_source.hpp"

#include <cpl_json.h>

#include <algorithm>
#include <bit>
#include <map>
#include <tuple>
#include <utility>

#include "core/pool.hpp"
#include "io/cf/cell_encoding.hpp"
#include "io/cf/layers.hpp"
#include "io/gdal/cf_container.hpp"
#include "io/gdal/dataset_opener.hpp"
#include "io/gdal/dataset_properties.hpp"
#include "io/gdal/date_metadata.hpp"
#include "io/gdal/file_handle_permit.hpp"
#include "io/gdal/strided_copy.hpp"
#include "io/netcdf/byte_order.hpp"
#include "io/netcdf/variable_reader.hpp"

namespace tessar::geo {
namespace {

static_assert(std::endian::native == std::endian::little);

/// An open variable, which stays open between reads only if its permit is granted.
struct VariableHandle {
  Dataset dataset;
  MdArray array;
  FileHandlePermit permit;
};

/// Returns whether `array`, which GDAL reads as Int16, is stored as Int8.
bool is_stored_as_int8(const CfContainer& container, GDALDataset& dataset,
                       const GDALMDArray& array) {
  const GdalErrorScope ignored;
  if (container.kind == CfContainer::Kind::zarr) {
    CPLJSONDocument description;
    return description.Load(container.path + array.GetFullName() + "/.zarray") &&
           description.GetRoot().GetString("dtype").ends_with("i1");
  }
  if (!EQUAL(dataset.GetDriverName(), "HDF5")) return false;
  const Dataset raster = open_dataset(
      fmt::format("HDF5:\"{}\":/{}", container.path, array.GetFullName()), GDAL_OF_RASTER);
  return raster && raster->GetRasterCount() > 0 &&
         GDALGetDataTypeSizeBytes(raster->GetRasterBand(1)->GetRasterDataType()) == 1;
}

/// Returns whether `dataset` is an HDF5 product that GDAL's raster interface georeferences from
/// attributes of its own: a COSMO-SkyMed scene or a weather radar's ODIM file.
bool has_product_georeferencing(GDALDataset& dataset) {
  const auto conventions = dataset.GetRootGroup()->GetAttribute("Conventions");
  const char* text = conventions ? conventions->ReadAsString() : nullptr;
  return dataset.GetRootGroup()->GetAttribute("Mission ID") != nullptr ||
         (text != nullptr && std::string_view(text).starts_with("ODIM_H5"));
}

/// Reads a local NetCDF or HDF5 variable directly if its storage allows that, because GDAL
/// serializes all access to those formats. Otherwise each concurrent read uses its own handle.
class CfSource final : public Source {
 public:
  CfSource(std::string label, CfContainer container, VariableHandle handle,
           const InputOverrides& overrides, const ReadContext& context)
      : label_(std::move(label)),
        container_(std::move(container)),
        path_(handle.array->GetFullName()),
        is_netcdf_driver_(EQUAL(handle.dataset->GetDriverName(), "netCDF")),
        gdal_format_(get_array_format(*handle.array)) {
    cf::Variable variable = read_variable_metadata(container_, *handle.dataset, *handle.array);
    shape_ = variable.shape;
    bands.resize(cf::count_layers(variable, cf::find_spatial_axes(variable)));
    layout_ = cf::read_spatial_layout(variable, cf::CellOrder::north_up, parse_crs);
    grid = layout_.grid;
    read_chunk_lengths(*handle.array);
    open_direct_reader(context);
    // Before 3.7, GDAL widens Int8. The difference matters only for unsigned cells.
    if (gdal_format_ == CellFormat{CellType::i16} &&
        (direct_ ? direct_->cell_bytes == 1
                 : variable.attributes.contains("_Unsigned") &&
                       is_stored_as_int8(container_, *handle.dataset, *handle.array))) {
      variable.format = {CellType::i8};
    }
    const cf::CellEncoding encoding(variable.attributes, variable.format, variable.convention);
    for (Band& band : bands) encoding.apply_to(band);
    if (encoding.has_other_missing_cells() && !overrides.nodata) encoding_ = encoding;
    bands_are_times = cf::label_layers(variable, layout_, bands);
    overrides.apply_to(*this);
    log_reader(direct_ ? "the direct NetCDF reader" : "GDAL");
    if (!direct_ && handle.permit.is_granted()) {
      handles_.acquire_object([&] { return std::move(handle); });
    }
  }

  CfSource(const CfSource&) = delete;
  CfSource& operator=(const CfSource&) = delete;
  ~CfSource() override { container_.disable_library_messages(); }

  void read_window(const Window& window, std::span<const BandCells> requested) override {
    read_into_region(window, requested, window);
  }

  bool read_into_region(const Window& window, std::span<const BandCells> requested,
                        const Window& region) override {
    const int cell_bytes = bands[0].format.get_cell_bytes();
    Window stored = window;
    if (layout_.y.is_reversed) stored.row = grid.shape.rows - window.get_end_row();
    if (layout_.x.is_reversed) stored.column = grid.shape.columns - window.get_end_column();
    const Index row_bytes = region.shape.columns * cell_bytes;
    const Index start =
        (window.row - region.row) * row_bytes + (window.column - region.column) * cell_bytes;
    std::vector<LayerTarget> targets;
    targets.reserve(requested.size());
    for (const auto& [band, cells] : requested) {
      targets.push_back({band, StridedCells{cells + start, row_bytes, cell_bytes}.reverse_axes(
                                   window.shape, layout_.y.is_reversed, layout_.x.is_reversed)});
    }
    if (direct_ && read_directly(stored, targets)) return true;
    if (direct_) log_reader("GDAL");
    add_error_context(label_, [&] { read_through_gdal(stored, targets); });
    for (const BandCells& request : encoding_ ? requested : requested.first(0)) {
      for (Index row = 0; row < window.shape.rows; ++row) {
        replace_missing_cells(
            std::span(request.cells + start + row * row_bytes, window.shape.columns * cell_bytes));
      }
    }
    return true;
  }

  std::vector<Metadata> read_metadata() override {
    const GdalErrorScope ignored;
    container_.disable_library_messages();
    const std::string variable = path_.substr(path_.rfind('/') == 0 ? 1 : 0);
    const Dataset raster =
        is_netcdf_driver_ && has_trailing_grid_axes()
            ? open_dataset(fmt::format("NETCDF:\"{}\":{}", container_.path, variable),
                           GDAL_OF_RASTER)
            : nullptr;
    if (raster && std::cmp_equal(raster->GetRasterCount(), bands.size())) {
      return read_all_metadata(*raster);
    }
    std::vector<Metadata> metadata(1);
    for (const Band& band : bands) metadata.push_back({{"", make_layer_items(band)}});
    return metadata;
  }

 private:
  /// A layer's index, and the destination of its cells in stored order.
  struct LayerTarget {
    Index layer = 0;
    StridedCells cells;
  };

  /// Prints which reader serves the file if the environment has CPL_DEBUG=Tessar.
  void log_reader(const char* reader) const {
    CPLDebug("Tessar", "%s is read by %s", label_.c_str(), reader);
  }

  /// Returns whether the last two dimensions are the rows and the columns, in that order.
  [[nodiscard]] bool has_trailing_grid_axes() const {
    return layout_.axes.x + 1 == shape_.size() && layout_.axes.y + 2 == shape_.size();
  }

  [[nodiscard]] bool is_grid_axis(std::size_t axis) const {
    return axis == layout_.axes.x || axis == layout_.axes.y;
  }

  void replace_missing_cells(std::span<std::byte> cells) const {
    if (encoding_) encoding_->replace_missing_cells(cells);
  }

  /// Sets `blocks` for chunks of the shape `chunk`, which start at the first stored cell.
  void set_block_layout(Shape chunk, bool is_compressed) {
    blocks = {.shape = chunk,
              .row = layout_.y.is_reversed ? grid.shape.rows % chunk.rows : 0,
              .column = layout_.x.is_reversed ? grid.shape.columns % chunk.columns : 0,
              .is_striped = chunk.columns >= grid.shape.columns,
              .is_compressed = is_compressed};
  }

  /// Sets `chunk_lengths_` and `blocks`. Without chunks, a dimension that varies faster than the
  /// rows or the columns counts as one chunk.
  void read_chunk_lengths(const GDALMDArray& array) {
    const auto [x, y] = layout_.axes;
    const std::vector<GUInt64> stored = array.GetBlockSize();
    const bool is_chunked = !std::ranges::contains(stored, 0U);
    for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
      const Index contiguous_length = axis > std::min(x, y) ? shape_[axis] : 1;
      chunk_lengths_.push_back(is_chunked ? std::min(static_cast<Index>(stored[axis]), shape_[axis])
                                          : contiguous_length);
    }
    const Shape chunk{chunk_lengths_[y], chunk_lengths_[x]};
    set_block_layout(is_chunked || y < x ? chunk : Shape{1, 1}, is_chunked);
  }

  /// Sets `direct_` if the direct reader supports the variable.
  void open_direct_reader(const ReadContext& context) {
    FileHandlePermit permit;
    if (container_.kind == CfContainer::Kind::zarr || !permit.is_granted() ||
        gdal_format_.complex || !has_trailing_grid_axes() || layout_.x.is_reversed) {
      return;
    }
    auto reader = io::open_netcdf_variable(container_.path, path_.substr(1));
    if (!reader || reader->shape != grid.shape || reader->layer_count != std::ssize(bands)) return;
    const bool is_int8 = reader->cell_bytes == 1 && gdal_format_.type == CellType::i16;
    if (reader->cell_bytes != gdal_format_.get_cell_bytes() && !is_int8) return;
    direct_ = std::move(reader);
    direct_->set_scratch_directory(context.get_scratch_directory());
    direct_permit_ = std::move(permit);
    set_block_layout(direct_->chunk_shape, direct_->chunk_shape.rows > 1);
  }

  /// Returns false if GDAL must read the window, because a chunk is damaged or was never written.
  [[nodiscard]] bool read_directly(const Window& stored,
                                   std::span<const LayerTarget> targets) const {
    std::vector<io::NetcdfVariableReader::LayerBuffer> buffers;
    buffers.reserve(targets.size());
    for (const auto& [layer, cells] : targets) {
      buffers.push_back({layer, cells.first_cell, cells.row_stride});
    }
    return direct_->read_window(stored, buffers, [&](std::span<std::byte> cells) {
      if (direct_->is_big_endian) io::swap_bytes(cells, direct_->cell_bytes);
      replace_missing_cells(cells);
    });
  }

  /// Returns the index of `layer` along each dimension, with 0 for the rows and the columns.
  [[nodiscard]] std::vector<Index> get_layer_indices(Index layer) const {
    std::vector<Index> indices(shape_.size());
    for (std::size_t axis = shape_.size(); axis-- > 0;) {
      if (is_grid_axis(axis)) continue;
      indices[axis] = layer % shape_[axis];
      layer /= shape_[axis];
    }
    return indices;
  }

  /// Opens another handle. Throws an IoError if the variable's shape or type has changed.
  [[nodiscard]] VariableHandle reopen_variable() const {
    VariableHandle handle{container_.open_dataset()};
    handle.array = open_variable(*handle.dataset, path_);
    const auto get_length = [](const auto& dimension) {
      return static_cast<Index>(dimension->GetSize());
    };
    if (!std::ranges::equal(handle.array->GetDimensions(), shape_, {}, get_length) ||
        get_array_format(*handle.array) != gdal_format_) {
      throw IoError("the file has changed: {} has another shape or type", path_);
    }
    return handle;
  }

  /// Reads the layers that share chunks together, so that each chunk is decoded once.
  void read_through_gdal(const Window& stored, std::span<const LayerTarget> targets) {
    const GdalErrorScope errors;
    container_.disable_library_messages();
    std::map<std::vector<Index>, std::vector<LayerTarget>> groups;
    for (const LayerTarget& target : targets) {
      std::vector<Index> chunk = get_layer_indices(target.layer);
      std::ranges::transform(chunk, chunk_lengths_, chunk.begin(), std::divides{});
      groups[chunk].push_back(target);
    }
    // After a failure the handle is closed, because it may have cached a chunk as absent.
    auto lease = handles_.acquire_object([&] { return reopen_variable(); });
    const auto releaser = lease.get_deleter();
    std::unique_ptr<VariableHandle> handle(lease.release());
    for (const auto& [chunk, members] : groups) {
      if (try_read_hyperslab(*handle->array, stored, members)) continue;
      for (const LayerTarget& member : members) {
        // The hyperslab of a single layer is always read.
        std::ignore = try_read_hyperslab(*handle->array, stored, {&member, 1});
      }
    }
    if (handle->permit.is_granted()) releaser(handle.release());
  }

  /// Reads the bounding hyperslab of `targets`, and copies their layers from it. Returns false,
  /// without reading, if it has over four times as many layers. Throws an IoError on failure.
  [[nodiscard]] bool try_read_hyperslab(const GDALMDArray& array, const Window& stored,
                                        std::span<const LayerTarget> targets) const {
    const auto [x, y] = layout_.axes;
    std::vector<Index> first = get_layer_indices(targets[0].layer);
    std::vector<Index> last = first;
    for (const LayerTarget& target : targets) {
      const std::vector<Index> indices = get_layer_indices(target.layer);
      std::ranges::transform(first, indices, first.begin(), std::ranges::min);
      std::ranges::transform(last, indices, last.begin(), std::ranges::max);
    }
    std::vector<GUInt64> start(first.begin(), first.end());
    start[y] = stored.row;
    start[x] = stored.column;
    std::vector<std::size_t> count(shape_.size());
    std::vector<Index> strides(shape_.size());
    Index bytes = gdal_format_.get_cell_bytes();
    for (std::size_t axis = shape_.size(); axis-- > 0;) {
      const Index length = axis == y   ? stored.shape.rows
                           : axis == x ? stored.shape.columns
                                       : last[axis] - first[axis] + 1;
      count[axis] = length;
      strides[axis] = std::exchange(bytes, bytes * length);
    }
    const Index layer_bytes = stored.shape.count_cells() * gdal_format_.get_cell_bytes();
    if (bytes > 4 * std::ssize(targets) * layer_bytes) return false;

    const GdalErrorScope errors;
    const auto buffer = std::make_unique_for_overwrite<std::byte[]>(bytes);  // NOLINT(*-c-arrays)
    errors.check_status(
        array.Read(start.data(), count.data(), nullptr, nullptr,
                   GDALExtendedDataType::Create(to_gdal_type(gdal_format_)), buffer.get()),
        "the file is damaged, is unreadable or has changed");
    for (const LayerTarget& target : targets) {
      const std::vector<Index> indices = get_layer_indices(target.layer);
      std::byte* cells = buffer.get();
      for (std::size_t axis = 0; axis < indices.size(); ++axis) {
        cells += (indices[axis] - first[axis]) * strides[axis];
      }
      // Copying the first byte also narrows the Int8 cells that GDAL has widened.
      copy_strided_cells({cells, strides[y], strides[x]}, target.cells, stored.shape,
                         bands[0].format.get_cell_bytes());
    }
    return true;
  }

  std::string label_;
  CfContainer container_;
  std::string path_;  ///< The variable's full name in the container.
  bool is_netcdf_driver_;
  CellFormat gdal_format_;
  std::vector<Index> shape_;
  std::vector<Index> chunk_lengths_;
  cf::SpatialLayout layout_;
  std::optional<cf::CellEncoding> encoding_;  ///< Set if cells must be replaced with NoData.
  std::unique_ptr<io::NetcdfVariableReader> direct_;
  std::optional<FileHandlePermit> direct_permit_;
  Pool<VariableHandle> handles_;
};

}  // namespace

std::shared_ptr<Source> open_cf_variable(const InputName& name, const InputOverrides& overrides,
                                         const ReadContext& context) {
  const InputName parsed = parse_connection_string(name);
  std::optional<CfContainer> container = CfContainer::identify_format(parsed.file);
  if (!container) return nullptr;
  const GdalErrorScope errors;
  VariableHandle handle{container->open_dataset()};
  if (has_product_georeferencing(*handle.dataset)) return nullptr;
  const bool is_zarr = container->kind == CfContainer::Kind::zarr;
  handle.array = find_raster_variable(*handle.dataset, parsed);
  auto source = handle.array ? std::make_shared<CfSource>(name.to_string(), std::move(*container),
                                                          std::move(handle), overrides, context)
                             : nullptr;
  // The Zarr driver treats unreadable metadata as absent.
  if (is_zarr) errors.check_status(true, "cannot read the store");
  return source;
}

}  // namespace tessar::geo
