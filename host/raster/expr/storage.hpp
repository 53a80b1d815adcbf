// Chooses the stored type and the NoData value or mask of results, and converts them once.
#pragma once

#include <optional>
#include <vector>

#include "raster/expr/value.hpp"

namespace tessar::expr {

/// The user's storage options. Everything else is inferred from the values.
struct StorageRequest {
  std::optional<CellFormat> format;
  bool is_float16 = false;  ///< Float32 cells will be written as float16.
  std::optional<ScalarValue> nodata;
  bool no_nodata = false;  ///< Declare no NoData value: floats keep NaN, integers get a mask.
  bool no_mask = false;    ///< The file format has no masks, so a cast's type may widen.
  double scale = 1;
  double offset = 0;
};

/// The format of an output file, and the instructions that compute its bands and masks.
struct Storage {
  CellFormat format;
  std::optional<ScalarValue> nodata;
  std::vector<ProgramOutput> bands;
  /// Bytes of 0 or 255. There are none, one in all, or one per band.
  std::vector<InstructionId> masks;
  std::vector<Value> values;  ///< The values as read back, with all their exceptions.
};

/// Plans the `bands` of one file, which share a type and a NoData value. Throws a UsageError if the
/// request cannot represent them.
Storage plan_storage(Graph& graph, Values bands, const StorageRequest& request);

}  // namespace tessar::expr
