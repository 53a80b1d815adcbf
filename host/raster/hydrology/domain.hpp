// The hydrology functions of the expression language and their operations, for a DEM of any size.
// Each operation reads `context.operands`, which are floating-point with NaN for NoData.
#pragma once

#include "raster/engine/domain.hpp"

namespace tessar::hydrology {

using raster::GlobalOperationContext;
using raster::ScratchRaster;

/// Raises each depression to its spill level, over 8 neighbours. The raster's edge and NoData cells
/// are outlets.
struct DepressionFill {
  bool operator==(const DepressionFill&) const = default;
  static std::shared_ptr<Source> compute_raster(const GlobalOperationContext& context);
};

/// Computes each cell's flow direction in a DEM, as ESRI's D8 byte codes: 1 for east, doubling
/// clockwise to 128 for north-east, 0 in a pit and 255 for NoData.
struct FlowDirection {
  bool in_metres;  ///< Slopes use ground distances. Otherwise cells are unit squares.

  bool operator==(const FlowDirection&) const = default;
  [[nodiscard]] std::shared_ptr<Source> compute_raster(const GlobalOperationContext& context) const;
};

/// Follows the D8 codes of the first operand. Without `marks` it accumulates the optional second
/// operand, or 1 per cell, downstream as float64. With `marks` each cell gets the first valid value
/// of the second operand on its flow path, starting at the cell itself. Throws an Error if the
/// directions contain a cycle or a value that is not a D8 code.
struct FlowTrace {
  bool marks;

  bool operator==(const FlowTrace&) const = default;
  [[nodiscard]] std::shared_ptr<Source> compute_raster(const GlobalOperationContext& context) const;
};

/// Moves each watershed outlet, a valid cell of the first operand, to the cell within `radius`
/// cells where the second operand, the flow accumulation, is highest.
struct OutletSnap {
  double radius;

  bool operator==(const OutletSnap&) const = default;
  [[nodiscard]] std::shared_ptr<Source> compute_raster(const GlobalOperationContext& context) const;
};

/// Computes Strahler's order as bytes, with 0 for NoData. The operand has D8 codes at the stream
/// cells, and NaN elsewhere. Throws as FlowTrace does.
struct StreamOrder {
  bool operator==(const StreamOrder&) const = default;
  static std::shared_ptr<Source> compute_raster(const GlobalOperationContext& context);
};

// The per-tile tasks of these operations, which every rank registers.
extern const runtime::TaskFunction fill_task;
extern const runtime::TaskFunction direction_task;
extern const runtime::TaskFunction flow_task;
extern const runtime::TaskFunction stream_task;

/// Returns the functions of the category Water, and their stages.
raster::Domain make_domain();

}  // namespace tessar::hydrology
