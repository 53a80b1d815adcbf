// The function table of the expression language, and helpers for implementing functions.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "raster/expr/compiler.hpp"
#include "raster/expr/windows.hpp"

namespace tessar::expr {

/// One call of an expression-language function: its arguments, in the order of `Function::usage`.
struct Call {
  Compiler& compiler;
  std::vector<ScriptValue> leading;   ///< The arguments up to and including "...".
  std::vector<ScriptValue> trailing;  ///< The arguments after "...".
  Keywords keywords;                  ///< See `Function::accepts_any_keyword`.

  [[nodiscard]] Graph& get_graph() const { return compiler.get_graph(); }

  /// Returns `argument` as a constant number. Like the other getters below, it throws a UsageError
  /// for any other kind of argument.
  [[nodiscard]] double get_number(const ScriptValue& argument) const;
  [[nodiscard]] double get_number(int index) const { return get_number(leading[index]); }
  /// Parses a `target` argument, 'data', 'all' or 'nodata': the cells that get a window's result.
  [[nodiscard]] static WindowTarget get_target(const ScriptValue& argument);
  [[nodiscard]] static const std::vector<ScriptValue>& get_list(const ScriptValue& argument);
  /// Returns the window of a shape argument such as `square(1)`.
  [[nodiscard]] static const Neighbourhood& get_shape(const ScriptValue& argument);
  [[nodiscard]] static const std::string& get_duration_text(const ScriptValue& argument);

  /// Applies `op` layer by layer to the first `count` arguments.
  [[nodiscard]] ScriptValue map_leading(int count, const std::function<Value(Values)>& op) const {
    return compiler.map_cells(ScriptValues(leading).first(count), op);
  }

  /// Applies `op` to each layer of the first argument.
  [[nodiscard]] ScriptValue map_first(const std::function<Value(const Value&)>& op) const {
    return map_leading(1, [&](Values layer) { return op(layer[0]); });
  }
};

/// Returns the built-in functions of the calculator's own (non-NumPy) dialect.
const std::vector<Function>& get_native_functions();

// These create the built-in functions of the native dialect, by category.
std::vector<Function> make_local_functions();
std::vector<Function> make_time_functions();
std::vector<Function> make_series_functions();
std::vector<Function> make_window_functions();
std::vector<Function> make_terrain_functions();
std::vector<Function> make_speckle_functions();

/// Implements convolve(), which flips the kernel. Where cells are missing, an averaging kernel is
/// renormalized, a kernel with negative weights substitutes the centre cell so that an edge has no
/// slope, and any other kernel skips them.
ScriptValue convolve_layers(const Call& call);
/// Implements gaussian(), which renormalizes its kernel where cells are missing.
ScriptValue convolve_gaussian(const Call& call);

/// Returns the functions that the NumPy dialect adds or redefines.
const std::vector<Function>& get_numpy_functions();

/// Searches the built-in functions and `domain_functions`. Returns null if there is no match.
const Function* find_function(const std::string& name, Dialect dialect,
                              Functions domain_functions = {});

/// Parses a NumPy or GDAL type name, such as "uint8" or "Float32", ignoring case.
std::optional<CellFormat> parse_cell_format(std::string_view name);

/// Returns the native functions and `domain_functions` as one Markdown table per category.
std::string format_function_reference(Functions domain_functions);

/// Returns a function body that applies `op` to its arguments layer by layer.
FunctionBody make_cell_function(std::function<Value(Graph&, Values)> op);

/// Returns the x coordinate, or the y if `x` is false, of the centre of each block of `looks`.
Value compute_coordinate(const Call& call, bool x, Shape looks = {1, 1});

/// Throws a UsageError if `grid` has only control points, or has no CRS and may be in degrees.
void require_ground_units(const Grid& grid);

struct DatedLayer {
  Date date;
  Layer layer;
};

/// Returns the layers of the first argument sorted by date. Layers with equal dates are merged:
/// each cell takes the first valid value. Throws a UsageError if a layer has no date, or if the
/// layers have another dimension than time.
std::vector<DatedLayer> build_timeline(const Call& call);

/// Returns the variance of all cells of all `layers`, with the divisor `count - ddof`.
Value compute_global_variance(Compiler& compiler, Values layers, const Value& ddof);

}  // namespace tessar::expr
