// tessar::api::calc.
#include "api/boundary.hpp"
#include "options/raster/raster_options.hpp"
#include "raster/commands/calc_command.hpp"
#include "raster/commands/compiled_expression.hpp"

namespace tessar::api {
namespace {

/// Collects the inputs of `calc` that are arrays and not files. They share one shape.
struct ArrayList {
  std::vector<tessar::calc::ArrayInput> descriptions;
  std::vector<tessar::calc::LayerStrides> views;
  Shape shape;

  /// Appends the input `name`. Throws a UsageError if its shape differs from the earlier arrays'.
  void add_array(const std::string& name, const Array& array) {
    check_array(array, name);
    if (!descriptions.empty() && shape != Shape{array.rows, array.columns}) {
      throw tessar::UsageError("{} is {} x {}, but {} is {} x {}", name, array.rows, array.columns,
                               descriptions[0].name, shape.rows, shape.columns);
    }
    shape = {array.rows, array.columns};
    descriptions.push_back({name, tessar::calc::parse_numpy_type(array.type), false, array.layers});
    const Index cell_bytes = descriptions.back().format.get_cell_bytes();
    views.push_back(
        {{static_cast<const std::byte*>(array.cells), shape.columns * cell_bytes, cell_bytes},
         shape.count_cells() * cell_bytes});
  }
};

/// Evaluates the expression of `options`, and stores its cells and grid in `result`.
void evaluate_into(const tessar::calc::CalcOptions& options, Result& result, Progress& progress) {
  using tessar::calc::CompiledExpression;
  CompiledExpression compiled(options, CompiledExpression::NodataMode::automatic, progress);
  const CompiledExpression::ResultInfo& layout = compiled.get_result();
  result.type = tessar::calc::format_numpy_type(layout.format);
  result.layers = std::ssize(layout.dates);
  result.rows = layout.grid.shape.rows;
  result.columns = layout.grid.shape.columns;
  if (layout.grid.transform) result.transform = layout.grid.transform->coefficients;
  if (layout.grid.crs) result.crs = layout.grid.crs->get_wkt();
  allocate_cells(result, layout.format.get_cell_bytes(), options.common.memory);
  result.gaps.resize(layout.masked ? result.layers * layout.grid.shape.count_cells() : 0);
  compiled.evaluate_into(result.bytes.get(), reinterpret_cast<std::byte*>(result.gaps.data()),
                         progress);
}

}  // namespace

Result calc(const std::string& expression, const std::map<std::string, Input>& inputs,
            const Options& options) {
  return translate_exceptions([&](Result& result, Progress& progress) {
    tessar::calc::CalcOptions parsed;
    parsed.expressions = {expression};
    options::OptionTable table(options::add_calc_options, parsed);
    const std::vector<std::string> operands = apply_options(table, options);
    ArrayList array_inputs;
    for (const auto& [name, input] : inputs) {
      if (const auto* array = std::get_if<Array>(&input)) {
        array_inputs.add_array(name, *array);
      } else {
        options::find_or_add_input(parsed, name).paths.push_back(std::get<std::string>(input));
      }
    }
    table.finish_parsing(operands);
    if (parsed.outputs.empty()) tessar::calc::check_block_layout(parsed);
    const tessar::calc::ArrayInputs arrays({array_inputs.shape}, array_inputs.descriptions);
    arrays.bind_inputs(parsed);
    arrays.set_arrays(array_inputs.views, {0, 0, array_inputs.shape});
    run_in_arena(parsed.common, [&] {
      if (parsed.outputs.empty()) return evaluate_into(parsed, result, progress);
      result.text = tessar::calc::run_calc(parsed, {progress, nullptr, table.hash_options()}).text;
    });
  });
}

}  // namespace tessar::api
