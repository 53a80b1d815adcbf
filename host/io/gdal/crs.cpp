// Implements `Crs` with GDAL, and reads and writes the georeferencing of datasets.
#include "io/gdal/dataset_properties.hpp"

#include <array>
#include <map>
#include <mutex>
#include <vector>

#include "core/error.hpp"
#include "io/gdal/geotiff_keys.hpp"

namespace tessar::geo {
namespace {

std::string to_proj_string(const OGRSpatialReference& reference) {
  char* text = nullptr;
  reference.exportToProj4(&text);
  return consume_string(text);
}

/// A thread-safe `Crs` that wraps an OGRSpatialReference.
class GdalCrs final : public Crs {
 public:
  explicit GdalCrs(OGRSpatialReference reference) : reference_(std::move(reference)) {
    reference_.SetAxisMappingStrategy(OAMS_TRADITIONAL_GIS_ORDER);
  }

  [[nodiscard]] OGRSpatialReference copy_reference() const {
    const std::scoped_lock lock(mutex_);
    return reference_;
  }

  [[nodiscard]] std::string get_name() const override {
    const OGRSpatialReference reference = copy_reference();
    const char* code = reference.GetAuthorityCode(nullptr);
    const std::string_view title = reference.GetName() != nullptr ? reference.GetName() : "unnamed";
    if (code != nullptr) {
      return fmt::format("{} ({}:{})", title, reference.GetAuthorityName(nullptr), code);
    }
    return fmt::format("{} ({})", title, to_proj_string(reference));
  }

  [[nodiscard]] std::string get_wkt() const override {
    const GdalErrorScope errors;
    constexpr std::array<const char*, 2> form{"FORMAT=WKT2_2019", nullptr};
    char* text = nullptr;
    copy_reference().exportToWkt(&text, form.data());
    return consume_string(text);
  }

  // Formats describe the same CRS in many ways, so PROJ strings are compared as a fallback.
  [[nodiscard]] bool is_equivalent_to(const Crs& other) const override {
    if (this == &other) return true;
    const GdalErrorScope errors;
    OGRSpatialReference a = copy_reference();
    OGRSpatialReference b = to_spatial_reference(other);
    constexpr std::array<const char*, 3> criteria{"IGNORE_DATA_AXIS_TO_SRS_AXIS_MAPPING=YES",
                                                  "CRITERION=EQUIVALENT_EXCEPT_AXIS_ORDER_GEOGCRS",
                                                  nullptr};
    if (a.IsSame(&b, criteria.data()) != 0) return true;
    a.StripVertical();
    b.StripVertical();
    // A PROJ string may name only the ellipsoid, which widely different datums share.
    const std::array datums{a.GetAuthorityCode("DATUM"), b.GetAuthorityCode("DATUM")};
    if (datums[0] != nullptr && datums[1] != nullptr && !EQUAL(datums[0], datums[1])) return false;
    const std::string text = to_proj_string(a);
    return !text.empty() && text == to_proj_string(b);
  }

  [[nodiscard]] std::string get_unit_name() const override {
    const OGRSpatialReference reference = copy_reference();
    if (reference.IsGeographic() != 0) return "degrees";
    const char* name = "";
    return reference.GetLinearUnits(&name) == 1 ? "m" : name;
  }

  [[nodiscard]] Metrics get_metrics() const override {
    const std::scoped_lock lock(mutex_);
    if (metrics_) return *metrics_;
    const GdalErrorScope errors;
    const bool geographic = reference_.IsGeographic() != 0;
    return metrics_.emplace(
        Metrics{geographic, geographic ? reference_.GetAngularUnits() : reference_.GetLinearUnits(),
                reference_.GetSemiMajor(), reference_.GetEccentricity()});
  }

 private:
  mutable std::mutex mutex_;
  OGRSpatialReference reference_;
  mutable std::optional<Metrics> metrics_;
};

/// Returns the CRS of the geotransform of `dataset`. Open GeoTIFFs with equal keys share one.
std::shared_ptr<const Crs> read_shared_crs(GDALDataset& dataset) {
  const std::optional<GeoTiffKeys> keys =
      dataset.GetGCPCount() == 0 ? find_geotiff_keys(dataset) : std::nullopt;
  if (!keys) return make_crs(dataset.GetSpatialRef());
  static std::mutex mutex;
  static std::map<std::string, std::weak_ptr<const Crs>> shared;
  const std::scoped_lock lock(mutex);
  if (auto crs = shared[keys->bytes].lock()) return crs;
  std::erase_if(shared, [](const auto& entry) { return entry.second.expired(); });
  auto crs = make_crs(dataset.GetSpatialRef());
  shared[keys->bytes] = crs;
  return crs;
}

}  // namespace

std::shared_ptr<const Crs> make_crs(const OGRSpatialReference* reference) {
  if (reference == nullptr || reference->IsEmpty()) return nullptr;
  return std::make_shared<GdalCrs>(*reference);
}

std::shared_ptr<const Crs> parse_crs(const std::string& text) {
  const GdalErrorScope errors;
  OGRSpatialReference reference;
  const auto* limits = OGRSpatialReference::SET_FROM_USER_INPUT_LIMITATIONS_get();
  if (reference.SetFromUserInput(text.c_str(), limits) != OGRERR_NONE) {
    throw UsageError("'{}' is not a CRS; give one such as EPSG:4326", text);
  }
  return make_crs(&reference);
}

OGRSpatialReference to_spatial_reference(const Crs& crs) {
  return dynamic_cast<const GdalCrs&>(crs).copy_reference();
}

Transformation create_transformation(const OGRSpatialReference& from, const OGRSpatialReference& to,
                                     std::string_view failure) {
  const GdalErrorScope errors;
  Transformation transformation(OGRCreateCoordinateTransformation(&from, &to));
  errors.check_status(transformation != nullptr, failure, ErrorKind::general);
  return transformation;
}

Grid read_grid(GDALDataset& dataset) {
  Grid grid{{dataset.GetRasterYSize(), dataset.GetRasterXSize()}};
  grid.crs = read_shared_crs(dataset);
  if (Transform transform;
      GDALGetGeoTransform(&dataset, transform.coefficients.data()) == CE_None) {
    // GDAL returns the identity transform for a dataset without georeferencing.
    const bool is_identity = transform.coefficients == Transform{}.coefficients;
    const double determinant = transform.compute_determinant();
    if (grid.crs ? determinant != 0 : !is_identity && std::isnormal(determinant)) {
      grid.transform = transform;
    }
  }
  for (const GDAL_GCP& point :
       std::span(dataset.GetGCPs(), grid.transform ? 0 : dataset.GetGCPCount())) {
    grid.control_points.push_back({point.pszId,
                                   point.pszInfo,
                                   {point.dfGCPPixel, point.dfGCPLine},
                                   {point.dfGCPX, point.dfGCPY},
                                   point.dfGCPZ});
  }
  if (!grid.control_points.empty()) grid.crs = make_crs(dataset.GetGCPSpatialRef());
  for (const std::string_view text : view_list(dataset.GetMetadata("RPC"))) {
    grid.rpc.emplace(text.substr(0, text.find('=')), text.substr(text.find('=') + 1));
  }
  grid.point_samples = EQUAL(get_item(dataset, GDALMD_AREA_OR_POINT), GDALMD_AOP_POINT);
  return grid;
}

void apply_grid(const Grid& grid, GDALDataset& dataset) {
  const OGRSpatialReference reference =
      grid.crs ? to_spatial_reference(*grid.crs) : OGRSpatialReference();
  if (grid.point_samples) dataset.SetMetadataItem(GDALMD_AREA_OR_POINT, GDALMD_AOP_POINT);
  if (std::optional transform = grid.transform) {
    GDALSetGeoTransform(&dataset, transform->coefficients.data());
  }
  if (grid.control_points.empty() && !grid.geolocation && grid.crs) {
    dataset.SetSpatialRef(&reference);
  }
  std::vector<ControlPoint> control_points = grid.control_points;
  std::vector<GDAL_GCP> points;
  points.reserve(control_points.size());
  for (auto& [id, info, cell, ground, height] : control_points) {
    points.push_back({id.data(), info.data(), cell.x, cell.y, ground.x, ground.y, height});
  }
  if (!points.empty()) {
    dataset.SetGCPs(static_cast<int>(points.size()), points.data(),
                    grid.crs ? &reference : nullptr);
  }
  if (!grid.rpc.empty()) dataset.SetMetadata(to_option_list(grid.rpc).List(), "RPC");
}

}  // namespace tessar::geo
