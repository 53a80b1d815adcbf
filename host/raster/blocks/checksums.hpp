// The two checksums of a block, and the TIFF metadata items that store them.
#pragma once

#include <filesystem>
#include <memory>
#include <span>

#include "raster/blocks/manifest.hpp"

struct XXH3_state_s;  // NOLINT(readability-identifier-naming)

namespace tessar::blocks {

/// Returns the metadata that a block inherits: the default domain, without the block format's own
/// items and without statistics, which describe other cells.
std::vector<Metadata> select_portable_metadata(const std::vector<Metadata>& metadata);

/// Computes the checksum of a block's cells incrementally, row by row. It is the XXH3 hash of the
/// XXH3 hashes of each band and then each mask. A mask's cells are hashed as 0 or 255.
class CellChecksum {
 public:
  explicit CellChecksum(const geo::RasterLayout& layout);

  /// Hashes the next rows. `planes` holds `shape` cells of each band and then of each mask.
  void add_rows(Shape shape, BandBuffers planes);

  /// Returns the checksum of the rows added so far, as 16 hexadecimal digits.
  [[nodiscard]] std::string format_hash() const;

 private:
  std::size_t band_count_;
  int cell_bytes_;
  std::vector<std::shared_ptr<XXH3_state_s>> states_;
};

/// Returns the two checksum metadata items with zero values, which `write_checksums` overwrites.
std::vector<std::string> make_checksum_placeholders();

/// Overwrites the checksum placeholders in the TIFF file `block`, and returns both checksums.
/// `cells` is the cell checksum. The metadata checksum hashes the tags for type, size and
/// georeferencing, with its own digits as zeros. Throws an IoError if the file cannot be updated.
Checksums write_checksums(const std::filesystem::path& block, const std::string& cells);

/// The metadata checksum that a block file states, and the one recomputed from its tags.
struct MetadataChecksum {
  std::string stored;  ///< The value in the file. Empty if the file is not a block.
  std::string actual;
};

/// Returns the stored and recomputed checksums of the TIFF at `path`. Throws Error if unreadable.
MetadataChecksum read_metadata_checksum(const std::string& path);

}  // namespace tessar::blocks
