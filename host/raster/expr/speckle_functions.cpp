// The functions of the category Speckle. Speckle of L looks has a squared coefficient of variation
// of 1 / L.
#include <array>
#include <cmath>
#include <map>
#include <vector>

#include "core/error.hpp"
#include "raster/expr/expression.hpp"
#include "raster/expr/functions.hpp"
#include "raster/expr/reducers.hpp"

namespace tessar::expr {
namespace {

/// Rejects a value in decibels: one that its band or `db()` declares so, or one in which more than
/// `max_negative_fraction` of the cells are negative. Denoised power can be nearly half negative.
void require_power(const Call& call, const Value& value, double max_negative_fraction,
                   const char* alternative = "") {
  const std::string advice = fmt::format("convert it with from_db(...){}", alternative);
  const Band* band = value.metadata.band;
  if (value.metadata.decibels || (band != nullptr && to_lower_case(band->unit) == "db")) {
    throw UsageError("this function needs linear power, but the input is in dB; {}", advice);
  }
  if (get_value_range(call.get_graph(), {&value, 1}).low >= 0) return;
  const Expression cells{&call.get_graph(), value};
  const Value negative = (cells < 0).value;
  const Value fraction = call.compiler.add_statistic(Statistic::Kind::mean, {&negative, 1});
  call.compiler.add_requirement(
      (cells.wrap(fraction) <= max_negative_fraction).value,
      "this function needs linear power, but most cells are negative, which suggests dB; " +
          advice);
}

/// Returns the statistic `kind`, such as the mean, of `window` around each of `cells`.
Expression reduce_window(const Expression& cells, Filter::Kind kind, const Neighbourhood& window,
                         WindowTarget target = WindowTarget::data) {
  return cells.wrap(compute_focal(*cells.graph, cells.value, kind, window, target));
}

/// The mean and the squared coefficient of variation of the window around each cell, in float64.
struct LocalStatistics {
  Expression mean;
  Expression variation;  ///< The variance over the squared mean; 0 where there is none.

  LocalStatistics(const Expression& window_mean, const Expression& variance)
      : mean(window_mean), variation((variance / mean.to_square()).fill_nodata(0)) {}

  LocalStatistics(const Expression& power, const Neighbourhood& window)
      : LocalStatistics(power.wrap(to_float64(
                            *power.graph, reduce_window(power, Filter::Kind::mean, window).value)),
                        reduce_window(power, Filter::Kind::variance, window)) {}
};

/// The arguments of a speckle filter.
struct SpeckledImage {
  const Call& call;
  Expression power;
  const Neighbourhood& window;
  double looks;
};

/// Despeckles by blending each cell with its window's mean. See Lee, "Digital image enhancement and
/// noise filtering by use of local statistics" (1980).
Expression apply_lee(const SpeckledImage& image) {
  const auto [mean, variation] = LocalStatistics(image.power, image.window);
  const Expression noise = mean.wrap(1 / image.looks);
  const Expression weight = (variation > noise).select_from(mean.wrap(1) - noise / variation, 0);
  return mean + weight * (image.power - mean);
}

/// The normals of the edges that `refined_lee` detects. Half 2i of a window is on the side to which
/// normal i points, and half 2i + 1 on the other side. Both include the edge.
constexpr auto edge_normals = std::to_array<Offset>({{0, 1}, {1, 0}, {1, 1}, {1, -1}});
constexpr int half_count = 2 * edge_normals.size();

/// Returns the set of the halves that contain `cell`, with bit i for half i.
int find_containing_halves(Offset cell) {
  int halves = 0;
  for (int half = 0; half < half_count; ++half) {
    const Offset normal = edge_normals.at(half / 2);
    const int distance = cell.row * normal.row + cell.column * normal.column;
    if ((half % 2 == 0 ? distance : -distance) >= 0) halves |= 1 << half;
  }
  return halves;
}

/// Returns each cell's half of the window, as a set of one half: the one on the centre's side of
/// the strongest edge.
Expression select_window_half(const SpeckledImage& image) {
  const Shape window_radius = image.window.get_radius();
  const auto radius = static_cast<int>(std::min(window_radius.rows, window_radius.columns));
  if (radius < 1 || !image.window.contains_cell({})) {
    throw UsageError("refined_lee needs a window that surrounds its centre, such as square(3)");
  }
  const int inner = (radius + 1) / 3;
  const auto box = Neighbourhood::make_box({inner, inner});
  const Expression middle = reduce_window(image.power, Filter::Kind::mean, box, WindowTarget::all);
  const auto mean_at = [&](int row, int column) {
    const Offset offset{row * (radius - inner), column * (radius - inner)};
    return middle.wrap(shift_value(*middle.graph, middle.value, offset)).fill_nodata(middle);
  };

  Expression strongest = middle.wrap(-1);
  Expression selected = middle.wrap(1);
  for (int half = 0; half < half_count; half += 2) {
    const Offset normal = edge_normals.at(half / 2);
    Expression contrast = middle.wrap(0);
    for (int i = 0; i < 9; ++i) {
      const Offset part{i / 3 - 1, i % 3 - 1};
      if (part.row * normal.row + part.column * normal.column > 0) {
        contrast = contrast + (mean_at(part.row, part.column) - mean_at(-part.row, -part.column));
      }
    }
    // Compare each side with the centre by relative difference. Speckle is multiplicative, so an
    // absolute difference would favour the darker side.
    const auto relative_difference = [&](int side) {
      const Expression other = mean_at(side * normal.row, side * normal.column);
      return ((other - middle)(Op::abs) / (other + middle)(Op::abs)).fill_nodata(0);
    };
    const Expression nearer_half =
        (relative_difference(1) <= relative_difference(-1)).select_from(1 << half, 2 << half);
    selected = (contrast(Op::abs) > strongest).select_from(nearer_half, selected);
    strongest = strongest(Op::maximum, contrast(Op::abs));
  }
  return selected;
}

/// Returns the statistics of the `selected` half by filtering with every half. The cost grows with
/// the window's width.
LocalStatistics filter_window_halves(const SpeckledImage& image, const Expression& selected) {
  const auto filter_half = [&](int half) {
    return LocalStatistics(
        image.power,
        Neighbourhood::make_from_predicate(image.window.get_radius(), [&](int row, int column) {
          return image.window.contains_cell({row, column}) &&
                 (find_containing_halves({row, column}) >> half & 1) != 0;
        }));
  };
  LocalStatistics result = filter_half(0);
  for (int half = 1; half < half_count; ++half) {
    const Expression is_selected = selected("==", 1 << half);
    const auto [mean, variation] = filter_half(half);
    result.mean = is_selected.select_from(mean, result.mean);
    result.variation = is_selected.select_from(variation, result.variation);
  }
  return result;
}

/// Returns the statistics of the `selected` half from the cells' deviations from the centre, summed
/// by sector. The cost grows with the window's area, but it needs no filter.
LocalStatistics sum_window_sectors(const SpeckledImage& image, const Expression& selected) {
  Graph& graph = *image.power.graph;
  const Value power = to_filter_input(graph, image.power.value);
  std::map<int, std::vector<Value>> sectors;  // By the set of halves that contain them.
  for (const Offset& cell : image.window.list_offsets()) {
    if (cell != Offset{}) {
      sectors[find_containing_halves(cell)].push_back(shift_value(graph, power, cell));
    }
  }
  const Expression centre = selected.wrap(to_float64(graph, shift_value(graph, power, {})));
  Expression count = centre.wrap(1);
  Expression sum = centre.wrap(0);
  Expression squares = sum;
  for (const auto& [halves, cells] : sectors) {
    Expression sector_sum = centre.wrap(0);
    Expression sector_squares = sector_sum;
    for (const Value& cell : cells) {
      const Expression deviation = (centre.wrap(to_float64(graph, cell)) - centre).fill_nodata(0);
      sector_sum = sector_sum + deviation;
      sector_squares = sector_squares + deviation.to_square();
    }
    const Expression is_inside = selected(Op::bit_and, halves);
    count = count + is_inside.select_from(reduce::compute_count(graph, cells), 0);
    sum = sum + is_inside.select_from(sector_sum, 0);
    squares = squares + is_inside.select_from(sector_squares, 0);
  }
  const Expression mean_deviation = sum / count;
  return {centre + mean_deviation, (squares - sum * mean_deviation)(Op::maximum, 0) / count};
}

/// Despeckles with statistics from the half of the window on the centre's side of the strongest
/// edge. See Lee, "Refined filtering of image noise using local statistics" (1981).
Expression apply_refined_lee(const SpeckledImage& image) {
  constexpr Index max_summed_cells = 121;
  const Expression selected = select_window_half(image);
  const auto [mean, variation] = image.window.count_cells() <= max_summed_cells
                                     ? sum_window_sectors(image, selected)
                                     : filter_window_halves(image, selected);
  const double noise = 1 / image.looks;
  const Expression weight =
      (variation > noise).select_from((variation - noise) / (variation * (1 + noise)), 0);
  return mean + weight * (image.power - mean);
}

/// Despeckles with a window mean whose weights decay exponentially with distance. See Frost,
/// Stiles, Shanmugan and Holtzman, "A model for radar images and its application to adaptive
/// digital filtering of multiplicative noise" (1982). The limits are from Lopes, Touzi and Nezry,
/// "Adaptive speckle filters and scene heterogeneity" (1990).
Expression apply_frost(const SpeckledImage& image) {
  if (image.window.count_cells() > Index{51} * 51) {
    throw UsageError("frost takes windows up to square(25)");
  }
  const double damping = image.call.get_number(3);
  if (!(damping >= 0)) throw UsageError("the damping cannot be negative");
  Graph& graph = *image.power.graph;
  const Expression power = image.power.wrap(to_filter_input(graph, image.power.value));
  const Expression deviation = power.wrap(
      convert_value(graph, LocalStatistics(power, image.window).variation(Op::sqrt).value,
                    graph.get_type(power.value.real)));
  const Expression margin = power.wrap(std::sqrt(1 + 2 / image.looks)) - deviation;
  const Expression decay =
      (deviation - 1 / std::sqrt(image.looks))(Op::maximum, 0) / margin * -damping;

  std::map<int, std::vector<Value>> rings;
  for (const Offset& cell : image.window.list_offsets()) {
    rings[cell.row * cell.row + cell.column * cell.column].push_back(
        shift_value(graph, power.value, cell));
  }
  Expression sum = power.wrap(0);
  Expression weights = sum;
  for (const auto& [squared, cells] : rings) {
    const Expression weight = (decay * std::sqrt(squared))(Op::exp);
    sum = sum + weight * power.wrap(reduce::compute_sum(graph, cells)).fill_nodata(0);
    weights = weights + weight * reduce::compute_count(graph, cells);
  }
  return (margin > 0).select_from((sum / weights).fill_nodata(power), power);
}

/// Despeckles with the Gamma-MAP filter of Lopes, Nezry, Touzi and Laur, "Maximum a posteriori
/// speckle filtering and first order texture models in SAR images" (1990). It maximizes over the
/// logarithm of the power, since the power itself gives a result that is several percent too dark.
Expression apply_gamma_map(const SpeckledImage& image) {
  const auto [mean, variation] = LocalStatistics(image.power, image.window);
  const double noise = 1 / image.looks;
  const Expression order = mean.wrap(1 + noise) / (variation - noise);
  const Expression half = (order - image.looks) * mean;
  const Expression root =
      (half.to_square() + order * (4 * image.looks) * image.power * mean)(Op::maximum, 0)(Op::sqrt);
  const Expression textured = (half + root) / (order * 2);
  return (variation <= noise)
      .select_from(mean, (variation < 2 * noise).select_from(textured, image.power));
}

/// Returns a function body that converts each layer to linear power and despeckles it by `filter`.
FunctionBody make_speckle_function(Expression (*filter)(const SpeckledImage&)) {
  return [filter](const Call& call) {
    const double looks = call.get_number(2);
    if (!(looks > 0) || std::isinf(looks)) {
      throw UsageError("looks must be a finite number above 0");
    }
    return call.map_first([&, &graph = call.get_graph()](const Value& value) {
      const Value power = value.is_complex() ? call.compiler.apply_function("power", value) : value;
      require_power(call, power, 0.5);
      const Expression filtered =
          filter({call, {&graph, power}, Call::get_shape(call.leading[1]), looks});
      Value result = restrict_to_target(graph, power, filtered.value, WindowTarget::data);
      result = convert_like(graph, result, power);
      result.exceptions = power.exceptions;
      return result;
    });
  };
}

/// Implements coherence(). The window sums include only the cells in which both images are valid.
ScriptValue compute_coherence(const Call& call) {
  const Neighbourhood& window = Call::get_shape(call.leading[2]);
  return call.map_leading(2, [&, &graph = call.get_graph()](Values pair) {
    if (!pair[0].is_complex() || !pair[1].is_complex()) {
      throw UsageError("coherence takes two complex images");
    }
    const Value both{
        graph.add_and(compute_validity(graph, pair[0]), compute_validity(graph, pair[1]))};
    const Expression a{&graph, select_where(graph, both, to_float64(graph, pair[0]), nodata)};
    const Expression b{&graph, select_where(graph, both, to_float64(graph, pair[1]), nodata)};
    const auto sum = [&](const Expression& term) {
      return reduce_window(term, Filter::Kind::sum, window);
    };
    const auto norm = [&](const Expression& image) {
      return sum(image.wrap(call.compiler.apply_function("power", image.value)))(Op::sqrt);
    };
    const Expression ratio =
        sum(a * call.compiler.apply_function("conj", b.value))(Op::abs) / (norm(a) * norm(b));
    return convert_value(graph, ratio(Op::minimum, 1).value, select_float_type(graph, pair));
  });
}

/// Implements multilook(): averages each block of rows x columns cells onto a coarser grid.
ScriptValue evaluate_multilook(const Call& call) {
  const Shape raster = call.compiler.get_environment().grid.shape;
  return call.map_first([&, &graph = call.get_graph()](const Value& value) {
    const Shape before = get_looks(graph, value);
    const auto count = [&](int index, Index limit) {
      const double cells = call.get_number(index);
      if (cells < 1 || cells > static_cast<double>(std::min<Index>(limit, max_window_radius)) ||
          cells != std::floor(cells)) {
        throw UsageError(
            "rows and columns must be integers from 1 to the raster's side length, and at most {}",
            max_window_radius);
      }
      return static_cast<Index>(cells);
    };
    const Shape looks{count(1, raster.rows / before.rows),
                      count(call.leading[2].is_none() ? 1 : 2, raster.columns / before.columns)};
    if (!value.is_complex() && call.get_number(3) != 0) {
      require_power(call, value, 0.9, ", or give power=False to average it as it is");
    }
    return looks == Shape{1, 1} ? value : apply_multilook(graph, value, looks);
  });
}

}  // namespace

std::vector<Function> make_speckle_functions() {
  // clang-format off
  return {
    {"Speckle", "lee(v, shape=square(3), looks=1)", "Lee's filter of power, or of a complex image's power", make_speckle_function(apply_lee)},
    {"Speckle", "refined_lee(v, shape=square(3), looks=1)", "Lee's filter with statistics from the cell's side of the strongest edge", make_speckle_function(apply_refined_lee)},
    {"Speckle", "frost(v, shape=square(3), looks=1, damping=1)", "Frost's filter", make_speckle_function(apply_frost)},
    {"Speckle", "gamma_map(v, shape=square(3), looks=1)", "The Gamma-MAP filter", make_speckle_function(apply_gamma_map)},
    {"Speckle", "coherence(a, b, shape=square(2))", "The coherence magnitude of two complex images, from 0 to 1", compute_coherence},
    {"Speckle", "multilook(v, rows, columns=None, power=True)", "The mean of each block of cells, on a coarser grid", evaluate_multilook}};
  // clang-format on
}

}  // namespace tessar::expr
