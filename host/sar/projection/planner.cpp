#include "sar/projection/planner.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>
#include <ranges>
#include <span>
#include <string_view>
#include <utility>

#include "core/error.hpp"
#include "kernels/projection/steps.hpp"
#include "sar/model/geometry.hpp"
#include "sar/projection/factorization.hpp"
#include "sar/projection/interpolator.hpp"

namespace tessar::sar {
namespace {

// The part of the tolerance that each source of error may take at its worst frequency or pixel.
// The sources are independent, so their squares add.
constexpr double table_error_share = 0.6;
constexpr double rounding_error_share = 0.6;
constexpr double series_error_share = 0.4;
constexpr double level_error_share = 0.25;

/// The RMS error of a float32 range offset, relative to the radius of its cell.
constexpr double float32_range_error = 2.7e-8;

/// The largest number of bins in the root's profile, which keeps all indices within an `int`.
constexpr double max_profile_bins = 1 << 27;

void require_pulse_count(std::size_t count, std::size_t pulse_count, std::string_view subject) {
  if (count != 0 && count != pulse_count) {
    throw UsageError("the geometry has {} transmitter positions but {} {}", pulse_count, count,
                     subject);
  }
}

template <class Values, class Sum>
void require_finite_values(const Values& values, const Sum& sum_values, std::string_view subject) {
  const auto bad = std::ranges::find_if(
      values, [&](const auto& value) { return !std::isfinite(sum_values(value)); });
  if (bad != values.end()) {
    throw UsageError("the {} at index {} is not finite", subject, bad - values.begin());
  }
}

/// Writes the plan's sample coordinates and each pulse's frequencies. Returns the lowest and the
/// highest frequency.
std::pair<double, double> describe_frequencies(const PulseGeometry& geometry,
                                               ProjectionPlan& plan) {
  const bool has_sweeps = !geometry.sweeps.empty();
  plan.sample_columns.resize(geometry.frequencies.size());
  std::ranges::iota(plan.sample_columns, 0);
  if (!has_sweeps) {
    std::ranges::stable_sort(plan.sample_columns, {},
                             [&](int column) { return geometry.frequencies[column]; });
  }
  for (const int column : plan.sample_columns) {
    plan.sample_coordinates.push_back(has_sweeps ? column : geometry.frequencies[column]);
  }
  std::pair band{HUGE_VAL, -HUGE_VAL};
  for (std::size_t pulse = 0; pulse < geometry.transmitters.size(); ++pulse) {
    const auto [start, step] = has_sweeps ? geometry.sweeps[pulse] : FrequencySweep{0, 1};
    plan.spectra.push_back({start, step});
    const double first = start + step * plan.sample_coordinates.front();
    const double last = start + step * plan.sample_coordinates.back();
    band = {std::min({band.first, first, last}), std::max({band.second, first, last})};
  }
  return band;
}

/// Sets each pulse's delay to the root's centre.
void compute_root_delays(const PulseGeometry& geometry, double seconds_per_meter,
                         ProjectionPlan& plan) {
  const ProjectionLevel& root = plan.levels[0];
  const auto& receivers = geometry.receivers.empty() ? geometry.transmitters : geometry.receivers;
  const auto compute_norm = [](const Position& p) { return std::hypot(p[0], p[1], p[2]); };
  for (std::size_t pulse = 0; pulse < plan.spectra.size(); ++pulse) {
    // The reference range first cancels the distance to the origin, which may be very large.
    const double origin_path =
        std::sqrt(geometry.permittivity) *
            (compute_norm(geometry.transmitters[pulse]) + compute_norm(receivers[pulse])) -
        2 * (geometry.reference_ranges.empty() ? 0 : geometry.reference_ranges[pulse]);
    plan.spectra[pulse].delay =
        origin_path / speed_of_light +
        seconds_per_meter *
            compute_path_change(plan.model, root.pulses[pulse], {}, root.nodes[0].center);
  }
}

/// Returns the indices in `fine` of the nodes that are not empty and lie within node `parent` of
/// `coarse`, or within the whole image if `coarse` is null.
std::vector<Index> list_child_indices(const NodeGrid& fine, const NodeGrid* coarse, Index parent) {
  const auto [rows, columns] = fine.shape;
  Window children{0, 0, {std::ssize(fine.bounds) / columns, columns}};
  if (coarse != nullptr) {
    const Index side = Index{1} << (coarse->shift - fine.shift);
    const Index row = parent / coarse->shape.columns % coarse->shape.rows * side;
    const Index column = parent % coarse->shape.columns * side;
    children = {parent / coarse->shape.count_cells() * rows + row,
                column,
                {std::min(side, rows - row), std::min(side, columns - column)}};
  }
  std::vector<Index> indices;
  for (Index row = children.row; row < children.get_end_row(); ++row) {
    for (Index column = children.column; column < children.get_end_column(); ++column) {
      if (!fine.bounds[row * columns + column].empty()) indices.push_back(row * columns + column);
    }
  }
  return indices;
}

/// Appends the levels of `factorization` and then the tiles to `plan`, which has only its root.
void build_node_tree(Factorization& factorization, const std::vector<NodeGrid>& grids,
                     const TileGrid& tiles, ProjectionPlan& plan) {
  const NodeGrid* parent_grid = nullptr;
  std::vector<Index> parent_indices{0};
  // Calls `add_child(index in grid, parent)` in the order of the last level's nodes.
  const auto add_children = [&](const NodeGrid& grid, const auto& add_child) {
    std::vector<Index> indices;
    for (int parent = 0; parent < std::ssize(parent_indices); ++parent) {
      projection::Node& node = plan.levels.back().nodes[parent];
      node.first_child = static_cast<int>(indices.size());
      for (const Index index : list_child_indices(grid, parent_grid, parent_indices[parent])) {
        add_child(index, parent);
        indices.push_back(index);
      }
      node.end_child = static_cast<int>(indices.size());
    }
    parent_grid = &grid;
    parent_indices = std::move(indices);
  };
  for (auto& [shift, merged] : factorization.levels) {
    ProjectionLevel level{std::move(merged.aperture.pulses), std::move(merged.weights)};
    add_children(grids[shift], [&](Index index, int parent) {
      level.nodes.push_back({grids[shift].bounds[index].to_box().center, parent});
    });
    plan.levels.push_back(std::move(level));
  }
  add_children(grids[0], [&](Index index, int parent) {
    plan.tiles.push_back(tiles.tiles[index]);
    plan.tiles.back().node = parent;
  });
}

/// Sets each level's bin count, so that its profiles contain all that the next level reads.
/// `leaf_boxes` are the bounds of the last level's nodes.
void size_profiles(const BoxSet& leaf_boxes, const BoxSet& tile_boxes, ProjectionPlan& plan) {
  const auto bound_bins = [&](const ProjectionLevel& level, const BoxSet& boxes) {
    return std::ceil(plan.model.bins_per_meter *
                     bound_path_change(level.pulses, plan.model.antenna_count, boxes));
  };
  BoxSet boxes = leaf_boxes;
  double child_bins = 2;
  for (Index index = std::ssize(plan.levels) - 1; index >= 0; --index) {
    ProjectionLevel& level = plan.levels[index];
    const double bin_count = 2 * bound_bins(level, boxes) + child_bins + 8;
    if (bin_count > max_profile_bins) {
      throw UsageError("the pixels span {:.3g} range bins; the maximum is {:.3g}", bin_count,
                       max_profile_bins);
    }
    child_bins = std::ceil(bin_count / profile_bin_multiple) * profile_bin_multiple;
    level.bin_count = static_cast<int>(child_bins);
    boxes = {};
    for (const projection::Node& node :
         std::span(level.nodes).first(index > 0 ? level.nodes.size() : 0)) {
      const projection::Point parent = plan.levels[index - 1].nodes[node.parent].center;
      boxes.include_box(
          {parent, projection::compute_max(node.center - parent, parent - node.center)});
    }
  }
  plan.max_table_bins = static_cast<int>(2 * bound_bins(plan.levels.back(), tile_boxes)) + 5;
}

/// Returns the smallest length from `min_length` on that is a power of two times 1, 3 or 5.
int select_spectrum_length(int min_length) {
  const unsigned power = std::bit_ceil(static_cast<unsigned>(min_length));
  for (const unsigned length : {power / 8 * 5, power / 4 * 3}) {
    if (std::cmp_greater_equal(length, min_length)) return static_cast<int>(length);
  }
  return static_cast<int>(power);
}

std::vector<projection::Antennas> rotate_antennas(const PulseGeometry& geometry,
                                                  const PixelLayout& layout) {
  std::vector<projection::Antennas> pulses(geometry.transmitters.size());
  for (std::size_t pulse = 0; pulse < pulses.size(); ++pulse) {
    pulses[pulse][0] = layout.rotate(geometry.transmitters[pulse]);
    if (!geometry.receivers.empty()) pulses[pulse][1] = layout.rotate(geometry.receivers[pulse]);
  }
  return pulses;
}

}  // namespace

void validate_projection(const PulseGeometry& geometry, const ProjectionOptions& options) {
  if (std::isnan(options.accuracy_db) || options.accuracy_db < min_accuracy_db ||
      options.accuracy_db > max_accuracy_db) {
    throw UsageError("{} must be from {} to {} dB, not {}", option_reference("accuracy"),
                     min_accuracy_db, max_accuracy_db, options.accuracy_db);
  }
  if (!std::isfinite(geometry.permittivity) || geometry.permittivity <= 0) {
    throw UsageError("{} must be positive, not {}", option_reference("permittivity"),
                     geometry.permittivity);
  }
  const auto [pulse_count, sample_count] = geometry.get_echo_shape();
  if (std::min(pulse_count, sample_count) < 1 ||
      std::max(pulse_count, sample_count) > std::numeric_limits<int>::max() / 2) {
    throw UsageError("cannot project {} pulses of {} frequencies", pulse_count, sample_count);
  }
  require_pulse_count(geometry.receivers.size(), pulse_count, "receiver positions");
  require_pulse_count(geometry.reference_ranges.size(), pulse_count, "reference ranges");
  require_pulse_count(geometry.sweeps.size(), pulse_count, "frequency sweeps");
  const auto sum_squares = [](const Position& p) {
    return p[0] * p[0] + p[1] * p[1] + p[2] * p[2];
  };
  require_finite_values(geometry.transmitters, sum_squares, "antenna position");
  require_finite_values(geometry.receivers, sum_squares, "receiver position");
  require_finite_values(geometry.reference_ranges, std::identity{}, "reference range");
  require_finite_values(
      geometry.sweeps, [](FrequencySweep sweep) { return sweep.start + sweep.step; },
      "frequency sweep");
  if (geometry.sweeps.empty()) {
    require_finite_values(geometry.frequencies, std::identity{}, "frequency");
  }
}

double estimate_min_core_seconds(Shape echo_shape, Shape image_shape,
                                 ProjectionAlgorithm algorithm) {
  // The fast method takes about as long as the direct one does for this many pulses.
  constexpr Index fast_pulse_count = 100;
  const Index pulse_count = algorithm == ProjectionAlgorithm::direct
                                ? echo_shape.rows
                                : std::min(echo_shape.rows, fast_pulse_count);
  return 1e-9 * static_cast<double>(pulse_count) * static_cast<double>(image_shape.count_cells());
}

PlannedProjection plan_projection(const PulseGeometry& geometry, const PixelLayout& layout,
                                  const ProjectionOptions& options, const ProjectionTuning& tuning,
                                  double max_node_bytes, Progress& progress) {
  const int side = tuning.tile_side;
  PlannedProjection result{
      .summary = {.tile_shape = {side, side}}, .tile_side = side, .block_side = side};
  const TileGrid tiles = make_tile_grid(layout, side, progress);
  const std::vector<NodeGrid> grids = make_node_grids(tiles);
  projection::Bounds image_bounds;
  for (const projection::Bounds& layer : grids.back().bounds) image_bounds.include_bounds(layer);
  if (image_bounds.empty()) image_bounds.include_point({});
  BoxSet root;
  root.include_box(image_bounds.to_box());

  ProjectionPlan& plan = result.plan;
  projection::Model& model = plan.model;
  model.antenna_count = geometry.receivers.empty() ? 1 : 2;
  model.row_step = layout.get_row_step();
  model.column_step = layout.get_column_step();
  const auto [min_frequency, max_frequency] = describe_frequencies(geometry, plan);
  const double seconds_per_meter =
      2 * std::sqrt(geometry.permittivity) / model.antenna_count / speed_of_light;
  const double max_cycles_per_meter = std::max(-min_frequency, max_frequency) * seconds_per_meter;
  // A narrow band, or a single frequency, is widened until the image spans about one bin.
  const double band_cycles_per_meter = std::max((max_frequency - min_frequency) * seconds_per_meter,
                                                0.1 / (1 + compute_length(root.extent)));
  const double tolerance = std::pow(10, -options.accuracy_db / 20);

  const Aperture aperture = make_aperture(rotate_antennas(geometry, layout));
  FactorizationProblem problem{.aperture = aperture,
                               .grids = grids,
                               .root = root,
                               .model = model,
                               .tuning = tuning,
                               .algorithm = options.algorithm,
                               .sample_count = std::ssize(geometry.frequencies),
                               .max_cycles_per_meter = max_cycles_per_meter,
                               .level_tolerance = level_error_share * tolerance,
                               .pixel_bytes = layout.get_pixel_bytes(),
                               .max_node_bytes = max_node_bytes};
  for (int degree = projection::min_table_degree; degree <= projection::max_table_degree;
       ++degree) {
    const double upsampling = compute_min_upsampling(degree, table_error_share * tolerance);
    problem.interpolations.push_back({degree, upsampling * band_cycles_per_meter});
  }
  const bool has_pixels = grids[0].node_count > 0;
  Factorization factorization = has_pixels ? choose_factorization(problem, progress)
                                           : Factorization{problem.interpolations.back()};

  model.center_frequency = (min_frequency + max_frequency) / 2;
  model.bins_per_meter = factorization.interpolation.bins_per_meter;
  model.seconds_per_bin = seconds_per_meter / model.bins_per_meter;
  model.cycles_per_meter = model.center_frequency * seconds_per_meter;
  const double radians_per_meter =
      2 * std::numbers::pi * model.antenna_count * max_cycles_per_meter;
  model.is_flat = grids[0].boxes.extent.z * radians_per_meter < 0.01 * tolerance;
  model.max_cell_radius = static_cast<float>(rounding_error_share * tolerance /
                                             (float32_range_error * radians_per_meter));
  model.series_factor =
      static_cast<float>(0.625 * radians_per_meter / (series_error_share * tolerance));
  model.table_degree = factorization.interpolation.degree;
  model.interpolation_count = static_cast<int>(factorization.levels.size()) + 1;
  design_interpolator(model);

  plan.gpu_cell_radius = tiles.gpu_cell_radius;
  plan.levels.push_back({aperture.pulses, {}, {{root.centers.low}}});
  compute_root_delays(geometry, seconds_per_meter, plan);
  build_node_tree(factorization, grids, tiles, plan);
  const bool is_direct = factorization.levels.empty();
  size_profiles(is_direct ? root : grids[factorization.levels.back().shift].boxes,
                has_pixels ? grids[0].boxes : root, plan);
  plan.spectrum_length = select_spectrum_length(2 * plan.levels[0].bin_count);

  result.summary.algorithm = is_direct ? ProjectionAlgorithm::direct : ProjectionAlgorithm::fast;
  result.summary.level_count = static_cast<int>(factorization.levels.size());
  result.summary.upsampling = model.bins_per_meter / band_cycles_per_meter;
  result.summary.interpolation_degree = model.table_degree;
  if (!is_direct) result.block_side <<= factorization.levels[0].shift;
  result.core_seconds = factorization.core_seconds;
  result.root_fraction = factorization.root_fraction;
  return result;
}

}  // namespace tessar::sar
