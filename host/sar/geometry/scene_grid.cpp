// Derives default grids from the range ambiguity, the antenna's steps and the spatial bandwidth.
#include "sar/geometry/scene_grid.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <vector>

#include "core/error.hpp"
#include "sar/geometry/pulse_paths.hpp"
#include "sar/geometry/vectors.hpp"
#include "sar/model/echo.hpp"

namespace tessar::sar {
namespace {

constexpr double unbounded = std::numeric_limits<double>::infinity();

/// An axis-aligned box.
struct SceneBox {
  Position low{unbounded, unbounded, unbounded};
  Position high{-unbounded, -unbounded, -unbounded};

  void include_point(const Position& point) {
    for (std::size_t axis = 0; axis < 3; ++axis) {
      low.at(axis) = std::min(low.at(axis), point.at(axis));
      high.at(axis) = std::max(high.at(axis), point.at(axis));
    }
  }

  /// Returns the point at `fractions` of the box's extent along each axis.
  [[nodiscard]] Position interpolate_point(const Position& fractions) const {
    return {std::lerp(low[0], high[0], fractions[0]), std::lerp(low[1], high[1], fractions[1]),
            std::lerp(low[2], high[2], fractions[2])};
  }

  [[nodiscard]] Position find_nearest_point(const Position& point) const {
    return {std::clamp(point[0], low[0], high[0]), std::clamp(point[1], low[1], high[1]),
            std::clamp(point[2], low[2], high[2])};
  }
};

SceneBox make_grid_box(const ImageGrid& grid) {
  return {{grid.x.first, grid.y.first, grid.z.first},
          {grid.x.get_last(), grid.y.get_last(), grid.z.get_last()}};
}

/// Returns evenly spread pulse indices that include the first and the last.
std::vector<Index> sample_pulse_indices(const PulseGeometry& geometry) {
  // A prime number of intervals keeps the samples from lining up with the rows of a scan.
  const Index pulse_count = std::ssize(geometry.transmitters);
  std::vector<Index> pulses(std::min<Index>(pulse_count, 510));
  for (Index i = 1; i < std::ssize(pulses); ++i) {
    pulses[i] = i * (pulse_count - 1) / (std::ssize(pulses) - 1);
  }
  return pulses;
}

/// Returns the distance from `point` to the nearest sampled transmitter.
double find_antenna_distance(const PulseGeometry& geometry, const Position& point) {
  double distance = unbounded;
  for (const Index pulse : sample_pulse_indices(geometry)) {
    distance = std::min(
        distance, compute_vector_length(subtract_vectors(geometry.transmitters[pulse], point)));
  }
  return distance;
}

/// Returns whether all of `box` lies in the unambiguous range of each sampled pulse.
bool is_box_unambiguous(const PulseGeometry& geometry, const SceneBox& box) {
  const double ambiguous_path = compute_ambiguous_path(geometry);
  return std::ranges::all_of(sample_pulse_indices(geometry), [&](Index pulse) {
    bool is_inside = is_unambiguous(
        geometry, pulse, box.find_nearest_point(geometry.transmitters[pulse]), ambiguous_path);
    for (unsigned corner = 0; corner < 8; ++corner) {
      const Position fractions{1.0 * (corner & 1U), 1.0 * (corner >> 1U & 1U),
                               1.0 * (corner >> 2U)};
      is_inside = is_inside &&
                  is_unambiguous(geometry, pulse, box.interpolate_point(fractions), ambiguous_path);
    }
    return is_inside;
  });
}

/// Returns the half extents about the origin within which the steps between pulses cause no
/// grating lobe. Steps much longer than the median are gaps, and do not count.
Position compute_azimuth_limits(const PulseGeometry& geometry) {
  std::vector<Position> steps;
  const Position first = compute_path_gradient(geometry, 0, {});
  bool is_wide = false;
  for (const Index pulse : sample_pulse_indices(geometry)) {
    const Position gradient = compute_path_gradient(geometry, pulse, {});
    is_wide = is_wide || compute_dot_product(gradient, first) < 0;
    if (pulse == 0) continue;
    steps.push_back(subtract_vectors(gradient, compute_path_gradient(geometry, pulse - 1, {})));
  }
  std::ranges::sort(steps, {}, compute_vector_length);
  const auto [min_frequency, max_frequency] = std::ranges::minmax(geometry.frequencies);
  // Over more than 90 degrees a grating lobe spreads into a faint ring, so the limit is doubled.
  const double max_path_step = speed_of_light / (min_frequency + max_frequency) * (is_wide ? 2 : 1);
  Position limits{unbounded, unbounded, 0};
  for (const Position& step : steps) {
    if (compute_vector_length(step) > 1.5 * compute_vector_length(steps[steps.size() / 2])) break;
    for (std::size_t axis = 0; axis < 2; ++axis) {
      if (step.at(axis) == 0) continue;
      limits.at(axis) = std::min(limits.at(axis), max_path_step / std::abs(step.at(axis)));
    }
  }
  return limits;
}

/// Returns a function from a scale of at most 1 to a candidate for the scene of `geometry`.
std::function<SceneBox(double)> make_box_family(const PulseGeometry& geometry,
                                                bool is_planar_scan) {
  SceneBox antennas;
  for (const Position& antenna : geometry.transmitters) antennas.include_point(antenna);
  const Position extent = subtract_vectors(antennas.high, antennas.low);
  const Position centre = antennas.interpolate_point({0.5, 0.5, 0.5});
  const double index = std::sqrt(geometry.permittivity);
  const double depth = compute_ambiguous_path(geometry) / 2 / index;
  const double reference = geometry.reference_ranges[geometry.reference_ranges.size() / 2] / index;
  const double start = std::max(0.0, reference - 0.49 * depth);
  if (is_planar_scan && std::isfinite(depth)) {
    // Beyond twice its width, a scan has little resolution left.
    const double length = std::min(depth, 2 * (std::max(extent[0], extent[1]) + reference - start));
    return [=](double scale) {
      return SceneBox{{antennas.low[0], antennas.low[1], start},
                      {antennas.high[0], antennas.high[1], start + scale * length}};
    };
  }
  if (extent[1] == 0 && centre[1] == 0 && extent[0] > 0) {
    // A line cannot tell its two sides apart, so the scene is on the side of positive y.
    return [=](double scale) {
      const double half_width = scale * std::max(extent[0], depth) / 2;
      return SceneBox{{centre[0] - half_width, start, 0},
                      {centre[0] + half_width, start + scale * depth, 0}};
    };
  }
  Position half{depth, depth, 0};
  if (reference > 0) {
    const Position limits = compute_azimuth_limits(geometry);
    const Position gradient =
        compute_path_gradient(geometry, std::ssize(geometry.transmitters) / 2, {});
    for (std::size_t axis = 0; axis < 2; ++axis) {
      half.at(axis) = std::min({limits.at(axis), 0.7 * find_antenna_distance(geometry, {}),
                                depth * index / std::max(std::abs(gradient.at(axis)), 0.01)});
    }
  }
  return [=](double scale) {
    return SceneBox{{-scale * half[0], -scale * half[1], 0}, {scale * half[0], scale * half[1], 0}};
  };
}

/// Returns the finest Nyquist spacing over `box`, except close to the antennas.
Position find_box_spacing(const PulseGeometry& geometry, const SceneBox& box) {
  const double min_distance = compute_vector_length(subtract_vectors(box.high, box.low)) / 20;
  Position spacing{unbounded, unbounded, unbounded};
  const int layer_count = box.high[2] > box.low[2] ? 9 : 1;
  for (int i = 0; i < 81 * layer_count; ++i) {
    const int row = i / 9 % 9;
    const int layer = i / 81;
    const Position point = box.interpolate_point({i % 9 / 8.0, row / 8.0, layer / 8.0});
    if (find_antenna_distance(geometry, point) < min_distance) continue;
    std::ranges::transform(spacing, compute_nyquist_spacing(geometry, point), spacing.begin(),
                           std::ranges::min);
  }
  return spacing;
}

/// Returns the multiples of a round spacing from `low` to `high` that oversample `nyquist_spacing`.
GridAxis make_default_axis(double low, double high, double nyquist_spacing) {
  constexpr double oversampling = 1.5;
  constexpr std::array mantissas{1.0, 2.0, 2.5, 5.0};
  if (high <= low) return {low};
  const double step =
      round_spacing_down(std::min(nyquist_spacing / oversampling, (high - low) / 8), mantissas);
  const double first = std::ceil(low / step - 1e-9);
  const double count = std::floor(high / step + 1e-9) - first + 1;
  return {first * step + 0.0, step, static_cast<Index>(std::min(count, 1e15))};
}

}  // namespace

std::optional<ImageGrid> find_default_grid(const PulseGeometry& geometry, bool is_planar_scan) {
  const auto make_box = make_box_family(geometry, is_planar_scan);
  const bool is_bounded =
      std::isfinite(compute_vector_length(subtract_vectors(make_box(1).high, make_box(1).low)));
  for (int i = 0; i < 200 && is_bounded; ++i) {
    const SceneBox box = make_box(std::pow(0.98, i));
    if (!is_box_unambiguous(geometry, box)) continue;
    const Position spacing = find_box_spacing(geometry, box);
    return ImageGrid{make_default_axis(box.low[0], box.high[0], spacing[0]),
                     make_default_axis(box.low[1], box.high[1], spacing[1]),
                     make_default_axis(box.low[2], box.high[2], spacing[2]),
                     box.high[2] > box.low[2]};
  }
  return std::nullopt;
}

ImageGrid make_default_grid(const Collection& collection) {
  const PulseGeometry& geometry = collection.geometry;
  if (const auto grid = find_default_grid(geometry, collection.scan_shape.has_value())) {
    return *grid;
  }
  throw UsageError("{} pulses of {} give no unambiguous scene to image by default; give {}",
                   geometry.transmitters.size(),
                   geometry.frequencies.size() > 1 ? "these frequencies" : "one frequency",
                   option_reference("grid", "X0:X1:DX,Y0:Y1:DY,Z"));
}

Position find_grid_spacing(const PulseGeometry& geometry, const ImageGrid& grid) {
  return find_box_spacing(geometry, make_grid_box(grid));
}

Position compute_nyquist_spacing(const PulseGeometry& geometry, const Position& point) {
  const auto [min_frequency, max_frequency] = std::ranges::minmax(geometry.frequencies);
  SceneBox band;
  for (const Index pulse : sample_pulse_indices(geometry)) {
    const auto [x, y, z] = compute_path_gradient(geometry, pulse, point);
    for (const double frequency : {min_frequency, max_frequency}) {
      band.include_point({frequency * x, frequency * y, frequency * z});
    }
  }
  Position spacing = subtract_vectors(band.high, band.low);
  for (double& value : spacing) value = value > 0 ? speed_of_light / value : unbounded;
  return spacing;
}

double round_spacing_down(double value, std::span<const double> mantissas) {
  const double exponent = std::floor(std::log10(value));
  double rounded = 0;
  for (const double mantissa : mantissas) {
    // A division gives the double that is nearest to a decimal fraction.
    const double candidate =
        exponent < 0 ? mantissa / std::pow(10.0, -exponent) : mantissa * std::pow(10.0, exponent);
    if (candidate <= value || rounded == 0) rounded = candidate;
  }
  return rounded;
}

double compute_ambiguous_path(const PulseGeometry& geometry) {
  std::vector<double> frequencies = geometry.frequencies;
  std::ranges::sort(frequencies);
  std::vector<double> steps;
  for (std::size_t i = 1; i < frequencies.size(); ++i) {
    if (frequencies[i] > frequencies[i - 1]) steps.push_back(frequencies[i] - frequencies[i - 1]);
  }
  std::ranges::sort(steps);
  return steps.empty() ? unbounded : speed_of_light / steps[(steps.size() - 1) / 2];
}

bool is_unambiguous(const PulseGeometry& geometry, Index pulse, const Position& point,
                    double ambiguous_path) {
  if (std::isinf(ambiguous_path)) return true;
  const double path = compute_path_length(geometry, pulse, point);
  const double start = std::max(0.0, 2 * geometry.reference_ranges[pulse] - ambiguous_path / 2);
  return path >= start && path <= start + ambiguous_path;
}

void warn_of_range_aliases(const PulseGeometry& geometry, const ImageGrid& grid,
                           Progress& progress) {
  if (is_box_unambiguous(geometry, make_grid_box(grid))) return;
  progress.report_warning(fmt::format(
      "{} has pixels outside the unambiguous range, which is {:.4g} m long; they may show aliases",
      option_reference("grid"),
      compute_ambiguous_path(geometry) / 2 / std::sqrt(geometry.permittivity)));
}

PixelSet make_pixel_set(const ImageGrid& grid) {
  const auto& [x, y, z, is_volume] = grid;
  if (std::max({x.count, y.count, z.count}) > max_dimension) {
    throw UsageError(
        "a grid of {} x {} x {} pixels exceeds the limit of {} per dimension; check {}", z.count,
        y.count, x.count, max_dimension, option_reference("grid"));
  }
  return {{y.count, x.count}, z.count,        {x.first, y.first, z.first},
          {x.step, 0, 0},     {0, y.step, 0}, {0, 0, z.step}};
}

}  // namespace tessar::sar
