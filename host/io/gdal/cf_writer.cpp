// Stores the variables of an output and their coordinates through GDAL's multidimensional
// interface.
#include "io/gdal/cf_writer.hpp"

#include <cpl_json.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "io/cf/cell_encoding.hpp"
#include "io/cf/output_plan.hpp"
#include "io/gdal/cf_array_copier.hpp"
#include "io/gdal/cf_container.hpp"
#include "io/gdal/dataset_properties.hpp"

namespace tessar::geo {
namespace {

GDALExtendedDataType make_data_type(CellFormat format) {
  return GDALExtendedDataType::Create(to_gdal_type(format));
}

/// Returns whether any of `count` integer `cells` of `type` has NetCDF's default fill value.
bool contains_default_fill(const std::byte* cells, Index count, CellType type) {
  return visit_cell_type(type, [&]<class T>(T) {
    return std::ranges::contains(std::span(reinterpret_cast<const T*>(cells), count),
                                 static_cast<T>(cf::get_default_fill_value(type)));
  });
}

/// Adds the empty list of dimensions that xarray requires to the scalar array `name` of a Zarr
/// store. GDAL omits it, and cannot write an empty attribute.
void mark_zarr_scalar(const std::filesystem::path& store, const std::string& name) {
  const GdalErrorScope errors;
  CPLJSONDocument attributes;
  errors.check_written(attributes.Load(store / name / ".zattrs"));
  attributes.GetRoot().Add("_ARRAY_DIMENSIONS", CPLJSONArray());
  errors.check_written(attributes.Save(store / name / ".zattrs"));
  if (!exists(store / ".zmetadata")) return;
  CPLJSONDocument consolidated;
  errors.check_written(consolidated.Load(store / ".zmetadata"));
  consolidated.GetRoot().GetObj("metadata").AddNoSplitName(name + "/.zattrs", attributes.GetRoot());
  errors.check_written(consolidated.Save(store / ".zmetadata"));
}

/// Writes the variables of one file with their coordinates.
class CfWriter {
 public:
  /// `has_default_fill` tells whether a valid cell has NetCDF's default fill value.
  CfWriter(CellStore& cells, const RasterLayout& layout, const OutputFormat& format,
           bool has_default_fill)
      : cells_(cells),
        layout_(layout),
        driver_(format.driver),
        options_(format.options),
        is_zarr_(driver_ == "Zarr"),
        plans_(cf::plan_outputs(layout.grid, layout.bands,
                                is_zarr_ ? cf::Convention::generic : cf::Convention::netcdf)),
        stored_format_(layout.bands[0].format) {
    if (!is_zarr_) options_.try_emplace("FORMAT", "NC4");
    is_classic_ = !is_zarr_ && !EQUAL(options_["FORMAT"].c_str(), "NC4");
    if (options_.contains("ARRAY_NAME") && plans_.size() == 1) {
      plans_[0].variable.name = options_["ARRAY_NAME"];
    }
    choose_stored_format(has_default_fill);
  }

  void write_file(const std::filesystem::path& path, Progress& progress) {
    const CfContainer container{path, is_zarr_ ? CfContainer::Kind::zarr : CfContainer::Kind::hdf5};
    container.disable_library_messages();
    write_contents(path, progress);
    errors_.check_written(true);
    const bool is_zarr_2 = is_zarr_ && exists(path / ".zgroup");
    for (const std::string& name : is_zarr_2 ? scalar_names_ : std::vector<std::string>{}) {
      mark_zarr_scalar(path, name);
    }
    // A full disk can leave a short file without an error, and opening it checks its size.
    if (is_zarr_) return;
    const std::optional<CfContainer> written = CfContainer::identify_format(path);
    errors_.check_written(written && written->open_dataset() != nullptr);
  }

 private:
  /// Returns the narrowest type that the container has for the numbers of `type`.
  [[nodiscard]] CellType to_supported_type(CellType type) const {
    using enum CellType;
    if (type == i8 || (is_classic_ && type == u8)) return i16;
    if (!is_classic_ || is_floating_point(type) || type == i16 || type == i32) return type;
    return type == u16 ? i32 : f64;
  }

  /// Sets `stored_format_` and `uses_netcdf_bytes_`. NetCDF readers take the default fill value of
  /// a type as missing if no other is declared, so cells that have it need a wider type.
  void choose_stored_format(bool has_default_fill) {
    using enum CellType;
    CellType& type = stored_format_.type;
    if (stored_format_.complex && !is_floating_point(type)) {
      type = get_type_size(type) > 2 ? f64 : f32;
    }
    const int size = get_type_size(type);
    if (size == 8 && !is_floating_point(type) && (has_default_fill || is_classic_)) {
      throw Error("this NetCDF file cannot hold the 64-bit integers of the result; give {}",
                  is_classic_ ? option_reference("co", "FORMAT=NC4") : option_reference("nodata"));
    }
    uses_netcdf_bytes_ = !is_zarr_ && (type == u8 ? has_default_fill || is_classic_
                                                  : type == i8 && !has_default_fill);
    if (uses_netcdf_bytes_) return;
    if (has_default_fill) type = size == 1 ? i16 : size == 2 ? i32 : i64;
    type = to_supported_type(type);
  }

  /// Creates the file and closes it.
  void write_contents(const std::filesystem::path& path, Progress& progress) {
    const Dataset dataset(get_driver(driver_)->CreateMultiDimensional(
        path.c_str(), nullptr, to_option_list(options_).List()));
    errors_.check_written(dataset != nullptr);
    const std::shared_ptr<GDALGroup> root = dataset->GetRootGroup();
    if (is_zarr_) write_attributes(*root, {{"Conventions", {"CF-1.6"}}});
    if (plans_[0].variable.is_bottom_up) {
      write_attributes(*root, {{"GDAL", {GDALVersionInfo("--version")}}});
    }
    std::map<std::string, std::shared_ptr<GDALDimension>> all_dimensions;
    for (const cf::OutputPlan& plan : plans_) {
      Dimensions dimensions;
      for (const auto& [name, length] :
           std::views::zip(plan.variable.dimension_names, plan.variable.shape)) {
        std::shared_ptr<GDALDimension>& dimension = all_dimensions[name];
        if (!dimension) dimension = root->CreateDimension(name, "", "", length);
        errors_.check_written(dimension != nullptr);
        dimensions.push_back(dimension);
      }
      write_variable(*root, plan, dimensions, progress);
    }
  }

  using Dimensions = std::vector<std::shared_ptr<GDALDimension>>;

  /// Writes the variable of `plan`, and those of its coordinates that the file does not have yet.
  void write_variable(GDALGroup& root, const cf::OutputPlan& plan, const Dimensions& dimensions,
                      Progress& progress) {
    const cf::Variable& variable = plan.variable;
    const bool is_chunked = is_zarr_ || options_.contains("COMPRESS");
    CfArrayCopier copier(plan, stored_format_, is_chunked);
    auto options = options_;
    if (is_chunked) {
      options.try_emplace("BLOCKSIZE", fmt::to_string(fmt::join(copier.get_chunk_shape(), ",")));
    }
    const MdArray array = create_data_array(root, variable, dimensions, to_option_list(options));
    // GDAL would replace the attributes of coordinates that exist when the CRS is set.
    std::vector<std::string> auxiliary_names = write_grid_mapping(root, *array);
    for (const cf::CoordinateVariable& coordinate : variable.coordinates) {
      if (coordinate_names_.insert(coordinate.name).second) {
        write_coordinate(root, coordinate, dimensions);
      }
      if (!std::ranges::contains(variable.dimension_names, coordinate.name)) {
        auxiliary_names.push_back(coordinate.name);
      }
    }
    if (!auxiliary_names.empty()) {
      write_attributes(*array,
                       {{"coordinates", {fmt::format("{}", fmt::join(auxiliary_names, " "))}}});
    }
    copier.copy_cells(
        cells_, *array, progress,
        static_cast<double>(plan.bands.size()) / static_cast<double>(layout_.bands.size()));
    if (uses_netcdf_bytes_ && stored_format_.type == CellType::i8) {
      errors_.check_written(array->GetAttribute("_Unsigned")->Write("false"));
    }
  }

  /// Creates an array. In Zarr, it also gets the names of its dimensions.
  MdArray create_array(GDALGroup& root, const std::string& name, const Dimensions& dimensions,
                       const GDALExtendedDataType& type, CSLConstList options = nullptr) {
    const MdArray array = root.CreateMDArray(name, dimensions, type, options);
    errors_.check_written(array != nullptr);
    if (dimensions.empty()) scalar_names_.push_back(name);
    if (!is_zarr_ || dimensions.empty()) return array;
    CPLStringList names;
    for (const auto& dimension : dimensions) names.AddString(dimension->GetName().c_str());
    const auto attribute = array->CreateAttribute("_ARRAY_DIMENSIONS", {dimensions.size()},
                                                  GDALExtendedDataType::CreateString());
    errors_.check_written(attribute && attribute->Write(names.List()));
    return array;
  }

  /// Returns the format of the buffers that are written. GDAL copies bytes without conversion only
  /// if they are unsigned, so Int8 cells are declared so until they are written.
  [[nodiscard]] CellFormat get_buffer_format() const {
    return uses_netcdf_bytes_ ? CellFormat{CellType::u8} : stored_format_;
  }

  MdArray create_data_array(GDALGroup& root, const cf::Variable& variable,
                            const Dimensions& dimensions, CPLStringList options) {
    if (uses_netcdf_bytes_) options.SetNameValue("NC_TYPE", "NC_BYTE");
    MdArray array = create_array(root, variable.name, dimensions,
                                 make_data_type(get_buffer_format()), options.List());
    if (uses_netcdf_bytes_) {
      write_attributes(*array, {{"_Unsigned", {"true"}}});
      array = root.OpenMDArray(variable.name);
    }
    write_attributes(*array, variable.attributes);
    const bool is_real_float = is_floating_point(stored_format_.type) && !stored_format_.complex;
    const std::optional<ScalarValue> nodata = layout_.bands[0].nodata;
    if (nodata || is_real_float) {
      const std::array<std::uint64_t, 2> bits{
          encode_cell(stored_format_.type, nodata.value_or(std::nanl("")))};
      errors_.check_written(array->SetRawNoDataValue(bits.data()));
    }
    return array;
  }

  void write_attributes(GDALIHasAttribute& target, const Attributes& attributes) const {
    for (const auto& [name, attribute] : attributes) {
      const std::vector<double> numbers(attribute.numbers.begin(), attribute.numbers.end());
      const auto stored = target.CreateAttribute(
          name, numbers.size() > 1 ? std::vector<GUInt64>{numbers.size()} : std::vector<GUInt64>{},
          numbers.empty() ? GDALExtendedDataType::CreateString()
                          : make_data_type({to_supported_type(attribute.type)}));
      errors_.check_written(stored &&
                            (numbers.empty() ? stored->Write(attribute.text.c_str())
                                             : stored->Write(numbers.data(), numbers.size())));
    }
  }

  /// Writes the CRS and the geotransform, unless the coordinates imply both. Returns the name of
  /// the variable that holds them, if there is one.
  std::vector<std::string> write_grid_mapping(GDALGroup& root, GDALMDArray& array) {
    const Grid& grid = layout_.grid;
    const bool is_single_cell = std::min(grid.shape.rows, grid.shape.columns) == 1;
    const bool needs_transform = grid.transform && (is_single_cell || grid.transform->is_rotated());
    if (!needs_transform && (!grid.crs || plans_[0].layout.crs_is_implied)) return {};
    // The NetCDF driver would create the variable again, whereas Zarr's only adds an attribute.
    if (grid.crs && (is_zarr_ || mapping_name_.empty())) {
      const OGRSpatialReference reference = to_spatial_reference(*grid.crs);
      errors_.check_written(array.SetSpatialRef(&reference));
    }
    if (!mapping_name_.empty()) {
      write_attributes(array, {{"grid_mapping", {mapping_name_}}});
      return {mapping_name_};
    }
    // The NetCDF driver has created the variable, with CF's parameters of the projection.
    const auto existing = array.GetAttribute("grid_mapping");
    const std::string name = existing ? existing->ReadAsString() : "crs";
    const MdArray mapping = existing
                                ? root.OpenMDArray(name)
                                : create_array(root, name, {}, make_data_type({CellType::i32}));
    errors_.check_written(mapping != nullptr);
    if (!existing) write_attributes(array, {{"grid_mapping", {name}}});
    if (grid.crs) write_attributes(*mapping, {{"crs_wkt", {grid.crs->get_wkt()}}});
    if (grid.transform) {
      const std::string terms = fmt::format("{}", fmt::join(grid.transform->coefficients, " "));
      write_attributes(*mapping, {{"GeoTransform", {terms}}});
    }
    mapping_name_ = name;
    return {name};
  }

  void write_coordinate(GDALGroup& root, const cf::CoordinateVariable& coordinate,
                        const Dimensions& all_dimensions) {
    Dimensions dimensions;
    std::vector<std::size_t> count;
    for (const std::size_t axis : coordinate.axes) {
      dimensions.push_back(all_dimensions[axis]);
      count.push_back(all_dimensions[axis]->GetSize());
    }
    count.push_back(1);
    const std::vector<GUInt64> start(count.size());
    CPLStringList texts;
    std::size_t max_length = 1;
    for (const std::string& text : coordinate.texts) {
      texts.AddString(text.c_str());
      max_length = std::max(max_length, text.size());
    }
    const GDALExtendedDataType type =
        texts.empty()
            ? make_data_type({to_supported_type(coordinate.type)})
            : GDALExtendedDataType::CreateString(is_zarr_ || is_classic_ ? max_length : 0);
    const MdArray array = create_array(root, coordinate.name, dimensions, type);
    write_attributes(*array, coordinate.attributes);
    const std::vector<double> numbers =
        texts.empty() ? coordinate.read_stored_values() : std::vector<double>{};
    // The NetCDF driver converts types with one library call per value, so it is done here.
    std::vector<std::byte> stored(numbers.size() * type.GetSize());
    if (texts.empty()) {
      GDALCopyWords64(numbers.data(), GDT_Float64, sizeof(double), stored.data(),
                      type.GetNumericDataType(), static_cast<int>(type.GetSize()),
                      std::ssize(numbers));
    }
    errors_.check_written(
        array->Write(start.data(), count.data(), nullptr, nullptr, type,
                     texts.empty() ? stored.data() : static_cast<const void*>(texts.List())));
  }

  GdalErrorScope errors_;
  CellStore& cells_;
  const RasterLayout& layout_;
  std::string driver_;
  std::map<std::string, std::string> options_;
  bool is_zarr_;
  bool is_classic_ = false;  ///< The NetCDF file has neither unsigned nor 64-bit integers.
  std::vector<cf::OutputPlan> plans_;
  CellFormat stored_format_;
  bool uses_netcdf_bytes_ = false;  ///< The cells have NetCDF's type "byte", and _Unsigned.
  std::vector<std::string> scalar_names_;
  std::set<std::string> coordinate_names_;  ///< Of those that have been written.
  std::string mapping_name_;                ///< Of the grid mapping, once it has been written.
};

/// Collects the windows of an output in any order, and on finishing writes the file from them.
class CfRasterWriter final : public RasterWriter {
 public:
  CfRasterWriter(std::filesystem::path path, OutputFormat format, const RasterLayout& layout)
      : path_(std::move(path)),
        format_(std::move(format)),
        layout_{layout.grid, layout.bands},
        cells_(std::make_unique<CellStore>(path_.parent_path(),
                                           layout.bands[0].format.get_cell_bytes())) {}

  void map_window(const Window& window, BandBuffers bands, PartialResult& /*result*/) override {
    bands = bands.first(layout_.bands.size());
    add_error_context(path_.filename().string(), [&] { cells_->add_window(window, bands); });
    const Band& band = layout_.bands[0];
    if (format_.driver == "Zarr" || band.nodata || band.format.complex ||
        is_floating_point(band.format.type)) {
      return;
    }
    for (const std::byte* cells : bands) {
      if (contains_default_fill(cells, window.shape.count_cells(), band.format.type)) {
        has_default_fill_ = true;
      }
    }
  }

  [[nodiscard]] bool can_use_input_buffers() const override { return true; }

  // CF has no attributes for statistics.
  void set_statistics(int /*band*/, const BandStatistics& /*statistics*/) override {}

  void finish_file(Progress& progress) override {
    progress.begin_stage(fmt::format("writing {}", format_.driver));
    CfWriter(*cells_, layout_, format_, has_default_fill_).write_file(path_, progress);
    cells_.reset();
  }

 private:
  std::filesystem::path path_;
  OutputFormat format_;
  RasterLayout layout_;
  std::unique_ptr<CellStore> cells_;
  std::atomic<bool> has_default_fill_ = false;
};

}  // namespace

std::unique_ptr<RasterWriter> create_cf_writer(const std::filesystem::path& path,
                                               const OutputFormat& format,
                                               const RasterLayout& layout) {
  return std::make_unique<CfRasterWriter>(path, format, layout);
}

}  // namespace tessar::geo
