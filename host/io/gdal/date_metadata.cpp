// Finds dates and coordinates in the items that GDAL gives to the layers of NetCDF, Zarr and GRIB
// files, which other formats keep, and dates in common metadata items and in band names.
#include "io/gdal/date_metadata.hpp"

#include <cpl_port.h>
#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>
#include <span>

#include "io/cf/layers.hpp"

namespace tessar::geo {
namespace {

/// Parses an ISO date that includes a day, in the calendar that `metadata` names.
std::optional<Date> parse_metadata_date(const std::string& text, const Metadata& metadata) {
  constexpr std::size_t min_length = 10;
  if (text.size() < min_length) return std::nullopt;
  const auto period = parse_iso_date(
      text, find_calendar(find_metadata_item(metadata, "CALENDAR")).value_or(Calendar::gregorian));
  return period ? std::optional(period->first) : std::nullopt;
}

/// Returns the date in the first known item that has one. TIFFTAG_DATETIME is not used, because it
/// is the time at which the file was written.
std::optional<Date> find_acquisition_date(const Metadata& metadata) {
  for (const char* key :
       {"DATETIME", "TIME", "DATE", "ACQUISITION_DATE", "ACQUISITIONDATETIME", "DATE_ACQUIRED",
        "SENSING_TIME", "PRODUCT_START_TIME", "ACQUISITION_START_TIME"}) {
    if (const auto date = parse_metadata_date(find_metadata_item(metadata, key), metadata)) {
      return date;
    }
  }
  return std::nullopt;
}

/// Returns the coordinate `name` whose value for each band is the item `key`, or nothing if a band
/// lacks it. The values are texts unless all are numbers.
std::optional<cf::CoordinateVariable> read_item_column(std::span<const Metadata> band_items,
                                                       const std::string& name,
                                                       const std::string& key) {
  cf::CoordinateVariable coordinate{.name = name, .axes = {0}};
  std::vector<double> numbers;
  for (const Metadata& items : band_items) {
    const std::string& text = coordinate.texts.emplace_back(find_metadata_item(items, key));
    if (text.empty()) return std::nullopt;
    if (const auto number = find_attribute_number({{"", {text}}}, "")) numbers.push_back(*number);
  }
  if (numbers.size() == band_items.size()) {
    coordinate.texts.clear();
    coordinate.read_stored_values = [numbers] { return numbers; };
  }
  return coordinate;
}

/// Returns the coordinates in items such as NETCDF_DIM_level and DIM_level_VALUE.
std::vector<cf::CoordinateVariable> read_dimension_items(const Metadata& raster_items,
                                                         std::span<const Metadata> band_items) {
  constexpr std::string_view netcdf_prefix = "NETCDF_DIM_";
  constexpr std::string_view prefix = "DIM_";
  constexpr std::string_view suffix = "_VALUE";
  std::vector<cf::CoordinateVariable> coordinates;
  if (!band_items[0].contains("")) return coordinates;
  for (const std::string& line : band_items[0].at("")) {
    const std::string key = line.substr(0, line.find('='));
    const bool is_netcdf = key.starts_with(netcdf_prefix);
    if (!is_netcdf && !(key.starts_with(prefix) && key.substr(prefix.size()).ends_with(suffix))) {
      continue;
    }
    const std::string name =
        is_netcdf ? key.substr(netcdf_prefix.size())
                  : key.substr(prefix.size(), key.size() - prefix.size() - suffix.size());
    auto coordinate = read_item_column(band_items, name, key);
    if (!coordinate) continue;
    for (const std::string attribute :
         {"units", "calendar", "standard_name", "long_name", "axis"}) {
      std::string text = find_metadata_item(raster_items, fmt::format("{}#{}", name, attribute));
      if (text.empty()) {
        text = find_metadata_item(
            band_items[0],
            fmt::format("DIM_{}_{}", name, attribute == "units" ? "UNIT" : attribute));
      }
      if (!text.empty()) coordinate->attributes[attribute] = {text};
    }
    coordinates.push_back(std::move(*coordinate));
  }
  return coordinates;
}

/// Returns the valid times, elements and levels of GRIB messages. A file of one message has all
/// three too, because the other files of its stack may differ in them.
std::vector<cf::CoordinateVariable> read_grib_items(std::span<const Metadata> band_items) {
  auto time = read_item_column(band_items, "time", "GRIB_VALID_TIME");
  if (!time) return {};
  time->attributes["units"] = {"seconds since 1970-01-01"};
  std::vector coordinates{std::move(*time)};
  for (const auto& [name, key] :
       {std::pair{"element", "GRIB_ELEMENT"}, std::pair{"level", "GRIB_SHORT_NAME"}}) {
    auto column = read_item_column(band_items, name, key);
    if (column) coordinates.push_back(std::move(*column));
  }
  return coordinates;
}

/// Returns the variable that the metadata of a raster's bands describe, with flattened dimensions.
cf::Variable read_listed_variable(const Metadata& raster_items,
                                  std::span<const Metadata> band_items) {
  cf::Variable variable{find_metadata_item(band_items[0], "NETCDF_VARNAME")};
  variable.shape = {std::ssize(band_items)};
  variable.coordinates = read_dimension_items(raster_items, band_items);
  variable.coordinates.append_range(read_grib_items(band_items));
  return variable;
}

}  // namespace

std::string find_metadata_item(const Metadata& metadata, std::string_view key) {
  if (!metadata.contains("")) return "";
  for (const std::string& line : metadata.at("")) {
    if (line.size() > key.size() && line[key.size()] == '=' &&
        EQUALN(line.c_str(), key.data(), key.size())) {
      return line.substr(key.size() + 1);
    }
  }
  return "";
}

void read_dates(const std::vector<Metadata>& metadata, Source& source) {
  if (metadata.empty()) return;
  source.date = find_acquisition_date(metadata[0]);
  const auto layer_count =
      static_cast<std::size_t>(std::ranges::count(source.bands, Band::Role::data, &Band::role));
  const std::span layers =
      std::span(source.bands).first(std::min(layer_count, metadata.size() - 1));
  const std::span band_items = std::span(metadata).subspan(1, layers.size());
  if (!layers.empty()) {
    const cf::Variable variable = read_listed_variable(metadata[0], band_items);
    if (!variable.name.empty() || !variable.coordinates.empty()) {
      cf::label_listed_layers(variable, layers);
    }
  }
  // The bands are layers if each has its own date or coordinates.
  std::set<std::pair<std::optional<Date>, std::string>> positions;
  for (std::size_t i = 0; i < source.bands.size(); ++i) {
    Band& band = source.bands[i];
    const Metadata none;
    const Metadata& items = i + 1 < metadata.size() ? metadata[i + 1] : none;
    if (!band.date) band.date = find_acquisition_date(items);
    if (!band.date) band.date = parse_metadata_date(band.name, items);
    const std::string coordinates = format_coordinates(get_coordinates(band));
    if (band.date || !coordinates.empty()) positions.emplace(band.date, coordinates);
  }
  source.bands_are_times = positions.size() == layer_count;
}

std::vector<std::string> make_layer_items(const Band& band) {
  std::vector<std::string> items;
  if (band.date) items.push_back("DATETIME=" + band.date->format_iso());
  if (band.date && band.date->calendar != Calendar::gregorian) {
    items.push_back(fmt::format("CALENDAR={}", get_calendar_name(band.date->calendar)));
  }
  for (const LayerCoordinate& coordinate : get_coordinates(band)) {
    const Dimension& dimension = *coordinate.dimension;
    items.push_back(fmt::format("DIM_{}_VALUE={}", dimension.name, coordinate.format_value()));
    for (const auto& [attribute, key] :
         {std::pair{"units", "UNIT"}, std::pair{"calendar", "CALENDAR"}}) {
      const std::string text = get_attribute_text(dimension.attributes, attribute);
      if (!text.empty()) items.push_back(fmt::format("DIM_{}_{}={}", dimension.name, key, text));
    }
  }
  return items;
}

}  // namespace tessar::geo
