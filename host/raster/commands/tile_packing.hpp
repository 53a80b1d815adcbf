// Replaces stacks of many adjacent files with as few layers as overlap at one cell, so that a
// shard reads and computes only the files that cover it.
#pragma once

#include <set>
#include <span>
#include <string>

#include "raster/commands/inputs.hpp"

namespace tessar::calc {

/// Packs the bindings of `inputs` for which that cannot change a result of `scripts`, and at least
/// halves their layers. `result_names` are the variables that are results too.
void pack_tile_stacks(AlignedInputs& inputs, std::span<const expr::Script> scripts,
                      const std::set<std::string>& result_names);

}  // namespace tessar::calc
