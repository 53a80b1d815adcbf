// Prepares the inputs of scripts: opens those that they use, turns each call of warp() into an
// input, aligns all to the output grid, and packs stacks of tiles.
#pragma once

#include <vector>

#include "raster/commands/inputs.hpp"

namespace tessar::calc {

/// Returns the inputs of `scripts`, and rewrites `scripts` to refer to them. Throws a UsageError if
/// `options` request a resampling method that nothing would use.
AlignedInputs bind_script_inputs(std::vector<ResolvedInput> inputs,
                                 std::vector<expr::Script>& scripts, const CalcOptions& options,
                                 const geo::ReadContext& read_context, Progress& progress);

}  // namespace tessar::calc
