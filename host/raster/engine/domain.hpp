// The interface through which a domain, such as hydrology, extends the calculator.
#pragma once

#include "raster/engine/scratch.hpp"
#include "raster/expr/compiler.hpp"
#include "runtime/task_function.hpp"

namespace tessar::raster {

/// The expression functions of one or more domains, and what each rank needs to compute them.
struct Domain {
  std::vector<expr::Function> functions;
  MapperFactories mapper_factories;
  runtime::StageFactories stage_factories;
};

inline const Domain empty_domain;

/// The resources for the passes of a global operation, whose result may depend on any input cell.
struct GlobalOperationContext {
  runtime::StageExecutor& executor;
  Progress& progress;
  MemoryLimit memory;  ///< The limit for the tables that link tiles.
  std::shared_ptr<SpillBudget> spill_budget;
  Grid grid;
  std::vector<std::shared_ptr<ScratchRaster>> operands;  ///< Set only by `StoredOperation`.

  /// Returns a new intermediate raster on `grid`.
  [[nodiscard]] std::shared_ptr<ScratchRaster> make_scratch(CellType type) const {
    return std::make_shared<ScratchRaster>(grid.shape, CellFormat{type}, spill_budget);
  }
};

}  // namespace tessar::raster
