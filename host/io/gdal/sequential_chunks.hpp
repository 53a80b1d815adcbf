// Reads the formats whose GDAL drivers have no random access. Internal to io/gdal.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "io/gdal/chunk_store.hpp"
#include "io/gdal/library.hpp"

namespace tessar::geo {

/// Returns a handle of a dataset that no other thread uses. Throws an IoError on failure.
using DatasetSupplier = std::function<std::shared_ptr<GDALDataset>()>;

/// Returns `dataset` as one chunk, or as one per band, if its driver would decode it many times
/// with a cache of `budget_bytes`. Each decoder reads through a handle from `acquire_dataset`.
std::optional<ChunkLayout> find_sequential_chunks(GDALDataset& dataset, Index budget_bytes,
                                                  const DatasetSupplier& acquire_dataset);

}  // namespace tessar::geo
