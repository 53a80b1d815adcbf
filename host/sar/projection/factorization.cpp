#include "sar/projection/factorization.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <ranges>
#include <span>
#include <tuple>
#include <utility>

#include "kernels/projection/steps.hpp"

namespace tessar::sar {
namespace {

// Nanoseconds on one Zen 3 core with AVX2. Only their ratios matter for the choice.
constexpr double pixel_base_cost = 0.6;  ///< For one pixel and pulse, without the polynomial.
constexpr double pixel_term_cost = 0.1;  ///< For each coefficient of the polynomial.
constexpr double gather_factor = 3;      ///< For a patch that spans too many bins.
constexpr double tile_pulse_cost = 150;
constexpr double merged_bin_cost = 2;  ///< For one bin of one input pulse.
constexpr double stored_bin_cost = 4;  ///< For one bin of one output pulse.
constexpr double merged_pulse_cost = 25;
constexpr double spread_sample_cost = 7;
constexpr double root_bin_cost = 12;

// The nodes of level 1 are the units of memory and of distribution. Larger or fewer ones would save
// little time.
constexpr Index max_node_side = 2048;
constexpr Index min_nodes_per_side = 4;

/// A size of nodes that may become a level.
struct LevelCandidate {
  const NodeGrid* grid = nullptr;
  MergeRequirement requirement;
  double spacing = 0;
  double path_span = 0;  ///< The length of a node's profile, in metres.
  int failure_count = 0;
};

/// A sequence of levels, as indices of candidates, with its estimated cost.
struct LevelChain {
  std::vector<std::size_t> candidates;
  double cost = HUGE_VAL;
  double root_cost = 0;
  InterpolationChoice interpolation;
};

/// Estimates the cost of each sequence of levels, and builds the best.
class FactorizationSearch {
 public:
  explicit FactorizationSearch(const FactorizationProblem& problem) : problem_(problem) {
    const bool is_moving = problem.aperture.distances.back() > 0;
    if (problem.algorithm == ProjectionAlgorithm::direct || !is_moving) return;
    for (const NodeGrid& grid : std::views::reverse(problem.grids)) {
      const bool is_too_large = get_node_side(grid) > max_node_side ||
                                std::max(grid.shape.rows, grid.shape.columns) < min_nodes_per_side;
      if (is_too_large && grid.shift > 0) continue;
      MergeRequirement requirement{select_probe_boxes(grid, get_pulses(), get_antenna_count()),
                                   get_antenna_count(), problem.max_cycles_per_meter,
                                   problem.level_tolerance};
      const double spacing = estimate_merged_spacing(problem.aperture, requirement);
      candidates_.push_back({&grid, std::move(requirement), spacing, bound_span(grid.boxes)});
    }
  }

  [[nodiscard]] LevelChain find_best_chain() const {
    LevelChain best;
    const auto rank_chain = [&](const LevelChain& chain) {
      const bool is_fallback =
          problem_.algorithm == ProjectionAlgorithm::fast && chain.candidates.empty();
      return std::tuple(std::isinf(chain.cost), is_fallback, chain.cost);
    };
    for (const InterpolationChoice& interpolation : problem_.interpolations) {
      for (LevelChain& chain : list_chains(interpolation)) {
        const double pulse_count = count_last_pulses(chain);
        chain.cost += pulse_count * estimate_leaf_cost(interpolation);
        if (rank_chain(chain) < rank_chain(best)) best = std::move(chain);
      }
    }
    return best;
  }

  /// Returns the levels of `chain`. If one is not accurate, it returns nothing, and that candidate
  /// gets more pulses or is not chosen again.
  std::optional<std::vector<FactorizationLevel>> build_levels(const LevelChain& chain) {
    std::vector<FactorizationLevel> levels;
    for (const std::size_t index : chain.candidates) {
      LevelCandidate& candidate = candidates_[index];
      const Aperture& input = levels.empty() ? problem_.aperture : levels.back().merged.aperture;
      const double spacing = std::min(candidate.spacing, problem_.aperture.distances.back() / 4);
      std::optional<MergedAperture> merged = merge_aperture(input, spacing, candidate.requirement);
      if (!merged) {
        candidate.spacing = spacing / 1.4;
        ++candidate.failure_count;
        return std::nullopt;
      }
      levels.push_back({candidate.grid->shift, std::move(*merged)});
    }
    return levels;
  }

 private:
  static constexpr int max_failure_count = 3;

  [[nodiscard]] std::span<const projection::Antennas> get_pulses() const {
    return problem_.aperture.pulses;
  }
  [[nodiscard]] int get_antenna_count() const { return problem_.model.antenna_count; }
  [[nodiscard]] Index get_node_side(const NodeGrid& grid) const {
    return Index{problem_.tuning.tile_side} << grid.shift;
  }
  [[nodiscard]] double bound_span(const BoxSet& boxes) const {
    return 2 * bound_path_change(get_pulses(), get_antenna_count(), boxes);
  }

  /// Returns the number of pulses of the last level of `chain`.
  [[nodiscard]] double count_last_pulses(const LevelChain& chain) const {
    if (chain.candidates.empty()) return static_cast<double>(get_pulses().size());
    // Each earlier level has extended the track by about this many of this level's pulses.
    const double extension = chain.candidates.size() > 1 ? 4 : 0;
    return count_merged_pulses(problem_.aperture, candidates_[chain.candidates.back()].spacing) +
           extension;
  }

  /// Returns the chain without levels, and the cheapest one that ends in each candidate. Their
  /// costs exclude the last step, from profiles to pixels.
  [[nodiscard]] std::vector<LevelChain> list_chains(InterpolationChoice interpolation) const {
    const double pulse_cost = spread_sample_cost * static_cast<double>(problem_.sample_count) +
                              root_bin_cost * root_span_ * interpolation.bins_per_meter;
    const double root_cost = pulse_cost * static_cast<double>(get_pulses().size());
    std::vector<LevelChain> chains{{{}, root_cost, root_cost, interpolation}};
    for (std::size_t index = 0; index < candidates_.size(); ++index) {
      LevelChain best;
      for (const LevelChain& prefix : chains) {
        std::optional<LevelChain> chain = append_level(prefix, index);
        if (chain && chain->cost < best.cost) best = std::move(*chain);
      }
      if (!best.candidates.empty()) chains.push_back(std::move(best));
    }
    return chains;
  }

  /// Returns `prefix` with candidate `index` as its next level, unless that is not allowed.
  [[nodiscard]] std::optional<LevelChain> append_level(const LevelChain& prefix,
                                                       std::size_t index) const {
    const LevelCandidate& candidate = candidates_[index];
    LevelChain chain = prefix;
    chain.candidates.push_back(index);
    const double input_count = count_last_pulses(prefix);
    const double output_count = count_last_pulses(chain);
    const double bin_count =
        candidate.path_span * prefix.interpolation.bins_per_meter + profile_bin_multiple;
    const auto side = static_cast<double>(get_node_side(*candidate.grid));
    const double node_bytes =
        output_count * bin_count * sizeof(Sample) + side * side * problem_.pixel_bytes;
    if (candidate.failure_count >= max_failure_count || output_count >= input_count ||
        std::cmp_greater_equal(chain.candidates.size(), projection::max_interpolation_count) ||
        node_bytes > problem_.max_node_bytes) {
      return std::nullopt;
    }
    chain.cost += static_cast<double>(candidate.grid->node_count) *
                  (input_count * (merged_pulse_cost + merged_bin_cost * bin_count) +
                   output_count * stored_bin_cost * bin_count);
    if (prefix.candidates.empty()) chain.root_cost = chain.cost;
    return chain;
  }

  /// Returns the fraction of the pulses and tiles for which a patch spans too many bins to be
  /// permuted.
  [[nodiscard]] double estimate_gather_fraction(double bins_per_meter) const {
    constexpr std::size_t sample_count = 64;
    const auto [rows, columns] = problem_.tuning.patch_shape;
    const auto [middle, extent] = problem_.grids[0].boxes.centers.to_box();
    double fraction = 0;
    for (std::size_t sample = 0; sample < sample_count; ++sample) {
      const auto& antennas = get_pulses()[sample * get_pulses().size() / sample_count];
      // Each quarter of the pulses is paired with a lattice of 4 x 4 points.
      const auto get_offset = [](std::size_t index) {
        return static_cast<double>(index % 4) / 2 - 0.75;
      };
      const projection::Point center =
          middle +
          projection::Point{get_offset(sample) * extent.x, get_offset(sample / 4) * extent.y, 0};
      const auto measure_step = [&](projection::Point step) {
        return std::abs(compute_path_change(problem_.model, antennas, center, center + step));
      };
      const double row_path = measure_step(problem_.model.row_step);
      const double column_path = measure_step(problem_.model.column_step);
      const double span = static_cast<double>(rows - 1) * std::max(row_path, column_path) +
                          static_cast<double>(columns - 1) * std::min(row_path, column_path);
      const bool fits = span * bins_per_meter < 0.9 * static_cast<double>(rows * columns - 1);
      fraction += fits ? 0 : 1.0 / sample_count;
    }
    return fraction;
  }

  /// Returns the cost of back-projecting one pulse onto all tiles.
  [[nodiscard]] double estimate_leaf_cost(InterpolationChoice interpolation) const {
    const double side = problem_.tuning.tile_side;
    const double slowdown =
        1 + (gather_factor - 1) * estimate_gather_fraction(interpolation.bins_per_meter);
    const double pixel_cost =
        pixel_base_cost + pixel_term_cost * (interpolation.degree + 1) * slowdown;
    const double entry_count = tile_span_ * interpolation.bins_per_meter;
    return static_cast<double>(problem_.grids[0].node_count) *
           (tile_pulse_cost + side * side * pixel_cost +
            entry_count * problem_.tuning.table_entry_cost);
  }

  const FactorizationProblem& problem_;
  double root_span_ = bound_span(problem_.root);
  double tile_span_ = bound_span(problem_.grids[0].boxes);
  std::vector<LevelCandidate> candidates_;  ///< From the largest nodes.
};

}  // namespace

Factorization choose_factorization(const FactorizationProblem& problem, Progress& progress) {
  FactorizationSearch search(problem);
  while (true) {
    progress.report_progress(0);
    const LevelChain chain = search.find_best_chain();
    if (auto levels = search.build_levels(chain)) {
      const double root_fraction = levels->empty() ? 1 : chain.root_cost / chain.cost;
      return {chain.interpolation, std::move(*levels), chain.cost * 1e-9, root_fraction};
    }
  }
}

}  // namespace tessar::sar
