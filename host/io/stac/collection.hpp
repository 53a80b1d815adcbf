// Collects assets from a STAC item, item collection, collection or catalog.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/progress.hpp"
#include "io/stac/asset.hpp"

namespace tessar::stac {

/// The maximum number of items, and of documents, that one location may lead to.
inline constexpr std::size_t max_item_count = 100'000;

/// Returns whether `path` ends in .json, .geojson, .ndjson or .jsonl.
bool has_json_extension(const std::string& path);

/// Returns whether `text`, the start of a JSON document, has the members of a STAC document.
bool has_stac_members(std::string_view text);

/// Returns the text at a location: an HTTP URL, a virtual path or a local path.
using DocumentLoader = std::function<std::string(const std::string& location)>;

/// The assets of all items.
struct Collection {
  std::size_t item_count = 0;
  /// By requested name, one asset for each item that has it.
  std::map<std::string, std::vector<Asset>> assets;
  std::set<std::string> raster_keys;   ///< The keys of the items that lack a name, for messages.
  std::vector<std::string> documents;  ///< The locations that were read.
};

/// Reads the document at `location`, and returns the assets that have `names` as their key or band
/// name. It follows the links to a catalog's children and items, and to a server's next page.
/// Throws an IoError for an invalid document, and a UsageError for an ambiguous name or too many
/// items.
Collection read_collection(const std::string& location, const std::set<std::string>& names,
                           const DocumentLoader& load_document, Progress& progress);

}  // namespace tessar::stac
