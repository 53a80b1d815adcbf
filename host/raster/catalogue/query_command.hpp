// The query command. It loads GDAL only for file patterns and for vector formats.
#pragma once

#include "raster/catalogue/search.hpp"
#include "runtime/job.hpp"

namespace tessar::catalogue {

struct QueryOptions {
  std::vector<std::string> catalogues;  ///< Files or glob patterns.
  std::string within;  ///< WKT, GeoJSON, WEST,SOUTH,EAST,NORTH or a vector file. Empty for all.
  TimeRange times;
  std::optional<Point> nearest;  ///< Return the points nearest to this longitude and latitude.
  std::optional<Index> count;    ///< The number of nearest points. The default is 1.
  std::string output;            ///< Empty to return the table as text.
  std::string format;
  std::vector<std::string> creation_options;
  bool explain = false;
  runtime::CommonOptions common;
};

struct QueryResult {
  std::string text;    ///< The explanation, or the matches as CSV unless they go to a file.
  std::string report;  ///< As JSON, if the options or the context request it.
};

/// Runs the query command: finds the matching points and rasters, and writes or returns them. Each
/// catalogue is searched on a rank that has the file, so that only the matches are transferred.
QueryResult run_query(const QueryOptions& options, const runtime::JobContext& context);

/// Returns the stages that a worker rank runs for `run_query`.
runtime::StageFactories make_query_services();

}  // namespace tessar::catalogue
