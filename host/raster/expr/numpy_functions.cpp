// NumPy's functions, for the gdal_calc.py form. Calling one of the category "NaN" indicates that
// the script handles NaN cells, which are otherwise NoData throughout.
#include <algorithm>

#include "core/error.hpp"
#include "raster/expr/expression.hpp"
#include "raster/expr/functions.hpp"

namespace tessar::expr {
namespace {

/// Implements numpy.invert. For an unsigned type, NumPy inverts only the bits of that type.
Value invert_bits(Graph& graph, Values operands) {
  const Value& value = operands[0];
  const auto& [band, unused_value, cast_type, decibels] = value.metadata;
  const CellType type = cast_type.value_or(band != nullptr ? band->format.type : CellType::i64);
  if (get_type_min(type) < 0) return apply_unary(graph, "~", value);
  return apply_binary(graph, "-", make_integer_literal(graph, get_type_max(type)), value);
}

/// Implements astype() and array(): casts the first argument to the type named by the second.
ScriptValue cast_to_dtype(const Call& call) {
  const ScriptValue& type = call.leading[1];
  if (type.is_none()) return call.leading[0];
  if (type.text == "bool") return call.compiler.call_function("bool", {call.leading[0]});
  const auto format = parse_cell_format(type.text);
  if (!format) throw UsageError("expected a type such as 'float32' or numpy.uint8");
  // NumPy's "byte" is signed.
  const CellFormat to = type.text == "byte" ? CellFormat{CellType::i8} : *format;
  return call.map_leading(1, [&](Values v) { return cast_value(call.get_graph(), v[0], to); });
}

/// Reduces all cells of `layers` to one number with `reducer`, such as "sum". `parameter` is the
/// percentile or ddof, if `reducer` takes one.
Value reduce_full_array(const Call& call, const std::string& reducer, Values layers,
                        const ScriptValue& parameter) {
  using enum Statistic::Kind;
  static const std::map<std::string, Statistic::Kind> kinds{
      {"sum", sum}, {"mean", mean}, {"min", min}, {"max", max}};
  Compiler& compiler = call.compiler;
  if (kinds.contains(reducer)) return compiler.add_statistic(kinds.at(reducer), layers);
  if (reducer == "median" || reducer == "percentile") {
    return compiler.add_statistic(percentile, layers,
                                  parameter.is_none() ? 50 : call.get_number(parameter));
  }
  if (reducer != "variance" && reducer != "std") throw UsageError("this function needs axis=0");
  const Value variance =
      compute_global_variance(compiler, layers, parameter.collect_layers()[0].value);
  return reducer == "std" ? apply_op(call.get_graph(), Op::sqrt, {variance}) : variance;
}

/// Implements a NumPy reduction. With axis=0 it applies the native function `reducer` across the
/// layers, skipping NoData if `skips_nan` is set. Without an axis it reduces the entire array.
ScriptValue reduce_array(const Call& call, const std::string& reducer, bool skips_nan,
                         const ScriptValue& array, const ScriptValue& axis,
                         const ScriptValue& parameter = {}) {
  Graph& graph = call.get_graph();
  const std::vector<Value> layers = get_values(array.collect_layers());
  if (axis.is_none()) {
    return ScriptValue::make_layer(reduce_full_array(call, reducer, layers, parameter));
  }
  if (!axis.is_layer() || !graph.get_constant(axis.layers[0].value.real) ||
      call.get_number(axis) != 0) {
    throw UsageError(
        "only axis=0 is supported; for the larger or smaller of two, write maximum or minimum");
  }
  std::vector<ScriptValue> arguments{{.kind = ScriptValue::Kind::list, .items = {array}}};
  if (!parameter.is_none()) arguments.push_back(parameter);
  ScriptValue result = call.compiler.call_function(reducer, std::move(arguments));
  Value& value = result.layers[0].value;
  for (const Value& layer : layers) {
    if (!skips_nan) value.valid = graph.add_and(value.valid, compute_validity(graph, layer));
  }
  // In NumPy, an empty sum is 0 and an empty product is 1.
  if (skips_nan && (reducer == "sum" || reducer == "product")) {
    value = select_first_valid(
        graph, std::array{value, make_integer_literal(graph, reducer == "sum" ? 0 : 1)});
  }
  return result;
}

/// Adds NumPy's reduction `name` and its nan-prefixed variant, which call the native `reducer`.
void add_reducer(std::vector<Function>& all, const std::string& name, const std::string& reducer) {
  for (const bool skips : {false, true}) {
    Function& function =
        all.emplace_back(Function{skips ? "NaN" : "", (skips ? "nan" : "") + name});
    if (reducer == "percentile") {
      function.usage += "(a, q, axis=None)";
      function.body = [=](const Call& call) {
        ScriptValue percent = call.leading[1];
        if (name == "quantile") {
          percent = ScriptValue::make_layer(
              make_float_literal(call.get_graph(), 100 * call.get_number(percent)));
        }
        return reduce_array(call, reducer, skips, call.leading[0], call.leading[2], percent);
      };
      continue;
    }
    const bool has_ddof = reducer == "variance" || reducer == "std";
    function.usage +=
        has_ddof ? "(a, axis=None, dtype=None, ddof=0)" : "(a, axis=None, dtype=None)";
    function.body = [=](const Call& call) {
      const ScriptValue array = cast_to_dtype({call.compiler, {call.leading[0], call.leading[2]}});
      return reduce_array(call, reducer, skips, array, call.leading[1],
                          has_ddof ? call.leading[3] : ScriptValue{});
    };
  }
}

/// Returns a function that converts the cells to booleans and then reduces them.
FunctionBody make_boolean_reducer(const std::string& reducer) {
  return [reducer](const Call& call) {
    return reduce_array(call, reducer, false,
                        call.compiler.call_function("bool", {call.leading[0]}), call.leading[1]);
  };
}

/// Implements numpy.average.
ScriptValue compute_weighted_average(const Call& call) {
  Graph& graph = call.get_graph();
  const auto [array, axis, given] = std::tie(call.leading[0], call.leading[1], call.leading[2]);
  if (given.is_none()) return reduce_array(call, "mean", false, array, axis);
  const auto combine = [&](Op op, const ScriptValue& a, const ScriptValue& b) {
    return call.compiler.map_cells(std::array{a, b},
                                   [&](Values v) { return apply_op(graph, op, v); });
  };
  const auto sum = [&](const ScriptValue& a) { return reduce_array(call, "sum", false, a, axis); };
  const ScriptValue weights = call.compiler.map_cells(std::array{array, given}, [&](Values v) {
    return select_where(graph, Value{compute_validity(graph, v[0])}, v[1], nodata);
  });
  return combine(Op::divide, sum(combine(Op::multiply, array, weights)), sum(weights));
}

/// Implements numpy.select: in each cell, takes the choice of the first condition that is true.
ScriptValue select_by_conditions(const Call& call) {
  const auto& conditions = Call::get_list(call.leading[0]);
  const auto& choices = Call::get_list(call.leading[1]);
  if (conditions.size() != choices.size()) throw UsageError("each condition needs one choice");
  ScriptValue result = call.leading[2];
  for (auto i = std::ssize(choices) - 1; i >= 0; --i) {
    result = call.compiler.call_function("where", {conditions[i], choices[i], result});
  }
  return result;
}

/// Returns the items of `list` as numbers. Throws a UsageError if one is not a constant.
std::vector<double> get_numbers(const Call& call, const ScriptValue& list) {
  std::vector<double> all;
  for (const Layer& layer : list.collect_layers()) {
    all.push_back(call.get_number(ScriptValue::make_layer(layer)));
  }
  return all;
}

/// Implements numpy.digitize: returns the index of the bin that contains each cell.
ScriptValue compute_bin_index(const Call& call) {
  const std::vector<double> edges = get_numbers(call, call.leading[1]);
  const bool rising = std::ranges::is_sorted(edges);
  if (!rising && !std::ranges::is_sorted(edges, std::greater{})) {
    throw UsageError("bins must be increasing or decreasing");
  }
  const bool right = call.get_number(2) != 0;
  const char* passed = rising ? (right ? ">" : ">=") : (right ? "<=" : "<");
  return call.map_leading(1, [&, &graph = call.get_graph()](Values v) {
    const Expression x{&graph, to_float64(graph, v[0])};
    Expression bin = x.wrap(0);
    for (const double edge : edges) bin = bin + x(passed, make_float_literal(graph, edge));
    return bin.value;
  });
}

/// Implements numpy.interp: maps each cell through a piecewise linear function.
ScriptValue interpolate_linear(const Call& call) {
  const std::vector<double> xs = get_numbers(call, call.leading[1]);
  const std::vector<double> ys = get_numbers(call, call.leading[2]);
  if (xs.size() != ys.size() || !std::ranges::is_sorted(xs)) {
    throw UsageError("xp must be increasing and have the same length as fp");
  }
  Graph& graph = call.get_graph();
  const auto number = [&](double value) { return make_float_literal(graph, value); };
  const auto end = [&](const ScriptValue& argument, double y) {
    return argument.is_none() ? ScriptValue::make_layer(number(y)) : argument;
  };
  const std::array arguments{call.leading[0], end(call.leading[3], ys.front()),
                             end(call.leading[4], ys.back())};
  return call.compiler.map_cells(arguments, [&](Values v) {
    const Expression x{&graph, to_float64(graph, v[0])};
    Expression y = (x > number(xs.back())).select_from(v[2], to_float64(graph, number(ys.back())));
    for (std::size_t i = xs.size() - 1; i > 0; --i) {
      const Value slope = number((ys[i] - ys[i - 1]) / (xs[i] - xs[i - 1]));
      const Expression rise = (x - number(xs[i - 1])) * slope;
      y = (x < number(xs[i])).select_from(rise + number(ys[i - 1]), y);
    }
    y = (x < number(xs.front())).select_from(v[1], y);
    return convert_value(graph, y.value, select_float_type(graph, v));
  });
}

/// Implements numpy.stack, for axis=0 only.
ScriptValue make_array_stack(const Call& call) {
  if (call.get_number(1) != 0) throw UsageError("only axis=0 is supported");
  return call.compiler.call_function("stack", {call.leading[0]});
}

/// Implements numpy.clip. Either bound may be None.
ScriptValue clip_to_bounds(const Call& call) {
  auto [result, low, high] = std::tuple(call.leading[0], call.leading[1], call.leading[2]);
  if (!low.is_none()) result = call.compiler.call_function("maximum", {result, low});
  if (!high.is_none()) result = call.compiler.call_function("minimum", {result, high});
  return result;
}

/// Implements numpy.nan_to_num. By default an infinity becomes its type's largest finite value.
ScriptValue replace_non_finite(const Call& call) {
  std::vector<ScriptValue> arguments{call.leading[0], call.leading[2]};
  for (const ScriptValue& end : ScriptValues(call.leading).subspan(3)) {
    arguments.push_back(end.is_none() ? ScriptValue::make_layer(nodata) : end);
  }
  return call.compiler.map_cells(arguments, [&graph = call.get_graph()](Values v) {
    Expression x{&graph, select_first_valid(graph, v.first(2))};
    for (const int side : {1, -1}) {
      if (!has_float(graph, v.first(1))) break;
      const Value last =
          make_float_literal(graph, side * get_type_max(graph.get_type(x.value.real)));
      const Expression replacement = x.wrap(v[side > 0 ? 2 : 3]).fill_nodata(last);
      x = x("==", make_float_literal(graph, side * infinity)).select_from(replacement, x);
    }
    return x.value;
  });
}

std::vector<Function> make_numpy_functions() {
  std::vector<Function> all;
  const auto define = [&](const std::string& usage, const std::string& definition,
                          const char* kind = "") {
    all.push_back({kind, usage, "", {}, definition});
  };
  using Names = std::initializer_list<std::pair<std::string, std::string>>;
  for (const auto& [name, symbol] :
       Names{{"add", "+"},           {"subtract", "-"},    {"multiply", "*"},
             {"divide", "/"},        {"true_divide", "/"}, {"floor_divide", "//"},
             {"mod", "%"},           {"remainder", "%"},   {"power", "**"},
             {"pow", "**"},          {"bitwise_and", "&"}, {"bitwise_or", "|"},
             {"bitwise_xor", "xor"}, {"left_shift", "<<"}, {"right_shift", ">>"},
             {"equal", "=="},        {"not_equal", "!="},  {"less", "<"},
             {"less_equal", "<="},   {"greater", ">"},     {"greater_equal", ">="},
             {"logical_and", "and"}, {"logical_or", "or"}}) {
    // NumPy would treat a third operand as the output array, which is never intended here.
    const auto fold = [op = symbol](Graph& graph, Values v) {
      Value result = v[0];
      for (const Value& next : v.subspan(1)) result = apply_binary(graph, op, result, next);
      return result;
    };
    all.push_back({"", name + "(a, b, ...)", "", make_cell_function(fold)});
  }
  for (const auto& [name, native_name] :
       Names{{"absolute", "abs"},    {"fabs", "abs"},      {"arcsin", "asin"},
             {"arccos", "acos"},     {"arctan", "atan"},   {"deg2rad", "radians"},
             {"rad2deg", "degrees"}, {"rint", "round"},    {"fix", "trunc"},
             {"conjugate", "conj"},  {"float", "float64"}, {"double", "float64"},
             {"single", "float32"},  {"int", "int64"},     {"ubyte", "uint8"},
             {"byte", "int8"},       {"short", "int16"},   {"bool_", "bool"},
             {"copy", ""},           {"positive", ""},     {"negative", "-"},
             {"logical_not", "not "}}) {
    define(name + "(x)", native_name + "(x)");
  }
  for (const char* name :
       {"sum", "mean", "min", "max", "median", "std", "percentile", "argmin", "argmax"}) {
    add_reducer(all, name, name);
  }
  for (const auto& [name, reducer] : Names{{"prod", "product"},
                                           {"amin", "min"},
                                           {"amax", "max"},
                                           {"var", "variance"},
                                           {"quantile", "percentile"}}) {
    add_reducer(all, name, reducer);
  }
  define("square(x)", "x ** 2");
  define("reciprocal(x)", "1 / x");
  define("cbrt(x)", "sign(x) * abs(x) ** (1 / 3)");
  define("exp2(x)", "2.0 ** x");
  define("float_power(a, b)", "float64(a) ** b");
  define("arctan2(y, x)", "atan2(y, x)");
  define("arcsinh(x)", "a = abs(x); sign(x) * log1p(a + a * (a / (1 + hypot(1, a))))");
  define("arccosh(x)", "log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1))");
  define("arctanh(x)", "(log1p(x) - log1p(-x)) / 2");
  define("around(x, decimals=0)", "round(x, decimals)");
  define("round(x, decimals=0)", "round(x, decimals)");
  define("fmod(a, b)", "sign(a) * (abs(a) % abs(b))");
  define("copysign(a, b)", "where(b < 0, -abs(a), abs(a))");
  define("heaviside(x, at_zero)", "where(x == 0, at_zero, x > 0)");
  define("logical_xor(a, b)", "bool(a) xor bool(b)");
  define("isclose(a, b, rtol=1e-5, atol=1e-8)", "abs(a - b) <= atol + rtol * abs(b)");
  define("angle(z, deg=False)", "angle(z) * where(deg, 180 / pi, 1)");
  define("isin(x, values, invert=False)", "isin(x, values) xor bool(invert)");
  define("choose(index, choices)", "pick(choices, index)");

  define("zeros_like(a, dtype=None)", "where(defined(a), 0, 0)");
  define("ones_like(a, dtype=None)", "where(defined(a), 1, 1)");
  define("full_like(a, value, dtype=None)", "where(defined(a), value, value)");
  define("isnan(x)", "undefined(x)", "NaN");
  define("isinf(x)", "coalesce(abs(x) == inf, False)", "NaN");
  define("isfinite(x)", "coalesce(abs(x) < inf, False)", "NaN");
  define("fmin(a, b)", "coalesce(minimum(a, b), a, b)", "NaN");
  define("fmax(a, b)", "coalesce(maximum(a, b), a, b)", "NaN");
  all.insert(all.end(), {{"NaN", "nan_to_num(x, copy=True, nan=0, posinf=None, neginf=None)", "",
                          replace_non_finite},
                         {"", "invert(x)", "", make_cell_function(invert_bits)},
                         {"", "bitwise_not(x)", "", make_cell_function(invert_bits)},
                         {"", "astype(x, dtype, copy=True)", "", cast_to_dtype},
                         {"", "array(x, dtype=None)", "", cast_to_dtype},
                         {"", "asarray(x, dtype=None)", "", cast_to_dtype},
                         {"", "stack(arrays, axis=0)", "", make_array_stack},
                         {"", "clip(x, a_min=None, a_max=None)", "", clip_to_bounds},
                         {"", "select(condlist, choicelist, default=0)", "", select_by_conditions},
                         {"", "digitize(x, bins, right=False)", "", compute_bin_index},
                         {"", "interp(x, xp, fp, left=None, right=None)", "", interpolate_linear},
                         {"", "average(a, axis=None, weights=None)", "", compute_weighted_average},
                         {"", "count_nonzero(a, axis=None)", "", make_boolean_reducer("sum")},
                         {"", "any(a, axis=None)", "", make_boolean_reducer("max")},
                         {"", "all(a, axis=None)", "", make_boolean_reducer("min")}});
  return all;
}  // NOLINT(*NewDeleteLeaks): the analyser loses track of what a std::function owns

}  // namespace

const std::vector<Function>& get_numpy_functions() {
  static const std::vector<Function> all = make_numpy_functions();
  return all;
}

}  // namespace tessar::expr
