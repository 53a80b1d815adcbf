// Merges the fields that the extensions eo, raster and projection define at several levels.
#include "io/stac/asset_fields.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include "core/error.hpp"
#include "core/text.hpp"

namespace tessar::stac {
namespace {

/// Returns the member `nodata`, which is a number or the name of an infinity or of NaN. NaN is
/// returned as nothing, because it is always NoData.
std::optional<double> find_nodata(const Json& object) {
  if (get_member(object, "nodata").is_string()) {
    const std::string text = to_lower_case(get_string(object, "nodata"));
    if (text == "nan") return std::nullopt;
    if (text == "inf" || text == "-inf") return text == "inf" ? HUGE_VAL : -HUGE_VAL;
  }
  return find_number(object, "nodata");
}

/// Sets each empty member of `band` from `object`, with or without its extension's prefix.
void fill_band(AssetBand& band, const Json& object) {
  const auto fill_text = [&](std::string& text, const char* key) {
    if (text.empty()) text = get_string(object, key);
  };
  const auto fill_number = [&](std::optional<double>& number, const char* key) {
    if (!number) number = find_number(object, key);
  };
  fill_text(band.common_name, "eo:common_name");
  fill_text(band.common_name, "common_name");
  fill_text(band.unit, "unit");
  fill_number(band.scale, "raster:scale");
  fill_number(band.offset, "raster:offset");
  if (!band.nodata) band.nodata = find_nodata(object);
}

/// Extends `bands` to the length of `entries`, and sets their empty members from those.
void fill_listed_bands(std::vector<AssetBand>& bands, std::span<const Json> entries) {
  bands.resize(std::max(bands.size(), entries.size()));
  for (std::size_t index = 0; index < entries.size(); ++index) {
    AssetBand& band = bands[index];
    fill_band(band, entries[index]);
    if (band.name.empty()) band.name = get_string(entries[index], "name");
    if (!band.scale) band.scale = find_number(entries[index], "scale");
    if (!band.offset) band.offset = find_number(entries[index], "offset");
  }
}

/// Returns whether `name` is that of a spectral band of Sentinel-2, such as B04 or B8A.
bool is_sentinel_band(const std::string& name) {
  return name == "B8A" || (name.size() == 3 && name >= "B01" && name <= "B12");
}

/// Returns the number of Sentinel-2's processing baseline, such as 5.1 for "05.10", or 0 if
/// `properties` have none in that form.
double parse_processing_baseline(const Json& properties) {
  const Json& member = get_member(properties, "s2:processing_baseline");
  const std::string text = member.is_string() ? member.get<std::string>() : "";
  double number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return text.contains('.') ? number : 0;
}

}  // namespace

const Json& AssetFields::find_owner(const std::string& name) const {
  if (!get_member(*asset, name).is_null()) return *asset;
  return get_member(*collection_defaults, name).is_null() ? *item_properties : *collection_defaults;
}

std::vector<AssetBand> read_asset_bands(const AssetFields& fields) {
  std::vector<AssetBand> bands(1);
  for (const Json* owner : {fields.asset, fields.collection_defaults}) {
    for (const char* list : {"bands", "raster:bands", "eo:bands"}) {
      fill_listed_bands(bands, get_array(*owner, list));
    }
    for (AssetBand& band : bands) fill_band(band, *owner);
  }
  for (AssetBand& band : bands) {
    fill_band(band, *fields.item_properties);
    if (band.scale == 0) throw IoError("the scale is 0");
  }
  return bands;
}

void read_projection(const AssetFields& fields, Asset& asset) {
  for (const Json* owner : {fields.item_properties, fields.collection_defaults, fields.asset}) {
    const std::optional<double> epsg = find_number(*owner, "proj:epsg");
    for (const std::string& crs :
         {get_string(*owner, "proj:wkt2"), epsg ? fmt::format("EPSG:{}", *epsg) : "",
          get_string(*owner, "proj:code")}) {
      if (!crs.empty()) asset.crs = crs;
    }
  }
  const auto read_numbers = [&](const std::string& key) {
    return to_numbers(get_member(fields.find_owner(key), key), key);
  };
  if (const auto terms = read_numbers("proj:transform"); !terms.empty()) {
    if (terms.size() < 6) throw IoError("'proj:transform' has fewer than 6 numbers");
    const Transform transform{{terms[2], terms[0], terms[1], terms[5], terms[3], terms[4]}};
    if (std::isnormal(transform.compute_determinant())) asset.transform = transform;
  }
  const std::vector<double> shape = read_numbers("proj:shape");
  const auto is_length = [](double value) {
    return value >= 1 && value <= std::numeric_limits<int>::max();
  };
  if (shape.size() == 2 && std::ranges::all_of(shape, is_length)) {
    asset.shape = {std::llround(shape[0]), std::llround(shape[1])};
  }
}

void apply_provider_conventions(const AssetFields& fields, Asset& asset) {
  if (asset.bands.size() > 1) return;
  const Json& properties = *fields.item_properties;
  AssetBand& band = asset.bands[0];
  // Earth Search subtracts the offset from the cells of its GeoTIFFs, and still lists it.
  if (get_member(properties, "earthsearch:boa_offset_applied") == true &&
      band.offset.value_or(0) < 0 && !fields.get_media_type().contains("jp2")) {
    band.offset = 0;
    asset.note = "the offset is not applied where earthsearch:boa_offset_applied is true";
  }
  if (band.scale || band.offset) return;
  const auto set_encoding = [&](double scale, double offset, const char* product) {
    band.scale = scale;
    band.offset = offset;
    band.nodata = band.nodata.value_or(0);
    asset.note = fmt::format("the items state no scale and offset, so those of {} apply", product);
  };
  const double baseline = parse_processing_baseline(properties);
  if (baseline > 0 && (is_sentinel_band(band.name) || is_sentinel_band(fields.key))) {
    // Baseline 04.00 of January 2022 added 1000 to all cells.
    set_encoding(1e-4, baseline >= 4 ? -0.1 : 0, "Sentinel-2");
  } else if (get_member(properties, "landsat:collection_number") == "02") {
    if (asset.path.contains("_SR_B")) set_encoding(2.75e-5, -0.2, "Landsat Collection 2");
    if (asset.path.contains("_ST_B")) set_encoding(0.00341802, 149, "Landsat Collection 2");
  }
}

}  // namespace tessar::stac
