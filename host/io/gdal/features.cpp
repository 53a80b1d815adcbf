// Converts OGR features to polygons and points.
#include "io/gdal/features.hpp"

#include <ogr_p.h>

#include <cmath>
#include <utility>

#include "core/error.hpp"
#include "io/gdal/feature_projector.hpp"
#include "io/gdal/geometry_conversion.hpp"
#include "io/gdal/reprojection.hpp"
#include "io/gdal/vector_layer_reader.hpp"

namespace tessar::geo {
namespace {

/// Returns the polygons of the features of `source` in degrees, cut at the antimeridian.
std::vector<Polygon> project_to_degrees(const VectorLayerReader& source, Progress& progress) {
  // The cell size sets the accuracy of the edges, which is about a metre.
  const Transform transform{{-180, 0.125, 0, 90, 0, -0.125}};
  const Grid world{{1440, 2880}, transform, get_wgs84_grid().crs};
  FeatureProjector projector(source.get_crs().get(), world, world.get_full_extent(),
                             regrid::GeometryProjector::RepeatedColumns::empty);
  std::vector<Polygon> polygons;
  for (const auto& feature : source.read_features()) {
    progress.report_progress(0);
    for (Polygon& polygon : projector.project_feature(*feature).polygons) {
      polygon = regrid::clip_polygon(polygon, regrid::Bounds::from_window(world.get_full_extent()));
      for (Ring& ring : polygon) {
        for (Point& vertex : ring) vertex = transform(vertex);
        ring = regrid::subdivide_edges(ring, true,
                                       [](Point a, Point b) { return std::abs(a.x - b.x) / 90; });
      }
      if (!polygon.empty()) polygons.push_back(std::move(polygon));
    }
  }
  return polygons;
}

/// Returns the mapping from `crs` to WGS 84 degrees, which is empty if `crs` is null or the same.
regrid::PointMapper make_degree_mapper(const Crs* crs) {
  const std::shared_ptr<const Crs> wgs84 = get_wgs84_grid().crs;
  if (crs == nullptr || crs->is_equivalent_to(*wgs84)) return {};
  return make_point_mapper(*crs, *wgs84);
}

io::Column::Type get_column_type(const OGRFieldDefn& field) {
  using enum io::Column::Type;
  const OGRFieldType type = field.GetType();
  return type == OFTInteger || type == OFTInteger64 ? integer
         : type == OFTReal                          ? real
         : type == OFTDate                          ? date
         : type == OFTDateTime                      ? datetime
                                                    : text;
}

/// Appends the value of `field` to `text`, with dates in ISO 8601. A null field appends nothing.
void append_field_text(std::string& text, const OGRFeature& feature, int field) {
  const OGRFieldDefn& definition = *feature.GetFieldDefnRef(field);
  const OGRFieldType type = definition.GetType();
  if (!feature.IsFieldSetAndNotNull(field)) return;
  if (type == OFTReal) {
    const double value = feature.GetFieldAsDouble(field);
    text += definition.GetSubType() == OFSTFloat32 ? fmt::format("{}", static_cast<float>(value))
                                                   : fmt::format("{}", value);
  } else if (type == OFTDate || type == OFTDateTime) {
    const std::string iso = consume_string(OGRGetXMLDateTime(feature.GetRawFieldRef(field)));
    text.append(iso, 0, type == OFTDate ? 10 : std::string::npos);
  } else {
    text += feature.GetFieldAsString(field);
  }
}

}  // namespace

std::vector<Polygon> read_polygons(const std::string& argument, bool densify, Progress& progress) {
  const GdalErrorScope errors;
  const VectorLayerReader source(
      argument.starts_with('{') ? InputName{argument} : match_files(argument).names[0], "");
  std::vector<Polygon> polygons;
  if (densify || make_degree_mapper(source.get_crs().get())) {
    polygons = project_to_degrees(source, progress);
  } else {
    for (const auto& feature : source.read_features()) {
      polygons.append_range(import_geometry(feature->GetGeometryRef()).polygons);
    }
  }
  errors.check_status(true, "the file is damaged");
  if (polygons.empty()) throw UsageError("the input has no polygon");
  return polygons;
}

bool has_geometry(const std::string& path) {
  const GdalErrorScope ignored;
  const Dataset file(GDALDataset::Open(path.c_str(), GDAL_OF_VECTOR));
  return file && file->GetLayerCount() > 0 && file->GetLayer(0)->GetGeomType() != wkbNone;
}

PointFileReader::PointFileReader(const InputName& name, const std::string& crs)
    : layer_(std::make_unique<VectorLayerReader>(name, crs)) {
  if (!layer_->get_field_name().empty()) {
    throw UsageError("the file has no layer '{}'", layer_->get_field_name());
  }
}

PointFileReader::~PointFileReader() = default;

std::vector<io::Column> PointFileReader::get_columns() const {
  OGRFeatureDefn& fields = *layer_->get_layer().GetLayerDefn();
  std::vector<io::Column> result;
  for (int i = 0; i < fields.GetFieldCount(); ++i) {
    const OGRFieldDefn& field = *fields.GetFieldDefn(i);
    result.push_back({field.GetNameRef(), get_column_type(field)});
  }
  return result;
}

Index PointFileReader::read_points(const std::function<void(Point, std::string_view)>& callback) {
  const GdalErrorScope errors;
  Index skipped_count = 0;
  std::string fields;
  const regrid::PointMapper to_degrees = make_degree_mapper(layer_->get_crs().get());
  for (const auto& feature : layer_->read_features()) {
    regrid::Geometry geometry = import_geometry(feature->GetGeometryRef());
    if (!geometry.polygons.empty() || !geometry.lines.empty()) {
      throw UsageError("the layer contains a {}, but a catalogue accepts only points and rasters",
                       feature->GetGeometryRef()->getGeometryName());
    }
    if (to_degrees) to_degrees(geometry.points);
    std::erase_if(geometry.points, [](Point point) { return std::isnan(point.x); });
    skipped_count += geometry.points.empty() ? 1 : 0;
    fields.clear();
    for (int field = 0; field < feature->GetFieldCount(); ++field) {
      append_field_text(fields, *feature, field);
      fields += '\0';
    }
    for (const Point point : geometry.points) callback(point, fields);
  }
  errors.check_status(true, "the file is damaged");
  return skipped_count;
}

}  // namespace tessar::geo
