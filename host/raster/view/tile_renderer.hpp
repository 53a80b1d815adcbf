// Renders one expression for the web map. It is computed on the inputs' grid or an overview of it,
// and then resampled to the tile, so window functions are exact wherever no overview is used.
#pragma once

#include <map>
#include <mutex>

#include "raster/commands/inputs.hpp"
#include "raster/view/map_projection.hpp"

namespace tessar::view {

/// Computes one expression's tiles. Thread-safe. A call is cancelled when its `progress` throws.
class TileRenderer {
 public:
  /// Compiles `expression` for the open `inputs`, which, like `options`, must outlive the renderer.
  TileRenderer(const std::string& expression, const std::vector<calc::ResolvedInput>& inputs,
               const calc::CalcOptions& options);

  [[nodiscard]] const std::string& get_expression() const { return script_.text; }
  [[nodiscard]] const MapProjection& get_projection() const { return projection_; }

  /// Returns the layers, any colour composite, and the unit, classes and colour stretches of
  /// `layer`.
  runtime::Json describe_layer(Index layer, Progress& progress);

  /// Returns the tile's pixels as float32 bytes, with NaN for NoData and complex cells in dB.
  std::string render_tile(Index layer, int zoom, Index x, Index y, Progress& progress);

  /// Returns each layer's full-resolution value at `point`, which is in map coordinates.
  runtime::Json query_cell(Point point, Progress& progress);

  /// Returns full-resolution statistics of `layer` within the polygon in the file `zones`.
  io::Table compute_statistics(Index layer, const std::string& zones, Progress& progress);

 private:
  class OverviewLevel;

  /// Returns the level for the downsampling `factor`, and rebuilds it if its global passes failed.
  /// Throws UsageError if `layer` does not exist.
  std::shared_ptr<OverviewLevel> get_level(Index factor, Index layer);

  expr::Script script_;
  const std::vector<calc::ResolvedInput>& inputs_;
  const calc::CalcOptions& options_;
  std::mutex mutex_;
  std::map<Index, std::shared_ptr<OverviewLevel>> levels_;
  MapProjection projection_;
};

}  // namespace tessar::view
