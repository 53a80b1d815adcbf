// Evaluates and formats the results that are one number per layer.
#include "raster/commands/scalar_outputs.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <vector>

#include "core/text.hpp"
#include "raster/commands/result_labels.hpp"
#include "raster/expr/timelines.hpp"

namespace tessar::calc {
namespace {

/// Returns `scalar`, whose parts have the type `type`, in decimal or as "nodata".
std::string format_scalar(const raster::Calculation::Scalar& scalar, CellType type,
                          bool is_complex) {
  if (!scalar) return "nodata";
  const auto [real, imaginary] = *scalar;
  if (!is_complex) return format_cell_value(type, real);
  return fmt::format("{}{}{}j", format_cell_value(type, real), std::signbit(imaginary) ? "" : "+",
                     format_cell_value(type, imaginary));
}

/// Returns whether `layer` has a date, a period of the year or a name.
bool has_time_or_name(const expr::Layer& layer) {
  const auto has_dimension = [&](const char* name) {
    return expr::find_layer_coordinate(layer, name) != nullptr;
  };
  return (layer.origin != nullptr && layer.origin->date && !layer.origin->is_colour_band) ||
         has_dimension(variable_dimension) ||
         std::ranges::any_of(expr::period_dimensions, has_dimension);
}

}  // namespace

std::string format_scalar_results(const expr::ScriptValue& scalars, const CalcJob& calc) {
  const std::vector<expr::Value> values = expr::get_values(scalars.layers);
  const auto numbers = calc.calculation.evaluate_scalars(values);
  const std::vector<std::string> labels = format_layer_labels(scalars.layers, " ");
  const bool has_labels =
      labels.size() > 1 && std::ranges::all_of(scalars.layers, has_time_or_name);
  runtime::Json& report = calc.job.get_report();
  if (has_labels) report["labels"] = labels;
  std::string text;
  for (const auto& [value, number, label] : std::views::zip(values, numbers, labels)) {
    const std::string digits = format_scalar(
        number, calc.calculation.get_graph().get_type(value.real), value.is_complex());
    runtime::Json& json = report["numbers"].emplace_back(digits);
    if (number && !value.is_complex()) json = static_cast<double>((*number)[0]);
    if (has_labels) text += replace_control_characters(label) + ' ';
    text += digits + '\n';
  }
  calc.record_pass_times();
  return text;
}

}  // namespace tessar::calc
