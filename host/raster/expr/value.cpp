// Reads stored cells, selects types and converts values.
#include "raster/expr/value.hpp"

#include <algorithm>
#include <cfloat>
#include <set>
#include <utility>

#include "core/nodata_values.hpp"

namespace tessar::expr {
namespace {

/// Returns whether `part` of `value` can be computed in float32 without widening the result.
bool is_exact_in_float32(const Graph& graph, const Value& value, InstructionId part) {
  const auto number = graph.get_constant(part);
  if (!graph.is_float(part)) {
    return number ? try_convert_value(CellType::f32, *number) == number
                  : graph.get_range(part).get_max_magnitude() <= 0x1p24;
  }
  if (graph.get_type(part) == CellType::f32) return true;
  if (value.rank == PromotionRank::cells) return false;
  const ScalarValue magnitude = std::abs(number.value_or(0));
  return magnitude == 0 || !std::isfinite(magnitude) ||
         (magnitude >= FLT_MIN && try_convert_value(CellType::f32, magnitude));
}

InstructionId replace_nodata_with_nan(Graph& graph, InstructionId cells, ScalarValue nodata) {
  // Files often declare FLT_MAX as NoData with too few digits to match their cells.
  if (graph.get_type(cells) == CellType::f32 && std::abs(std::abs(nodata) / FLT_MAX - 1) < 1e-5) {
    const InstructionId edge =
        graph.make_constant_like(cells, std::copysign(FLT_MAX * (1 - 1e-5), nodata));
    const InstructionId inside = nodata < 0 ? graph.apply_op(Op::less, {edge, cells})
                                            : graph.apply_op(Op::less, {cells, edge});
    return graph.add_select(inside, cells, graph.make_constant_like(cells, not_a_number));
  }
  const auto stored = try_convert_value(graph.get_type(cells), nodata);
  if (!stored || std::isnan(*stored)) return cells;
  std::set<double> markers{static_cast<double>(*stored)};
  if (graph.get_type(cells) == CellType::f64) {
    markers.insert_range(list_float64_nodata_values(static_cast<double>(*stored)));
  }
  for (const double marker : markers) cells = graph.apply_scalar(Op::nodata_to_nan, cells, marker);
  return cells;
}

/// Implements `read_stored_value` for a complex band. A cell is also NoData if its real part is the
/// band's NoData value and its imaginary part is 0.
Value read_stored_complex(Graph& graph, const Band& band, int plane, InstructionId mask) {
  Value value{graph.add_input(plane, band.format),
              graph.add_input(plane, band.format, Op::imaginary), mask};
  const CellType type = select_float_type(graph, {&value, 1});
  value.real = graph.add_cast(value.real, type);
  value.imaginary = graph.add_cast(value.imaginary, type);
  if (const auto marker =
          band.nodata ? try_convert_value(band.format.type, *band.nodata) : std::nullopt) {
    value.valid =
        graph.add_and(mask, graph.add_or(graph.apply_scalar(Op::not_equal, value.real, *marker),
                                         graph.add_nonzero(value.imaginary)));
  }
  value.metadata.band = &band;
  return value;
}

}  // namespace

Value make_integer_literal(Graph& graph, ScalarValue number) {
  const auto type = select_integer_type(ValueRange::make_range(number));
  return {.real = graph.make_constant(type.value_or(CellType::f64), number),
          .rank = PromotionRank::literal};
}

Value make_float_literal(Graph& graph, ScalarValue number) {
  return {.real = graph.make_constant(CellType::f64, number),
          .valid = std::isnan(number) ? false_id : true_id,
          .rank = PromotionRank::literal};
}

InstructionId read_mask(Graph& graph, int plane, CellType type) {
  const InstructionId cells = graph.add_cast(
      graph.add_input(plane, {type}), get_type_size(type) < 4 ? CellType::i32 : CellType::f64);
  return graph.apply_op(Op::less, {graph.make_constant_like(cells, 0), cells});
}

Value read_stored_value(Graph& graph, const Band& band, int plane, InstructionId mask) {
  if (band.format.complex) return read_stored_complex(graph, band, plane, mask);
  const CellType type = band.format.type;
  Value value{.real = graph.add_input(plane, band.format), .valid = mask, .metadata = {&band}};
  if (band.role == Band::Role::boolean) {
    return value.replace_cells(graph.assert_range(value.real, {0, 1}));
  }
  if (is_floating_point(type)) {
    if (band.nodata) value.real = replace_nodata_with_nan(graph, value.real, *band.nodata);
    if (graph.is_double_only()) value.real = graph.add_cast(value.real, CellType::f64);
    return value;
  }
  ValueRange range = ValueRange::make_range(type);
  const CellType working_type = select_integer_type(range).value_or(type);
  if (const auto marker = band.nodata ? try_convert_value(type, *band.nodata) : std::nullopt) {
    range.low += *marker == range.low ? 1 : 0;
    range.high -= *marker == range.high ? 1 : 0;
    const InstructionId cells = graph.add_cast(value.real, working_type);
    value.valid = graph.add_and(mask, graph.apply_scalar(Op::not_equal, cells, *marker));
    value.real = graph.assert_range(cells, range);
    value.metadata.unused_value = marker;
  }
  value.real = graph.add_cast(value.real, working_type);
  return value;
}

Value combine_operands(Graph& graph, Values operands, InstructionId cells) {
  Value result{.real = cells, .rank = PromotionRank::literal};
  for (const Value& operand : operands) {
    result.valid = graph.add_and(result.valid, operand.valid);
    result.rank = std::max(result.rank, operand.rank);
    for (std::size_t kind = 0; kind < result.exceptions.size(); ++kind) {
      result.exceptions.at(kind) =
          graph.add_or(result.exceptions.at(kind), operand.exceptions.at(kind));
    }
  }
  return result;
}

void add_exception(Graph& graph, Value& value, CellException exception, InstructionId condition) {
  value.exceptions.get(exception) =
      graph.add_or(value.exceptions.get(exception), graph.add_and(value.valid, condition));
}

Shape get_looks(const Graph& graph, const Value& value) {
  const Shape looks = graph.get_common_looks(
      std::array{value.real, value.valid, std::max(value.imaginary, false_id)});
  return looks == Shape{} ? Shape{1, 1} : looks;
}

InstructionId compute_validity(Graph& graph, const Value& value) {
  InstructionId flag = value.valid;
  for (const InstructionId part : {value.real, value.imaginary}) {
    if (part != no_instruction && graph.is_float(part)) {
      flag = graph.add_and(flag, graph.apply_op(Op::is_number, {part}));
    }
  }
  return flag;
}

Value to_boolean(Graph& graph, const Value& value) {
  if (graph.get_type(value.real) == CellType::u8) return value.replace_cells(value.real);
  Value flag = value.replace_cells(graph.add_nonzero(value.real));
  if (value.is_complex()) {
    flag.real = graph.add_or(flag.real, graph.add_nonzero(value.imaginary));
  }
  flag.valid = compute_validity(graph, value);
  return flag;
}

InstructionId to_nan_masked(Graph& graph, const Value& value, CellType type) {
  return graph.add_select(value.is_complex() ? compute_validity(graph, value) : value.valid,
                          graph.add_cast(value.real, type),
                          graph.make_constant(type, not_a_number));
}

bool has_float(const Graph& graph, Values values) {
  return std::ranges::any_of(values, [&](const Value& v) { return graph.is_float(v.real); });
}

bool has_complex(Values values) { return std::ranges::any_of(values, &Value::is_complex); }

ValueRange get_value_range(const Graph& graph, Values values) {
  ValueRange range;
  for (const Value& value : values) {
    if (value.valid != false_id) range = range.merge_with(graph.get_range(value.real));
  }
  return range.low > range.high ? ValueRange{0, 0, range.may_be_nan} : range;
}

std::optional<CellType> select_integer_type(const ValueRange& range) {
  for (const CellType type : {CellType::i32, CellType::i64, CellType::u64}) {
    if (range.is_representable(type)) return type;
  }
  return std::nullopt;
}

CellType select_float_type(const Graph& graph, Values values) {
  const auto fits = [&](const Value& value) {
    return is_exact_in_float32(graph, value, value.real) &&
           (!value.is_complex() || is_exact_in_float32(graph, value, value.imaginary));
  };
  const auto varies = [](const Value& value) { return value.rank == PromotionRank::cells; };
  return !graph.is_double_only() && std::ranges::all_of(values, fits) &&
                 std::ranges::any_of(values, varies)
             ? CellType::f32
             : CellType::f64;
}

CellType select_common_type(const Graph& graph, Values values) {
  if (has_float(graph, values)) return select_float_type(graph, values);
  if (std::ranges::all_of(values,
                          [&](const Value& v) { return graph.get_type(v.real) == CellType::u8; })) {
    return CellType::u8;
  }
  return select_integer_type(get_value_range(graph, values)).value_or(CellType::i64);
}

Value convert_value(Graph& graph, const Value& value, CellType type) {
  Value result = value;
  for (InstructionId* part : {&result.real, &result.imaginary}) {
    if (*part == no_instruction || graph.get_type(*part) == type) continue;
    const InstructionId before = std::exchange(*part, graph.add_cast(*part, type));
    const ValueRange range = graph.get_range(before);
    if (range.is_representable(type) || type == CellType::f64) continue;
    if (type == CellType::f32) {
      add_exception(graph, result, CellException::float32_overflow,
                    graph.add_and(graph.apply_op(Op::is_infinite, {*part}),
                                  graph.add_not(graph.apply_op(Op::is_infinite, {before}))));
    } else if (graph.get_type(before) == CellType::u64 && type == CellType::i64) {
      add_exception(graph, result, CellException::integer_overflow,
                    graph.apply_scalar(Op::less, *part, 0));
      *part = graph.assert_range(*part, range.clamp_to(type));
    }
  }
  return result;
}

Value convert_saturating(Graph& graph, const Value& value, CellType limits, Op rounding) {
  Value result = value;
  result.valid = compute_validity(graph, value);
  const ValueRange type_range = ValueRange::make_range(limits);
  const CellType working_type = select_integer_type(type_range).value_or(limits);
  for (InstructionId* part : {&result.real, &result.imaginary}) {
    if (*part == no_instruction) continue;
    InstructionId cells =
        graph.get_type(*part) == CellType::u8 ? graph.add_cast(*part, CellType::i32) : *part;
    ValueRange safe_range = type_range;
    if (graph.is_float(cells)) {
      cells = graph.apply_op(rounding, {cells});
      // The largest integers of a wide type would round up when converted to floating point.
      const int digits = graph.get_type(cells) == CellType::f32 ? FLT_MANT_DIG : DBL_MANT_DIG;
      safe_range.high = std::floor((type_range.high + 1) * (1 - std::ldexp(1.0L, -digits)));
    } else {
      safe_range = type_range.clamp_to(graph.get_type(cells));
    }
    const ValueRange range = graph.get_range(cells);
    const bool inside = range.low >= safe_range.low && range.high <= safe_range.high;
    const InstructionId high = graph.make_constant_like(cells, safe_range.high);
    const InstructionId clamped =
        inside && !range.may_be_nan
            ? cells
            : graph.apply_op(Op::clamp,
                             {cells, graph.make_constant_like(cells, safe_range.low), high});
    if (!inside) {
      add_exception(graph, result, CellException::saturation,
                    graph.apply_op(Op::not_equal, {clamped, cells}));
    }
    *part = graph.add_cast(clamped, working_type);
    if (safe_range.high < type_range.high) {
      *part = graph.add_select(graph.apply_op(Op::less, {high, cells}),
                               graph.make_constant(working_type, type_range.high), *part);
    }
  }
  // A saturated or rounded cell may equal the value that was unused.
  if (has_float(graph, {&value, 1}) || !graph.get_range(value.real).is_representable(limits)) {
    result.metadata.unused_value.reset();
  }
  return result;
}

ValueMetadata merge_metadata(const Graph& graph, Values values) {
  const auto varies = [](const Value& value) { return value.rank != PromotionRank::literal; };
  const auto first = std::ranges::find_if(values, varies);
  if (first == values.end()) return {};
  ValueMetadata metadata = first->metadata;
  for (const Value& value : values) {
    if (value.valid == false_id) continue;
    const ValueMetadata& other = value.metadata;
    const ValueRange range = graph.get_range(value.real);
    const bool is_integer = !graph.is_float(value.real);
    if (varies(value) && metadata.band != other.band) {
      const auto classes = [](const Band* band) {
        return band != nullptr ? band->classes : nullptr;
      };
      const bool same_classes = classes(metadata.band) && classes(other.band) &&
                                *classes(metadata.band) == *classes(other.band);
      if (!same_classes) metadata.band = nullptr;
    }
    if (metadata.unused_value && metadata.unused_value != other.unused_value &&
        range.contains_value(*metadata.unused_value)) {
      metadata.unused_value.reset();
    }
    if (metadata.cast_type && metadata.cast_type != other.cast_type &&
        (varies(value) || !is_integer || !range.is_representable(*metadata.cast_type))) {
      metadata.cast_type.reset();
    }
  }
  return metadata;
}

}  // namespace tessar::expr
