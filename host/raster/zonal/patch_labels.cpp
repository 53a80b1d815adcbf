#include "raster/zonal/patch_labels.hpp"

#include <cmath>
#include <span>
#include <utility>

#include "core/regrid/longitude.hpp"
#include "core/regrid/periodic_windows.hpp"

namespace tessar::zonal {
namespace {

using raster::TileGrid;

/// Returns the runs of equal valid `values` in rows of `width` cells. Each is its own patch.
template <class T>
std::vector<EqualRun> find_runs(std::span<const T> values, int width, int nodata_byte) {
  std::vector<EqualRun> runs;
  for (int start = 0; start < std::ssize(values); start += width) {
    for (int first = start, end = 0; first < start + width; first = end) {
      const T value = values[first];
      for (end = first + 1; end < start + width && values[end] == value;) ++end;
      const bool is_nodata =
          sizeof(T) == 1 ? value == static_cast<double>(nodata_byte) : std::isnan(value);
      if (!is_nodata) runs.push_back({first, end, static_cast<int>(runs.size())});
    }
  }
  return runs;
}

template <class T>
TilePatches label_values(std::span<const T> values, Shape shape, const PatchFormat& format) {
  const auto width = static_cast<int>(shape.columns);
  TilePatches tile{shape, find_runs(values, width, format.nodata_byte)};
  raster::DisjointSets sets;
  sets.add_members(tile.runs.size());
  tile.for_each_vertical_contact(format.diagonals, [&](const EqualRun& run, const EqualRun& other) {
    if (values[run.first] == values[other.first]) sets.merge_sets(run.patch, other.patch);
  });
  int border_count = 0;
  int row_start = 0;
  for (EqualRun& run : tile.runs) {
    // A root is the first run of its patch, so it has been numbered before the others.
    const auto root = static_cast<int>(sets.find_root(run.patch));
    if (root == run.patch) tile.patches.push_back({static_cast<double>(values[run.first])});
    run.patch =
        root == run.patch ? static_cast<int>(tile.patches.size()) - 1 : tile.runs[root].patch;
    TilePatch& patch = tile.patches[run.patch];
    patch.size += run.end - run.first;
    while (run.first >= row_start + width) row_start += width;
    const bool touches_border = row_start == 0 || row_start + width == std::ssize(values) ||
                                run.first == row_start || run.end == row_start + width;
    if (touches_border && patch.border_index < 0) patch.border_index = border_count++;
  }
  return tile;
}

}  // namespace

TilePatches TilePatches::label_cells(const std::string& cells, Shape shape,
                                     const PatchFormat& format) {
  return visit_patch_type(format.type, [&]<class T>(T) {
    return label_values(to_value_span<T>(cells), shape, format);
  });
}

Payload TilePatches::serialize_border() const {
  std::vector<TilePatch> border;
  for (const TilePatch& patch : patches) {
    if (patch.border_index >= 0) border.push_back(patch);
  }
  std::ranges::sort(border, {}, &TilePatch::border_index);
  std::vector<std::int16_t> indices(TileGrid::border_slot_count, -1);
  auto run = runs.begin();
  TileGrid::for_each_border_cell(shape, [&](Index row, Index column) {
    const Index cell = row * shape.columns + column;
    while (run != runs.end() && run->end <= cell) ++run;
    if (run == runs.end() || run->first > cell) return;
    indices[TileGrid::locate_border_slot(shape, row, column)] =
        static_cast<std::int16_t>(patches[run->patch].border_index);
  });
  return {to_payload_part(border), to_payload_part(indices)};
}

BorderLinker::BorderLinker(const Grid& grid, bool diagonals, Link link)
    : shape_(grid.shape),
      diagonals_(diagonals),
      is_global_(regrid::PeriodicWindows{regrid::MapTransform(grid).count_wrap_columns()}.is_global(
          grid.get_full_extent())),
      link_(std::move(link)),
      seams_(grid.shape) {}

void BorderLinker::add_tile(const Window& tile, const std::string& border_indices,
                            raster::DisjointSets::Member first_patch) {
  const auto get_cell = [&](Index row, Index column) {
    const int index = to_value_span<std::int16_t>(
        border_indices)[TileGrid::locate_border_slot(tile.shape, row, column)];
    return BorderCell{first_patch + index, index >= 0, tile.row + row, tile.column + column};
  };
  seams_.add_tile(tile, diagonals_, get_cell,
                  std::bind_front(&BorderLinker::link_valid_cells, this));
  if (!is_global_) return;
  const bool is_last_column = tile.get_end_column() == shape_.columns;
  for (Index row = 0; row < tile.shape.rows; ++row) {
    if (tile.column == 0) first_column_.push_back(get_cell(row, 0));
    if (is_last_column) last_column_.push_back(get_cell(row, tile.shape.columns - 1));
  }
  if (!is_last_column || tile.get_end_row() < shape_.rows) return;
  const Index radius = diagonals_ ? 1 : 0;
  for (Index row = 0; row < shape_.rows; ++row) {
    for (Index other = std::max<Index>(0, row - radius);
         other <= std::min(row + radius, shape_.rows - 1); ++other) {
      link_valid_cells(first_column_[row], last_column_[other]);
    }
  }
}

BorderPatches BorderPatches::join_tiles(runtime::FunctionStage stage, bool diagonals,
                                        const raster::GlobalOperationContext& context) {
  const TileGrid tiles(context.grid.shape);
  BorderPatches all{.offsets = {0}};
  BorderLinker linker(context.grid, diagonals, [&](const BorderCell& a, const BorderCell& b) {
    if (all.values[a.patch] == all.values[b.patch]) all.sets.merge_sets(a.patch, b.patch);
  });
  const auto merge_rest = std::exchange(stage.merge, nullptr);
  stage.merge = [&](Index tile, Payload& result) {
    for (const TilePatch& patch : to_value_span<TilePatch>(result.at(0))) {
      all.values.push_back(patch.value);
      all.sizes.push_back(patch.size);
    }
    const Member first = all.sets.add_members(all.sizes.size() - all.sets.size());
    all.offsets.push_back(all.sets.size());
    linker.add_tile(tiles.get_window(tile), result.at(1), first);
    context.memory.require_bytes(20.0 * all.sets.size(), "joining patches between tiles");
    if (merge_rest) merge_rest(tile, result);
  };
  context.progress.begin_stage("finding patches");
  runtime::run_function_stage(context.executor, std::move(stage), context.progress);
  for (Member part = 0; part < all.sets.size(); ++part) {
    if (all.sets.find_root(part) != part) all.sizes[all.sets.find_root(part)] += all.sizes[part];
  }
  for (Member part = 0; part < all.sets.size(); ++part) {
    all.sizes[part] = all.sizes[all.sets.find_root(part)];
  }
  return all;
}

}  // namespace tessar::zonal
