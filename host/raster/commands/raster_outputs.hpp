// Writes an expression's results as raster files, block directories, statistics and a preview.
#pragma once

#include "raster/commands/output_layout.hpp"

namespace tessar::calc {

/// Computes `values`, or the script variables that the outputs name, and writes them as rasters.
/// Returns the statistics or explanation to print. `script_text` is the preview's default title.
std::string write_rasters(const expr::ScriptValue& values, const std::string& script_text,
                          const CalcJob& calc);

}  // namespace tessar::calc
