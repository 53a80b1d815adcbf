// The functions convolve() and gaussian(), which analyse a kernel and lower it to a filter.
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>

#include "core/error.hpp"
#include "raster/expr/complex.hpp"
#include "raster/expr/expression.hpp"
#include "raster/expr/functions.hpp"
#include "raster/expr/separable_windows.hpp"

namespace tessar::expr {
namespace {

/// Rows of weights.
using ConvolutionKernel = std::vector<std::vector<double>>;

/// Returns the weights that `argument` gives as a kernel's name, a file name or a nested list.
ConvolutionKernel parse_kernel(const Call& call, const ScriptValue& argument) {
  // The gradient kernels are stored flipped, so that after convolution x increases to the right and
  // y upwards.
  static const std::map<std::string, ConvolutionKernel> named{
      {"sobel_x", {{1, 0, -1}, {2, 0, -2}, {1, 0, -1}}},
      {"sobel_y", {{-1, -2, -1}, {0, 0, 0}, {1, 2, 1}}},
      {"prewitt_x", {{1, 0, -1}, {1, 0, -1}, {1, 0, -1}}},
      {"prewitt_y", {{-1, -1, -1}, {0, 0, 0}, {1, 1, 1}}},
      {"laplacian", {{0, 1, 0}, {1, -4, 1}, {0, 1, 0}}},
      {"laplacian4", {{0, 1, 0}, {1, -4, 1}, {0, 1, 0}}},
      {"laplacian8", {{1, 1, 1}, {1, -8, 1}, {1, 1, 1}}},
      {"sharpen", {{0, -1, 0}, {-1, 5, -1}, {0, -1, 0}}},
      {"gaussian", {{0.0625, 0.125, 0.0625}, {0.125, 0.25, 0.125}, {0.0625, 0.125, 0.0625}}}};
  if (argument.kind == ScriptValue::Kind::text) {
    if (const auto found = named.find(to_lower_case(argument.text)); found != named.end()) {
      return found->second;
    }
    const auto& read_kernel = call.compiler.get_environment().read_kernel;
    if (auto stored = read_kernel ? read_kernel(argument.text) : std::nullopt) return *stored;
    throw UsageError("the kernel '{}' is neither a file nor one of {}", argument.text,
                     fmt::join(std::views::keys(named), ", "));
  }
  if (argument.kind != ScriptValue::Kind::list || argument.items.empty()) {
    throw UsageError("a kernel must be [[1, 2, 1], ...], or a name or a file in quotes");
  }
  ConvolutionKernel kernel;
  const bool one_row = argument.items[0].kind != ScriptValue::Kind::list;
  for (const ScriptValue& row :
       one_row ? ScriptValues(&argument, 1) : ScriptValues(argument.items)) {
    kernel.emplace_back();
    for (const ScriptValue& weight : Call::get_list(row)) {
      kernel.back().push_back(call.get_number(weight));
    }
  }
  return kernel;
}

/// Returns the filter for `kernel`. It omits zero weights, which would turn infinite cells into
/// NaN.
Filter make_filter(const ConvolutionKernel& kernel) {
  Filter filter{Filter::Kind::convolve};
  const auto rows = static_cast<int>(kernel.size() / 2);
  const auto columns = static_cast<int>(kernel[0].size() / 2);
  filter.window = Neighbourhood::make_from_predicate({rows, columns}, [&](int row, int column) {
    const double weight = kernel[rows - row][columns - column];
    if (weight != 0) filter.weights.push_back(weight);
    return weight != 0;
  });
  return filter;
}

/// Returns the separable filter for the outer product of the two weight vectors.
Filter make_filter(const std::vector<double>& column_weights,
                   const std::vector<double>& row_weights) {
  Filter filter = make_filter({row_weights});
  filter.column_weights.assign(column_weights.rbegin(), column_weights.rend());
  return filter;
}

/// Returns a separable filter if the kernel is an outer product and is large enough to benefit.
Filter make_fastest_filter(const ConvolutionKernel& kernel) {
  const auto magnitude = [](double weight) { return std::abs(weight); };
  const auto& row = std::ranges::max(kernel, {}, [&](const auto& weights) {
    return magnitude(std::ranges::max(weights, {}, magnitude));
  });
  const auto column = std::ranges::max_element(row, {}, magnitude) - row.begin();
  std::vector<double> column_weights;
  bool separable = kernel.size() * row.size() > 25 && kernel.size() > 1 && row.size() > 1;
  for (const auto& weights : kernel) {
    column_weights.push_back(weights[column] / row[column]);
    for (std::size_t i = 0; i < row.size(); ++i) {
      separable = separable && magnitude(column_weights.back() * row[i] - weights[i]) <=
                                   1e-14 * magnitude(weights[i]);
    }
  }
  return separable ? make_filter(column_weights, row) : make_filter(kernel);
}

/// A convolution filter with the summary of its weights that decides NoData handling and type.
struct KernelProperties {
  Filter filter;
  Neighbourhood window;  ///< The cells with nonzero weight. Unused for an average.
  double sum = 0;
  double gain = 0;  ///< The sum of the absolute weights.
  bool are_integers = false;
};

/// Convolves `value`, choosing the missing-cell policy and the result type from `weights`.
// NOLINTNEXTLINE(misc-no-recursion): for the parts of complex cells
Value convolve_with(Compiler& compiler, const Value& value, const KernelProperties& weights,
                    WindowTarget target) {
  Graph& graph = compiler.get_graph();
  if (value.is_complex()) {
    return make_complex(graph,
                        convolve_with(compiler, get_real_part(graph, value), weights, target),
                        convolve_with(compiler, get_imaginary_part(graph, value), weights, target));
  }
  const bool averages =
      weights.gain == weights.sum && std::abs(weights.sum - 1) < 1e-3 && !weights.are_integers;
  Filter filter = weights.filter;
  filter.preserve_nodata = target == WindowTarget::data;
  // Sum the weights in the filter's own order: it detects a window without missing cells by
  // comparing its sum of weights with `parameter`.
  const auto sum_weights = [](const std::vector<double>& all) {
    return std::accumulate(all.begin(), all.end(), 0.0);
  };
  filter.parameter = sum_weights(filter.weights) *
                     (filter.column_weights.empty() ? 1 : sum_weights(filter.column_weights));
  if (averages) filter.missing_policy = MissingCells::renormalize;
  if (weights.gain > weights.sum) filter.missing_policy = MissingCells::replace_with_centre;
  Expression sum{&graph, apply_separable_filter(compiler, value, filter,
                                                ValueRange::make_range(CellType::f64))};
  const bool centred =
      filter.preserve_nodata && (weights.window.contains_cell({}) || weights.gain > weights.sum);
  if (!centred && !averages) {
    const Value count =
        compute_focal(graph, value, Filter::Kind::count, weights.window, WindowTarget::all);
    sum = (sum.wrap(count) > 0).select_from(sum, nodata);
  }

  const ValueRange cells = get_value_range(graph, {&value, 1});
  const ScalarValue limit = cells.get_max_magnitude() * weights.gain;
  Value result = sum.value;
  if (weights.are_integers && !has_float(graph, {&value, 1}) && limit <= 0x1p40) {
    const ValueRange range{cells.low >= 0 && weights.gain == weights.sum ? 0 : -limit, limit};
    result = to_integers(graph, result.replace_cells(sum(Op::round).value.real), range);
  } else {
    result = convert_like(graph, result, value);
  }
  return target == WindowTarget::nodata_cells ? restrict_to_target(graph, value, result, target)
                                              : result;
}

}  // namespace

ScriptValue convolve_layers(const Call& call) {
  const ConvolutionKernel kernel = parse_kernel(call, call.leading[1]);
  const WindowTarget target = Call::get_target(call.leading[2]);
  if (kernel.size() % 2 == 0 || kernel[0].size() % 2 == 0) {
    throw UsageError("a kernel needs an odd number of rows and of columns");
  }
  if (std::max(kernel.size(), kernel[0].size()) / 2 > max_window_radius) {
    throw UsageError("a kernel's radius must be at most {} cells", max_window_radius);
  }
  KernelProperties weights{.are_integers = true};
  for (const auto& row : kernel) {
    if (row.size() != kernel[0].size()) throw UsageError("a kernel's rows must be equally long");
    for (const double weight : row) {
      weights.sum += weight;
      weights.gain += std::abs(weight);
      weights.are_integers = weights.are_integers && weight == std::floor(weight);
    }
  }
  if (!std::isfinite(weights.gain) || weights.gain == 0) {
    throw UsageError("a kernel's weights must be finite, and not all zero");
  }
  weights.filter = make_fastest_filter(kernel);
  weights.window = make_filter(kernel).window;
  return call.map_first(
      [&](const Value& value) { return convolve_with(call.compiler, value, weights, target); });
}

/// Implements gaussian(): blurs with a kernel that is truncated at four standard deviations.
ScriptValue convolve_gaussian(const Call& call) {
  const double sigma = call.get_number(1);
  const WindowTarget target = Call::get_target(call.leading[2]);
  if (!(sigma > 0) || 4 * sigma > max_window_radius) {
    throw UsageError("sigma must be above 0 and at most {} cells", max_window_radius / 4);
  }
  const Index radius = std::lround(4 * sigma);
  std::vector<double> weights;
  for (Index i = -radius; i <= radius; ++i) {
    weights.push_back(std::exp(-0.5 * std::pow(static_cast<double>(i) / sigma, 2)));
  }
  const double sum = std::reduce(weights.begin(), weights.end());
  for (double& weight : weights) weight /= sum;
  const KernelProperties kernel{.filter = make_filter(weights, weights), .sum = 1, .gain = 1};
  return call.map_first(
      [&](const Value& value) { return convolve_with(call.compiler, value, kernel, target); });
}

}  // namespace tessar::expr
