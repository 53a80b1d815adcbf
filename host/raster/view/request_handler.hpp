// Handles the JSON requests of the web map's page, independently of HTTP.
#pragma once

#include <list>

#include "raster/view/downloads.hpp"
#include "raster/view/tile_renderer.hpp"
#include "raster/view/view_command.hpp"

namespace tessar::view {

/// Returns each port's name, coordinates, rows of the level table, and water level curve.
runtime::Json read_ports(const ViewOptions& options);

/// Answers requests for tiles, cell values, statistics, matches and downloads. Thread-safe.
class RequestHandler {
 public:
  /// Opens the inputs. The handler reads no other file afterwards.
  RequestHandler(const ViewOptions& options, Progress& progress);

  /// A response body: JSON text, or the binary pixels of a tile.
  struct Reply {
    std::string body;
    bool is_json = true;
  };

  /// Returns the reply to `request`, or nothing if `endpoint` does not exist.
  std::optional<Reply> handle_request(std::string_view endpoint, const runtime::Json& request,
                                      Progress& progress);

  [[nodiscard]] DownloadJobs& get_downloads() { return downloads_; }

 private:
  /// Returns the float32 pixels of the tile that the request's `z`, `x`, `y` and `layer` select.
  std::string render_tile(const runtime::Json& request, Progress& progress);
  /// Returns the renderer of the request's expression, from the cache or newly compiled.
  std::shared_ptr<TileRenderer> get_renderer(const runtime::Json& request);
  /// Returns the statistics of the request's layer within its polygon, keyed by name.
  runtime::Json compute_statistics(const runtime::Json& request, Progress& progress);
  /// Returns the number of catalogue entries in the request's polygon, and up to 1000 of them.
  runtime::Json search_catalogues(const runtime::Json& request, Progress& progress);
  /// Starts a download job for the request's expression and optional polygon, and returns its id.
  int start_job(const runtime::Json& request);

  calc::CalcOptions options_;
  std::vector<std::string> catalogues_;
  std::vector<calc::ResolvedInput> inputs_;
  runtime::Json initial_state_;
  std::mutex mutex_;
  std::list<std::shared_ptr<TileRenderer>> renderers_;  ///< The most recently used comes first.
  DownloadJobs downloads_;
};

}  // namespace tessar::view
