// Records global operations in the graph and gives their results a type.
#include "raster/expr/global_operation.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "raster/expr/complex.hpp"
#include "raster/expr/wide_integers.hpp"

namespace tessar::expr {

CellType get_operand_type(const Graph& graph, Values values) {
  const auto is_float64 = [&](const Value& v) { return graph.get_type(v.real) == CellType::f64; };
  return std::ranges::any_of(values, is_float64) ? CellType::f64 : select_float_type(graph, values);
}

Value apply_global(const Call& call, const GlobalOperation& operation, Values operands,
                   const Band& result, std::optional<CellType> operand_type) {
  reject_complex(operands);
  Graph& graph = call.get_graph();
  GlobalOperands converted{.result = result};
  std::vector<Value> checked;
  for (const Value& operand : operands) {
    if (get_looks(graph, operand) != Shape{1, 1}) {
      throw UsageError(
          "this function does not accept multilooked cells; write the multilooked raster to a file "
          "first");
    }
    const CellType type = operand_type.value_or(get_operand_type(graph, {&operand, 1}));
    // Bytes are passed as they are, so the operation must encode their NoData itself.
    converted.steps.push_back(type == CellType::u8 ? operand.real
                                                   : to_nan_masked(graph, operand, type));
    checked.push_back(require_exact_in_float64(graph, operand));
  }
  converted.exceptions = combine_operands(graph, checked).exceptions;
  const InputLayer* layer = call.compiler.get_environment().add_global_layer(operation, converted);
  Value value = call.compiler.read_layer(*layer).value;
  value.metadata.band = nullptr;
  return value;
}

Value apply_global_selection(const Call& call, const GlobalOperation& operation, Values operands,
                             const Value& model) {
  Graph& graph = call.get_graph();
  Value value = apply_global(call, operation, operands, {{get_operand_type(graph, {&model, 1})}});
  if (!has_float(graph, {&model, 1})) {
    const Value checked = require_exact_in_float64(graph, model);
    value = to_integers(graph, value, get_value_range(graph, {&checked, 1}));
  }
  value.metadata = model.metadata;
  return value;
}

Value apply_global_count(const Call& call, const GlobalOperation& operation, Values operands,
                         ScalarValue min_count) {
  const auto cell_count =
      static_cast<ScalarValue>(call.compiler.get_environment().grid.shape.count_cells());
  return to_integers(call.get_graph(), apply_global(call, operation, operands, {{CellType::f64}}),
                     {min_count, cell_count});
}

}  // namespace tessar::expr
