// The distance functions of the expression language, and their whole-raster operations.
#pragma once

#include <memory>

#include "kernels/regions/region_operation.hpp"
#include "raster/distance/ground_metric.hpp"
#include "raster/engine/domain.hpp"

namespace tessar::distance {

using raster::GlobalOperationContext;

/// A metric that the operations on all layers of a stack share. It is compared by value.
struct SharedMetric {
  std::shared_ptr<const GroundMetric> value;

  bool operator==(const SharedMetric& other) const {
    return value == other.value || value->table == other.value->table;
  }
};

/// Computes each cell's distance to the nearest target. The operand is boolean, and true at the
/// targets.
struct DistanceTransform {
  SharedMetric metric;
  double max_distance;  ///< A larger distance becomes NaN.
  CellType type;        ///< The result's floating-point type.

  bool operator==(const DistanceTransform&) const = default;
  [[nodiscard]] regions::RegionOperation to_region_operation() const {
    return {regions::RegionOperation::Kind::distance, max_distance, metric.value->table.data(),
            static_cast<int>(metric.value->table.size())};
  }
  [[nodiscard]] std::shared_ptr<Source> compute_raster(const GlobalOperationContext& context) const;
};

/// Computes each cell's least accumulated cost from a source, as float64. The operands are the cost
/// per metre, with NaN at barriers, and a boolean that is true at the sources. Throws an Error if a
/// cost is negative.
struct CostDistance {
  SharedMetric metric;

  bool operator==(const CostDistance&) const = default;
  [[nodiscard]] std::shared_ptr<Source> compute_raster(const GlobalOperationContext& context) const;
};

/// Replaces each NaN of the operand by the inverse-distance weighted mean of the nearest valid cell
/// in each quadrant.
struct NodataFill {
  double max_distance;  ///< In cells. A valid cell that is further away is not used.

  bool operator==(const NodataFill&) const = default;
  [[nodiscard]] std::shared_ptr<Source> compute_raster(const GlobalOperationContext& context) const;
};

// The tasks of DistanceTransform, CostDistance and NodataFill, which every rank registers.
extern const runtime::TaskFunction distance_task;
extern const runtime::TaskFunction cost_task;
extern const runtime::TaskFunction nodata_fill_task;

/// Returns `distance`, `buffer`, `cost_distance` and `fill_nodata`, and their stages.
raster::Domain make_domain();

}  // namespace tessar::distance
