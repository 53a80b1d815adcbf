// Runs a zonal pass and merges the partial results of its shards.
#pragma once

#include <map>

#include "raster/engine/calculation.hpp"
#include "raster/zonal/zonal_mapper.hpp"

namespace tessar::zonal {

/// One summary per layer for each zone, keyed by its raster value or its index among the outlines.
using ZoneSummaries = std::map<double, std::vector<ZoneSummary>>;

/// Computes the statistics of each zone by running `pass`, whose outputs `request` describes. Every
/// outline gets an entry. An outline that contains no cell centre uses exact coverage.
ZoneSummaries compute_zone_summaries(ZonalRequest request, raster::PassRequest pass,
                                     raster::Calculation& calculation);

/// Throws a MemoryError unless the summaries of `zone_count` zones fit in `memory`.
void require_table_memory(Index zone_count, std::size_t layer_count, const MemoryLimit& memory);

}  // namespace tessar::zonal
