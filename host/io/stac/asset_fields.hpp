// Interprets the band, raster and projection fields of an asset. Internal to io/stac.
#pragma once

#include <string>
#include <vector>

#include "io/stac/asset.hpp"
#include "io/stac/json_fields.hpp"

namespace tessar::stac {

/// The JSON objects that describe one asset, in order of precedence. Any of them may be null.
struct AssetFields {
  std::string key;
  const Json* asset = nullptr;
  const Json* collection_defaults = nullptr;  ///< The collection's entry in `item_assets`.
  const Json* item_properties = nullptr;

  /// Returns the first of the three objects that has the member `name`, or else the last.
  [[nodiscard]] const Json& find_owner(const std::string& name) const;

  /// Returns the asset's media type, or "".
  [[nodiscard]] std::string get_media_type() const {
    return get_string(find_owner("type"), "type");
  }
};

// These functions throw an IoError for a field that is invalid.

/// Returns the asset's bands, from the fields of STAC 1.0 and of 1.1. There is at least one.
std::vector<AssetBand> read_asset_bands(const AssetFields& fields);

/// Sets the CRS, the geotransform and the shape of `asset`.
void read_projection(const AssetFields& fields, Asset& asset);

/// Corrects the scale and offset of `asset` where its provider is known to omit or misstate them.
void apply_provider_conventions(const AssetFields& fields, Asset& asset);

}  // namespace tessar::stac
