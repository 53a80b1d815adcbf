// The expression functions that change an operand's grid: warp() and mosaic(). The grids are fixed
// before a script is compiled, so both are first found in its syntax tree.
#pragma once

#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "raster/engine/domain.hpp"

namespace tessar::calc {

/// Returns the functions warp() and mosaic().
raster::Domain make_grid_domain();

/// Returns whether one of `scripts` calls `function`.
bool contains_call(std::span<const expr::Script> scripts, std::string_view function);

/// Returns the names that `scripts` read before any of them assigns them.
std::set<std::string> collect_free_names(std::span<const expr::Script> scripts);

/// Returns the free names that an operand of mosaic() in `scripts` depends on.
std::set<std::string> collect_mosaicked_names(std::span<const expr::Script> scripts);

/// A call of warp() that has been removed from its script.
struct WarpCall {
  std::string input_name;  ///< The name that replaces the call. It is not an identifier.
  std::string method;
  /// The statements that the operand depends on, and last the operand itself.
  std::vector<expr::Script> scripts;
};

/// Replaces each outermost call of warp() in `scripts` with a name, and removes the assignments
/// that only those calls use. `result_names` are the variables that are results besides each
/// script's last statement. Throws an ExpressionError if a call has invalid arguments.
std::vector<WarpCall> extract_warp_calls(std::vector<expr::Script>& scripts,
                                         const std::set<std::string>& result_names);

}  // namespace tessar::calc
