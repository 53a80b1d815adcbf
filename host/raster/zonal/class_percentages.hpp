// Computes `zonal_percentage` in bounded memory, for any number of distinct values.
#pragma once

#include "raster/engine/domain.hpp"
#include "raster/zonal/zonal_sink.hpp"

namespace tessar::zonal {

/// The task that lists the classes, which are the pairs of a zone and a value, of one tile.
extern const runtime::TaskFunction class_task;

/// Returns each cell's percentage, as the floating-point `type`, of its zone's cells within `area`
/// that have its value. `context.operands` are the values and the zones, and the first statistic in
/// `counts` is each zone's count of valid cells.
std::shared_ptr<Source> compute_class_percentages(const raster::GlobalOperationContext& context,
                                                  const Window& area, const ZoneSummaries& counts,
                                                  CellType type);

}  // namespace tessar::zonal
