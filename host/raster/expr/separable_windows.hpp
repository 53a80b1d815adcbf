// Applies large windows one axis at a time, so that neither time nor memory grows with their area.
#pragma once

#include "raster/expr/compiler.hpp"
#include "raster/expr/windows.hpp"

namespace tessar::expr {

/// Returns the result of `apply_filter`. A large separable average, or a box that is too large for
/// the job's memory, becomes a vertical and a horizontal filter. If a tile with both halos would be
/// large, earlier passes store the input and the vertical results.
Value apply_separable_filter(Compiler& compiler, const Value& value, const Filter& filter,
                             const ValueRange& range);

/// Returns the result of `compute_focal`, using `apply_separable_filter`.
Value compute_separable_focal(Compiler& compiler, const Value& value, Filter::Kind kind,
                              const Neighbourhood& window, WindowTarget target, double parameter);

}  // namespace tessar::expr
