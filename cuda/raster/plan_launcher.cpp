#include "cuda/raster/plan_launcher.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <utility>

namespace tessar::cuda {
namespace {

/// The longest side of a launch. With a halo and a block's tile, a position still fits in an int.
constexpr Index max_launch_side = 1 << 30;

Index round_up_to(Index value, Index unit) { return ceil_div(value, unit) * unit; }

/// Returns the cells of a plane that `window` needs, within the raster.
Window get_clipped_region(const PlaneGeometry& geometry, const Window& window) {
  return geometry.get_region(window).intersect_with({0, 0, geometry.raster_shape});
}

/// Returns the largest shape of `get_clipped_region` for a window of `shape` at any position.
Shape get_max_region_shape(const PlaneGeometry& geometry, Shape shape) {
  const Shape region = geometry.get_region({0, 0, shape}).shape;
  return {std::min(region.rows, geometry.raster_shape.rows),
          std::min(region.columns, geometry.raster_shape.columns)};
}

/// Returns the columns from one row of an intermediate plane to the next, which keeps rows aligned.
Index pad_column_count(Index columns) { return round_up_to(columns, 32); }

/// Returns `cells` relative to the first cell of `origin`, limited to positions that a launch uses.
cell::Bounds make_bounds(const Window& cells, const Window& origin) {
  const auto narrow = [](Index position) {
    constexpr Index limit = std::numeric_limits<int>::max();
    return static_cast<int>(std::clamp(position, -limit, limit));
  };
  return {narrow(cells.row - origin.row), narrow(cells.column - origin.column),
          narrow(cells.get_end_row() - origin.row), narrow(cells.get_end_column() - origin.column)};
}

/// Returns whether `cell::get_aligned_pack` may access `view` with packs of `count` cells.
bool is_pack_aligned(const cell::View& view, Index cell_bytes, Index count) {
  const Index alignment = std::min<Index>(16, cell_bytes * count);
  return view.column_stride == cell_bytes && std::in_range<int>(view.row_stride) &&
         view.row_stride % alignment == 0 &&
         std::bit_cast<std::uintptr_t>(view.origin) % alignment == 0;
}

/// Sets the members of `launch` that divide its cells into the tiles of a program's kernel. Tiles
/// are 8 rows high where possible, so that the threads of a block share the cache lines of
/// neighbouring rows and of transposed arrays.
void arrange_tiles(cell::Launch& launch, int cells_per_thread) {
  const auto count_bits = [](Index count) {
    return std::bit_width(static_cast<std::uint64_t>(count - 1));
  };
  const int block_bits = count_bits(cell::block_threads);
  const Index threads_per_row = ceil_div(launch.columns, cells_per_thread);
  const int bits =
      std::min(count_bits(threads_per_row), block_bits - std::min(3, count_bits(launch.rows)));
  launch.thread_column_bits = bits;
  launch.tiles_per_row = static_cast<unsigned>(ceil_div(threads_per_row, Index{1} << bits));
  launch.tile_count = static_cast<unsigned>(launch.tiles_per_row *
                                            ceil_div(launch.rows, cell::block_threads >> bits));
}

/// Sets the members of `launch` that describe a program's tiles and the alignment of its `views`.
/// Contiguous planes become one row, so that their width does not break the alignment.
void configure_program(cell::Launch& launch, const Plan& plan, const KernelSource& source,
                       std::span<cell::View> views) {
  const Index cell_count = Index{launch.rows} * launch.columns;
  const auto is_contiguous = [&](const cell::View& view) {
    return view.row_stride == view.column_stride * launch.columns;
  };
  if (source.ignores_rows && cell_count <= max_launch_side &&
      (launch.rows == 1 || std::ranges::all_of(views, is_contiguous))) {
    launch.rows = 1;
    launch.columns = static_cast<int>(cell_count);
    launch.raster = {0, 0, 1, launch.columns};
    for (cell::View& view : views) view.row_stride = 0;
  }
  launch.has_aligned_inputs = launch.has_aligned_outputs = 1;
  for (std::size_t i = 0; i < views.size(); ++i) {
    const Index cell_bytes = plan.planes[source.planes[i]].format.get_cell_bytes();
    if (is_pack_aligned(views[i], cell_bytes, source.cells_per_thread)) continue;
    (i < source.output_count ? launch.has_aligned_outputs : launch.has_aligned_inputs) = 0;
  }
  arrange_tiles(launch, source.cells_per_thread);
}

/// Sets the members of `launch` that describe `filter`, which computes `region` from a raster of
/// `input_shape`.
void configure_filter(cell::Launch& launch, const Filter& filter, const Window& region,
                      Shape input_shape) {
  const Shape radius = filter.get_support_radius();
  const Window input = PlaneGeometry{{}, filter.looks}.get_region(region);
  launch.readable =
      make_bounds(get_clipped_region({radius, filter.looks, input_shape}, region), input);
  launch.halo_rows = static_cast<int>(radius.rows);
  launch.halo_columns = static_cast<int>(radius.columns);
  launch.parameter = filter.parameter;
  launch.preserve_nodata = filter.preserve_nodata ? 1 : 0;
}

/// Halves the longer side of `shape`, but keeps complete rows while they are not very long.
Shape halve_shape(Shape shape) {
  return shape.rows * 64 > shape.columns && shape.rows > 1
             ? Shape{ceil_div(shape.rows, 2), shape.columns}
             : Shape{shape.rows, ceil_div(shape.columns, 2)};
}

}  // namespace

cell::View make_region_view(std::byte* cells, const Window& region, Index cell_bytes) {
  const Index row_stride = region.shape.columns * cell_bytes;
  return {reinterpret_cast<char*>(cells) - region.row * row_stride - region.column * cell_bytes,
          row_stride, cell_bytes};
}

PlanLauncher::PlanLauncher(Runtime& runtime, Plan plan, const std::optional<CellReducer>& reducer)
    : runtime_(runtime), plan_(std::move(plan)), has_reducer_(reducer.has_value()) {
  bool has_tables = false;
  for (KernelSource& source : generate_kernels(plan_, runtime.get_properties(), reducer)) {
    for (const int plane : std::span(source.planes).first(source.output_count)) {
      if (plane + plan_.output_count < plan_.planes.size()) intermediates_.push_back(plane);
    }
    auto address = runtime.load_kernel(std::exchange(source.text, {}));
    const std::optional<FilterSource>& filter = source.filter;
    DeviceArray<long long> table(runtime, filter ? filter->table : source.table);
    has_tables = has_tables || table.size() > 0;
    kernels_.emplace_back(std::move(source), std::move(address), std::move(table));
  }
  if (has_tables) runtime.get_stream().wait_until_idle();  // Other streams will read them.
}

bool PlanLauncher::has_exception_counts() const {
  return std::ranges::any_of(plan_.stages, counts_exceptions, &PlanStage::program);
}

Index PlanLauncher::count_plane_bytes(int plane, Shape shape) const {
  const auto& [format, geometry] = plan_.planes[plane];
  const auto [rows, columns] = get_max_region_shape(geometry, shape);
  return round_up_to(rows * pad_column_count(columns) * format.get_cell_bytes(),
                     buffer_padding_bytes) +
         2 * buffer_padding_bytes;
}

Index PlanLauncher::count_program_blocks(const KernelSource& source, Index tile_count) const {
  constexpr Index max_scratch_bytes = 256 << 20;
  if (!has_reducer_ && source.table.empty()) return tile_count;
  const Index block_bytes =
      std::max<Index>(1, source.scratch_bytes_per_thread * cell::block_threads);
  return std::min<Index>({tile_count, count_reducer_blocks(runtime_.get_properties()),
                          ceil_div(max_scratch_bytes, block_bytes)});
}

Index PlanLauncher::count_workspace_bytes(Shape shape) const {
  Index bytes = 0;
  for (const LoadedKernel& kernel : kernels_) {
    const KernelSource& source = kernel.source;
    const Shape region = get_max_region_shape(plan_.get_geometry(*source.stage), shape);
    // The tiles of a program cover less than twice its rows and twice its columns.
    const Index max_tile_count = 4 * ceil_div(region.count_cells(), cell::block_threads);
    bytes = std::max<Index>(bytes, source.filter
                                       ? source.filter->get_scratch_bytes(region)
                                       : source.scratch_bytes_per_thread * cell::block_threads *
                                             count_program_blocks(source, max_tile_count));
  }
  for (const int plane : intermediates_) bytes += count_plane_bytes(plane, shape);
  return bytes;
}

void PlanLauncher::enqueue_kernel(Stream& stream, const LoadedKernel& kernel, const Window& window,
                                  std::span<const cell::View> planes, cell::Launch launch) const {
  const KernelSource& source = kernel.source;
  const PlaneGeometry& geometry = plan_.get_geometry(*source.stage);
  const Window region = get_clipped_region(geometry, window);
  launch.table = kernel.table.data();
  launch.rows = static_cast<int>(region.shape.rows);
  launch.columns = static_cast<int>(region.shape.columns);
  launch.first_row = static_cast<int>(region.row);
  launch.first_column = static_cast<int>(region.column);
  launch.raster = make_bounds({0, 0, geometry.raster_shape}, region);

  std::vector<cell::View> views;
  views.reserve(source.planes.size());
  for (const int plane : source.planes) {
    // Only the inputs of a multilook have a finer grid than the kernel's outputs.
    const Shape scale = plan_.planes[plane].geometry.scale;
    cell::View& view = views.emplace_back(planes[plane]);
    view.origin += region.row * (scale.rows / geometry.scale.rows) * view.row_stride +
                   region.column * (scale.columns / geometry.scale.columns) * view.column_stride;
  }
  if (const std::optional<Filter>& filter = source.stage->filter) {
    configure_filter(launch, *filter, region,
                     plan_.planes[source.stage->inputs[0].plane].geometry.raster_shape);
  } else {
    configure_program(launch, plan_, source, views);
  }
  const std::size_t inline_count = std::min<std::size_t>(views.size(), cell::max_inline_views);
  std::ranges::copy(std::span(views).first(inline_count), std::begin(launch.views));
  const DeviceArray<cell::View> extra_views(runtime_, stream, views.size() - inline_count);
  if (extra_views.size() > 0) {
    stream.upload_pageable(extra_views.data(), &views[inline_count],
                           extra_views.size() * sizeof(cell::View));
  }
  launch.extra_views = extra_views.data();

  const Kernel<cell::Launch> entry{kernel.address.get()};
  if (!source.filter) {
    const auto blocks = static_cast<int>(count_program_blocks(source, launch.tile_count));
    return stream.launch(entry, {blocks, cell::block_threads}, launch);
  }
  launch.levels = source.filter->level_count;
  for (; launch.phase < source.filter->phase_count; ++launch.phase) {
    stream.launch(entry, source.filter->get_grid(launch), launch);
  }
}

void PlanLauncher::enqueue_window(Stream& stream, const Window& window, const PlanMemory& memory,
                                  std::byte* workspace) const {
  std::vector<cell::View> planes(plan_.planes.size());
  std::ranges::copy(memory.inputs, planes.begin());
  std::ranges::copy_backward(memory.outputs, planes.end());
  for (const int plane : intermediates_) {
    const auto& [format, geometry] = plan_.planes[plane];
    Window region = get_clipped_region(geometry, window);
    region.shape.columns = pad_column_count(region.shape.columns);
    planes[plane] =
        make_region_view(workspace + buffer_padding_bytes, region, format.get_cell_bytes());
    workspace += count_plane_bytes(plane, window.shape);
  }
  const cell::Launch launch{
      .scratch = static_cast<char*>(has_reducer_ ? memory.reducer_state : workspace),
      .parameters = memory.parameters,
      .exception_counts = memory.exception_counts};
  for (const LoadedKernel& kernel : kernels_) {
    enqueue_kernel(stream, kernel, window, planes, launch);
  }
}

void PlanLauncher::enqueue_area(const Window& area, const PlanMemory& memory) const {
  // A smaller part would mostly recompute halos, and could not fill a GPU.
  constexpr Index min_part_cells = 1 << 16;
  const auto budget_bytes = static_cast<Index>(runtime_.get_properties().memory_bytes / 8);
  Shape part{std::min(area.shape.rows, max_launch_side),
             std::min(area.shape.columns, max_launch_side)};
  DeviceArray<std::byte> workspace;
  for (;; part = halve_shape(part)) {
    const Index bytes = count_workspace_bytes(part);
    const bool can_shrink = part.count_cells() > min_part_cells;
    if (can_shrink && bytes > budget_bytes) continue;
    try {
      workspace = DeviceArray<std::byte>(runtime_, bytes);
      break;
    } catch (const DeviceError&) {
      if (!can_shrink) throw;
    }
  }
  for (Index row = area.row; row < area.get_end_row(); row += part.rows) {
    for (Index column = area.column; column < area.get_end_column(); column += part.columns) {
      enqueue_window(runtime_.get_stream(), area.intersect_with({row, column, part}), memory,
                     workspace.data());
    }
  }
}

}  // namespace tessar::cuda
