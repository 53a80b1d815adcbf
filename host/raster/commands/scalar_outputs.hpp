// Prints the results that are one number per layer.
#pragma once

#include <string>

#include "raster/commands/output_layout.hpp"

namespace tessar::calc {

/// Evaluates each layer of `scalars` to one number, adds it to the report, and returns one line of
/// text for each. In a time series or a named stack, a line starts with the layer's name, date and
/// coordinates.
std::string format_scalar_results(const expr::ScriptValue& scalars, const CalcJob& calc);

}  // namespace tessar::calc
