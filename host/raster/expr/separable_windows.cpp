#include "raster/expr/separable_windows.hpp"

#include <algorithm>
#include <array>

#include "raster/expr/global_operation.hpp"

namespace tessar::expr {
namespace {

/// The vertical and the horizontal factor of a filter.
using AxisFilters = std::array<Filter, 2>;

/// Returns the factors of the box of `filter`, with the reductions `vertical` and `horizontal`.
AxisFilters split_box(const Filter& filter, Filter::Kind vertical, Filter::Kind horizontal) {
  const auto [rows, columns] = filter.window.get_radius();
  return {Filter{vertical, {}, Neighbourhood::make_box({rows, 0})},
          Filter{horizontal, {}, Neighbourhood::make_box({0, columns})}};
}

/// Returns the factors of the separable convolution `filter`. They skip missing cells.
AxisFilters split_convolution(const Filter& filter) {
  return {Filter{.kind = Filter::Kind::convolve,
                 .window = Neighbourhood::make_box({0, 0}),
                 .weights = {1},
                 .column_weights = filter.column_weights},
          Filter{.kind = Filter::Kind::convolve,
                 .window = filter.window,
                 .weights = filter.weights,
                 .column_weights = {1}}};
}

/// Returns whether intermediate layers should be stored, because a tile as wide as its `halo` on
/// both sides would be large. Stored layers cover the entire grid, so a small area never uses them.
bool should_store_layers(const Environment& environment, Shape looks, Shape halo,
                         double bytes_per_cell) {
  constexpr Index min_halo = 64;
  constexpr double max_tile_bytes = 256 << 20;
  const Shape area = environment.area.shape;
  const Shape tile{std::min(area.rows, 2 * halo.rows) + 2 * halo.rows,
                   std::min(area.columns, 2 * halo.columns) + 2 * halo.columns};
  return looks == Shape{1, 1} && std::min(halo.rows, halo.columns) >= min_halo &&
         4 * area.count_cells() >= environment.grid.shape.count_cells() &&
         bytes_per_cell * static_cast<double>(tile.count_cells()) >
             std::min(max_tile_bytes, environment.memory_bytes / 2);
}

/// Applies `AxisFilters` to the cells of one layer.
class AxisFilterBuilder {
 public:
  AxisFilterBuilder(Compiler& compiler, Shape looks, bool stores_layers)
      : compiler_(compiler),
        graph_(compiler.get_graph()),
        looks_(looks),
        stores_layers_(stores_layers) {}

  /// Returns `cells`, as read from a stored layer if layers are stored.
  [[nodiscard]] InstructionId store_cells(InstructionId cells) const {
    if (!stores_layers_) return cells;
    const InputLayer* layer = compiler_.get_environment().add_stored_layer(
        {.steps = {cells}, .result = {{graph_.get_type(cells)}}});
    return compiler_.read_layer(*layer).value.real;
  }

  [[nodiscard]] InstructionId apply_filters(InstructionId cells, const AxisFilters& filters) const {
    InstructionId columns = apply_axis(cells, filters[0]);
    // A sum of opposite infinities must not count as a missing cell.
    if (filters[0].get_descriptor().result == FilterResult::sum) {
      columns = graph_.apply_scalar(Op::replace_nan, columns, infinity);
    }
    return apply_axis(store_cells(columns), filters[1]);
  }

  /// Returns the float64 result of the convolution `filter`, which has the factors `filters`.
  [[nodiscard]] InstructionId compute_average(InstructionId cells, const Filter& filter,
                                              const AxisFilters& filters) const {
    const InstructionId indicators = graph_.add_select(graph_.apply_op(Op::is_number, {cells}),
                                                       graph_.make_constant(CellType::f32, 1),
                                                       graph_.make_constant(CellType::f32, 0));
    const InstructionId mean = graph_.apply_op(
        Op::divide, {apply_filters(cells, filters), apply_filters(indicators, filters)});
    return graph_.apply_scalar(Op::multiply, mean, filter.parameter);
  }

  /// Returns the result of the box `filter`. It has the same bits as that of the filter itself,
  /// which also merges the columns first.
  [[nodiscard]] InstructionId reduce_box(InstructionId cells, const Filter& filter) const {
    using enum Filter::Kind;
    const auto reduce = [&](Filter::Kind kind) {
      return apply_filters(cells, split_box(filter, kind, kind == count ? sum : kind));
    };
    return filter.kind == mean ? graph_.apply_op(Op::divide, {reduce(sum), reduce(count)})
                               : reduce(filter.kind);
  }

 private:
  [[nodiscard]] InstructionId apply_axis(InstructionId cells, Filter filter) const {
    filter.type = graph_.get_type(cells);
    return graph_.add_filter(cells, std::move(filter), ValueRange::make_range(CellType::f64),
                             looks_);
  }

  Compiler& compiler_;
  Graph& graph_;
  Shape looks_;
  bool stores_layers_;
};

}  // namespace

Value apply_separable_filter(Compiler& compiler, const Value& value, const Filter& filter,
                             const ValueRange& range) {
  Graph& graph = compiler.get_graph();
  const Shape looks = get_looks(graph, value);
  const bool is_average =
      filter.missing_policy == MissingCells::renormalize && !filter.column_weights.empty();
  const AxisFilters factors = is_average ? split_convolution(filter) : AxisFilters{};
  const bool is_long_average = std::ranges::any_of(
      factors, [](const Filter& factor) { return factor.get_partition_length() > 0; });
  const bool is_box =
      filter.is_reduction() && filter.kind != Filter::Kind::variance && filter.window.is_box();
  const Shape halo = is_average ? Shape{factors[0].get_halo().rows, factors[1].get_halo().columns}
                                : filter.get_halo();
  const bool stores_layers =
      (is_long_average || is_box) &&
      should_store_layers(compiler.get_environment(), looks, halo, is_box ? 32 : 128);
  if (!is_long_average && !stores_layers) return apply_filter(graph, value, filter, range);

  const AxisFilterBuilder builder(compiler, looks, stores_layers);
  const Value input = to_filter_input(graph, value);
  const InstructionId cells = builder.store_cells(input.real);
  Filter typed = filter;
  typed.type = graph.get_type(cells);
  InstructionId result = graph.add_cast(
      is_box ? builder.reduce_box(cells, filter) : builder.compute_average(cells, filter, factors),
      typed.get_result_type());
  if (filter.preserve_nodata) {
    result = graph.add_select(graph.apply_op(Op::is_number, {cells}), result,
                              graph.make_constant_like(result, not_a_number));
  }
  return input.replace_cells(graph.assert_range(result, range));
}

}  // namespace tessar::expr
