// The index command, which creates or updates a catalogue.
#pragma once

#include "runtime/job.hpp"

namespace tessar::calc {

/// Describes how to read coordinates and times from a file of points.
struct PointOptions {
  std::string crs;                   ///< Overrides the file's CRS.
  std::vector<std::string> columns;  ///< The names of longitude, latitude and optionally time.
};

struct IndexOptions {
  std::vector<std::string> files;  ///< Point tables, vectors, rasters, patterns and raster lists.
  std::string catalogue;           ///< The local SQLite file to create or update.
  PointOptions points;
  bool prune = false;  ///< Remove the entries of files that no longer exist.
  runtime::CommonOptions common;
};

struct IndexResult {
  std::string report;  ///< As JSON, if requested. Counts the points, rasters and files.
};

/// Indexes all files in one transaction. Worker ranks have no stage to run.
IndexResult run_index(const IndexOptions& options, const runtime::JobContext& context);

}  // namespace tessar::calc
