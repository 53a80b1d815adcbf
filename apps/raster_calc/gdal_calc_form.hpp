// Translates a command line in gdal_calc.py's syntax into that of raster-calc.
#pragma once

#include "apps/common/command_line.hpp"
#include "raster/commands/options.hpp"

namespace tessar::apps {

/// Returns whether `arguments` contain --calc, --outfile or --optfile, an abbreviation of one, or
/// @FILE.
bool is_gdal_calc_form(const Arguments& arguments);

/// Stores the expressions, inputs and output in `options`, and returns the remaining arguments in
/// raster-calc's syntax. Throws a UsageError for invalid arguments.
Arguments translate_gdal_calc(const Arguments& arguments, calc::CalcOptions& options);

}  // namespace tessar::apps
