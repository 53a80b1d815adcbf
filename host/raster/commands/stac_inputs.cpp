// Connects the STAC parser to GDAL's readers and to the catalogue's regions.
#include "raster/commands/stac_inputs.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <ranges>
#include <utility>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/files/paths.hpp"
#include "io/gdal/remote_inputs.hpp"
#include "io/stac/collection.hpp"
#include "raster/catalogue/region.hpp"

namespace tessar::calc {
namespace {

/// Returns the asset name in the PART of DOCUMENT:PART.
std::string extract_asset_name(std::string part) {
  constexpr std::string_view prefix = "asset=";
  return part.starts_with(prefix) ? part.substr(prefix.size()) : std::move(part);
}

/// Splits `argument` at its last colon, unless what follows belongs to a path or a query.
geo::InputName split_asset_name(const std::string& argument) {
  const auto splits = io::list_file_part_splits(argument);
  if (splits.size() < 2 ||
      extract_asset_name(splits[1].second).find_first_of("/&=") != std::string::npos) {
    return {argument};
  }
  return {splits[1].first, splits[1].second};
}

/// Throws the error for the document and asset `name`, which no item of `collection` has.
[[noreturn]] void throw_missing_asset(const geo::InputName& name,
                                      const stac::Collection& collection) {
  if (collection.item_count == 0) throw Error("{}: the STAC document has no items", name.file);
  const std::vector keys(std::from_range, collection.raster_keys);
  const std::string list = fmt::format("{}", fmt::join(keys | std::views::take(60), ", "));
  if (name.part.empty()) {
    throw UsageError("{0}: name one of the STAC assets, as in {0}:ASSET: {1}", name.file, list);
  }
  throw UsageError("{}: no STAC item has the asset or band '{}'; the assets are: {}", name.file,
                   extract_asset_name(name.part), list);
}

/// Adds to `input` the assets of its documents, which are in `collections` by location.
void add_input_assets(ResolvedInput& input,
                      const std::map<std::string, stac::Collection>& collections,
                      Progress& progress) {
  std::size_t item_count = 0;
  std::set<std::string> notes;
  for (const geo::InputName& name : input.catalogues) {
    const stac::Collection& collection = collections.at(name.file);
    item_count += collection.item_count;
    for (const std::string& location : collection.documents) {
      if (!io::is_http_url(location)) input.list_files.push_back(location);
    }
    const auto assets = collection.assets.find(extract_asset_name(name.part));
    if (assets == collection.assets.end()) continue;
    for (const stac::Asset& asset : assets->second) {
      input.stac_assets.push_back(std::make_shared<const stac::Asset>(asset));
      if (!asset.note.empty()) notes.insert(asset.note);
    }
  }
  const geo::InputName& first = input.catalogues[0];
  if (input.stac_assets.empty()) throw_missing_asset(first, collections.at(first.file));
  const std::string& name = input.options->name;
  if (item_count > input.stac_assets.size()) {
    progress.report_warning(
        fmt::format("{}: skipped {} without that asset", name,
                    format_count(item_count - input.stac_assets.size(), "item")));
  }
  if (input.options->overrides.offset) return;
  for (const std::string& note : notes) progress.report_note(fmt::format("{}: {}", name, note));
}

/// Returns whether the footprint of `asset` may intersect `region`.
bool may_intersect(const stac::Asset& asset, const catalogue::Region& region) {
  try {
    const catalogue::Region footprint(asset.footprint, true);
    // Writers disagree about which way an edge of over 180 degrees runs.
    return footprint.is_wrapped() || region.test_intersection(footprint.to_wkb());
  } catch (const Error&) {
    return true;  // The footprint is absent or invalid, so only the file can tell.
  }
}

/// Returns a text that is equal for the assets of one location on the ground.
std::string describe_asset_footprint(const stac::Asset& asset) {
  if (asset.footprint.empty() && !asset.transform) return asset.path;
  const Point origin = asset.transform.value_or(Transform{})({0, 0});
  std::string text = fmt::format("{} {} {}", asset.crs, origin.x, origin.y);
  for (const Point vertex : asset.footprint | std::views::join | std::views::join) {
    text += fmt::format(" {} {}", vertex.x, vertex.y);
  }
  return text;
}

/// Replaces the properties of the bands of `source` with those that `asset` states.
void apply_asset_bands(const stac::Asset& asset, Source& source) {
  const auto band_count = static_cast<std::size_t>(std::ranges::count_if(
      source.bands, [](const Band& band) { return band.role != Band::Role::mask; }));
  const bool has_band_list = asset.bands.size() > 1;
  if (asset.bands.size() > band_count) {
    throw IoError("the item lists {} bands, but the file has {}", asset.bands.size(), band_count);
  }
  // Four-band aerial images often mark their infrared band as alpha.
  if (asset.bands.size() == band_count && !asset.bands.back().common_name.empty()) {
    geo::InputOverrides{.alpha_is_data = true}.apply_to(source);
  }
  for (std::size_t index = 0; index < (has_band_list ? asset.bands.size() : band_count); ++index) {
    const stac::AssetBand& stated = asset.bands[has_band_list ? index : 0];
    Band& band = source.bands[index];
    if (band.role != Band::Role::data) continue;
    if (stated.nodata) band.nodata = *stated.nodata;
    if (!stated.unit.empty()) band.unit = stated.unit;
    if (has_band_list && !stated.name.empty()) band.name = stated.name;
    band.scale = stated.scale.value_or(band.scale);
    band.offset = stated.offset.value_or(band.offset);
  }
}

}  // namespace

std::optional<geo::InputName> StacReader::parse_argument(std::string argument) {
  constexpr std::string_view driver_prefix = "STACIT:";
  constexpr std::string_view curl_prefix = "/vsicurl/";
  const bool names_driver = argument.starts_with(driver_prefix);
  if (names_driver) {
    argument.erase(0, driver_prefix.size());
    std::erase(argument, '"');
  }
  if (argument.starts_with(curl_prefix)) argument.erase(0, curl_prefix.size());
  if (!names_driver && !io::is_http_url(argument)) return std::nullopt;
  const geo::InputName name = split_asset_name(argument);
  const bool is_api_endpoint =
      !name.part.empty() && io::get_extension(name.file) != ".nc" &&
      std::ranges::any_of(std::array{"/search", "/items", "/collections/"},
                          [&](const char* segment) { return name.file.contains(segment); });
  const bool is_stac = names_driver || is_api_endpoint || is_document(name.file);
  return is_stac ? std::optional(name) : std::nullopt;
}

bool StacReader::is_document(const std::string& path) {
  if (!stac::has_json_extension(path)) return false;
  if (io::is_http_url(path) || io::is_virtual_path(path)) {
    if (!texts_.contains(path)) {
      texts_[path] = add_error_context(path, [&] { return geo::read_document(path); });
    }
    return stac::has_stac_members(texts_[path]);
  }
  std::string start(1 << 20, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  std::erase(start, '\0');  // A file in UTF-16 is recognized too, and gets the parser's message.
  return stac::has_stac_members(start);
}

std::string StacReader::load_document(const std::string& location) {
  const auto kept = texts_.extract(location);
  return kept ? std::move(kept.mapped()) : geo::read_document(location);
}

void StacReader::read_assets(std::vector<ResolvedInput>& inputs, Progress& progress) {
  auto stac_inputs = inputs | std::views::filter(&ResolvedInput::is_stac);
  std::map<std::string, std::set<std::string>> names_by_location;
  for (const ResolvedInput& input : stac_inputs) {
    for (const auto& [location, part] : input.catalogues) {
      names_by_location[location].insert(extract_asset_name(part));
    }
  }
  std::map<std::string, stac::Collection> collections;
  for (const auto& [location, names] : names_by_location) {
    collections[location] = stac::read_collection(
        location, names, std::bind_front(&StacReader::load_document, this), progress);
  }
  for (ResolvedInput& input : stac_inputs) add_input_assets(input, collections, progress);
}

std::vector<catalogue::Scene> find_asset_scenes(std::span<const AssetPointer> assets,
                                                const catalogue::Query& query) {
  std::optional<catalogue::Region> region;
  if (!query.region.empty()) region.emplace(query.region);
  const auto to_seconds = [](const std::optional<Time>& time) {
    return time.transform([](Time value) { return value.time_since_epoch().count(); });
  };
  std::vector<catalogue::Scene> scenes;
  for (const AssetPointer& asset : assets) {
    if (!query.time_range.has_overlap(to_seconds(asset->time), to_seconds(asset->end_time)) ||
        (region && !may_intersect(*asset, *region))) {
      continue;
    }
    scenes.push_back({.name = {asset->path},
                      .first_time = asset->time,
                      .last_time = asset->time,
                      .footprint = describe_asset_footprint(*asset),
                      .asset = asset});
  }
  return scenes;
}

std::optional<Grid> find_stated_grid(const stac::Asset& asset) {
  if (asset.crs.empty() || !asset.transform || asset.shape == Shape{}) return std::nullopt;
  return Grid{asset.shape, asset.transform,
              add_error_context(asset.path, [&] { return geo::parse_crs(asset.crs); })};
}

std::shared_ptr<Source> open_asset(const stac::Asset& asset, const geo::InputOverrides& overrides,
                                   const geo::ReadContext& context) {
  const std::shared_ptr<Source> source = io::is_virtual_path(asset.path)
                                             ? geo::open_remote_image(asset.path, context)
                                             : geo::open_raster({asset.path}, {}, context);
  add_error_context(asset.path, [&] {
    if (!source) throw IoError("the asset is not a raster");
    apply_asset_bands(asset, *source);
    Grid& grid = source->grid;
    if (!grid.is_georeferenced()) grid.transform = asset.transform;
    if (!grid.crs && !asset.crs.empty()) grid.crs = geo::parse_crs(asset.crs);
    overrides.apply_to(*source);
  });
  return source;
}

}  // namespace tessar::calc
