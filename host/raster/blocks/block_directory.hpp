// Reads a block directory as one raster. Each block is verified against the manifest when it is
// first read.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "io/gdal/read_context.hpp"
#include "raster/blocks/manifest.hpp"

namespace tessar::blocks {

/// Returns the directory if `path` is a directory that has a manifest, or is that manifest.
/// Returns its backup instead while an upload that replaces it is incomplete.
std::optional<std::string> find_block_directory(const std::string& path);

/// Opens `directory` as one raster. Throws an IoError if the manifest is invalid, and later if a
/// block that is read is missing or changed.
std::shared_ptr<Source> open_block_directory(const std::string& directory,
                                             const geo::ReadContext& context);

/// Returns the block size and halo if `source` is a block directory.
std::optional<Partition> get_partition(const Source& source);

/// If `source` is a block directory, throws an IoError if it contains a block that the manifest
/// does not list or, with `require_all`, if a listed block is missing.
void check_files(Source& source, bool require_all);

}  // namespace tessar::blocks
