// Presents the attributes, dimensions and coordinates of a GDAL array as a `cf::Variable`.
#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "io/gdal/cf_container.hpp"
#include "io/gdal/dataset_properties.hpp"

namespace tessar::geo {
namespace {

/// Reads all values of `array` as `type` into the start of a vector that has one T for each. T must
/// be at least as large as `type`.
template <class T>
std::vector<T> read_entire_array(const GDALMDArray& array, const GDALExtendedDataType& type) {
  constexpr GUInt64 max_value_count = 1 << 30;
  if (array.GetTotalElementsCount() > max_value_count) {
    throw IoError("variable {} has over {} values", array.GetName(), max_value_count);
  }
  const GdalErrorScope errors;
  // The additional entry keeps the pointers valid for a scalar.
  const std::vector<GUInt64> start(array.GetDimensionCount() + 1);
  std::vector<std::size_t> count;
  for (const auto& dimension : array.GetDimensions()) count.push_back(dimension->GetSize());
  count.push_back(1);
  std::vector<T> values(array.GetTotalElementsCount());
  errors.check_status(values.empty() || array.Read(start.data(), count.data(), nullptr, nullptr,
                                                   type, static_cast<void*>(values.data())),
                      fmt::format("cannot read variable {}", array.GetName()));
  return values;
}

/// Returns the NoData value of `array`. Unlike an attribute, it is exact for 64-bit integers.
std::optional<ScalarValue> read_array_nodata(const GDALMDArray& array, CellType type) {
  bool has_nodata = false;
  const ScalarValue value =
      type == CellType::i64   ? static_cast<ScalarValue>(array.GetNoDataValueAsInt64(&has_nodata))
      : type == CellType::u64 ? static_cast<ScalarValue>(array.GetNoDataValueAsUInt64(&has_nodata))
                              : array.GetNoDataValueAsDouble(&has_nodata);
  return has_nodata ? std::optional(value) : std::nullopt;
}

/// Splits the value of an attribute such as `coordinates` into names, without trailing colons.
std::vector<std::string> split_variable_names(const std::string& text) {
  const CPLStringList names(CSLTokenizeString2(text.c_str(), " ,:", 0));
  return view_list(names.List()) | std::ranges::to<std::vector<std::string>>();
}

/// Returns the first plane of the three-dimensional coordinates `array`. Throws an Error if its
/// last plane differs, as in a moving nest.
std::vector<double> read_constant_plane(const GDALMDArray& array) {
  const GdalErrorScope errors;
  const auto read_plane = [&](const char* view) {
    const MdArray plane = array.GetView(view);
    errors.check_status(plane != nullptr, "cannot read the coordinates");
    return read_numbers(*plane);
  };
  std::vector<double> first = read_plane("[0]");
  const auto is_same = [](double a, double b) {
    return a == b || (std::isnan(a) && std::isnan(b));
  };
  if (!std::ranges::equal(first, read_plane("[-1]"), is_same)) {
    throw Error("the coordinates {} differ between layers, so the layers are not on one grid",
                array.GetName());
  }
  return first;
}

/// Collects the variables that describe one variable.
class VariableMetadataReader {
 public:
  VariableMetadataReader(const CfContainer& container, GDALDataset& dataset,
                         const GDALMDArray& array)
      : container_(container),
        root_(dataset.GetRootGroup()),
        group_path_(array.GetFullName().substr(0, array.GetFullName().rfind('/'))),
        variable_{array.GetName(), get_array_format(array), read_attributes(array)} {
    for (const auto& dimension : array.GetDimensions()) {
      variable_.dimension_names.push_back(dimension->GetName());
      variable_.shape.push_back(static_cast<Index>(dimension->GetSize()));
    }
    const bool is_netcdf_driver = EQUAL(dataset.GetDriverName(), "netCDF");
    if (is_netcdf_driver || variable_.attributes.contains("_Netcdf4Coordinates") ||
        variable_.attributes.contains("_Netcdf4Dimid")) {
      variable_.convention = cf::Convention::netcdf;
      variable_.is_bottom_up = root_->GetAttribute("GDAL") != nullptr;
    }
    add_coordinates(array);
    const auto mapping_names =
        split_variable_names(get_attribute_text(variable_.attributes, "grid_mapping"));
    if (const MdArray mapping =
            find_variable(mapping_names.empty() ? "spatial_ref" : mapping_names[0])) {
      variable_.grid_mapping = read_attributes(*mapping);
    }
    // GDAL keeps a Zarr array's CRS in its own attribute, and derives that of an HDF-EOS grid.
    if (const auto crs = is_netcdf_driver ? nullptr : make_crs(array.GetSpatialRef().get())) {
      variable_.grid_mapping.try_emplace("crs_wkt", crs->get_wkt());
    }
  }

  [[nodiscard]] cf::Variable release_variable() { return std::move(variable_); }

 private:
  /// Returns the variable `name` of the described variable's group or of the nearest one above it.
  [[nodiscard]] MdArray find_variable(const std::string& name) const {
    if (name.contains('/')) {
      const GdalErrorScope ignored;
      return root_->OpenMDArrayFromFullname(name.starts_with('/') ? name
                                                                  : group_path_ + '/' + name);
    }
    for (std::string path = group_path_;; path.resize(path.rfind('/'))) {
      const auto group = path.empty() ? root_ : root_->OpenGroupFromFullname(path);
      if (MdArray array = group ? group->OpenMDArray(name) : nullptr) return array;
      if (path.empty()) return nullptr;
    }
  }

  void add_coordinates(const GDALMDArray& array) {
    std::size_t unlabelled_count = 0;
    for (std::size_t axis = 0; axis < variable_.shape.size(); ++axis) {
      MdArray values = array.GetDimensions()[axis]->GetIndexingVariable();
      if (!values) values = find_variable(variable_.dimension_names[axis]);
      if (values && values->GetDimensionCount() == 1 &&
          std::cmp_equal(values->GetTotalElementsCount(), variable_.shape[axis])) {
        add_coordinate(*values, {axis});
      } else {
        ++unlabelled_count;
      }
    }
    std::string names = get_attribute_text(variable_.attributes, "coordinates");
    // Many files omit the attribute. WRF has its times in a variable of strings.
    if (unlabelled_count > 0) names += " lon lat longitude latitude Longitude Latitude Times";
    for (const std::string& name : split_variable_names(names)) {
      if (std::ranges::contains(variable_.coordinates, name, &cf::CoordinateVariable::name)) {
        continue;
      }
      const MdArray values = find_variable(name);
      if (auto axes = values ? match_axes(*values) : std::nullopt) {
        add_coordinate(*values, std::move(*axes));
      }
    }
  }

  /// Returns the described variable's axis for each dimension of `coordinate`, or nothing if one
  /// has none. The anonymous dimensions of a plain HDF5 file are matched by their lengths.
  [[nodiscard]] std::optional<std::vector<std::size_t>> match_axes(
      const GDALMDArray& coordinate) const {
    const std::vector<Index>& shape = variable_.shape;
    const auto& dimensions = coordinate.GetDimensions();
    std::vector<std::size_t> axes;
    for (const auto& dimension : dimensions) {
      const auto length = static_cast<Index>(dimension->GetSize());
      const std::string& name = dimension->GetName();
      auto axis = static_cast<std::size_t>(std::ranges::find(variable_.dimension_names, name) -
                                           variable_.dimension_names.begin());
      if (name == fmt::format("dim{}", axes.size()) || name.starts_with("phony_dim_")) {
        axis = std::ranges::count(shape, length) == 1
                   ? std::ranges::find(shape, length) - shape.begin()
               : dimensions.size() == 2 ? shape.size() - 2 + axes.size()
                                        : shape.size();
      }
      if (axis >= shape.size() || shape[axis] != length) return std::nullopt;
      axes.push_back(axis);
    }
    return axes;
  }

  /// Adds `array`, whose dimensions are the described variable's `axes`, unless it is unsupported.
  void add_coordinate(const GDALMDArray& array, std::vector<std::size_t> axes) {
    cf::CoordinateVariable coordinate{array.GetName(), read_attributes(array), std::move(axes)};
    const GDALExtendedDataTypeClass type_class = array.GetDataType().GetClass();
    const std::size_t rank = coordinate.axes.size();
    // Zarr's default fill_value is 0, which is an ordinary coordinate.
    if (container_.kind == CfContainer::Kind::zarr &&
        find_attribute_number(coordinate.attributes, "_FillValue") == 0) {
      coordinate.attributes.erase("_FillValue");
    }
    if (type_class == GEDTC_STRING && rank <= 1) {
      coordinate.texts = read_texts(array);
    } else if (type_class != GEDTC_NUMERIC || rank > 3) {
      return;
    } else if (rank <= 1) {
      coordinate.read_stored_values = [values = read_numbers(array)] { return values; };
      coordinate.cell_size = array.GetTotalElementsCount() == 1 ? read_cell_size(coordinate) : 0;
    } else {
      // WRF repeats its longitudes and latitudes for each time.
      if (rank == 3) coordinate.axes.erase(coordinate.axes.begin());
      coordinate.read_stored_values = [container = container_, path = array.GetFullName(), rank] {
        return add_error_context(container.path, [&] {
          const GdalErrorScope errors;
          const Dataset dataset = container.open_dataset();
          const MdArray values = open_variable(*dataset, path);
          return rank == 3 ? read_constant_plane(*values) : read_numbers(*values);
        });
      };
    }
    if (type_class == GEDTC_NUMERIC) coordinate.type = get_array_format(array).type;
    variable_.coordinates.push_back(std::move(coordinate));
  }

  /// Returns the distance between the two bounds of a single `coordinate`, or 0 without bounds.
  [[nodiscard]] double read_cell_size(const cf::CoordinateVariable& coordinate) const {
    const std::string name = get_attribute_text(coordinate.attributes, "bounds");
    const MdArray bounds = name.empty() ? nullptr : find_variable(name);
    if (!bounds || bounds->GetTotalElementsCount() != 2) return 0;
    const std::vector<double> values = read_numbers(*bounds);
    return std::abs(values[1] - values[0]);
  }

  const CfContainer& container_;
  std::shared_ptr<GDALGroup> root_;
  std::string group_path_;  ///< Empty for the root group.
  cf::Variable variable_;
};

}  // namespace

CellFormat get_array_format(const GDALAbstractMDArray& array) {
  const GDALDataType stored = array.GetDataType().GetNumericDataType();
  const bool is_complex = GDALDataTypeIsComplex(stored) != 0;
  for (int index = 0; index <= static_cast<int>(CellType::f64); ++index) {
    const CellFormat format{static_cast<CellType>(index), is_complex};
    if (to_gdal_type(format) == stored) return format;
  }
  return {CellType::f32, is_complex};
}

Attributes read_attributes(const GDALMDArray& array) {
  const GdalErrorScope ignored;  // GDAL reports a failure for attributes of unsupported types.
  constexpr std::array<const char*, 2> options{"SHOW_ALL=YES", nullptr};
  Attributes attributes;
  for (const auto& stored : array.GetAttributes(options.data())) {
    const GDALExtendedDataTypeClass type_class = stored->GetDataType().GetClass();
    if (stored->GetTotalElementsCount() == 0 || type_class == GEDTC_COMPOUND) continue;
    Attribute& attribute = attributes[stored->GetName()];
    if (type_class == GEDTC_NUMERIC) {
      attribute.numbers.append_range(stored->ReadAsDoubleArray());
      attribute.type = get_array_format(*stored).type;
    } else if (const char* text = stored->ReadAsString()) {
      attribute.text = text;
    }
  }
  if (!array.GetUnit().empty()) attributes.try_emplace("units", array.GetUnit());
  if (array.GetDataType().GetClass() != GEDTC_NUMERIC) return attributes;
  if (array.GetScale() != 1) {
    attributes.try_emplace("scale_factor", Attribute{"", {array.GetScale()}});
  }
  if (array.GetOffset() != 0) {
    attributes.try_emplace("add_offset", Attribute{"", {array.GetOffset()}});
  }
  const CellType type = get_array_format(array).type;
  if (const auto nodata = read_array_nodata(array, type)) {
    // The property is the _FillValue or Zarr's fill_value, or failing those, the missing_value.
    const auto declared = find_attribute_number(attributes, "_FillValue");
    if (declared
            ? declared == static_cast<double>(*nodata)
            : find_attribute_number(attributes, "missing_value") != static_cast<double>(*nodata)) {
      attributes["_FillValue"] = {"", {*nodata}, type};
    }
  }
  return attributes;
}

std::vector<double> read_numbers(const GDALMDArray& array) {
  // The NetCDF driver converts types with one library call per value, so it is done here.
  const GDALDataType type = GDALGetNonComplexDataType(array.GetDataType().GetNumericDataType());
  const std::vector<double> stored =
      read_entire_array<double>(array, GDALExtendedDataType::Create(type));
  std::vector<double> values(stored.size());
  GDALCopyWords64(stored.data(), type, GDALGetDataTypeSizeBytes(type), values.data(), GDT_Float64,
                  sizeof(double), std::ssize(values));
  return values;
}

std::vector<std::string> read_texts(const GDALMDArray& array) {
  std::vector<std::string> texts;
  for (char* text : read_entire_array<char*>(array, GDALExtendedDataType::CreateString())) {
    texts.push_back(CPLString(consume_string(text)).Trim());
  }
  return texts;
}

cf::Variable read_variable_metadata(const CfContainer& container, GDALDataset& dataset,
                                    const GDALMDArray& array) {
  return VariableMetadataReader(container, dataset, array).release_variable();
}

}  // namespace tessar::geo
