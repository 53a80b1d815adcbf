#include "sar/projection/regions.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <span>

#include "core/parallel.hpp"

namespace tessar::sar {
namespace {

/// Returns the size of the profiles of one node of `level`.
double count_node_bytes(const ProjectionLevel& level) {
  return static_cast<double>(level.pulses.size()) * level.bin_count * sizeof(Sample);
}

/// Returns the size of one pulse's samples, spectrum and profile.
double count_pulse_bytes(const ProjectionPlan& plan) {
  const auto sample_count = static_cast<double>(plan.sample_columns.size());
  return (sample_count + plan.spectrum_length + plan.levels[0].bin_count) * sizeof(Sample);
}

/// Returns the working memory that does not depend on the size of a region.
double count_fixed_bytes(const ProjectionPlan& plan, const StepSizes& sizes) {
  constexpr double thread_bytes = 300 << 10;
  double bytes = sizes.pulse_block_size * count_pulse_bytes(plan) +
                 get_thread_count() * (thread_bytes + 3.0 * plan.spectrum_length * sizeof(Sample)) +
                 static_cast<double>(std::span(plan.tiles).size_bytes());
  for (std::size_t level = 2; level < plan.levels.size(); ++level) {
    const double node_bytes = count_node_bytes(plan.levels[level]);
    const auto count_children = [](const auto& node) { return node.end_child - node.first_child; };
    const int max_children =
        std::ranges::max(std::views::transform(plan.levels[level - 1].nodes, count_children));
    bytes += std::min(node_bytes * static_cast<double>(plan.levels[level].nodes.size()),
                      std::max(sizes.batch_bytes, node_bytes * max_children));
  }
  return bytes;
}

/// Returns the first tile of block `index`: the tile itself, or a descendant of that node.
const projection::Tile& get_first_tile(const ProjectionPlan& plan, int index) {
  for (const ProjectionLevel& level : std::span(plan.levels).subspan(1)) {
    index = level.nodes[index].first_child;
  }
  return plan.tiles[index];
}

/// Returns the size of the fewest equal parts of `count` that are at most `max_size`.
Index balance_part_size(Index count, Index max_size) {
  return ceil_div(count, ceil_div(count, std::max<Index>(max_size, 1)));
}

}  // namespace

StepSizes select_step_sizes(const PlannedProjection& planned, const ProjectionTuning& tuning,
                            double free_bytes) {
  const ProjectionPlan& plan = planned.plan;
  const double max_pulses =
      std::min(8 * tuning.batch_bytes, free_bytes / 4) / count_pulse_bytes(plan);
  const auto pulse_count = std::ssize(plan.spectra);
  const auto max_size = static_cast<Index>(std::min<double>(tuning.pulse_block_size, max_pulses));
  return {static_cast<int>(balance_part_size(pulse_count, max_size)),
          std::min(tuning.batch_bytes, free_bytes / 32), planned.root_fraction};
}

std::vector<ImageRegion> partition_image(const PlannedProjection& planned,
                                         const PixelLayout& layout, const StepSizes& sizes,
                                         double pixel_bytes, const MemoryLimit& memory,
                                         Index min_count) {
  const ProjectionPlan& plan = planned.plan;
  const Index side = planned.block_side;
  const auto [rows, columns] = layout.get_layer_shape();
  const Index layer_bands = ceil_div(rows, side);
  const Shape blocks{layout.get_layer_count() * layer_bands, ceil_div(columns, side)};
  const bool is_direct = plan.levels.size() == 1;
  const double block_bytes =
      pixel_bytes * static_cast<double>(std::min(side, rows) * std::min(side, columns)) +
      (is_direct ? 0 : count_node_bytes(plan.levels[1]));
  const double fixed_bytes = count_fixed_bytes(plan, sizes);
  memory.require_bytes(fixed_bytes + block_bytes, "back-projection");
  const auto max_blocks =
      static_cast<Index>(std::min((memory.get_free_bytes() - fixed_bytes) / block_bytes,
                                  static_cast<double>(ceil_div(blocks.count_cells(), min_count))));
  const Shape part{balance_part_size(blocks.rows, max_blocks / blocks.columns),
                   balance_part_size(blocks.columns, max_blocks)};

  const auto get_band_row = [&](Index band) {
    return band / layer_bands * rows + band % layer_bands * side;
  };
  const auto block_count =
      static_cast<int>(is_direct ? plan.tiles.size() : plan.levels[1].nodes.size());
  std::vector<ImageRegion> regions;
  int block = 0;
  for (Index band = 0; band < blocks.rows; band += part.rows) {
    const Index row = get_band_row(band);
    const Index end_row = get_band_row(std::min(band + part.rows, blocks.rows));
    for (Index column = 0; column < columns; column += part.columns * side) {
      const Index end_column = std::min(column + part.columns * side, columns);
      const int first = block;
      while (block < block_count && get_first_tile(plan, block).row < end_row &&
             get_first_tile(plan, block).column < end_column) {
        ++block;
      }
      regions.push_back({{row, column, {end_row - row, end_column - column}}, {first, block}});
    }
  }
  return regions;
}

std::vector<RegionGroup> group_regions(const ProjectionPlan& plan, const StepSizes& sizes,
                                       std::span<const ImageRegion> regions,
                                       const MemoryLimit& memory, double max_scratch_bytes) {
  // Writing and reading the profiles takes about as long as a second pass.
  constexpr std::size_t min_region_count = 3;
  // In a shorter window, most of the pulses would be those that it shares with the next.
  constexpr int min_window_size = 2 * projection::merge_tap_count;
  const ProjectionLevel& level = plan.levels[plan.levels.size() > 1 ? 1 : 0];
  const double free_profiles = (memory.get_free_bytes() - count_fixed_bytes(plan, sizes)) /
                               (static_cast<double>(level.bin_count) * sizeof(Sample));
  const double max_blocks =
      plan.levels.size() > 1
          ? std::min(free_profiles / min_window_size, max_scratch_bytes / count_node_bytes(level))
          : -1;
  std::vector<RegionGroup> groups;
  while (!regions.empty()) {
    const int first = regions.front().blocks.first;
    const auto end = std::ranges::partition_point(regions, [&](const ImageRegion& region) {
      return region.blocks.end - first <= max_blocks;
    });
    RegionGroup group{{regions.begin(), end}};
    if (group.regions.size() < min_region_count || group.regions.back().blocks.end == first) {
      group = {regions.first(1), regions.front().blocks};
    } else {
      group.blocks = {first, group.regions.back().blocks.end};
      group.window_size = static_cast<int>(
          std::min(free_profiles / group.blocks.size(), static_cast<double>(level.pulses.size())));
    }
    groups.push_back(group);
    regions = regions.subspan(group.regions.size());
  }
  return groups;
}

double estimate_projection_bytes(const ProjectionPlan& plan, const PixelLayout& layout,
                                 const StepSizes& sizes) {
  const double surface_bytes = (layout.get_pixel_bytes() - sizeof(Sample)) *
                               static_cast<double>(layout.get_image_shape().count_cells());
  const double top_bytes =
      plan.levels.size() == 1
          ? 0
          : count_node_bytes(plan.levels[1]) * static_cast<double>(plan.levels[1].nodes.size());
  return count_fixed_bytes(plan, sizes) + surface_bytes + top_bytes;
}

}  // namespace tessar::sar
