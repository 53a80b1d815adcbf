// The manifest of a block directory: the raster's description, its partition, and each block's
// checksums.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "io/gdal/outputs.hpp"
#include "raster/engine/tiling.hpp"

namespace tessar::blocks {

/// The version of the manifest and of the metadata in each block.
inline constexpr int format_version = 1;

inline constexpr Index block_count_limit = 1'000'000;

/// The block size and halo, in cells, that divide a raster into blocks from the top left. `size` is
/// that of a block's core; the halo is the extra border that overlaps its neighbours.
struct Partition {
  Shape size;
  Index halo = 0;
};

/// The checksums of one block's cells and metadata, as hexadecimal text.
struct Checksums {
  std::string cells;
  std::string metadata;
};

/// The contents of a block directory's manifest.json.
struct Manifest {
  geo::RasterLayout layout;
  Partition partition;
  std::vector<Checksums> blocks;  ///< In row-major order.

  /// Returns the tiling with one shard per block. Throws a UsageError above `block_count_limit`.
  [[nodiscard]] raster::Tiling make_tiling() const;

  /// Returns a file name such as block_0002_0013.tif, for block row 2 and block column 13.
  [[nodiscard]] std::string format_block_name(Index block) const;

  [[nodiscard]] std::string to_json() const;

  /// Parses a manifest. Throws an IoError if `json` is damaged or has a later format version.
  static Manifest parse_json(const std::string& json);
};

std::string get_manifest_path(const std::string& directory);
Manifest read_manifest(const std::string& directory);

/// Returns `hash` as 16 hexadecimal digits.
std::string format_hex(std::uint64_t hash);

}  // namespace tessar::blocks
