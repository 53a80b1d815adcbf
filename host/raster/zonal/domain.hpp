// The zonal functions of the expression language.
#pragma once

#include "kernels/regions/region_operation.hpp"
#include "raster/engine/domain.hpp"

namespace tessar::zonal {

/// Gives each cell the number of cells in its connected patch of equal values, as float64.
struct PatchSize {
  bool diagonals;  ///< Use 8-connectivity instead of 4.

  bool operator==(const PatchSize&) const = default;
  [[nodiscard]] regions::RegionOperation to_region_operation() const {
    return {regions::RegionOperation::Kind::patch_size, diagonals ? 8.0 : 4.0};
  }
  [[nodiscard]] std::shared_ptr<Source> compute_raster(
      const raster::GlobalOperationContext& context) const;
};

/// Gives each patch of fewer than `min_size` cells the value of its largest neighbour.
struct Sieve {
  double min_size;
  bool diagonals;        ///< Use 8-connectivity instead of 4.
  int nodata_byte = -1;  ///< If the operand has bytes, the one that stands for NoData, or -1.

  bool operator==(const Sieve&) const = default;
  [[nodiscard]] std::shared_ptr<Source> compute_raster(
      const raster::GlobalOperationContext& context) const;
};

// The per-tile tasks of PatchSize and Sieve, which every rank registers.
extern const runtime::TaskFunction patch_task;
extern const runtime::TaskFunction sieve_task;

/// Returns `zonal_*`, `patch_size` and `sieve`, and the factories that they need on each rank.
raster::Domain make_domain();

}  // namespace tessar::zonal
