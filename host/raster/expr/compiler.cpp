// Evaluates a syntax tree into graph instructions.
#include "raster/expr/compiler.hpp"

#include <algorithm>
#include <numbers>
#include <ranges>
#include <utility>

#include "core/error.hpp"
#include "raster/expr/complex.hpp"
#include "raster/expr/expression.hpp"
#include "raster/expr/functions.hpp"
#include "raster/expr/wide_integers.hpp"
#include "raster/expr/windows.hpp"

// NOLINTBEGIN(misc-no-recursion): no deeper than the script
namespace tessar::expr {
namespace {

using Kind = AstNode::Kind;

/// Calls `evaluate`, and turns its UsageError into an ExpressionError that points at `offset`.
template <class Evaluator>
ScriptValue add_error_position(const Script& script, std::size_t offset,
                               const Evaluator& evaluate) {
  try {
    return evaluate();
  } catch (const ExpressionError&) {
    throw;
  } catch (const UsageError& error) {
    script.throw_error_at(offset, error.what());
  }
}

/// Returns the number of layers, list items, shape runs and characters in `value`, recursively.
std::size_t count_elements(const ScriptValue& value) {
  std::size_t size = value.layers.size() + value.window.runs.size() + value.text.size();
  for (const ScriptValue& item : value.items) {
    size += std::max<std::size_t>(1, count_elements(item));
  }
  return size;
}

/// Returns the built-in constant `name`, such as pi, nodata, None or a type name, if there is one.
std::optional<ScriptValue> find_named_constant(Graph& graph, const std::string& name) {
  static const std::map<std::string, double> constants{
      {"pi", std::numbers::pi}, {"e", std::numbers::e}, {"inf", infinity}, {"Inf", infinity}};
  if (const auto found = constants.find(name); found != constants.end()) {
    return ScriptValue::make_layer(make_float_literal(graph, found->second));
  }
  const std::string lowered = to_lower_case(name);
  if (lowered == "nodata" || lowered == "nan") return ScriptValue::make_layer(nodata);
  if (lowered == "true" || lowered == "false") {
    return ScriptValue::make_layer(
        Value{.real = lowered == "true" ? true_id : false_id, .rank = PromotionRank::literal});
  }
  if (name == "None") return ScriptValue{};
  if (parse_cell_format(name) || name == "bool") {
    return ScriptValue{.kind = ScriptValue::Kind::text, .text = name};
  }
  return std::nullopt;
}

/// Returns the name of a parameter in a function signature, written `name` or `name=default`.
const std::string& get_keyword(const AstNode& parameter) {
  return parameter.label.empty() ? parameter.text : parameter.label;
}

/// Returns whether `argument` is an option, as in `majority(s, 2)`, rather than a layer.
bool is_scalar_option(const ScriptValue& argument) {
  if (argument.is_layer()) return argument.layers[0].value.rank == PromotionRank::literal;
  return argument.kind != ScriptValue::Kind::stack && argument.kind != ScriptValue::Kind::list;
}

/// A call's arguments, matched to the function's parameters. `leading` holds those up to and
/// including "...", `trailing` those after it, and `by_name` the value of each named parameter.
struct BoundArguments {
  std::vector<ScriptValue> leading;
  std::vector<ScriptValue> trailing;
  std::map<std::string, ScriptValue> by_name;
};

/// Binds arguments as Python does. `usage` is a parsed call whose arguments are names,
/// `name=default`, and at most one "...". Throws a UsageError that quotes it on a mismatch.
BoundArguments bind_arguments(const Script& usage, std::vector<ScriptValue> positional,
                              std::map<std::string, ScriptValue> keywords,
                              const std::function<ScriptValue(const AstNode&)>& evaluate_default) {
  const std::span<const AstNode> parameters = usage.statements[0].children;
  const auto ellipsis = std::ranges::find(parameters, "...", &AstNode::text);
  const std::span leading(parameters.begin(), ellipsis);
  const std::span trailing(ellipsis + (ellipsis == parameters.end() ? 0 : 1), parameters.end());
  for (const auto& [keyword, value] : keywords) {
    if (!std::ranges::contains(parameters, keyword, get_keyword)) {
      throw UsageError("'{}' is not a parameter of {}; to compare, write ==", keyword, usage.text);
    }
  }
  if (ellipsis == parameters.end() && positional.size() > leading.size()) {
    throw UsageError("too many arguments for {}", usage.text);
  }
  if (!trailing.empty() && !keywords.contains(get_keyword(trailing[0])) &&
      positional.size() > leading.size() &&
      (trailing[0].label.empty() ||
       (positional.size() == leading.size() + 1 && is_scalar_option(positional.back())))) {
    keywords[get_keyword(trailing[0])] = std::move(positional.back());
    positional.pop_back();
  }

  BoundArguments arguments{std::move(positional)};
  const auto by_keyword = [&](const AstNode& parameter) {
    if (auto found = keywords.extract(get_keyword(parameter))) return std::move(found.mapped());
    if (parameter.label.empty()) {
      throw UsageError("'{}' is missing from {}", parameter.text, usage.text);
    }
    return evaluate_default(parameter);
  };
  for (std::size_t i = 0; i < leading.size(); ++i) {
    if (i == arguments.leading.size()) arguments.leading.push_back(by_keyword(leading[i]));
    arguments.by_name[get_keyword(leading[i])] = arguments.leading[i];
  }
  for (const AstNode& parameter : trailing) {
    arguments.by_name[get_keyword(parameter)] =
        arguments.trailing.emplace_back(by_keyword(parameter));
  }
  if (!keywords.empty()) {
    throw UsageError("'{}' is given twice in {}", keywords.begin()->first, usage.text);
  }
  return arguments;
}

/// Returns `argument` as an integer that is limited to twice `size`, or `missing` if it is None.
Index get_layer_index(const Call& call, const ScriptValue& argument, Index size,
                      std::optional<Index> missing = std::nullopt) {
  if (missing && argument.is_none()) return *missing;
  const double number = call.get_number(argument);
  if (number != std::floor(number)) throw UsageError("a layer index must be an integer");
  const auto limit = static_cast<double>(2 * size);
  return static_cast<Index>(std::clamp(number, -limit, limit));
}

/// Evaluates `s[i]` or `s[i:j:k]` as Python does. Negative indices count from the end.
ScriptValue apply_subscript(const Call& call, bool slice) {
  const std::vector<Layer> layers = call.leading[0].collect_layers();
  const Index size = std::ssize(layers);
  ScriptValue result{slice ? ScriptValue::Kind::stack : ScriptValue::Kind::layer};
  if (slice) {
    const Index step = get_layer_index(call, call.leading[3], size, 1);
    if (step == 0) throw UsageError("the step of a slice cannot be 0");
    const auto get_bound = [&](const ScriptValue& argument, Index direction) {
      const Index index =
          get_layer_index(call, argument, size, direction > 0 ? 2 * size : -2 * size);
      const Index lowest = step < 0 ? -1 : 0;
      return std::clamp(index < 0 ? index + size : index, lowest, size + lowest);
    };
    const Index stop = get_bound(call.leading[2], step);
    for (Index i = get_bound(call.leading[1], -step); (stop - i) * step > 0; i += step) {
      result.layers.push_back(layers[i]);
    }
  } else if (const Index i = get_layer_index(call, call.leading[1], size); i >= -size && i < size) {
    result.layers.push_back(layers[i < 0 ? i + size : i]);
  }
  if (result.layers.empty()) {
    throw UsageError("layer index out of range: indices start at 0, and the stack has {}",
                     format_count(layers.size(), "layer"));
  }
  return result;
}

/// Moves those of `keywords` that are parameters in the signature `usage` to the result. It moves
/// all of them unless `keeps_others` is set.
std::map<std::string, ScriptValue> extract_parameters(const Script& usage, Keywords& keywords,
                                                      bool keeps_others) {
  std::map<std::string, ScriptValue> parameters;
  for (auto& keyword : std::exchange(keywords, {})) {
    if (keeps_others &&
        !std::ranges::contains(usage.statements[0].children, keyword.first, get_keyword)) {
      keywords.push_back(std::move(keyword));
    } else {
      parameters.insert(std::move(keyword));
    }
  }
  return parameters;
}

}  // namespace

ScriptValue Compiler::compile_script(const Script& script) {
  ScriptValue last;
  for (const AstNode& statement : script.statements) {
    last = evaluate_node(statement, {script, names_, environment_.dialect, true});
    if (!statement.label.empty()) names_[statement.label] = last;
  }
  return add_error_position(script, script.statements.back().offset, [&] {
    return last.is_layer() ? last : ScriptValue{ScriptValue::Kind::stack, last.collect_layers()};
  });
}

ScriptValue Compiler::get_named_value(const std::string& name) {
  return resolve_name(name, {Script{}, names_, environment_.dialect, true});
}

Layer Compiler::read_layer(const InputLayer& layer, bool raw) {
  const InstructionId mask =
      layer.mask_plane ? read_mask(graph_, *layer.mask_plane, layer.mask_type) : true_id;
  const Band& band = layer.band;
  Value value = read_stored_value(graph_, band, layer.plane, mask);
  if (raw || environment_.dialect == Dialect::numpy || (band.scale == 1 && band.offset == 0)) {
    return {value, &layer, true};
  }
  if (band.scale == 1 && try_convert_value(CellType::i32, band.offset) &&
      !has_float(graph_, {&value, 1})) {
    return {apply_binary(graph_, "+", value, make_integer_literal(graph_, band.offset)), &layer,
            true};
  }
  // Apply the scale and offset in float64, because the offset could cancel most float32 digits.
  const Expression wide{&graph_, to_float64(graph_, value)};
  const Expression physical =
      wide * make_float_literal(graph_, band.scale) + make_float_literal(graph_, band.offset);
  const CellType type = select_float_type(graph_, {&value, 1});
  Layer result{convert_value(graph_, physical.value, type), &layer, true};
  result.value.metadata.band = &band;
  return result;
}

InstructionId Compiler::read_clip() {
  return environment_.clip != nullptr ? read_layer(*environment_.clip).value.real : true_id;
}

Value Compiler::apply_mask(const Value& value, InstructionId mask) {
  const Shape looks = get_looks(graph_, value);
  if (!graph_.is_uniform(mask) && looks != Shape{1, 1}) {
    const InstructionId fraction = apply_multilook(graph_, Value{mask}, looks).real;
    mask = graph_.apply_op(Op::less_equal, {graph_.make_constant_like(fraction, 0.5), fraction});
  }
  return select_where(graph_, Value{mask}, value, nodata);
}

Value Compiler::apply_output_mask(const Value& value) {
  InstructionId mask = read_clip();
  for (const auto& [name, input] : environment_.inputs) {
    if (environment_.dialect != Dialect::numpy || environment_.hide_nodata) break;
    const ScriptValue bound = resolve_name(name, {Script{}, inputs_, Dialect::numpy, true});
    for (const Layer& layer : bound.layers) {
      // A script that tests for NaN must receive the NaN cells.
      const InputLayer& origin = *layer.origin;
      const bool marked = origin.band.nodata && !std::isnan(*origin.band.nodata);
      if (!handles_nan_ || !is_floating_point(origin.band.format.type) ||
          origin.band.format.complex) {
        mask = graph_.add_and(
            mask, handles_nan_ ? layer.value.valid : compute_validity(graph_, layer.value));
        continue;
      }
      const InstructionId was_nan = graph_.add_not(
          graph_.apply_op(Op::is_number, {graph_.add_input(origin.plane, origin.band.format)}));
      const InstructionId number = graph_.apply_op(Op::is_number, {layer.value.real});
      mask = graph_.add_and(
          mask,
          graph_.add_and(layer.value.valid, marked ? graph_.add_or(number, was_nan) : true_id));
    }
  }
  return mask == true_id ? value : apply_mask(value, mask);
}

Value Compiler::add_statistic(Statistic::Kind kind, Values layers, double percent) {
  using enum Statistic::Kind;
  reject_complex(layers);
  if (percent < 0 || percent > 100) throw UsageError("a percentile must be from 0 to 100");
  const auto reduce = [&](Values parts) { return add_statistic(kind, parts); };
  if (kind == sum && has_integers_beyond(graph_, layers, 0x1p32)) {
    return compute_exact_sum(graph_, layers, environment_.area.shape.count_cells(), reduce);
  }
  if ((kind == min || kind == max) && has_integers_beyond(graph_, layers, 0x1p53)) {
    return compute_exact_extremum(graph_, layers, reduce);
  }
  std::vector<Value> inside;
  for (const Value& layer : layers) inside.push_back(apply_clip(layer));
  const bool is_float = has_float(graph_, layers);
  Statistic requested{kind, {}, percent, get_value_range(graph_, layers), !is_float};
  requested.exceptions = combine_operands(graph_, inside).exceptions;
  requested.looks = get_looks(graph_, inside[0]);
  const bool is_float64 = is_float && graph_.get_type(layers[0].real) == CellType::f64;
  const CellType type = is_float64 ? CellType::f64 : select_float_type(graph_, inside);
  bool always_valid = false;
  for (const Value& layer : inside) {
    requested.planes.push_back(to_nan_masked(graph_, layer, type));
    always_valid = always_valid || compute_validity(graph_, layer) == true_id;
  }

  ValueRange range = requested.range;
  const ScalarValue cells =
      static_cast<ScalarValue>(environment_.area.shape.count_cells()) * layers.size();
  if (kind == count) range = {0, cells};
  if (kind == sum) range = range.get_sum_range(cells);
  if (kind == squared_deviations) {
    range = {0, 4 * cells * range.get_max_magnitude() * range.get_max_magnitude()};
  }
  range.may_be_nan = kind != count && (!always_valid || std::isinf(range.get_max_magnitude()));
  const auto [entry, is_new] = statistic_indices_.try_emplace({requested.planes, kind, percent},
                                                              static_cast<int>(statistics_.size()));
  const bool is_integer = kind == count || (!is_float && kind != mean &&
                                            kind != squared_deviations && kind != percentile);
  if (is_new) statistics_.push_back(std::move(requested));

  const Value value{.real = graph_.add_parameter(entry->second, range),
                    .rank = PromotionRank::statistic};
  return is_integer && range.get_max_magnitude() <= 0x1p53 ? to_integers(graph_, value, range)
                                                           : value;
}

ScriptValue Compiler::resolve_name(const std::string& name, const Scope& scope) {
  if (const auto found = scope.names.find(name); found != scope.names.end()) return found->second;
  if (const auto input = environment_.inputs.find(name);
      scope.sees_inputs && input != environment_.inputs.end()) {
    ScriptValue& value = inputs_[name];
    if (!value.is_none()) return value;
    for (const InputLayer& layer : input->second.layers) {
      if (layer.band.role != Band::Role::alpha) value.layers.push_back(read_layer(layer));
    }
    value.kind = input->second.is_stack || value.layers.size() > 1 ? ScriptValue::Kind::stack
                                                                   : ScriptValue::Kind::layer;
    return value;
  }
  if (auto constant = find_named_constant(graph_, name)) return *constant;
  if (const Function* function =
          find_function(name, scope.dialect, environment_.domain_functions)) {
    throw UsageError("no input is named '{0}'; give {0}=FILE, or call {1}", name, function->usage);
  }
  std::vector known(std::from_range, std::views::keys(environment_.inputs));
  known.append_range(std::views::keys(scope.names));
  known.emplace_back("nodata");
  const std::string nearest = format_suggestion(name, known);
  const std::string advice = scope.dialect == Dialect::numpy ? fmt::format("; give -{} FILE", name)
                                                             : fmt::format("; give {}=FILE", name);
  throw UsageError("unknown name '{}'{}", name, nearest.empty() ? advice : nearest);
}

ScriptValue Compiler::evaluate_chain(const AstNode& node, const Scope& scope) {
  ScriptValue left = evaluate_node(node.children[0], scope);
  std::optional<ScriptValue> all_true;  // The logical AND of the comparisons evaluated so far.
  for (const AstNode& part : std::span(node.children).subspan(1)) {
    ScriptValue right = evaluate_node(part, scope);
    const auto join = [&](const ScriptValue& a, std::string_view symbol, const ScriptValue& b) {
      return add_error_position(scope.script, part.label_offset, [&] {
        return map_cells(std::array{a, b}, [&](Values v) {
          Value result = apply_binary(graph_, symbol, v[0], v[1]);
          if (environment_.hide_nodata && node.kind == Kind::comparisons) {
            result.valid = graph_.add_and(v[0].valid, v[1].valid);
          }
          return result;
        });
      });
    };
    ScriptValue result = join(left, part.label, right);
    if (node.kind == Kind::comparisons) all_true = all_true ? join(*all_true, "&", result) : result;
    left = std::move(all_true ? right : result);
  }
  return all_true.value_or(left);
}

ScriptValue Compiler::call_function(const Function& function, std::vector<ScriptValue> positional,
                                    Keywords keywords) {
  const Script usage = parse_script(function.usage);
  std::map<std::string, ScriptValue> none;
  auto parameters = extract_parameters(usage, keywords, function.accepts_any_keyword);
  BoundArguments arguments = bind_arguments(
      usage, std::move(positional), std::move(parameters), [&](const AstNode& value) {
        return evaluate_node(value, {usage, none, Dialect::native, false});
      });
  if (function.body) {
    return function.body(
        {*this, std::move(arguments.leading), std::move(arguments.trailing), std::move(keywords)});
  }
  const Script definition = parse_script(function.definition);
  try {
    ScriptValue last;
    for (const AstNode& statement : definition.statements) {
      last = evaluate_node(statement, {definition, arguments.by_name, Dialect::native, false});
      arguments.by_name[statement.label] = last;
    }
    return last;
  } catch (const ExpressionError& error) {
    throw UsageError("{}", error.what());  // The position must refer to the user's script.
  }
}

ScriptValue Compiler::call_function(const std::string& name, std::vector<ScriptValue> arguments) {
  return call_function(*find_function(name, Dialect::native), std::move(arguments), {});
}

ScriptValue Compiler::call_function(const AstNode& node, const Scope& scope) {
  const Function* function = find_function(node.text, scope.dialect, environment_.domain_functions);
  if (function == nullptr) {
    std::vector<std::string> known;
    const Functions numpy = scope.dialect == Dialect::numpy ? get_numpy_functions() : Functions{};
    for (const Functions functions :
         {Functions(get_native_functions()), environment_.domain_functions, numpy}) {
      for (const Function& other : functions) known.push_back(other.get_name());
    }
    const std::string nearest = format_suggestion(node.text, known);
    throw UsageError("unknown function '{}'{}", node.text,
                     nearest.empty() ? "; raster-calc --list-functions shows them all" : nearest);
  }
  handles_nan_ = handles_nan_ || (scope.sees_inputs && function->category == "NaN");
  std::vector<ScriptValue> positional;
  Keywords keywords;
  for (const AstNode& part : node.children) {
    ScriptValue argument = evaluate_node(part, scope);
    if (part.label.empty() && keywords.empty()) {
      positional.push_back(std::move(argument));
    } else if (!part.label.empty() &&
               !std::ranges::contains(std::views::keys(keywords), part.label)) {
      keywords.emplace_back(part.label, std::move(argument));
    } else {
      scope.script.throw_error_at(
          part.offset,
          "keyword arguments must come last and must not repeat; to compare, write ==");
    }
  }
  return call_function(*function, std::move(positional), std::move(keywords));
}

ScriptValue Compiler::evaluate_unchecked(const AstNode& node, const Scope& scope) {
  switch (node.kind) {
    case Kind::integer:
      return ScriptValue::make_layer(make_integer_literal(graph_, node.number));
    case Kind::real:
      return ScriptValue::make_layer(make_float_literal(graph_, node.number));
    case Kind::imaginary:
      return ScriptValue::make_layer(make_complex(graph_, make_float_literal(graph_, 0),
                                                  make_float_literal(graph_, node.number)));
    case Kind::string:
      return {.kind = ScriptValue::Kind::text, .text = node.text};
    case Kind::name:
      return resolve_name(node.text, scope);
    case Kind::chain:
    case Kind::comparisons:
      return evaluate_chain(node, scope);
    case Kind::call:
      return call_function(node, scope);
    default:
      break;
  }
  std::vector<ScriptValue> parts;
  parts.reserve(node.children.size());
  for (const AstNode& part : node.children) parts.push_back(evaluate_node(part, scope));
  if (node.kind == Kind::list) return {.kind = ScriptValue::Kind::list, .items = std::move(parts)};
  if (node.kind != Kind::unary) {
    return apply_subscript({*this, std::move(parts)}, node.kind == Kind::slice);
  }
  if (node.text == "~" && scope.dialect == Dialect::numpy) {
    return call_function(*find_function("invert", scope.dialect), parts, {});
  }
  return map_cells(parts, [&](Values v) { return apply_unary(graph_, node.text, v[0]); });
}

ScriptValue Compiler::evaluate_node(const AstNode& node, const Scope& scope) {
  return add_error_position(scope.script, node.offset, [&] {
    ScriptValue value = evaluate_unchecked(node, scope);
    // A few lines that each double a stack would otherwise fill the memory.
    constexpr std::size_t limit = 500'000;
    if (count_elements(value) > limit) {
      throw UsageError("this value has more than {} layers or items", limit);
    }
    return value;
  });
}

}  // namespace tessar::expr
// NOLINTEND(misc-no-recursion)
