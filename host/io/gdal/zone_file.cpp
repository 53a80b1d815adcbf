// Converts OGR features to zones.
#include "io/gdal/zone_file.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "io/gdal/feature_projector.hpp"
#include "io/gdal/geometry_conversion.hpp"
#include "io/gdal/vector_layer_reader.hpp"

namespace tessar::geo {
namespace {

/// Returns the value of `field`, or the feature ID if `field` is negative.
io::Table::Cell read_zone_id(OGRFeature& feature, int field) {
  if (field < 0) return std::int64_t{feature.GetFID()};
  if (!feature.IsFieldSetAndNotNull(field)) return {};
  const OGRFieldType type = feature.GetFieldDefnRef(field)->GetType();
  if (type == OFTInteger || type == OFTInteger64) {
    return std::int64_t{feature.GetFieldAsInteger64(field)};
  }
  if (type == OFTReal) return feature.GetFieldAsDouble(field);
  return feature.GetFieldAsString(field);
}

}  // namespace

ZoneFile read_zones(const InputName& name, const std::string& id, const Grid& grid,
                    bool keep_geometry, const std::function<void(Index)>& check_count,
                    Progress& progress) {
  return add_error_context(name.file, [&] {
    const GdalErrorScope errors;
    const VectorLayerReader source(name, "");
    check_count(std::max<Index>(0, source.get_layer().GetFeatureCount(FALSE)));
    FeatureProjector projector(source.get_crs().get(), grid, grid.get_full_extent(),
                               regrid::GeometryProjector::RepeatedColumns::empty);
    ZoneFile file{id.empty() ? source.get_field_name() : id, source.get_crs()};
    if (file.id_field.empty()) file.id_field = "fid";
    const int field = source.get_field_index(file.id_field);
    for (const auto& feature : source.read_features()) {
      progress.report_progress(0);
      ZoneFile::Zone& zone = file.zones.emplace_back(ZoneFile::Zone{read_zone_id(*feature, field)});
      zone.cells = projector.project_feature(*feature);
      if (!zone.cells.lines.empty()) {
        throw UsageError("zones must be polygons or points, but the layer has lines; buffer them");
      }
      const OGRGeometry* stored = feature->GetGeometryRef();
      if (keep_geometry && stored != nullptr) zone.geometry = export_wkb(*stored);
    }
    errors.check_status(true, "the file is damaged");
    return file;
  });
}

}  // namespace tessar::geo
