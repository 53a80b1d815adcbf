// Selects an asset of one STAC item. Internal to io/stac.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/stac/asset_fields.hpp"

namespace tessar::stac {

/// An item, and the context in which it was found. Its functions throw an IoError for an invalid
/// field. The JSON values must outlive it.
class Item {
 public:
  /// `item_assets` is that member of the item's collection, or null. Relative references are
  /// resolved against the location `base` or, if the item `is_embedded` in a list, its self link.
  Item(const Json& item, const Json& item_assets, std::string base, bool is_embedded);

  /// Returns the keys of the assets that may be rasters of data.
  [[nodiscard]] std::vector<std::string> list_raster_keys() const;

  /// Returns the asset whose key is `name`, or else the one with a band of that name or common
  /// name, in any letter case. An empty `name` selects the only raster. Returns nothing if there is
  /// no such asset, and throws a UsageError if `name` is ambiguous.
  [[nodiscard]] std::optional<Asset> find_asset(const std::string& name) const;

 private:
  /// Returns the asset `fields`, with the band `band` of several selected.
  [[nodiscard]] Asset read_asset(const AssetFields& fields, std::optional<int> band) const;

  /// Returns the location of the file of `asset`.
  [[nodiscard]] std::string locate_file(const Json& asset) const;

  const Json& item_;
  std::string base_;
  bool is_embedded_;
  std::vector<AssetFields> assets_;
};

/// Returns the first link of `document` that has the relation type `relation`, or null.
const Json* find_link(const Json& document, const std::string& relation);

}  // namespace tessar::stac
