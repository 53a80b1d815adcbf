// Translates the grid mappings of CF's appendix F to PROJ strings. GDAL does so only inside its
// NetCDF driver before version 3.8.
#include "io/cf/grid_mapping.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>
#include <utility>

#include "core/text.hpp"

namespace tessar::cf {
namespace {

/// A name in CF, and PROJ's name for the same projection or parameter.
using NamePair = std::pair<std::string_view, std::string_view>;

constexpr auto projection_names =
    std::to_array<NamePair>({{"albers_conical_equal_area", "aea"},
                             {"azimuthal_equidistant", "aeqd"},
                             {"geostationary", "geos"},
                             {"lambert_azimuthal_equal_area", "laea"},
                             {"lambert_conformal_conic", "lcc"},
                             {"lambert_cylindrical_equal_area", "cea"},
                             {"mercator", "merc"},
                             {"oblique_mercator", "omerc"},
                             {"orthographic", "ortho"},
                             {"polar_stereographic", "stere"},
                             {"sinusoidal", "sinu"},
                             {"stereographic", "stere"},
                             {"transverse_mercator", "tmerc"},
                             {"vertical_perspective", "nsper"}});

constexpr auto parameter_names =
    std::to_array<NamePair>({{"straight_vertical_longitude_from_pole", "lon_0"},
                             {"longitude_of_central_meridian", "lon_0"},
                             {"longitude_of_projection_origin", "lon_0"},
                             {"latitude_of_projection_origin", "lat_0"},
                             {"scale_factor_at_central_meridian", "k_0"},
                             {"scale_factor_at_projection_origin", "k_0"},
                             {"perspective_point_height", "h"},
                             {"azimuth_of_central_line", "alpha"}});

constexpr std::string_view wgs84_parameters = " +datum=WGS84";

/// Returns the number `name` of `mapping`, with a Float32 converted to the decimal it stands for.
std::optional<double> find_parameter(const Attributes& mapping, std::string_view name) {
  const std::string key(name);
  return find_attribute_number(mapping, key).transform([&](double value) {
    return to_decimal_value(value, mapping.at(key).type);
  });
}

/// Returns PROJ's parameters for the ellipsoid and the prime meridian. The default is WGS 84.
std::string format_ellipsoid(const Attributes& mapping) {
  constexpr double wgs84_radius = 6378137;
  constexpr double wgs84_minor_radius = 6356752.314;
  const auto radius = find_parameter(mapping, "semi_major_axis").or_else([&] {
    return find_parameter(mapping, "earth_radius");
  });
  const double meridian = find_parameter(mapping, "longitude_of_prime_meridian").value_or(0);
  const std::string meridian_text = meridian != 0 ? fmt::format(" +pm={}", meridian) : "";
  if (!radius) return std::string(wgs84_parameters) + meridian_text;
  // Files converted from GRIB give the radius in kilometres.
  const double unit = *radius < 1e4 ? 1000 : 1;
  const double major = *radius * unit;
  const double inverse_flattening = find_parameter(mapping, "inverse_flattening").value_or(0);
  const double minor = inverse_flattening > 0
                           ? major * (1 - 1 / inverse_flattening)
                           : find_parameter(mapping, "semi_minor_axis").value_or(*radius) * unit;
  const bool is_wgs84 = major == wgs84_radius && std::abs(minor - wgs84_minor_radius) < 0.5;
  return (is_wgs84 ? std::string(wgs84_parameters) : fmt::format(" +a={} +b={}", major, minor)) +
         meridian_text;
}

/// Returns PROJ's parameters for `projection`, without the ellipsoid.
std::string format_projection(std::string_view projection, const Attributes& mapping,
                              double metres_per_unit) {
  std::string text = fmt::format("+proj={} +units=m", projection);
  for (const auto& [name, key] : parameter_names) {
    const auto value = find_parameter(mapping, name);
    const std::string prefix =
        fmt::format(" +{}=", projection == "omerc" && key == "lon_0" ? "lonc" : key);
    if (value && !text.contains(prefix)) text += fmt::format("{}{}", prefix, *value);
  }
  text += fmt::format(" +x_0={} +y_0={}",
                      find_parameter(mapping, "false_easting").value_or(0) * metres_per_unit,
                      find_parameter(mapping, "false_northing").value_or(0) * metres_per_unit);
  const std::vector<ScalarValue> parallels = get_attribute_numbers(mapping, "standard_parallel");
  if (!parallels.empty()) {
    const auto first = static_cast<double>(parallels.front());
    text += projection == "aea" || projection == "lcc"
                ? fmt::format(" +lat_1={} +lat_2={}", first, static_cast<double>(parallels.back()))
                : fmt::format(" +lat_ts={}", first);
    // pyproj omits the pole of a polar stereographic projection that has a standard parallel.
    if (projection == "stere" && !text.contains("+lat_0")) {
      text += first < 0 ? " +lat_0=-90" : " +lat_0=90";
    }
  }
  if (is_listed_name(get_attribute_text(mapping, "sweep_angle_axis"), " x ") ||
      is_listed_name(get_attribute_text(mapping, "fixed_angle_axis"), " y ")) {
    text += " +sweep=x";
  }
  return text;
}

/// Returns the definition that the parameters of `mapping` give, or "" for an unknown mapping.
std::string build_crs_definition(const Attributes& mapping, double metres_per_unit) {
  const std::string name = to_lower_case(get_attribute_text(mapping, "grid_mapping_name"));
  const std::string ellipsoid = format_ellipsoid(mapping);
  if (name == "latitude_longitude") {
    return ellipsoid == wgs84_parameters ? "EPSG:4326" : "+proj=longlat" + ellipsoid;
  }
  if (name == "rotated_latitude_longitude") {
    return fmt::format("+proj=ob_tran +o_proj=longlat +lon_0={} +o_lat_p={} +o_lon_p={}{}",
                       180 + find_parameter(mapping, "grid_north_pole_longitude").value_or(180),
                       find_parameter(mapping, "grid_north_pole_latitude").value_or(90),
                       find_parameter(mapping, "north_pole_grid_longitude").value_or(0), ellipsoid);
  }
  const auto* entry = std::ranges::find(projection_names, name, &NamePair::first);
  if (entry == projection_names.end()) return "";
  return format_projection(entry->second, mapping, metres_per_unit) + ellipsoid;
}

}  // namespace

std::vector<std::string> list_crs_definitions(const Variable& variable, double metres_per_unit) {
  std::vector<std::string> definitions;
  for (const Attributes* attributes : {&variable.grid_mapping, &variable.attributes}) {
    for (const char* name : {"crs_wkt", "spatial_ref", "crs", "esri_pe_string", "epsg_code",
                             "proj4", "proj4text", "proj4_string", "proj4_params"}) {
      const auto code = find_attribute_number(*attributes, name);
      definitions.push_back(code ? fmt::format("EPSG:{}", *code)
                                 : get_attribute_text(*attributes, name));
    }
  }
  definitions.push_back(build_crs_definition(variable.grid_mapping, metres_per_unit));
  std::erase(definitions, "");
  return definitions;
}

}  // namespace tessar::cf
