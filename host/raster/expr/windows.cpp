// Lowers window statistics to filters or to reductions of shifted layers.
#include "raster/expr/windows.hpp"

#include <array>

#include "core/error.hpp"
#include "raster/expr/arithmetic.hpp"
#include "raster/expr/complex.hpp"
#include "raster/expr/conditionals.hpp"
#include "raster/expr/reducers.hpp"
#include "raster/expr/separable_windows.hpp"

// NOLINTBEGIN(misc-no-recursion): for the parts of complex cells
namespace tessar::expr {
namespace {

/// Sets overflowed cells to NoData, because overflows in the halo are not counted or reported.
Value mask_overflows(Graph& graph, Value value) {
  value.valid = graph.add_and(value.valid,
                              graph.add_not(value.exceptions.get(CellException::integer_overflow)));
  return value;
}

/// Returns the floating-point type in which `value` is filtered. A literal counts as cells.
CellType select_filter_type(const Graph& graph, const Value& value) {
  return select_float_type(graph, std::array{value, Value{}});
}

/// Reduces the window as a stack of shifted layers. That is faster than sorting tiles for small
/// windows, and it is exact for integers beyond 53 bits.
Value reduce_as_stack(Graph& graph, const Value& value, const Filter& filter) {
  std::vector<Value> layers;
  for (const Offset& offset : filter.window.list_offsets()) {
    layers.push_back(shift_value(graph, value, offset));
  }
  switch (filter.kind) {
    case Filter::Kind::sum:
      return reduce::compute_sum(graph, layers);
    case Filter::Kind::min:
      return reduce::compute_min(graph, layers);
    case Filter::Kind::max:
      return reduce::compute_max(graph, layers);
    case Filter::Kind::percentile:
      return reduce::compute_percentile(graph, layers, filter.parameter);
    case Filter::Kind::mode:
      return reduce::compute_majority(graph, layers, 1);
    default:
      return reduce::count_distinct(graph, layers);
  }
}

/// Returns the range of the filter's results for inputs in the range `cells`.
ValueRange compute_filter_range(const Filter& filter, const ValueRange& cells) {
  const auto count = static_cast<ScalarValue>(filter.window.count_cells());
  switch (filter.get_descriptor().result) {
    case FilterResult::count:
      return {0, count};
    case FilterResult::distinct_count:
      return {1, count};
    case FilterResult::sum:
      return cells.get_sum_range(count);
    case FilterResult::variance:
      return {0, 4 * count * cells.get_max_magnitude() * cells.get_max_magnitude()};
    default:
      return {cells.low, cells.high};
  }
}

/// Returns whether `filter` is an order statistic with a window small enough for `reduce_as_stack`.
bool should_reduce_as_stack(const Filter& filter) {
  const Index limit =
      filter.kind == Filter::Kind::percentile ? (filter.parameter == 50 ? 81 : 49) : 25;
  return !filter.is_reduction() && filter.get_median_network_size() == 0 &&
         filter.window.count_cells() <= limit;
}

/// Computes the extremum of unsigned cells of up to 16 bits without widening them. A minimum is the
/// maximum of the complements, so that the zeros outside the raster never win.
Value compute_narrow_extremum(Graph& graph, const Value& value, const Filter& filter) {
  const ValueRange range = get_value_range(graph, {&value, 1});
  const CellType narrow = range.is_representable(CellType::u8) ? CellType::u8 : CellType::u16;
  const auto flip_for_min = [&](InstructionId cells) {
    return filter.kind == Filter::Kind::min
               ? graph.apply_scalar(Op::bit_xor, cells, get_type_max(narrow))
               : cells;
  };
  const InstructionId zero = graph.make_constant(CellType::i32, 0);
  const auto find_max = [&](InstructionId cells, const Neighbourhood& window) {
    const InstructionId stored = graph.add_cast(cells, narrow);
    InstructionId maximum = no_instruction;
    for (const Offset& offset : window.list_offsets()) {
      const InstructionId next =
          graph.add_cast(graph.add_shifted(stored, offset, get_looks(graph, value)), CellType::i32);
      maximum =
          maximum == no_instruction ? next : graph.apply_op(Op::unchecked_max, {maximum, next});
    }
    return maximum;
  };
  Value result = mask_overflows(graph, value);
  InstructionId cells =
      graph.add_select(result.valid, flip_for_min(graph.add_cast(value.real, CellType::i32)), zero);
  if (const auto [rows, columns] = filter.window.get_radius(); filter.window.is_box()) {
    cells = find_max(cells, Neighbourhood::make_box({rows, 0}));
    cells = find_max(cells, Neighbourhood::make_box({0, columns}));
  } else {
    cells = find_max(cells, filter.window);
  }
  result.real = graph.assert_range(flip_for_min(cells), range);
  result.rank = PromotionRank::cells;
  return result;
}

/// Returns whether `filter` is a small-window minimum or maximum and the range `cells` fits in
/// uint16, so that `compute_narrow_extremum` applies.
bool should_use_narrow_extremum(const Filter& filter, const ValueRange& cells) {
  const auto [rows, columns] = filter.window.get_radius();
  const Index comparison_count =
      filter.window.is_box() ? 2 * (rows + columns) : filter.window.count_cells();
  return (filter.kind == Filter::Kind::min || filter.kind == Filter::Kind::max) &&
         cells.is_representable(CellType::u16) && comparison_count <= 32;
}

/// Calls `apply_separable_filter`, or `apply_filter` if `compiler` is null.
Value apply_window(Graph& graph, Compiler* compiler, const Value& value, const Filter& filter,
                   const ValueRange& range) {
  return compiler != nullptr ? apply_separable_filter(*compiler, value, filter, range)
                             : apply_filter(graph, value, filter, range);
}

/// Computes the statistic at every cell, or only at valid cells if `filter.preserve_nodata` is set.
/// Large windows are separated unless `compiler` is null.
Value compute_window_statistic(Graph& graph, Compiler* compiler, const Value& value,
                               const Filter& filter) {
  using enum FilterResult;
  const auto restrict_to_data = [&](const Value& result) {
    return filter.preserve_nodata ? restrict_to_target(graph, value, result, WindowTarget::data)
                                  : result;
  };
  const FilterResult values = filter.get_descriptor().result;
  const bool is_integer = !has_float(graph, {&value, 1});
  const bool is_selection = values == selection;
  const ValueRange cells = get_value_range(graph, {&value, 1});
  ValueRange range = compute_filter_range(filter, cells);
  const bool exact = is_integer && (is_selection || values == sum || values == distinct_count);

  if (exact && std::max(range.get_max_magnitude(), cells.get_max_magnitude()) > 0x1p53) {
    return restrict_to_data(reduce_as_stack(graph, value, filter));
  }

  const bool centred = filter.window.contains_cell({}) &&
                       (filter.preserve_nodata || compute_validity(graph, value) == true_id);
  if (is_integer && centred && should_use_narrow_extremum(filter, cells)) {
    return compute_narrow_extremum(graph, value, filter);
  }
  range.may_be_nan = compute_validity(graph, value) != true_id || !centred ||
                     std::isinf(cells.get_max_magnitude()) ||
                     (values == variance && filter.parameter > 0);
  Value result;
  if (should_reduce_as_stack(filter)) {
    result = reduce_as_stack(graph, to_filter_input(graph, value), filter);
    result = to_filter_input(graph, restrict_to_data(result));
    result.real = graph.assert_range(result.real, range);
  } else {
    result = apply_window(graph, compiler, value, filter, range);
  }
  if (values == sum && !centred) {
    const Filter counter{Filter::Kind::count, {}, filter.window};
    result.valid =
        graph.add_nonzero(apply_window(graph, compiler, value, counter, {0, 0x1p24}).real);
  }
  if (exact || values == count || values == distinct_count) {
    result = to_integers(graph, result, range);
  }
  if (!is_integer && values == sum) result = convert_like(graph, result, value);
  if (is_selection) result.metadata = value.metadata;
  return result;
}

/// Implements `compute_focal`, and with a `compiler` `compute_separable_focal`.
Value lower_focal(Graph& graph, Compiler* compiler, const Value& value, Filter::Kind kind,
                  const Neighbourhood& window, WindowTarget target, double parameter = 0) {
  const Filter filter{kind, {}, window, target == WindowTarget::data, parameter};
  if (value.is_complex() && filter.get_descriptor().result == FilterResult::count) {
    return lower_focal(graph, compiler, get_real_part(graph, value), kind, window, target);
  }
  if (value.is_complex() && filter.get_descriptor().is_linear) {
    return make_complex(
        graph, lower_focal(graph, compiler, get_real_part(graph, value), kind, window, target),
        lower_focal(graph, compiler, get_imaginary_part(graph, value), kind, window, target));
  }
  reject_complex({&value, 1});
  if (kind == Filter::Kind::variance && parameter < 0) throw UsageError("ddof cannot be negative");
  if (kind == Filter::Kind::percentile && (parameter < 0 || parameter > 100)) {
    throw UsageError("a percentile must be from 0 to 100");
  }
  const Value result = compute_window_statistic(graph, compiler, value, filter);
  return target == WindowTarget::nodata_cells ? restrict_to_target(graph, value, result, target)
                                              : result;
}

}  // namespace

Value shift_value(Graph& graph, const Value& value, Offset offset) {
  Value result = mask_overflows(graph, value);
  result.rank = PromotionRank::cells;
  const Shape looks = get_looks(graph, value);
  if (graph.is_float(value.real)) {
    const CellType type = select_filter_type(graph, value);

    result.real = graph.add_shifted(to_nan_masked(graph, result, type), offset, looks);
    if (value.is_complex()) {
      result.imaginary = graph.add_shifted(graph.add_cast(value.imaginary, type), offset, looks);
    }
    result.valid = true_id;
    return result;
  }
  result.real = graph.assert_range(graph.add_shifted(result.real, offset, looks),
                                   graph.get_range(result.real));
  result.valid = graph.add_shifted(result.valid, offset, looks);
  return result;
}

Value to_filter_input(Graph& graph, const Value& value) {
  reject_complex({&value, 1});
  Value result = value.replace_cells(
      to_nan_masked(graph, mask_overflows(graph, value), select_filter_type(graph, value)));
  result.valid = true_id;
  result.rank = PromotionRank::cells;
  return result;
}

Value convert_like(Graph& graph, const Value& result, const Value& model) {
  return convert_value(graph, result, select_filter_type(graph, model));
}

Value apply_filter(Graph& graph, const Value& value, Filter filter, ValueRange range) {
  const Value input = to_filter_input(graph, value);
  filter.type = graph.get_type(input.real);
  return input.replace_cells(
      graph.add_filter(input.real, std::move(filter), range, get_looks(graph, value)));
}

Value to_integers(Graph& graph, const Value& value, const ValueRange& range) {
  const InstructionId cells =
      graph.add_cast(graph.apply_scalar(Op::replace_nan, value.real, range.low),
                     select_integer_type(range).value_or(CellType::i64));
  Value result = value.replace_cells(graph.assert_range(cells, range));
  result.valid = compute_validity(graph, value);
  return result;
}

Value restrict_to_target(Graph& graph, const Value& value, const Value& result,
                         WindowTarget target) {
  if (target == WindowTarget::nodata_cells) {
    return select_first_valid(graph, std::array{value, result});
  }
  Value restricted = result;
  if (target == WindowTarget::data) {
    restricted.valid = graph.add_and(result.valid, compute_validity(graph, value));
  }
  return restricted;
}

Value compute_focal(Graph& graph, const Value& value, Filter::Kind kind,
                    const Neighbourhood& window, WindowTarget target, double parameter) {
  return lower_focal(graph, nullptr, value, kind, window, target, parameter);
}

Value compute_separable_focal(Compiler& compiler, const Value& value, Filter::Kind kind,
                              const Neighbourhood& window, WindowTarget target, double parameter) {
  return lower_focal(compiler.get_graph(), &compiler, value, kind, window, target, parameter);
}

Value apply_multilook(Graph& graph, const Value& value, Shape looks) {
  if (value.is_complex()) {
    return make_complex(graph, apply_multilook(graph, get_real_part(graph, value), looks),
                        apply_multilook(graph, get_imaginary_part(graph, value), looks));
  }
  const Filter filter{.kind = Filter::Kind::multilook, .looks = looks};
  ValueRange range = get_value_range(graph, {&value, 1});
  range.may_be_nan =
      compute_validity(graph, value) != true_id || std::isinf(range.get_max_magnitude());
  Value result = apply_filter(graph, value, filter, range);
  for (std::size_t kind = 0; kind < result.exceptions.size(); ++kind) {
    InstructionId& exception = result.exceptions.at(kind);
    if (graph.is_uniform(exception)) continue;
    // A float32 overflow makes its block infinite, so no second filter is needed to detect it.
    exception = static_cast<CellException>(kind) == CellException::float32_overflow
                    ? graph.apply_op(Op::is_infinite, {result.real})
                    : graph.add_nonzero(apply_filter(graph, Value{exception}, filter, {0, 1}).real);
  }
  return result;
}

}  // namespace tessar::expr
// NOLINTEND(misc-no-recursion)
