// Selects the source class for each resampling method, and the accuracy of its positions.
#include "io/gdal/resample.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <ranges>
#include <string_view>
#include <utility>

#include "core/error.hpp"
#include "core/geolocation.hpp"
#include "io/gdal/aggregated_source.hpp"
#include "io/gdal/inputs.hpp"
#include "io/gdal/reprojection.hpp"
#include "io/gdal/warp_plan.hpp"

namespace tessar::geo {
namespace {

constexpr auto resampling_methods =
    std::to_array<std::pair<std::string_view, GDALResampleAlg>>({{"average", GRA_Average},
                                                                 {"bilinear", GRA_Bilinear},
                                                                 {"cubic", GRA_Cubic},
                                                                 {"cubicspline", GRA_CubicSpline},
                                                                 {"lanczos", GRA_Lanczos},
                                                                 {"max", GRA_Max},
                                                                 {"med", GRA_Med},
                                                                 {"median", GRA_Med},
                                                                 {"min", GRA_Min},
                                                                 {"mode", GRA_Mode},
                                                                 {"near", GRA_NearestNeighbour},
                                                                 {"nearest", GRA_NearestNeighbour},
                                                                 {"q1", GRA_Q1},
                                                                 {"q3", GRA_Q3},
                                                                 {"rms", GRA_RMS},
                                                                 {"sum", GRA_Sum}});

GDALResampleAlg parse_resampling(std::string_view method) {
  for (const auto& [name, algorithm] : resampling_methods) {
    if (name == method) return algorithm;
  }
  throw UsageError("expected one of {}", fmt::join(std::views::keys(resampling_methods), ", "));
}

/// Throws a UsageError unless both grids are georeferenced.
void require_georeferencing(const Grid& source, const Grid& target) {
  if (source.is_georeferenced() && target.is_georeferenced()) return;
  throw UsageError("cannot warp {} a raster that has no georeferencing",
                   source.is_georeferenced() ? "onto" : "from");
}

/// Returns the mapper that approximates `transformer`, which relates `source` and `target`.
regrid::CellMapper make_cell_mapper(const std::shared_ptr<GridTransformer>& transformer,
                                    const Grid& source, const Grid& target) {
  // Coordinate arrays may bend anywhere, so samples cannot bound the error. A spline through
  // control points is not smooth at them, and is itself accurate only to a fraction of a cell.
  const double tolerance = source.geolocation || target.geolocation ? 0
                           : source.transform && target.transform   ? 1e-4
                                                                    : 1e-2;
  return {[transformer](auto x, auto y) { transformer->to_source_cells(x, y); }, target.shape,
          source.shape, tolerance};
}

}  // namespace

void check_resampling(const std::string& method) { parse_resampling(method); }

std::string adapt_resampling(const Source& source, const std::string& method) {
  const GDALResampleAlg algorithm = parse_resampling(method);
  const auto has_classes = [](const Band& band) { return band.classes != nullptr; };
  if (std::ranges::none_of(source.bands, has_classes)) return method;
  if (algorithm <= GRA_Lanczos) return "nearest";
  return algorithm >= GRA_Mode && algorithm <= GRA_Q3 ? method : "mode";
}

std::shared_ptr<Source> resample_nearest(std::shared_ptr<Source> source, const Grid& grid) {
  const Grid& from = source->grid;
  require_georeferencing(from, grid);
  const bool is_separable = from.transform && grid.transform && !from.transform->is_rotated() &&
                            !grid.transform->is_rotated() &&
                            (!from.crs || !grid.crs || from.crs->is_equivalent_to(*grid.crs));
  if (is_separable) {
    const regrid::Periodicity periodicity = find_periodicity((grid.crs ? grid : from).crs.get());
    return regrid::make_nearest_source(std::move(source), grid, periodicity);
  }
  regrid::CellMapper mapper =
      make_cell_mapper(std::make_shared<GridTransformer>(from, grid), from, grid);
  return regrid::make_nearest_source(std::move(source), grid, std::move(mapper));
}

std::shared_ptr<Source> resample_source(std::shared_ptr<Source> source, const Grid& grid,
                                        const std::string& method,
                                        const regrid::Interpolator& interpolator) {
  const GDALResampleAlg algorithm = parse_resampling(method);
  if (algorithm == GRA_NearestNeighbour) return resample_nearest(std::move(source), grid);
  const Grid& from = source->grid;
  require_georeferencing(from, grid);
  const auto transformer = std::make_shared<GridTransformer>(from, grid);
  regrid::CellMapper mapper = make_cell_mapper(transformer, from, grid);
  if (algorithm <= GRA_Lanczos) {
    using enum resampling::Method;
    constexpr std::array methods{bilinear, cubic, cubic_spline, lanczos};  // In GDAL's order.
    regrid::Interpolation interpolation{methods.at(algorithm - GRA_Bilinear),
                                        transformer->estimate_scale(),
                                        count_wrap_padding(*transformer, from), interpolator};
    return regrid::make_interpolated_source(std::move(source), grid, std::move(mapper),
                                            std::move(interpolation));
  }
  if (from.geolocation && from.geolocation->get_layout() == Geolocation::Layout::arrays) {
    throw UsageError(
        "'{}' cannot resample a grid with two-dimensional coordinates; use nearest, bilinear, "
        "cubic, cubicspline or lanczos",
        method);
  }
  return make_aggregated_source(source, grid, algorithm, transformer, std::move(mapper));
}

regrid::CoordinateMapper make_coordinate_mapper(const Grid& source_grid, const Grid& grid) {
  const auto transformer = std::make_shared<GridTransformer>(source_grid, grid);
  return [transformer](auto x, auto y) { transformer->to_source_cells(x, y); };
}

}  // namespace tessar::geo
