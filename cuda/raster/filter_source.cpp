// Selects the device function and the launch geometry of each filter.
#include "cuda/raster/filter_source.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <initializer_list>
#include <optional>
#include <ranges>
#include <string_view>
#include <utility>

#include "cuda/raster/cell_source.hpp"
#include "cuda/raster/filter_table.hpp"
#include "filter_headers.hpp"

namespace tessar::cuda {
namespace {

using cell::Launch;

// clang-format off
namespace focal {
#include "kernels/focal/device/layout_inl.hpp"
}
// clang-format on

/// Returns the headers that every filter needs, followed by `others`.
std::string join_filter_headers(std::initializer_list<std::string_view> others) {
  std::string text = fmt::format("{}{}{}", reductions_header, layout_header, cells_header);
  for (const std::string_view header : others) text += header;
  return text;
}

/// Returns the filter's `gpu_template`, instantiated for its cell type and any further `arguments`.
template <class... Arguments>
std::string format_gpu_template(const Filter& filter, const Arguments&... arguments) {
  return "ops::" + fmt::format(fmt::runtime(filter.get_descriptor().gpu_template),
                               get_cuda_type_name(filter.type), arguments...);
}

/// Returns the grid with one thread for each of `count` positions on each of `lane_count` lanes.
Grid make_lane_grid(int lane_count, int count) {
  return {focal::count_groups(lane_count, focal::block_lanes) *
              focal::count_groups(count, focal::block_strips),
          focal::filter_threads};
}

/// The strip operator of a reduction or a convolution.
struct StripOperator {
  std::string name;
  int state_bytes;
  std::string nan_free_name;  ///< A faster equivalent for cells without NaN, or empty.
};

StripOperator select_strip_operator(const Filter& filter) {
  const char* type = get_cuda_type_name(filter.type);
  if (filter.is_reduction()) {
    const int state_bytes = filter.get_descriptor().state_bytes;
    return {fmt::format("ops::StripReducer<{}>", format_gpu_template(filter)),
            state_bytes > 0 ? state_bytes : get_type_size(filter.type),
            filter.kind == Filter::Kind::mean
                ? fmt::format("ops::NanFreeAverager<{}, {}>", type, filter.window.count_cells())
                : ""};
  }
  const char* result_type = get_cuda_type_name(filter.get_result_type());
  const bool corrects = filter.missing_policy != MissingCells::skip;
  return {format_gpu_template(filter, result_type, corrects,
                              filter.missing_policy == MissingCells::renormalize),
          corrects ? 16 : 8,
          corrects ? fmt::format("ops::NanFreeConvolver<{}, {}>", type, result_type) : ""};
}

/// Returns whether `filter` can be applied along each axis in turn.
bool is_separable(const Filter& filter) {
  return filter.is_reduction() ? filter.window.is_box() : !filter.column_weights.empty();
}

/// A tile's layout and the shared memory of its block.
struct TileChoice {
  focal::TileLayout layout;
  std::size_t shared_bytes;
};

/// Returns the tile for `filter` that stores `state_bytes` per state between two passes, or nothing
/// if the window is too large. A tile with such states is narrow and tall, because its first pass
/// also computes the halo's rows.
std::optional<TileChoice> select_tile(const Filter& filter, int state_bytes,
                                      const DeviceProperties& gpu) {
  constexpr int max_radius = 32;
  const auto [rows, columns] = filter.get_support_radius();
  if (std::max(rows, columns) > max_radius) return std::nullopt;
  // Each candidate is the strips per column, and the blocks that must fit on a multiprocessor.
  for (const auto& [strip_count, resident_blocks] : {std::pair{8, 2}, {4, 2}, {4, 1}}) {
    const focal::TileLayout layout{state_bytes > 0 ? 32 : 64, strip_count, static_cast<int>(rows),
                                   static_cast<int>(columns)};
    const int bytes =
        layout.count_input_bytes(get_type_size(filter.type)) + layout.count_states() * state_bytes;
    const bool is_halo_dominant = state_bytes > 0 && 2 * rows > layout.get_rows();
    if (layout.count_threads() <= focal::filter_threads && !is_halo_dominant &&
        std::cmp_less_equal(bytes, gpu.get_shared_budget(resident_blocks))) {
      return TileChoice{layout, static_cast<std::size_t>(bytes)};
    }
  }
  return std::nullopt;
}

/// Returns the kernel that calls `function` for each tile. `function` is a format string whose
/// placeholder is the tile's type.
FilterSource generate_tiled(const std::string& function, const TileChoice& tile) {
  const focal::TileLayout& layout = tile.layout;
  return {.headers = join_filter_headers({order_statistics_header, strips_header, tiles_header}),
          .function = fmt::format(
              fmt::runtime(function),
              fmt::format("ops::SharedTile<Cells, {}, {}, {}, {}>", layout.columns,
                          layout.strip_count, layout.radius_rows, layout.radius_columns)),
          .block_threads = layout.count_threads(),
          .is_cooperative = true,
          .loads_once = true,
          .get_grid = [tile](const Launch& launch) {
            const int rows = focal::get_strip_offset(launch.first_row) + launch.rows;
            const int columns = focal::get_strip_offset(launch.first_column) + launch.columns;
            return Grid{focal::count_groups(rows, tile.layout.get_rows()) *
                            focal::count_groups(columns, tile.layout.columns),
                        tile.layout.count_threads(), tile.shared_bytes};
          }};
}

/// Returns the levels of a pyramid above which a run of `filter` has fewer than 48 spans.
int count_pyramid_levels(const Filter& filter) {
  if (!filter.is_reduction()) return 0;
  const auto [rows, columns] = filter.window.get_radius();
  int levels = 0;
  for (Index length = 2 * std::max(rows, columns) + 1; length >= 48;
       length /= focal::strip_length) {
    ++levels;
  }
  return levels;
}

/// Returns the kernel that applies a window too large for shared memory, in one or two passes.
FilterSource generate_passes(const Filter& filter, const StripOperator& strip_operator) {
  const bool separable = is_separable(filter);
  const int levels = count_pyramid_levels(filter);
  const Shape radius = filter.get_support_radius();
  const auto get_scratch_bytes = [=, state_bytes = strip_operator.state_bytes](Shape shape) {
    Launch launch{};
    launch.rows = static_cast<int>(shape.rows);
    launch.columns = static_cast<int>(shape.columns);
    launch.first_row = focal::strip_length - 1;  // The position that needs the most strips.
    launch.halo_rows = static_cast<int>(radius.rows);
    launch.halo_columns = static_cast<int>(radius.columns);
    const Index level_size = focal::make_vertical_pass(launch).get_level_size();
    if (!separable) return levels * level_size * state_bytes;
    const Index row_level_size = focal::make_horizontal_pass(launch).get_level_size();
    const Index transposed_size = focal::count_transposed_states(launch);
    return (transposed_size + levels * std::max(level_size, row_level_size)) * state_bytes;
  };
  const auto get_grid = [levels](const Launch& launch) {
    const focal::PassLayout pass = launch.phase <= levels ? focal::make_vertical_pass(launch)
                                                          : focal::make_horizontal_pass(launch);
    const int phase = launch.phase % (levels + 1);
    return make_lane_grid(pass.lane_count,
                          phase < levels ? pass.count_spans(phase + 1) : pass.count_strips());
  };
  return {
      .headers = join_filter_headers({strips_header, passes_header}),
      .function = fmt::format("filter_in_passes<Cells, {}, {}>", strip_operator.name, separable),
      .level_count = levels,
      .phase_count = (separable ? 2 : 1) * (levels + 1),
      .block_threads = focal::filter_threads,
      .get_scratch_bytes = get_scratch_bytes,
      .get_grid = get_grid};
}

/// Returns the kernel of a reduction or a convolution.
FilterSource generate_strip_filter(const Filter& filter, const DeviceProperties& gpu) {
  const StripOperator strip_operator = select_strip_operator(filter);
  const bool separable = is_separable(filter);
  const bool is_narrow =
      separable && filter.is_reduction() && filter.window.get_radius().columns <= 1;
  const auto tile =
      select_tile(filter, separable && !is_narrow ? strip_operator.state_bytes : 0, gpu);
  const std::string function =
      fmt::format("filter_tile<{{}}, ops::{}, {}{}{}>",
                  is_narrow   ? "NarrowBox"
                  : separable ? "SeparableWindow"
                              : "WindowByRuns",
                  strip_operator.name, strip_operator.nan_free_name.empty() ? "" : ", ",
                  strip_operator.nan_free_name);
  FilterSource source =
      tile ? generate_tiled(function, *tile) : generate_passes(filter, strip_operator);
  source.table = separable ? encode_separable_window(filter) : encode_column_runs(filter);
  // These are the tightest limits at which no registers spill on compute capability 9.0.
  if (strip_operator.state_bytes > 16 || (separable && !filter.is_reduction())) {
    source.min_resident_blocks = 2;
  } else {
    source.min_resident_blocks = tile && separable ? 4 : 3;
  }
  return source;
}

/// Returns the base-2 logarithm of the smallest capacity of a ranked tile in which a thread slides
/// its window far enough to amortize filling it.
int select_capacity_bits(int radius_rows, int radius_columns) {
  int bits = 10;
  while (focal::RankedTileLayout(radius_rows, radius_columns, bits).sliding_rows <
         std::max(4, radius_rows / 2)) {
    ++bits;
  }
  return bits;
}

/// Returns the kernel of a percentile, a mode or a distinct count of any window.
FilterSource generate_ranked(const Filter& filter, const DeviceProperties& gpu) {
  constexpr Index max_scratch_bytes = Index{1} << 30;
  constexpr int resident_blocks = 4;
  const auto radius_rows = static_cast<int>(filter.window.get_radius().rows);
  const auto radius_columns = static_cast<int>(filter.window.get_radius().columns);
  const int bits = select_capacity_bits(radius_rows, radius_columns);
  const focal::RankedTileLayout layout(radius_rows, radius_columns, bits);
  const int cell_bytes = get_type_size(filter.type);
  const Index rank_bytes = layout.count_rank_bytes(cell_bytes);
  const bool is_shared =
      std::cmp_less_equal(focal::prefix_sum_bytes + rank_bytes, gpu.shared_bytes_per_block);
  const auto shared_bytes =
      static_cast<std::size_t>(focal::prefix_sum_bytes + (is_shared ? rank_bytes : 0));
  const Index block_bytes =
      (is_shared ? 0 : rank_bytes) +
      (filter.kind == Filter::Kind::percentile ? 0 : layout.count_histogram_bytes(cell_bytes));
  // Blocks that need scratch memory loop over the tiles, so that it does not grow with the raster.
  const auto count_blocks = [=,
                             gpu_blocks = resident_blocks * gpu.multiprocessor_count](Shape shape) {
    const Index tile_count =
        ceil_div(shape.rows, layout.rows) * ceil_div(shape.columns, layout.columns);
    if (block_bytes == 0) return tile_count;
    return std::min(tile_count, std::clamp<Index>(max_scratch_bytes / block_bytes, 1, gpu_blocks));
  };
  return {.headers = join_filter_headers({order_statistics_header, ranks_header}),
          .function = fmt::format("filter_ranked_tiles<Cells, {}, {}>", format_gpu_template(filter),
                                  is_shared),
          .table = encode_column_runs(filter),
          .level_count = bits,
          .block_threads = focal::filter_threads,
          .min_resident_blocks = resident_blocks,
          .is_cooperative = true,
          .loads_once = true,
          .get_scratch_bytes = [=](Shape shape) { return count_blocks(shape) * block_bytes; },
          .get_grid =
              [=](const Launch& launch) {
                return Grid{static_cast<int>(count_blocks({launch.rows, launch.columns})),
                            focal::filter_threads, shared_bytes};
              }};
}

FilterSource generate_multilook(const Filter& filter) {
  return {
      .headers = join_filter_headers({multilook_header}),
      .function = fmt::format(fmt::runtime(filter.get_descriptor().gpu_template), filter.looks.rows,
                              filter.looks.columns),
      .block_threads = focal::filter_threads,
      .loads_once = true,
      .get_grid = [](const Launch& launch) { return make_lane_grid(launch.columns, launch.rows); }};
}

FilterSource generate_distances(const Filter& filter) {
  const Index halo_rows = filter.get_support_radius().rows;
  return {.headers = join_filter_headers(
              {"#define TESSAR_INLINE TESSAR_CELL\n", distance_header, nearest_header}),
          .function = std::string(filter.get_descriptor().gpu_template),
          .table = {std::from_range, std::views::transform(filter.weights,
                                                           [](double entry) {
                                                             return std::bit_cast<long long>(entry);
                                                           })},
          .phase_count = 2,
          .block_threads = focal::filter_threads,
          .get_scratch_bytes =
              [=](Shape shape) {
                return (shape.rows + 2 * halo_rows) * shape.columns * Index{sizeof(double)};
              },
          .get_grid =
              [](const Launch& launch) {
                return make_lane_grid(launch.columns,
                                      launch.rows + (launch.phase == 0 ? 2 * launch.halo_rows : 0));
              }};
}

}  // namespace

FilterSource generate_filter_source(const Filter& filter, const DeviceProperties& gpu) {
  const FilterAlgorithm algorithm = filter.get_descriptor().algorithm;
  if (algorithm == FilterAlgorithm::multilook) return generate_multilook(filter);
  if (algorithm == FilterAlgorithm::distance) return generate_distances(filter);
  if (algorithm != FilterAlgorithm::order_statistic) return generate_strip_filter(filter, gpu);
  const auto tile =
      filter.get_median_network_size() > 0 ? select_tile(filter, 0, gpu) : std::nullopt;
  return tile ? generate_tiled("compute_small_medians<{}>", *tile) : generate_ranked(filter, gpu);
}

}  // namespace tessar::cuda
