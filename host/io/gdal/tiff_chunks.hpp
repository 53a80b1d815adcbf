// Decodes the large strips or tiles of a TIFF a few rows at a time. Internal to io/gdal.
#pragma once

#include <optional>

#include "io/gdal/chunk_store.hpp"
#include "io/gdal/library.hpp"

namespace tessar::geo {

/// Returns the strips or tiles of the GeoTIFF `dataset` as chunks, if each decodes to more than
/// `max_block_bytes` or GDAL would restart a strip for each backward read. Returns nothing
/// otherwise, or if only GDAL can decode them.
std::optional<ChunkLayout> find_tiff_chunks(GDALDataset& dataset, Index max_block_bytes);

}  // namespace tessar::geo
