// The built-in functions of cells, of stacks and of the entire raster.
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>
#include <ranges>

#include "core/error.hpp"
#include "core/regrid/alignment.hpp"
#include "raster/expr/complex.hpp"
#include "raster/expr/expression.hpp"
#include "raster/expr/functions.hpp"
#include "raster/expr/layer_groups.hpp"
#include "raster/expr/reducers.hpp"

namespace tessar::expr {
namespace {

/// Returns a function body that applies `op` per cell. Extra operands are folded from the left.
FunctionBody make_table_function(Op op) {
  return make_cell_function([op](Graph& graph, Values operands) {
    const auto count = static_cast<std::size_t>(get_arity(op));
    Value result = apply_op(graph, op, operands.first(count));
    for (const Value& next : operands.subspan(count)) result = apply_op(graph, op, {result, next});
    if (op == Op::minimum || op == Op::maximum) result.metadata = merge_metadata(graph, operands);
    return result;
  });
}

/// Returns a function body that applies `part` to each layer of its only argument.
FunctionBody make_unary_function(Value (*part)(Graph&, const Value&)) {
  return make_cell_function([part](Graph& graph, Values v) { return part(graph, v[0]); });
}

/// Implements defined(): an always valid boolean that is true where `value` is valid.
Value compute_defined_flag(Graph& graph, const Value& value) {
  Value flag = value.replace_cells(compute_validity(graph, value));
  flag.valid = true_id;
  return flag;
}

/// Implements round(). It scales in float64, in which the power of ten is exact.
ScriptValue round_to_digits(const Call& call) {
  const double digits = call.get_number(1);
  return call.map_leading(1, [&, &graph = call.get_graph()](Values v) {
    if (digits == 0 || (digits > 0 && !has_float(graph, v))) return apply_op(graph, Op::round, v);
    const Value unit = make_float_literal(graph, std::pow(10.0, std::abs(digits)));
    const Expression wide{&graph, to_float64(graph, v[0])};
    Value result =
        (digits > 0 ? (wide * unit)(Op::round) / unit : (wide / unit)(Op::round)*unit).value;
    result.rank = v[0].rank;
    return convert_value(graph, result, select_float_type(graph, v));
  });
}

/// Implements db(): 10 log10 of a real value, or 20 log10 of a complex value's magnitude.
Value to_decibels(Graph& graph, const Value& value) {
  const Value size = value.is_complex() ? apply_op(graph, Op::abs, {value}) : value;
  Value level = (Expression{&graph, size}(Op::log10) * (value.is_complex() ? 20 : 10)).value;
  level.metadata.decibels = true;
  return level;
}

/// Implements isin(): true where the first argument equals any of the other arguments.
ScriptValue test_membership(const Call& call) {
  std::vector<ScriptValue> arguments{call.leading[0]};
  for (const ScriptValue& argument : ScriptValues(call.leading).subspan(1)) {
    for (const Layer& layer : argument.collect_layers()) {
      arguments.push_back(ScriptValue::make_layer(layer));
    }
  }
  return call.compiler.map_cells(arguments, [&graph = call.get_graph()](Values v) {
    Value found = v[0].replace_cells(false_id);
    for (const Value& other : v.subspan(1)) {
      found.real = graph.add_or(found.real, match_values(graph, v[0], other).real);
    }
    found.valid = compute_validity(graph, v[0]);
    return found;
  });
}

/// Implements reclassify(): gives each cell the new value of the first rule that matches it.
ScriptValue apply_class_rules(const Call& call) {
  Graph& graph = call.get_graph();
  const ScriptValue& cells = call.leading[0];
  ScriptValue result = call.leading[2].is_none() ? cells : call.leading[2];
  const std::vector<ScriptValue>& rules = Call::get_list(call.leading[1]);
  for (const ScriptValue& rule : std::views::reverse(rules)) {
    std::vector<ScriptValue> parts = rule.items;
    if (parts.size() != 2 && parts.size() != 3) {
      throw UsageError("each rule is [old, new] or [low, high, new], or all are {{old: new, ...}}");
    }
    // This rule has the form {(1, 2): new}.
    if (parts.size() == 2 && parts[0].kind == ScriptValue::Kind::list) {
      result = call.compiler.call_function(
          "where", {call.compiler.call_function("isin", {cells, parts[0]}), parts[1], result});
      continue;
    }
    parts.insert(parts.begin(), {cells, result});
    result = call.compiler.map_cells(parts, [&](Values v) {
      const Expression x{&graph, v[0]};
      const Expression applies =
          v.size() == 4 ? x.wrap(match_values(graph, v[0], v[2])) : (x >= v[2])("&", x < v[3]);
      return applies.fill_nodata(Value{.rank = PromotionRank::literal})
          .select_from(v.back(), v[1])
          .value;
    });
  }
  const bool fills_nodata = std::ranges::any_of(rules, [](const ScriptValue& rule) {
    return rule.items[0].is_layer() && rule.items[0].layers[0].value.valid == false_id;
  });
  return call.compiler.map_cells(std::array{cells, result}, [&](Values v) {
    Value classes =
        fills_nodata ? v[1] : select_where(graph, compute_defined_flag(graph, v[0]), v[1], nodata);
    classes.metadata.band = nullptr;
    return classes;
  });
}

/// Returns each cell's row or column index on the grid with the multilook factors `looks`.
Value get_cell_index(const Call& call, Op axis, Shape looks = {1, 1}) {
  const Shape raster = call.compiler.get_environment().grid.shape;
  const Index count = axis == Op::row ? raster.rows / looks.rows : raster.columns / looks.columns;
  return {call.get_graph().add_position(axis, ValueRange(0, count - 1), looks)};
}

/// Implements cell_area(): each cell's area in square metres.
ScriptValue get_cell_area(const Call& call) {
  const auto area = call.compiler.get_environment().get_cell_area();
  if (const auto* layer = std::get_if<const InputLayer*>(&area)) {
    return ScriptValue::make_layer(call.compiler.read_layer(**layer).value);
  }
  return ScriptValue::make_layer(
      to_float64(call.get_graph(), make_float_literal(call.get_graph(), std::get<double>(area))));
}

/// Whether the result of a reduction has the unit of its layers.
enum class ResultUnit : std::uint8_t { same, other };

/// Returns `result` with the unit of `layers` if they all have the same, and `unit` says so.
Value apply_result_unit(Value result, Values layers, ResultUnit unit) {
  const Band* band = unit == ResultUnit::same ? reduce::find_common_unit(layers) : nullptr;
  if (band != nullptr) result.metadata.band = band;
  return result;
}

/// Returns a function body that reduces the layers of its arguments over time.
FunctionBody make_reducer_function(Value (*reduce)(Graph&, Values),
                                   ResultUnit unit = ResultUnit::same) {
  return [reduce, unit](const Call& call) {
    return reduce_layer_groups(call, [&](Values layers) {
      return apply_result_unit(reduce(call.get_graph(), layers), layers, unit);
    });
  };
}

/// Returns a function body that reduces layers with one numeric option, such as a percentile.
FunctionBody make_reducer_function(Value (*reduce)(Graph&, Values, double),
                                   ResultUnit unit = ResultUnit::same) {
  return [reduce, unit](const Call& call) {
    const double option = call.get_number(call.trailing[0]);
    return reduce_layer_groups(call, [&](Values layers) {
      return apply_result_unit(reduce(call.get_graph(), layers, option), layers, unit);
    });
  };
}

/// Implements fold(): combines the layers from left to right with a quoted binary operator.
ScriptValue fold_with_operator(const Call& call) {
  if (call.trailing[0].kind != ScriptValue::Kind::text) {
    throw UsageError("quote the operator, as in fold(s, '-')");
  }
  return reduce_layer_groups(call, [&](Values layers) {
    Value result = layers[0];
    for (const Value& layer : layers.subspan(1)) {
      result = apply_binary(call.get_graph(), call.trailing[0].text, result, layer);
    }
    return result;
  });
}

/// Implements stack(): collects the layers of all arguments into one stack.
ScriptValue make_stack(const Call& call) {
  if (!call.keywords.empty()) return stack_named_values(call);
  return {ScriptValue::Kind::stack,
          ScriptValue{.kind = ScriptValue::Kind::list, .items = call.leading}.collect_layers()};
}

/// Implements pick(): in each cell, takes the value of the layer that the index argument selects.
ScriptValue select_layer(const Call& call) {
  Graph& graph = call.get_graph();
  // The index is paired with a stack that has the number of each group, and its coordinates.
  std::vector<std::vector<Value>> groups;
  const ScriptValue numbers = reduce_layer_groups(call, [&](Values layers) {
    groups.emplace_back(std::from_range, layers);
    return make_integer_literal(graph, groups.size() - 1);
  });
  return call.compiler.map_cells(std::array{call.trailing[0], numbers}, [&](Values v) {
    const auto group = static_cast<std::size_t>(graph.get_constant(v[1].real).value_or(0));
    return select_by_index(graph, groups[group], v[0]);
  });
}

/// Returns the alpha band of the input file with index `file`, or null if it has none.
const InputLayer* find_alpha_band(const Environment& environment, int file) {
  for (const auto& [name, input] : environment.inputs) {
    for (const InputLayer& layer : input.layers) {
      if (layer.file == file && layer.band.role == Band::Role::alpha) return &layer;
    }
  }
  return nullptr;
}

/// Implements band(): selects one band of each file in a stack, by name or by number from 1.
ScriptValue select_band(const Call& call) {
  const ScriptValue& which = call.leading[1];
  const bool by_name = which.kind == ScriptValue::Kind::text;
  const auto is_requested = [&, name = to_lower_case(which.text)](const InputLayer& origin) {
    if (!by_name) return origin.number == call.get_number(which);
    return to_lower_case(origin.band.name.empty() ? origin.band.colour : origin.band.name) == name;
  };
  std::vector<std::vector<Layer>> files;
  for (const Layer& layer : call.leading[0].collect_layers()) {
    if (layer.origin == nullptr) {
      throw UsageError(
          "band() needs layers that were read from a file; select a computed layer with s[0]");
    }
    if (files.empty() || files.back()[0].origin->file != layer.origin->file) files.emplace_back();
    files.back().push_back(layer);
  }
  ScriptValue result{files.size() > 1 ? ScriptValue::Kind::stack : ScriptValue::Kind::layer};
  for (std::vector<Layer>& layers : files) {
    const InputLayer* alpha =
        find_alpha_band(call.compiler.get_environment(), layers[0].origin->file);
    if (alpha != nullptr && layers[0].is_unmodified) {
      layers.push_back(call.compiler.read_layer(*alpha));
    }
    const auto found =
        std::ranges::find_if(layers, [&](const Layer& l) { return is_requested(*l.origin); });
    if (found != layers.end()) {
      result.layers.push_back(*found);
      continue;
    }
    std::vector<std::string> names;
    for (const Layer& layer : layers | std::views::take(20)) {
      const std::string& name = layer.origin->band.name;
      names.push_back(name.empty() ? std::to_string(layer.origin->number)
                                   : fmt::format("{} '{}'", layer.origin->number, name));
    }
    throw UsageError("no such band in the file of {}: its bands are {}", layers[0].origin->label,
                     fmt::join(names, ", "));
  }
  // A pattern that matches one dated file is still a stack, and must pair by date.
  if (result.layers[0].origin->date) result.kind = call.leading[0].kind;
  return result;
}

/// Implements raw(), which reads its input again without scale and offset.
ScriptValue read_raw(const Call& call) {
  ScriptValue result = call.leading[0].is_layer() ? call.leading[0] : make_stack(call);
  for (Layer& layer : result.layers) {
    if (!layer.is_unmodified) throw UsageError("raw() needs an input, not a computed value");
    layer = call.compiler.read_layer(*layer.origin, true);
  }
  return result;
}

/// Returns the body of a global_*() function, which gives one statistic per layer.
FunctionBody make_global_function(Statistic::Kind kind) {
  return [kind](const Call& call) {
    const double percent = call.leading.size() > 1 ? call.get_number(1) : 0;
    return call.map_leading(
        1, [&](Values layer) { return call.compiler.add_statistic(kind, layer, percent); });
  };
}

/// Implements global_mean(). Cells whose weight is NoData are skipped.
ScriptValue compute_global_mean(const Call& call) {
  Compiler& compiler = call.compiler;
  if (call.leading[1].is_none()) {
    return call.map_leading(
        1, [&](Values layer) { return compiler.add_statistic(Statistic::Kind::mean, layer); });
  }
  return call.map_leading(2, [&, &graph = call.get_graph()](Values v) {
    const Expression weights{&graph, to_float64(graph, v[1])};
    const Value products = (weights * v[0]).value;
    const Value used =
        select_where(graph, compute_defined_flag(graph, v[0]), weights.value, nodata);
    const Value total = compiler.add_statistic(Statistic::Kind::sum, {&products, 1});
    return (weights.wrap(total) / compiler.add_statistic(Statistic::Kind::sum, {&used, 1})).value;
  });
}

using enum CellType;
/// The name of each cast function and the format to which it converts.
constexpr auto casts =
    std::to_array<std::pair<const char*, CellFormat>>({{"uint8", {u8}},
                                                       {"int8", {i8}},
                                                       {"uint16", {u16}},
                                                       {"int16", {i16}},
                                                       {"uint32", {u32}},
                                                       {"int32", {i32}},
                                                       {"uint64", {u64}},
                                                       {"int64", {i64}},
                                                       {"float32", {f32}},
                                                       {"float64", {f64}},
                                                       {"complex64", {f32, true}},
                                                       {"complex128", {f64, true}}});

}  // namespace

std::vector<Function> make_local_functions() {
  std::vector<Function> functions;
  for (std::size_t index = 0; index < op_table.size(); ++index) {
    const OpDescriptor& row = op_table.at(index);
    const auto op = static_cast<Op>(index);
    if (row.usage.empty()) continue;
    functions.push_back({get_arity(op) == 1 ? "Unary" : "Binary", std::string(row.usage),
                         std::string(row.help), make_table_function(op)});
  }
  for (const auto& [name, format] : casts) {
    const char* note = is_floating_point(format.type) ? "" : ": drops the fraction, and saturates";
    const auto cast = [=](Graph& graph, Values v) { return cast_value(graph, v[0], format); };
    functions.push_back({"Casts", fmt::format("{}(x)", name),
                         fmt::format("To {}{}", format.get_name(), note),
                         make_cell_function(cast)});
  }
  // clang-format off
  functions.insert(functions.end(), {
    {"Unary", "round(x, digits=0)", "x rounded to the given number of decimals; halves round to even", round_to_digits},
    {"Unary", "degrees(x)", "Radians as degrees", {}, "x * (180 / pi)"},
    {"Unary", "radians(x)", "Degrees as radians", {}, "x * (pi / 180)"},
    {"Unary", "defined(x)", "1 where x is valid, else 0", make_unary_function(compute_defined_flag)},
    {"Unary", "undefined(x)", "1 where x is NoData, else 0", {}, "not defined(x)"},
    {"Unary", "raw(x)", "An input's stored values, without its scale and offset", read_raw},
    {"Casts", "bool(x)", "1 where x is not zero", make_unary_function(to_boolean)},

    {"Choice", "where(condition, a, b)", "a where the condition holds, else b; also written a if condition else b",
     make_cell_function([](Graph& graph, Values v) { return select_where(graph, v[0], v[1], v[2]); })},
    {"Choice", "mask(v, m, read=1, write=nodata)", "write where m equals read, else v. Either may be nodata",
     make_cell_function([](Graph& graph, Values v) { return select_where(graph, match_values(graph, v[1], v[2]), v[3], v[0]); })},
    {"Choice", "inverse_mask(v, m, read=1, write=nodata)", "v where m equals read, else write",
     make_cell_function([](Graph& graph, Values v) { return select_where(graph, match_values(graph, v[1], v[2]), v[0], v[3]); })},
    {"Choice", "coalesce(a, b, ...)", "The first operand that is valid", make_cell_function(select_first_valid)},
    {"Choice", "clip(x, low, high)", "x limited to the range from low to high", {}, "minimum(maximum(x, low), high)"},
    {"Choice", "isin(x, values, ...)", "1 where x is one of the values, as in isin(scl, [4, 5, 6])", test_membership},
    {"Choice", "reclassify(x, rules, default=None)",
     "The new value of the first matching rule. Rules are {old: new, ...}, or [[low, high, new], ...] for low <= x < high. Other cells get the default, or keep their value", apply_class_rules},

    {"Complex", "complex(re, im=0)", "The complex number with these parts; 2j is an imaginary literal",
     make_cell_function([](Graph& graph, Values v) { return make_complex(graph, v[0], v[1]); })},
    {"Complex", "real(z)", "The real part", make_unary_function(get_real_part)},
    {"Complex", "imag(z)", "The imaginary part", make_unary_function(get_imaginary_part)},
    {"Complex", "angle(z)", "The phase, in radians from -pi to pi", {}, "atan2(imag(z), real(z))"},
    {"Complex", "conj(z)", "The conjugate", make_cell_function([](Graph& graph, Values v) {
       Value value = v[0].replace_cells(v[0].real);
       if (v[0].is_complex()) value.imaginary = graph.apply_op(Op::negate, {v[0].imaginary});
       return value;
     })},
    {"Complex", "power(z)", "The squared magnitude", {}, "real(z) ** 2 + imag(z) ** 2"},
    {"Complex", "db(x)", "10 log10 of a real, or 20 log10 of a complex cell's magnitude", make_unary_function(to_decibels)},
    {"Complex", "from_db(x)", "Decibels converted to linear power", {}, "10.0 ** (x / 10)"},

    {"Position", "x()", "The x coordinate of the cell's centre, in the grid's CRS", [](const Call& call) { return ScriptValue::make_layer(compute_coordinate(call, true)); }},
    {"Position", "y()", "The y coordinate of the cell's centre", [](const Call& call) { return ScriptValue::make_layer(compute_coordinate(call, false)); }},
    {"Position", "row()", "The cell's row in the full grid, from 0", [](const Call& call) { return ScriptValue::make_layer(get_cell_index(call, Op::row)); }},
    {"Position", "col()", "The cell's column in the full grid, from 0", [](const Call& call) { return ScriptValue::make_layer(get_cell_index(call, Op::column)); }},
    {"Position", "cell_area()", "The cell's area in square metres", get_cell_area},

    {"Stack", "sum(s, ...)", "The sum of the valid layers", make_reducer_function(reduce::compute_sum)},
    {"Stack", "product(s, ...)", "The product of the valid layers", make_reducer_function(reduce::compute_product, ResultUnit::other)},
    {"Stack", "min(s, ...)", "The smallest valid value", make_reducer_function(reduce::compute_min)},
    {"Stack", "max(s, ...)", "The largest valid value", make_reducer_function(reduce::compute_max)},
    {"Stack", "mean(s, ...)", "The mean of the valid layers", make_reducer_function(reduce::compute_mean)},
    {"Stack", "median(s, ...)", "The median; for an even count, the mean of the two middle values", make_reducer_function(reduce::compute_median)},
    {"Stack", "percentile(s, ..., q)", "The q-th percentile (0 to 100), interpolated linearly between ranks", make_reducer_function(reduce::compute_percentile)},
    {"Stack", "variance(s, ..., ddof=0)", "The population variance, or with ddof=1 the sample variance", make_reducer_function(reduce::compute_variance, ResultUnit::other)},
    {"Stack", "std(s, ..., ddof=0)", "The standard deviation", make_reducer_function(reduce::compute_std)},
    {"Stack", "count(s, ...)", "The number of valid layers; never NoData", make_reducer_function(reduce::compute_count, ResultUnit::other)},
    {"Stack", "variety(s, ...)", "The number of distinct values", make_reducer_function(reduce::count_distinct, ResultUnit::other)},
    {"Stack", "argmin(s, ...)", "The index of the smallest value, from 0; the first layer wins a tie", make_reducer_function(reduce::compute_argmin, ResultUnit::other)},
    {"Stack", "argmax(s, ...)", "The index of the largest value, from 0; the first layer wins a tie", make_reducer_function(reduce::compute_argmax, ResultUnit::other)},
    {"Stack", "majority(s, ..., rank=1)", "The most frequent value, or with rank=2 the second most frequent; the smallest value wins a tie", make_reducer_function(reduce::compute_majority)},
    {"Stack", "minority(s, ..., rank=1)", "The least frequent value", make_reducer_function(reduce::compute_minority)},
    {"Stack", "max_n(s, ..., n)", "The n-th largest value, counting from 1", make_reducer_function(reduce::select_nth_largest)},
    {"Stack", "min_n(s, ..., n)", "The n-th smallest value, counting from 1", make_reducer_function(reduce::select_nth_smallest)},
    {"Stack", "fold(s, ..., operator)", "The layers combined from left to right by an operator, as in fold(s, '-') or fold(s, 'xor'); NoData if any layer is", fold_with_operator},
    {"Stack", "stack(...)", "A stack of layers, which is written as bands. Keywords name them, as in stack(mean=a, peak=b)", make_stack, "", true},
    {"Stack", "pick(s, ..., index)", "In each cell, the value of the layer with that index, as in pick(red, argmax(ndvi))", select_layer},
    {"Stack", "band(s, which)", "One band of each file, by its name or its number from 1", select_band},

    {"Whole raster", "global_count(x)", "The number of valid cells. For a stack, each of these functions gives one number per layer", make_global_function(Statistic::Kind::count)},
    {"Whole raster", "global_sum(x)", "The sum of the valid cells", make_global_function(Statistic::Kind::sum)},
    {"Whole raster", "global_mean(x, weights=None)", "The mean of the valid cells, or their weighted mean, as with weights=cell_area()", compute_global_mean},
    {"Whole raster", "global_variance(x, ddof=0)", "The variance of the valid cells", [](const Call& call) {
       return call.compiler.map_cells(call.leading, [&](Values v) { return compute_global_variance(call.compiler, v.first(1), v[1]); });
     }},
    {"Whole raster", "global_std(x, ddof=0)", "The standard deviation", {}, "sqrt(global_variance(x, ddof))"},
    {"Whole raster", "global_min(x)", "The smallest valid cell", make_global_function(Statistic::Kind::min)},
    {"Whole raster", "global_max(x)", "The largest valid cell", make_global_function(Statistic::Kind::max)},
    {"Whole raster", "global_percentile(x, q)", "The exact q-th percentile (0 to 100)", make_global_function(Statistic::Kind::percentile)},
    {"Whole raster", "global_otsu(x)", "Otsu's threshold: x > global_otsu(x) is the upper of two classes", make_global_function(Statistic::Kind::otsu)},
  });
  // clang-format on
  return functions;
}  // NOLINT(*NewDeleteLeaks): the analyser loses track of what a std::function owns

Value compute_coordinate(const Call& call, bool x, Shape looks) {
  const Grid grid = call.compiler.get_environment().grid.to_coarser_grid(looks);
  if (grid.is_unrectified()) {
    throw UsageError("x() and y() need a geotransform, but this grid has {}; warp it with {}",
                     regrid::describe_georeferencing(grid), option_reference("like"));
  }
  const Transform transform = grid.transform.value_or(Transform{});
  const std::span terms = std::span(transform.coefficients).subspan(x ? 0 : 3);
  Graph& graph = call.get_graph();
  Expression sum{&graph, to_float64(graph, make_float_literal(graph, terms[0]))};
  for (const auto& [axis, step] : {std::pair{Op::column, terms[1]}, std::pair{Op::row, terms[2]}}) {
    if (step == 0) continue;
    sum = sum + (sum.wrap(to_float64(graph, get_cell_index(call, axis, looks))) + 0.5) * step;
  }
  return sum.value;
}

Value compute_global_variance(Compiler& compiler, Values layers, const Value& ddof) {
  const Expression count{&compiler.get_graph(),
                         compiler.add_statistic(Statistic::Kind::count, layers)};
  const Value squares = compiler.add_statistic(Statistic::Kind::squared_deviations, layers);
  return (count.wrap(squares) / (count - ddof)(Op::maximum, 0)).value;
}

std::optional<CellFormat> parse_cell_format(std::string_view name) {
  static const std::map<std::string, std::string> aliases{
      {"float", "float64"},      {"double", "float64"}, {"single", "float32"},
      {"int", "int64"},          {"ubyte", "uint8"},    {"short", "int16"},
      {"complex", "complex128"}, {"f4", "float32"},     {"f8", "float64"}};
  std::string lowered = to_lower_case(name);
  if (aliases.contains(lowered)) lowered = aliases.at(lowered);
  for (const auto& [numpy_name, format] : casts) {
    if (lowered == numpy_name || lowered == to_lower_case(format.get_name())) return format;
  }
  for (const CellFormat format : {CellFormat{i16, true}, CellFormat{i32, true}}) {
    if (lowered == to_lower_case(format.get_name())) return format;
  }
  return std::nullopt;
}

}  // namespace tessar::expr
