// Matches asset names, and reads an item's time and footprint.
#include "io/stac/item.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/files/paths.hpp"
#include "io/stac/location.hpp"

namespace tessar::stac {
namespace {

/// Returns whether an asset may be a raster of data, and is not a thumbnail or a metadata file.
bool is_data_raster(const AssetFields& fields) {
  const std::string type = fields.get_media_type();
  const auto has_role = [&](const char* role) {
    return std::ranges::any_of(get_array(*fields.asset, "roles"),
                               [&](const Json& entry) { return entry == role; });
  };
  return has_role("data") || (!has_role("thumbnail") && !has_role("overview") &&
                              (type.empty() || type.starts_with("image/")));
}

/// A band whose name or common name is the requested one.
struct BandMatch {
  const AssetFields* fields = nullptr;
  std::optional<int> band;  ///< Counted from 1. Empty if it is the only band.
  /// Orders the matches from the best: a file of its own, then small cells, then a TIFF.
  std::tuple<bool, double, bool> rank;
};

/// Returns the bands of `assets` that have the lower-case name or common name `name`, best first.
std::vector<BandMatch> match_bands(std::span<const AssetFields> assets, const std::string& name) {
  std::vector<BandMatch> matches;
  for (const AssetFields& fields : assets) {
    if (!is_data_raster(fields)) continue;
    const std::vector<AssetBand> bands = read_asset_bands(fields);
    const auto band = std::ranges::find_if(bands, [&](const AssetBand& one) {
      return to_lower_case(one.name) == name || to_lower_case(one.common_name) == name;
    });
    if (band == bands.end()) continue;
    Asset asset;
    read_projection(fields, asset);
    const double cell_size = asset.transform
                                 ? std::sqrt(std::abs(asset.transform->compute_determinant()))
                                 : find_number(*fields.asset, "gsd").value_or(HUGE_VAL);
    const bool is_shared = bands.size() > 1;
    matches.push_back(
        {&fields,
         is_shared ? std::optional(static_cast<int>(band - bands.begin()) + 1) : std::nullopt,
         {is_shared, cell_size, !fields.get_media_type().contains("tiff")}});
  }
  std::ranges::stable_sort(matches, {}, &BandMatch::rank);
  return matches;
}

/// Returns the member `key` of `object` as a time, or nothing if it is absent.
std::optional<Time> find_time(const Json& object, const std::string& key) {
  const std::string text = get_string(object, key);
  if (text.empty()) return std::nullopt;
  const std::optional<DateRange> range = parse_iso_date(text);
  if (!range) throw IoError("the {} '{}' is not a time such as 2024-06-05T10:30:00Z", key, text);
  return range->first.time;
}

/// Converts the coordinates of a GeoJSON polygon.
regrid::Polygon parse_polygon(const Json& rings) {
  regrid::Polygon polygon;
  for (const Json& positions : rings) {
    regrid::Ring& ring = polygon.emplace_back();
    for (const Json& position : positions) {
      const std::vector<double> numbers = to_numbers(position, "coordinates");
      if (numbers.size() < 2) throw IoError("a position of the geometry has fewer than 2 numbers");
      ring.push_back({numbers[0], numbers[1]});
    }
    if (!ring.empty()) ring.pop_back();
  }
  return polygon;
}

/// Returns the polygons of the geometry of `item`, or else of its bounding box.
std::vector<regrid::Polygon> read_footprint(const Json& item) {
  const Json& geometry = get_member(item, "geometry");
  const Json& coordinates = get_member(geometry, "coordinates");
  std::vector<regrid::Polygon> polygons;
  if (get_member(geometry, "type") == "Polygon") polygons.push_back(parse_polygon(coordinates));
  if (get_member(geometry, "type") == "MultiPolygon") {
    for (const Json& rings : coordinates) polygons.push_back(parse_polygon(rings));
  }
  std::erase_if(polygons, [](const regrid::Polygon& polygon) { return polygon.empty(); });
  const std::vector<double> box = to_numbers(get_member(item, "bbox"), "bbox");
  if (!polygons.empty() || box.size() < 4) return polygons;
  // The second corner follows an optional height.
  const Point low{box[0], box[1]};
  const Point high{box[box.size() / 2], box[box.size() / 2 + 1]};
  return {regrid::Polygon{regrid::Ring{low, {high.x, low.y}, high, {low.x, high.y}}}};
}

}  // namespace

const Json* find_link(const Json& document, const std::string& relation) {
  for (const Json& link : get_array(document, "links")) {
    if (get_string(link, "rel") == relation) return &link;
  }
  return nullptr;
}

Item::Item(const Json& item, const Json& item_assets, std::string base, bool is_embedded)
    : item_(item), base_(std::move(base)), is_embedded_(is_embedded) {
  const Json& assets = get_member(item, "assets");
  if (!assets.is_object()) return;
  for (const auto& [key, asset] : assets.get_ref<const Json::object_t&>()) {
    assets_.push_back(
        {key, &asset, &get_member(item_assets, key), &get_member(item, "properties")});
  }
}

std::vector<std::string> Item::list_raster_keys() const {
  std::vector<std::string> keys;
  for (const AssetFields& fields : assets_) {
    if (is_data_raster(fields)) keys.push_back(fields.key);
  }
  return keys;
}

std::optional<Asset> Item::find_asset(const std::string& name) const {
  std::string key = name;
  if (name.empty()) {
    const std::vector<std::string> keys = list_raster_keys();
    if (keys.size() != 1) return std::nullopt;
    key = keys[0];
  }
  auto keyed = std::ranges::find(assets_, key, &AssetFields::key);
  if (keyed == assets_.end()) {
    keyed = std::ranges::find(assets_, to_lower_case(key),
                              [](const AssetFields& fields) { return to_lower_case(fields.key); });
  }
  if (keyed != assets_.end()) return read_asset(*keyed, std::nullopt);
  const std::vector<BandMatch> matches = match_bands(assets_, to_lower_case(name));
  if (matches.empty()) return std::nullopt;
  if (matches.size() > 1 && matches[0].rank == matches[1].rank) {
    throw UsageError("the assets '{}' and '{}' both have the band '{}'; give one of their keys",
                     matches[0].fields->key, matches[1].fields->key, name);
  }
  return read_asset(*matches[0].fields, matches[0].band);
}

std::string Item::locate_file(const Json& asset) const {
  std::string href = get_string(asset, "href");
  const Json& alternates = get_member(asset, "alternate");
  if (io::is_http_url(base_) && href.contains("://") && !io::is_http_url(href)) {
    for (const Json& alternate : alternates) {
      if (io::is_http_url(get_string(alternate, "href"))) href = get_string(alternate, "href");
    }
  }
  std::string location = resolve_href(base_, href);
  // An item that was copied into a collection keeps the references relative to its own file.
  const Json* self = is_embedded_ ? find_link(item_, "self") : nullptr;
  const std::string self_href = self != nullptr ? get_string(*self, "href") : "";
  const bool is_local = !io::is_http_url(location) && !io::is_virtual_path(location);
  if (self_href.empty() || (is_local && io::exists(location)) ||
      (!is_local && !io::is_http_url(self_href))) {
    return location;
  }
  return resolve_href(resolve_href(base_, self_href), href);
}

Asset Item::read_asset(const AssetFields& fields, std::optional<int> band) const {
  return add_error_context(fmt::format("asset '{}'", fields.key), [&] {
    Asset asset{locate_file(*fields.asset), read_asset_bands(fields), band};
    if (io::is_http_url(asset.path)) asset.path.insert(0, "/vsicurl/");
    if (io::is_virtual_path(asset.path) && io::get_extension(asset.path) == ".vrt") {
      throw IoError("a remote VRT is not read, because it can refer to any file");
    }
    const auto read_time = [&](const std::string& key) {
      return find_time(fields.find_owner(key), key);
    };
    asset.end_time = asset.time = read_time("datetime");
    if (!asset.time) {
      asset.time = read_time("start_datetime");
      asset.end_time = std::max(asset.time, read_time("end_datetime"));
    }
    asset.footprint = read_footprint(item_);
    read_projection(fields, asset);
    apply_provider_conventions(fields, asset);
    return asset;
  });
}

}  // namespace tessar::stac
