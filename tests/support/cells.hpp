// Runs expressions on rasters in memory, for tests.
#pragma once

#include <cstring>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "raster/engine/calculation.hpp"

namespace tessar {

/// One raster cell's value, or std::nullopt for NoData.
using Cell = std::optional<ScalarValue>;
using Cells = std::vector<Cell>;

/// The decoded cells of one expression. `imaginary` is empty unless it is complex.
struct ComputedBand {
  CellFormat format;
  Cells cells;
  Cells imaginary;
};

/// Evaluates expressions on in-memory input layers of one shape.
class ExpressionHarness {
 public:
  explicit ExpressionHarness(Shape shape) : shape_(shape) {}

  /// Adds a layer to the input `name`. Empty cells are stored as `nodata`.
  void add_layer(const std::string& name, CellFormat format, const Cells& cells, Cell nodata = {},
                 std::optional<Date> date = {});

  /// Evaluates all expressions in one pass. Each is encoded as for a separate output file, and
  /// decoded.
  std::vector<ComputedBand> evaluate_expressions(runtime::StageExecutor& executor,
                                                 const std::vector<std::string>& expressions);

  /// Evaluates `expressions` in one pass on `device` alone.
  std::vector<ComputedBand> evaluate_expressions(std::unique_ptr<Device> device,
                                                 const std::vector<std::string>& expressions);

  BlockLayout blocks;  ///< The storage block size that the inputs report.
  MemoryLimit memory;
  Progress* progress = nullptr;

  // The plan, tiling and arithmetic exception counts of the last `evaluate_expressions` call.
  Plan plan;
  raster::Tiling tiling;
  ExceptionCounts exception_counts{};

 private:
  Shape shape_;
  std::list<std::vector<std::byte>> stored_;
  std::vector<raster::Binding> bindings_;
};

}  // namespace tessar
