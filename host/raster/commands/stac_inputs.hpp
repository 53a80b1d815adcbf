// Recognizes inputs of the form DOCUMENT:ASSET, and turns their STAC assets into scenes.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "raster/commands/inputs.hpp"

namespace tessar::calc {

/// Reads the STAC documents of one job, each of them once.
class StacReader {
 public:
  /// Returns the location and the asset name if `argument` is the URL of a STAC document or uses
  /// the syntax of GDAL's driver, STACIT:"FILE":asset=NAME. Throws an IoError if a download fails.
  std::optional<geo::InputName> parse_argument(std::string argument);

  /// Returns whether the existing local or virtual file `path` is a STAC document.
  bool is_document(const std::string& path);

  /// Sets `stac_assets` of each input whose `catalogues` are STAC documents. Throws a UsageError if
  /// no item has an input's asset.
  void read_assets(std::vector<ResolvedInput>& inputs, Progress& progress);

 private:
  /// Returns the text at `location`, and forgets it if `is_document` has kept it.
  std::string load_document(const std::string& location);

  std::map<std::string, std::string> texts_;  ///< The remote documents that were examined.
};

/// Returns a scene for each of `assets` that matches the region and the time range of `query`.
std::vector<catalogue::Scene> find_asset_scenes(std::span<const AssetPointer> assets,
                                                const catalogue::Query& query);

/// Returns the grid that an item states for `asset`, or nothing if it is incomplete.
std::optional<Grid> find_stated_grid(const stac::Asset& asset);

/// Opens the file of `asset`. The item's metadata replace the file's, and `overrides` replace both.
/// Throws an IoError if the file is unreadable or has other bands than the item lists.
std::shared_ptr<Source> open_asset(const stac::Asset& asset, const geo::InputOverrides& overrides,
                                   const geo::ReadContext& context);

}  // namespace tessar::calc
