// Reads points from delimited text, or from any layer that OGR supports.
#pragma once

#include "raster/catalogue/indexer.hpp"
#include "raster/commands/index_command.hpp"

namespace tessar::calc {

/// Returns a reader of the delimited text at `path`, or null if no header names a longitude and a
/// latitude. `options` must outlive the reader.
catalogue::PointReader open_point_table(const std::string& path, const IndexOptions& options,
                                        Progress& progress);

/// Returns a reader of the OGR layer `name`. `options` must outlive the reader.
catalogue::PointReader open_vector_points(const geo::InputName& name, const IndexOptions& options,
                                          Progress& progress);

}  // namespace tessar::calc
