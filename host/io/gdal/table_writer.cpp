// Converts table rows to OGR features.
#include "io/gdal/table_writer.hpp"

#include <cmath>

#include "core/error.hpp"
#include "io/gdal/geometry_conversion.hpp"
#include "io/gdal/vector_layer_writer.hpp"

namespace tessar::geo {
namespace {

OgrGeometry parse_wkb(std::string_view wkb) {
  OGRGeometry* geometry = nullptr;
  if (!wkb.empty()) OGRGeometryFactory::createFromWkb(wkb.data(), nullptr, &geometry, wkb.size());
  return OgrGeometry(geometry);
}

/// Returns the type that fits all `geometries`. A mix of single and multi-part types is multi-part.
OGRwkbGeometryType find_common_geometry_type(std::span<const std::string_view> geometries) {
  OGRwkbGeometryType common = wkbNone;
  for (const std::string_view wkb : geometries) {
    const OgrGeometry geometry = parse_wkb(wkb);
    const OGRwkbGeometryType type = geometry ? geometry->getGeometryType() : common;
    common = common == wkbNone || common == type || OGR_GT_GetCollection(common) == type ? type
             : OGR_GT_GetCollection(type) == common ? common
                                                    : wkbUnknown;
  }
  return common;
}

/// Stores `cell` in a feature's field. With `spreadsheet`, formulas in text are escaped.
void set_field(OGRFeature& feature, int field, const io::Table::Cell& cell, bool spreadsheet) {
  if (const auto* integer = std::get_if<std::int64_t>(&cell)) {
    feature.SetField(field, GIntBig{*integer});
  }
  if (const auto* real = std::get_if<double>(&cell); real != nullptr && !std::isnan(*real)) {
    feature.SetField(field, *real);
  }
  if (const auto* text = std::get_if<std::string>(&cell)) {
    feature.SetField(field, (spreadsheet ? io::escape_formula(*text) : *text).c_str());
  }
  if (feature.IsFieldSet(field) == 0) feature.SetFieldNull(field);
}

}  // namespace

OutputFormat choose_table_format(const std::string& path, const std::string& driver,
                                 const std::vector<std::string>& options, Progress& progress) {
  if (is_csv(path, driver)) {
    return options.empty() ? OutputFormat{}
                           : throw UsageError("CSV takes no {}", option_reference("co"));
  }
  OutputFormat format = choose_format(path, driver, options, false, progress);
  if (!format.is_vector) {
    throw UsageError("{}: {} holds no table; use .csv or .gpkg", path, format.driver);
  }
  return format;
}

TableWriter::TableWriter(const std::filesystem::path& path, OutputFormat format,
                         std::span<const io::Column> columns,
                         std::span<const std::string_view> sample_geometries,
                         const std::shared_ptr<const Crs>& crs)
    : driver_(format.driver), geometry_type_(wkbNone) {
  if (driver_ != "ODS" && driver_ != "XLSX") {
    geometry_type_ = find_common_geometry_type(sample_geometries);
  }
  // GeoPackage reserves the names "fid" and "geom", so its own columns are renamed on a conflict.
  const auto has_column = [&](const char* name) {
    return driver_ == "GPKG" && std::ranges::any_of(columns, [&](const auto& column) {
             return to_lower_case(column.name) == name;
           });
  };
  if (has_column("fid")) format.options.try_emplace("FID", "row_id");
  if (has_column("geom")) format.options.try_emplace("GEOMETRY_NAME", "row_geometry");
  if (driver_ == "ESRI Shapefile") format.options.try_emplace("ENCODING", "UTF-8");
  // The spatial index would reorder the rows.
  if (driver_ == "FlatGeobuf") format.options.try_emplace("SPATIAL_INDEX", "NO");
  writer_ =
      std::make_unique<VectorLayerWriter>(path, format, geometry_type_ != wkbNone ? crs : nullptr,
                                          static_cast<OGRwkbGeometryType>(geometry_type_));
  for (const auto& [name, type] : columns) {
    constexpr std::array types{OFTInteger64, OFTReal, OFTString, OFTDate, OFTDateTime};
    const bool stores_as_text = driver_ == "ESRI Shapefile" && type == io::Column::Type::datetime;
    fields_.push_back(
        writer_->add_field(name, stores_as_text ? OFTString : types.at(std::to_underlying(type))));
  }
}

TableWriter::~TableWriter() = default;

void TableWriter::add_row(std::span<const io::Table::Cell> row, std::string_view wkb) {
  const GdalErrorScope errors;
  OGRFeature feature(writer_->get_layer().GetLayerDefn());
  for (std::size_t column = 0; column < fields_.size(); ++column) {
    set_field(feature, fields_[column], row[column], driver_ == "ODS");
  }
  OgrGeometry shape = parse_wkb(geometry_type_ != wkbNone ? wkb : "");
  null_geometry_count_ += shape ? 0 : 1;
  if (shape) {
    feature.SetGeometryDirectly(OGRGeometryFactory::forceTo(
        shape.release(), static_cast<OGRwkbGeometryType>(geometry_type_)));
  }
  errors.check_status(writer_->get_layer().CreateFeature(&feature) == OGRERR_NONE, "cannot write");
  // The driver truncates long texts and large numbers with only a warning.
  if (driver_ == "ESRI Shapefile" && !errors.get_first_warning().empty()) {
    throw IoError("a Shapefile cannot store a value; use .gpkg: {}", errors.get_first_warning());
  }
}

void TableWriter::finish_file() { writer_->finish_file(null_geometry_count_); }

std::string make_point_wkb(Point point) { return export_wkb(OGRPoint(point.x, point.y)); }

void write_table(const std::filesystem::path& path, const OutputFormat& format,
                 const io::Table& table, const std::vector<std::string_view>& geometries,
                 const std::shared_ptr<const Crs>& crs) {
  if (format.driver.empty()) return io::write_bytes(path, {table.to_csv()});
  std::vector<io::Column> columns;
  for (const std::string& name : table.columns) {
    using enum io::Column::Type;
    std::size_t widest = 0;
    for (const auto& row : table.rows) widest = std::max(widest, row[columns.size()].index());
    columns.push_back({name, std::array{real, integer, real, text}.at(widest)});
  }
  TableWriter writer(path, format, columns, geometries, crs);
  for (std::size_t row = 0; row < table.rows.size(); ++row) {
    writer.add_row(table.rows[row], row < geometries.size() ? geometries[row] : "");
  }
  writer.finish_file();
}

}  // namespace tessar::geo
