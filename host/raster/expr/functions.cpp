// Assembles, searches and prints the function table.
#include "raster/expr/functions.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace tessar::expr {

double Call::get_number(const ScriptValue& argument) const {
  const Value value = argument.is_layer() ? argument.layers[0].value : nodata;
  const auto number = get_graph().get_constant(value.real);
  if (!number || value.valid != true_id || value.is_complex()) {
    throw UsageError("expected a constant number");
  }
  return static_cast<double>(*number);
}

const std::vector<ScriptValue>& Call::get_list(const ScriptValue& argument) {
  if (argument.kind != ScriptValue::Kind::list) throw UsageError("expected a list in brackets");
  return argument.items;
}

const Neighbourhood& Call::get_shape(const ScriptValue& argument) {
  if (argument.kind != ScriptValue::Kind::shape) {
    throw UsageError("expected a shape, such as square(1) for 3 x 3, or circle(5)");
  }
  return argument.window;
}

WindowTarget Call::get_target(const ScriptValue& argument) {
  const std::string name = to_lower_case(argument.text);
  if (name == "data") return WindowTarget::data;
  if (name == "all") return WindowTarget::all;
  if (name == "nodata") return WindowTarget::nodata_cells;
  throw UsageError("target must be 'data', 'all' or 'nodata', in quotes");
}

const std::string& Call::get_duration_text(const ScriptValue& argument) {
  if (argument.kind != ScriptValue::Kind::text) {
    throw UsageError("expected a span of time in quotes, such as '10 days'");
  }
  return argument.text;
}

FunctionBody make_cell_function(std::function<Value(Graph&, Values)> op) {
  return [op = std::move(op)](const Call& call) {
    return call.compiler.map_cells(call.leading,
                                   [&](Values values) { return op(call.get_graph(), values); });
  };
}

const std::vector<Function>& get_native_functions() {
  static const std::vector<Function> all = [] {
    std::vector<Function> functions = make_local_functions();
    functions.append_range(make_time_functions());
    functions.append_range(make_series_functions());
    functions.append_range(make_window_functions());
    functions.append_range(make_terrain_functions());
    functions.append_range(make_speckle_functions());
    return functions;
  }();
  return all;
}

const Function* find_function(const std::string& name, Dialect dialect,
                              Functions domain_functions) {
  const std::string prefix = name + '(';
  const Functions numpy = dialect == Dialect::numpy ? get_numpy_functions() : Functions{};
  for (const Functions functions : {numpy, Functions(get_native_functions()), domain_functions}) {
    for (const Function& function : functions) {
      if (function.usage.starts_with(prefix)) return &function;
    }
  }
  return nullptr;
}

std::string format_function_reference(Functions domain_functions) {
  std::vector<std::string> categories{"Unary",    "Binary",  "Casts",        "Choice", "Complex",
                                      "Position", "Stack",   "Whole raster", "Time",   "Shapes",
                                      "Window",   "Terrain", "Speckle"};
  std::vector<Function> functions = get_native_functions();
  functions.append_range(domain_functions);
  for (const Function& row : domain_functions) {
    if (!std::ranges::contains(categories, row.category)) categories.push_back(row.category);
  }
  std::string text;
  for (const std::string& category : categories) {
    std::size_t width = 0;
    for (const Function& function : functions) {
      if (function.category == category) width = std::max(width, function.usage.size() + 2);
    }
    text += fmt::format("{}## {}\n\n| {:<{}} | Gives |\n|{:-<{}}|-------|\n",
                        text.empty() ? "" : "\n", category, "Function", width, "", width + 2);
    for (const Function& function : functions) {
      if (function.category == category) {
        text += fmt::format("| {:<{}} | {} |\n", '`' + function.usage + '`', width, function.help);
      }
    }
  }
  return text;
}

}  // namespace tessar::expr
