// The file names in a block directory, which stores a raster as one file per block and a manifest.
#pragma once

namespace tessar::io {

inline constexpr const char* manifest_file_name = "manifest.json";

/// The prefix of each block's file name, and therefore of its sidecar files.
inline constexpr const char* block_file_prefix = "block_";

/// The subdirectory that holds a copy of the old blocks while an upload replaces them.
inline constexpr const char* backup_directory_name = "block_backup";

}  // namespace tessar::io
