// Compiles scripts into instructions of a graph.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <string>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "kernels/statistics/formulas.hpp"
#include "raster/expr/script_value.hpp"
#include "raster/expr/syntax.hpp"

namespace tessar::expr {

/// The layers that are bound to one input name.
struct Input {
  std::vector<InputLayer> layers;  ///< An alpha band is accessible only through `band()`.
  bool is_stack = false;           ///< It is a stack even if it has one layer.
};

struct Call;
class GlobalOperation;
struct GlobalOperands;

/// The keyword arguments of a call, in the order in which they are written.
using Keywords = std::vector<std::pair<std::string, ScriptValue>>;

using FunctionBody = std::function<ScriptValue(const Call&)>;

/// A function of the expression language.
struct Function {
  std::string category;  ///< Its heading in the function reference.
  std::string usage;  ///< Such as "majority(s, ..., rank=1)", which also defines argument binding.
  std::string help;
  FunctionBody body;
  std::string definition;  ///< Its source in the expression language, if it has no `body`.
  bool accepts_any_keyword = false;  ///< Keywords that `usage` lacks go to `Call::keywords`.

  [[nodiscard]] std::string get_name() const { return usage.substr(0, usage.find('(')); }
};

using Functions = std::span<const Function>;

/// The inputs and services available to a script. It must outlive the compiler and its results.
struct Environment {
  std::map<std::string, Input> inputs;
  Grid grid;
  Window area;
  Dialect dialect = Dialect::native;
  bool hide_nodata = false;          ///< Every stored value is data, and NaN compares as in NumPy.
  const InputLayer* clip = nullptr;  ///< A boolean layer that is true inside the clip.

  /// Returns the cell area in square metres, as a constant or as a layer.
  std::function<std::variant<double, const InputLayer*>()> get_cell_area;

  /// The functions that zonal/, hydrology/ and tide/ add to the built-in ones.
  Functions domain_functions;

  /// Returns the layer that will hold the result of a global operation.
  std::function<const InputLayer*(const GlobalOperation&, const GlobalOperands&)> add_global_layer;

  /// Returns the layer that will hold the one operand, which an earlier pass computes and stores.
  std::function<const InputLayer*(const GlobalOperands&)> add_stored_layer;
  double memory_bytes = 0;  ///< The job's free memory.

  /// Reads a matrix of weights from a text file. Returns nothing if the file does not exist.
  std::function<std::optional<std::vector<std::vector<double>>>(const std::string&)> read_kernel;
};

/// A scalar that earlier passes compute over the entire area. Statistic i supplies the value of
/// graph parameter i.
struct Statistic {
  using Kind = statistics::Kind;

  Kind kind = Kind::mean;
  std::vector<InstructionId> planes;  ///< Floats of one type, with NaN for NoData.
  double percent = 0;
  ValueRange range;
  bool is_integer = false;
  PerException<InstructionId> exceptions{};
  Shape looks;
};

/// A check that runs before the job and fails with `message` if the scalar `condition` is false.
struct Requirement {
  Value condition;
  std::string message;
};

/// Compiles scripts into a graph, and records the statistics and requirements that they need.
class Compiler {
 public:
  Compiler(Graph& graph, const Environment& environment)
      : graph_(graph), environment_(environment) {}

  /// Returns the last statement's value. Throws an ExpressionError if the script is invalid.
  ScriptValue compile_script(const Script& script);

  /// Returns an input, or a value that a script has assigned.
  ScriptValue get_named_value(const std::string& name);

  /// Sets `value` to NoData outside the clip and, in the NumPy dialect, wherever any input is
  /// NoData.
  Value apply_output_mask(const Value& value);

  [[nodiscard]] const std::vector<Statistic>& get_statistics() const { return statistics_; }
  [[nodiscard]] const std::vector<Requirement>& get_requirements() const { return requirements_; }
  [[nodiscard]] const LayerPairs& get_layer_pairs() const { return pairs_; }

  // The remaining public members are for the implementations of functions.

  [[nodiscard]] Graph& get_graph() const { return graph_; }
  [[nodiscard]] const Environment& get_environment() const { return environment_; }

  /// Applies `op` layer by layer, as `map_layers` does, and records the layers that it paired.
  ScriptValue map_cells(ScriptValues arguments, const std::function<Value(Values)>& op) {
    return map_layers(arguments, op, pairs_);
  }

  /// Returns the cells of `layer`, with the band's scale and offset applied unless `raw` is set.
  Layer read_layer(const InputLayer& layer, bool raw = false);

  /// Requests a statistic of all cells of `layers` inside the clip, and returns its uniform value.
  Value add_statistic(Statistic::Kind kind, Values layers, double percent = 0);

  /// Sets `value` to NoData outside the clip.
  Value apply_clip(const Value& value) { return apply_mask(value, read_clip()); }

  /// Stores a `Layer::origin` that only carries a date or coordinates, for a computed layer.
  const InputLayer* add_origin(InputLayer origin) {
    return &origins_.emplace_back(std::move(origin));
  }

  /// Makes the job fail with `message` before it writes results if the scalar `condition` is false.
  void add_requirement(const Value& condition, std::string message) {
    requirements_.push_back({condition, std::move(message)});
  }

  /// Calls a built-in function of the native dialect.
  ScriptValue call_function(const std::string& name, std::vector<ScriptValue> arguments);

  /// Calls a built-in function with one layer, and returns the layer that it yields.
  Value apply_function(const std::string& name, const Value& value) {
    return call_function(name, {ScriptValue::make_layer(value)}).layers[0].value;
  }

 private:
  /// The script being evaluated and the names that it can use.
  struct Scope {
    const Script& script;
    std::map<std::string, ScriptValue>& names;
    Dialect dialect;
    bool sees_inputs;
  };

  /// Returns a boolean that is true inside the clip.
  InstructionId read_clip();

  /// Sets `value` to NoData where `mask` is false. A multilooked cell is kept if `mask` is true in
  /// at least half of the cells that it averages.
  Value apply_mask(const Value& value, InstructionId mask);

  /// Calls `evaluate_unchecked`, limits the result's size, and adds the position to errors.
  ScriptValue evaluate_node(const AstNode& node, const Scope& scope);
  /// Evaluates the syntax node `node` by its kind, without limiting the size of the result.
  ScriptValue evaluate_unchecked(const AstNode& node, const Scope& scope);
  /// Returns the variable, input or built-in constant `name`, or throws a UsageError.
  ScriptValue resolve_name(const std::string& name, const Scope& scope);
  /// Evaluates a sequence of binary operators, or a chained comparison such as `a < b < c`.
  ScriptValue evaluate_chain(const AstNode& node, const Scope& scope);
  /// Evaluates the call expression `node`: looks up its function and evaluates its arguments.
  ScriptValue call_function(const AstNode& node, const Scope& scope);
  /// Binds the arguments to the parameters of `function`, and evaluates its body or definition.
  ScriptValue call_function(const Function& function, std::vector<ScriptValue> positional,
                            Keywords keywords);

  Graph& graph_;
  const Environment& environment_;
  std::map<std::string, ScriptValue> names_;
  std::map<std::string, ScriptValue> inputs_;
  std::vector<Statistic> statistics_;
  /// The index of each statistic, by its planes, its kind and its percentage.
  std::map<std::tuple<std::vector<InstructionId>, Statistic::Kind, double>, int> statistic_indices_;
  std::vector<Requirement> requirements_;
  std::list<InputLayer> origins_;
  LayerPairs pairs_;
  bool handles_nan_ = false;
};

}  // namespace tessar::expr
