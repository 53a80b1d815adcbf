// Finds the stacks whose layers may be rearranged without changing a script's results.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "raster/expr/syntax.hpp"

namespace tessar::calc {

/// What a name or an expression stands for, as far as `find_packable_stacks` needs to know.
enum class StackKind : std::uint8_t {
  nodata,        ///< The NoData literal.
  layer,         ///< One layer or a constant.
  tiles,         ///< A layer for each of several files, which is NoData outside that file's extent.
  banded_tiles,  ///< Like `tiles`, with several layers for each file.
  other
};

/// Returns the inputs of tiles for which only the values at each cell matter, and their order, but
/// not which layer has a value. Such an input reaches every result only through cell-wise functions
/// that keep NoData, and then a reduction such as max() or mosaic(). The inputs of one group are
/// combined layer by layer. `inputs` has the kind of each input, and `result_names` the variables
/// that are results besides each script's last statement.
std::vector<std::set<std::string>> find_packable_stacks(
    std::span<const expr::Script> scripts, const std::map<std::string, StackKind>& inputs,
    const std::set<std::string>& result_names);

}  // namespace tessar::calc
