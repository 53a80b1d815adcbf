// The reductions that sort each cell's layers. They use a sorting network, which has no branches
// and which the graph prunes to the ranks that are used. Percentiles of long stacks are loops.

#include <vector>

#include "core/error.hpp"
#include "kernels/focal/sorting_network.hpp"
#include "raster/expr/complex.hpp"
#include "raster/expr/reducers.hpp"

namespace tessar::expr::reduce {
namespace {

/// Replaces `cells` with the outputs of a sorting network, so that they are sorted in every cell.
void sort_cells(Graph& graph, std::vector<InstructionId>& cells, bool descending) {
  constexpr std::size_t limit = 30'000;  // More layers would exceed `max_instruction_count`.
  if (cells.size() > limit) {
    throw UsageError("this function can sort at most {} layers; reduce the stack in parts", limit);
  }
  for_each_comparator(static_cast<int>(cells.size()), [&](int first, int second) {
    const InstructionId low = graph.apply_op(Op::unchecked_min, {cells[first], cells[second]});
    const InstructionId high = graph.apply_op(Op::unchecked_max, {cells[second], cells[first]});
    cells[first] = descending ? high : low;
    cells[second] = descending ? low : high;
  });
}

/// Each cell's layers in sorted order, with the valid ones first.
struct SortedLayers {
  std::vector<InstructionId> cells;
  InstructionId valid_count = no_instruction;
  Value prototype;  ///< A result's validity and exceptions.

  SortedLayers(Graph& graph, Values layers, bool descending = false)
      : valid_count(compute_count(graph, layers).real) {
    reject_complex(layers);
    const CellType common = select_common_type(graph, layers);
    const CellType type = common == CellType::u8 ? CellType::i32 : common;
    const ValueRange range = is_floating_point(type)
                                 ? ValueRange::make_range(type)
                                 : get_value_range(graph, layers).clamp_to(type);
    std::vector<Value> converted;
    for (const Value& layer : layers) {
      converted.push_back(convert_value(graph, layer, type));
      cells.push_back(fill_nodata(graph, converted.back(), type,
                                  graph.make_constant(type, descending ? range.low : range.high)));
    }
    sort_cells(graph, cells, descending);
    prototype = make_reduction_result(graph, converted, false_id);
  }

  /// Returns the sorted entry at `index`, which may differ from cell to cell.
  [[nodiscard]] InstructionId select_cell(Graph& graph, InstructionId index) const {
    if (const auto known = graph.get_constant(index)) {
      return cells[static_cast<std::size_t>(std::max<ScalarValue>(*known, 0))];
    }
    InstructionId cell = cells.front();
    for (std::size_t i = 1; i < cells.size(); ++i) {
      cell = graph.add_select(graph.apply_scalar(Op::equal, index, i), cells[i], cell);
    }
    return cell;
  }

  /// Returns a boolean that is true where more than `index` layers are valid.
  [[nodiscard]] InstructionId is_valid_index(Graph& graph, std::size_t index) const {
    return graph.apply_op(Op::less, {graph.make_constant(CellType::i32, index), valid_count});
  }

  /// Returns a boolean: entry `index` is valid and is the last of its run of equal values.
  [[nodiscard]] InstructionId is_run_end(Graph& graph, std::size_t index) const {
    if (index + 1 == cells.size()) return is_valid_index(graph, index);
    const InstructionId differs = graph.apply_op(Op::not_equal, {cells[index], cells[index + 1]});
    return graph.add_and(is_valid_index(graph, index),
                         graph.add_or(differs, graph.add_not(is_valid_index(graph, index + 1))));
  }
};

/// Converts the one-based `rank` to an index. Throws a UsageError if it is out of range.
std::size_t to_layer_index(double rank, std::size_t layers) {
  if (rank < 1 || rank > static_cast<double>(layers) || rank != std::floor(rank)) {
    throw UsageError("the rank is {}, but must be an integer from 1 to the layer count, {}", rank,
                     layers);
  }
  return static_cast<std::size_t>(rank) - 1;
}

/// Returns the `rank`-th smallest valid value of `layers`, or largest if `descending`.
Value select_by_rank(Graph& graph, Values layers, double rank, bool descending) {
  const std::size_t index = to_layer_index(rank, layers.size());
  const SortedLayers sorted(graph, layers, descending);
  Value result = sorted.prototype.replace_cells(sorted.cells[index]);
  result.valid = sorted.is_valid_index(graph, index);
  result.metadata = merge_metadata(graph, layers);
  return result;
}

/// Returns the `rank`-th most frequent value of `layers`, or least frequent unless `most_frequent`
/// is set. Each run of equal values gets a key that orders by length and then by position.
Value select_by_frequency(Graph& graph, Values layers, double rank, bool most_frequent) {
  const std::size_t index = to_layer_index(rank, layers.size());
  const SortedLayers sorted(graph, layers);
  const auto size = static_cast<ScalarValue>(layers.size());
  const auto number = [&](ScalarValue value) { return graph.make_constant(CellType::i32, value); };
  const InstructionId one_cell = number(most_frequent ? size : -size);
  std::vector<InstructionId> keys;
  InstructionId length = number(0);
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const InstructionId ends = sorted.is_run_end(graph, i);
    length = graph.apply_op(Op::add, {length, one_cell});
    keys.push_back(graph.add_select(
        ends, graph.apply_scalar(Op::add, length, size * (size + 1) - i), number(0)));
    length = graph.add_select(ends, number(0), length);
  }
  std::vector<InstructionId> order = keys;
  if (index > 0) sort_cells(graph, order, true);
  for (std::size_t i = 1; index == 0 && i < keys.size(); ++i) {
    order[0] = graph.apply_op(Op::unchecked_max, {order[0], keys[i]});
  }
  Value result = sorted.prototype.replace_cells(sorted.cells[0]);
  for (std::size_t i = 1; i < keys.size(); ++i) {
    result.real = graph.add_select(graph.apply_op(Op::equal, {keys[i], order[index]}),
                                   sorted.cells[i], result.real);
  }
  result.valid = graph.add_nonzero(order[index]);
  result.metadata = merge_metadata(graph, layers);
  return result;
}

/// The most layers whose percentile a sorting network finds faster than a loop that selects it.
constexpr std::size_t max_network_layer_count = 256;

/// Returns each cell's percentile over `layers`, by a loop whose cost is linear in their number.
Value select_percentile_in_loop(Graph& graph, Values layers, double percent) {
  return apply_series(graph, {.kind = series::Kind::percentile, .percent = percent}, layers,
                      get_value_range(graph, layers))[0];
}

/// Records that `value` is within the range of `layers`, which interval analysis does not show.
Value assert_layer_range(Graph& graph, Values layers, Value value) {
  ValueRange range = get_value_range(graph, layers);
  const CellType type = select_float_type(graph, layers);
  range.may_be_nan = std::isinf(range.get_max_magnitude());
  value.real = graph.add_cast(value.real, type);
  if (type == CellType::f32 || !has_float(graph, layers)) {
    value.real = graph.assert_range(value.real, range);
  }
  return value;
}

}  // namespace

// Computes the median by sorting. NoData cells become plus and minus infinity alternately, which
// keeps the median of the valid cells in the middle.
Value compute_median(Graph& graph, Values layers) {
  if (layers.size() > max_network_layer_count) return select_percentile_in_loop(graph, layers, 50);
  reject_complex(layers);
  const CellType type = select_float_type(graph, layers);
  InstructionId filler = graph.make_constant(type, infinity);
  std::vector<InstructionId> cells;
  for (const Value& layer : layers) {
    const InstructionId masked = to_nan_masked(graph, layer, type);
    cells.push_back(layers.size() == 1 ? masked
                                       : graph.apply_op(Op::replace_nan, {masked, filler}));
    filler = graph.apply_op(Op::negate_if_nan, {filler, masked});
  }
  sort_cells(graph, cells, false);
  const std::size_t middle = cells.size() / 2;
  const InstructionId below = cells[std::max<std::size_t>(middle, 1) - 1];
  const InstructionId mean =
      graph.apply_op(Op::add, {graph.apply_scalar(Op::multiply, below, 0.5),
                               graph.apply_scalar(Op::multiply, cells[middle], 0.5)});
  const InstructionId odd_nans = graph.apply_scalar(Op::less, filler, 0);
  Value result =
      combine_operands(graph, layers,
                       cells.size() % 2 == 0 ? graph.add_select(odd_nans, below, mean)
                                             : graph.add_select(odd_nans, mean, cells[middle]));
  // With no valid layer, the two infinities give NaN.
  result.valid = true_id;
  ValueRange range = get_value_range(graph, layers);
  range.may_be_nan = std::isinf(range.get_max_magnitude()) ||
                     make_reduction_result(graph, layers, false_id).valid != true_id;
  if (!has_float(graph, layers)) result.real = graph.assert_range(result.real, range);
  return result;
}

Value compute_percentile(Graph& graph, Values layers, double percent) {
  if (percent < 0 || percent > 100) throw UsageError("a percentile must be from 0 to 100");
  if (percent == 50) return compute_median(graph, layers);
  if (layers.size() > max_network_layer_count) {
    return select_percentile_in_loop(graph, layers, percent);
  }
  const SortedLayers sorted(graph, layers);
  const auto wide = [&](InstructionId cells) { return graph.add_cast(cells, CellType::f64); };
  const InstructionId last = graph.apply_scalar(Op::subtract, sorted.valid_count, 1);
  const InstructionId position =
      graph.apply_scalar(Op::divide, graph.apply_scalar(Op::multiply, wide(last), percent), 100);
  const InstructionId floor = graph.apply_op(Op::floor, {position});
  const InstructionId low = wide(sorted.select_cell(graph, graph.add_cast(floor, CellType::i32)));
  const InstructionId high = wide(sorted.select_cell(
      graph, graph.add_cast(graph.apply_op(Op::ceil, {position}), CellType::i32)));
  const InstructionId fraction = graph.apply_op(Op::subtract, {position, floor});
  const InstructionId rest =
      graph.apply_op(Op::subtract, {graph.make_constant(CellType::f64, 1), fraction});
  const InstructionId blend = graph.apply_op(
      Op::add,
      {graph.apply_op(Op::multiply, {low, rest}), graph.apply_op(Op::multiply, {high, fraction})});
  return assert_layer_range(graph, layers,
                            sorted.prototype.replace_cells(graph.add_select(
                                graph.apply_op(Op::equal, {low, high}), low, blend)));
}

Value select_nth_smallest(Graph& graph, Values layers, double rank) {
  return select_by_rank(graph, layers, rank, false);
}
Value select_nth_largest(Graph& graph, Values layers, double rank) {
  return select_by_rank(graph, layers, rank, true);
}

Value count_distinct(Graph& graph, Values layers) {
  const SortedLayers sorted(graph, layers);
  InstructionId runs = graph.make_constant(CellType::i32, 0);
  for (std::size_t i = 0; i < layers.size(); ++i) {
    runs =
        graph.apply_op(Op::add, {runs, graph.add_cast(sorted.is_run_end(graph, i), CellType::i32)});
  }
  return sorted.prototype.replace_cells(runs);
}

Value compute_majority(Graph& graph, Values layers, double rank) {
  return select_by_frequency(graph, layers, rank, true);
}
Value compute_minority(Graph& graph, Values layers, double rank) {
  return select_by_frequency(graph, layers, rank, false);
}

}  // namespace tessar::expr::reduce
