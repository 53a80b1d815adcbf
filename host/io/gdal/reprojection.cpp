// Wraps GDAL's coordinate transformations as point mappers.
#include "io/gdal/reprojection.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <string_view>
#include <vector>

#include "io/gdal/dataset_properties.hpp"

namespace tessar::geo {

regrid::Periodicity find_periodicity(const Crs* crs) {
  const auto geographic = regrid::Periodicity::from_crs(crs);
  if (crs == nullptr || geographic.is_geographic) return geographic;
  const GdalErrorScope errors;
  const OGRSpatialReference projected = to_spatial_reference(*crs);
  constexpr auto cylindrical_methods = std::to_array<std::string_view>(
      {SRS_PT_MERCATOR_1SP, SRS_PT_MERCATOR_2SP, SRS_PT_EQUIRECTANGULAR,
       SRS_PT_CYLINDRICAL_EQUAL_AREA, SRS_PT_MILLER_CYLINDRICAL});
  const char* method = projected.GetAttrValue("PROJECTION");
  if (method == nullptr || !std::ranges::contains(cylindrical_methods, method)) return {};

  OGRSpatialReference base;
  base.CopyGeogCSFrom(&projected);
  const auto base_crs = make_crs(&base);
  // Of three meridians that are a quarter turn apart, at most one pair straddles the seam.
  const double quarter = regrid::Periodicity::from_crs(base_crs.get()).period / 4;
  std::array<Point, 3> points{{{-quarter, 0}, {0, 0}, {quarter, 0}}};
  make_point_mapper(*base_crs, *crs)(points);
  const double period =
      4 * std::min(std::abs(points[1].x - points[0].x), std::abs(points[2].x - points[1].x));
  return {std::isfinite(period) ? period : 0};
}

regrid::PointMapper make_point_mapper(const Crs& from, const Crs& to) {
  const std::shared_ptr<OGRCoordinateTransformation> transformation =
      create_transformation(to_spatial_reference(from), to_spatial_reference(to),
                            "cannot transform coordinates between the two CRSs");
  transformation->SetEmitErrors(false);
  const auto longitude = regrid::Periodicity::from_crs(&from);
  return [transformation, longitude](std::span<Point> points) {
    std::vector<double> x;
    std::vector<double> y;
    for (const Point point : points) {
      // PROJ rejects longitudes beyond 10 radians.
      x.push_back(std::abs(point.x) > longitude.period ? longitude.wrap_near(point.x, 0) : point.x);
      y.push_back(point.y);
    }
    std::vector<int> succeeded(points.size());
    const CPLErrorHandlerPusher silence(CPLQuietErrorHandler);
    transformation->Transform(static_cast<int>(points.size()), x.data(), y.data(), nullptr,
                              succeeded.data());
    for (std::size_t i = 0; i < points.size(); ++i) {
      const bool is_valid = succeeded[i] != 0 && std::isfinite(x[i] + y[i]);
      points[i] = is_valid ? Point{x[i], y[i]} : Point{NAN, NAN};
    }
  };
}

}  // namespace tessar::geo
