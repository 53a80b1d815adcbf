// Merges small patches into their largest neighbours. A small patch follows the chain of largest
// neighbours to the first patch that is large enough, and is unchanged if the chain has none.
//
// The first stage finds the sizes of the patches that touch tile borders. The second resolves the
// chains within each tile, up to the first small patch on its border. The rest of each chain is
// then resolved among the border patches of all tiles.
#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <ranges>
#include <utility>

#include "core/serialization.hpp"
#include "raster/zonal/domain.hpp"
#include "raster/zonal/patch_labels.hpp"

namespace tessar::zonal {
namespace {

struct SieveConfig {
  PatchFormat format;
  double min_size = 0;
  Index raster_columns = 0;
};
TESSAR_SERIALIZABLE(SieveConfig, format, min_size, raster_columns)

/// Where a chain of neighbours ends: at the patch `next`, or else at a large patch with `value`, or
/// nowhere if that is NaN too.
struct ChainLink {
  double value = std::numeric_limits<double>::quiet_NaN();
  Index next = -1;
};

/// A neighbour of a patch. Among equal sizes, the first contact in row-major order wins.
struct Neighbour {
  double size = 0;
  Index contact = 0;  ///< From `rank_contact`.
  ChainLink link;

  void keep_larger(const Neighbour& other) {
    if (other.size > size || (other.size == size && other.contact < contact)) *this = other;
  }
};

/// Returns the rank of the contact between the cell with the row-major `index` and its earlier
/// neighbour at `column_offset`, which is in the row above or else to the left. The order is
/// GDAL's.
Index rank_contact(Index index, bool is_above, Index column_offset) {
  const Index above_rank = column_offset < 0 ? 1 : 2 * std::min<Index>(column_offset, 1);
  return 4 * index + (is_above ? above_rank : 3);
}

/// Replaces each link that has a `next` below `links.size()` by the end of its chain. A chain that
/// enters a cycle ends nowhere.
void resolve_chains(std::vector<ChainLink>& links) {
  std::vector<Index> path;
  for (Index start = 0; start < std::ssize(links); ++start) {
    Index current = start;
    while (links[current].next >= 0 && links[current].next < std::ssize(links)) {
      path.push_back(current);
      current = std::exchange(links[current], {}).next;
    }
    for (const Index index : path) links[index] = links[current];
    path.clear();
  }
}

/// A run of a tile's cells whose result is that of `link`. Its `next` is a border index.
struct RunChange {
  std::int32_t first = 0;
  std::int32_t end = 0;
  ChainLink link;
};

/// A `RunChange` is stored as one row of a scratch raster.
constexpr Index change_columns = sizeof(RunChange) / sizeof(std::uint64_t);

/// The changed runs of all tiles, which are usually far fewer than the cells.
struct SievedRaster {
  std::shared_ptr<raster::ScratchRaster> values;
  std::shared_ptr<raster::ScratchRaster> changes;
  std::vector<Index> change_offsets{0};  ///< The first row of each tile, and then the total.
  std::vector<BorderPatches::Member> patch_offsets;
  std::vector<double> border_results;  ///< By part of a border patch. NaN if it is unchanged.

  /// Applies the changes of `tile` to the `cells` of `window`.
  template <class T>
  void apply_changes(const raster::TileGrid& tiles, Index tile, const Window& window,
                     T* cells) const {
    const Index count = change_offsets[tile + 1] - change_offsets[tile];
    if (count == 0) return;
    const std::string bytes =
        changes->read_cells({change_offsets[tile], 0, {count, change_columns}});
    const Window origin = tiles.get_window(tile).make_relative_to(window);
    const auto width = static_cast<std::int32_t>(origin.shape.columns);
    for (const auto& [first, end, link] : to_value_span<RunChange>(bytes)) {
      const double result =
          link.next < 0 ? link.value : border_results[patch_offsets[tile] + link.next];
      const Window run = Window{first / width, first % width, {1, end - first}}
                             .translate_by(origin.row, origin.column)
                             .intersect_with({0, 0, window.shape});
      if (run.empty() || std::isnan(result)) continue;
      std::fill_n(cells + run.row * window.shape.columns + run.column, run.shape.columns,
                  static_cast<T>(result));
    }
  }

  void read_window(const Window& window, std::byte* bytes) const {
    values->read_window(window, std::array{BandCells{0, bytes}});
    const raster::TileGrid tiles(values->grid.shape);
    tiles.for_each_tile(window, [&](Index tile) {
      visit_patch_type(values->get_cell_type(), [&]<class T>(T) {
        apply_changes(tiles, tile, window, reinterpret_cast<T*>(bytes));
      });
    });
  }
};

/// Returns the largest neighbour within `window` of each patch of `tile` that is smaller than
/// `config.min_size`. Each `link.next` is an index into `tile.patches`.
std::vector<Neighbour> find_largest_neighbours(const TilePatches& tile, const Window& window,
                                               std::span<const double> sizes,
                                               const SieveConfig& config) {
  std::vector<Neighbour> neighbours(sizes.size());
  const auto width = static_cast<int>(window.shape.columns);
  // `cell` is in `run`, and touches the earlier run `other` at `column_offset`.
  const auto add_contact = [&](const EqualRun& run, const EqualRun& other, int cell, bool is_above,
                               int column_offset) {
    if (run.patch == other.patch ||
        std::min(sizes[run.patch], sizes[other.patch]) >= config.min_size) {
      return;
    }
    const Index contact = rank_contact(
        (window.row + cell / width) * config.raster_columns + window.column + cell % width,
        is_above, column_offset);
    neighbours[run.patch].keep_larger({sizes[other.patch], contact, {.next = other.patch}});
    neighbours[other.patch].keep_larger({sizes[run.patch], contact, {.next = run.patch}});
  };
  tile.for_each_vertical_contact(config.format.diagonals, [&](const EqualRun& run,
                                                              const EqualRun& other) {
    const int cell = std::max(run.first, other.first + width - (config.format.diagonals ? 1 : 0));
    add_contact(run, other, cell, true,
                std::clamp(cell - width, other.first, other.end - 1) - (cell - width));
  });
  for (std::size_t i = 1; i < tile.runs.size(); ++i) {
    const EqualRun& run = tile.runs[i];
    if (tile.runs[i - 1].end == run.first && run.first % width != 0) {
      add_contact(run, tile.runs[i - 1], run.first, false, -1);
    }
  }
  return neighbours;
}

/// Returns the runs of `tile` that may change, given where their patches' chains end.
std::vector<RunChange> list_changes(const TilePatches& tile, std::span<const ChainLink> links) {
  std::vector<RunChange> changes;
  for (const auto& [first, end, patch] : tile.runs) {
    const auto [value, next] = links[patch];
    if (next >= 0) changes.push_back({first, end, {.next = next - std::ssize(links)}});
    if (!std::isnan(value) && value != tile.patches[patch].value) {
      changes.push_back({first, end, {value}});
    }
  }
  return changes;
}

/// Runs one tile of either stage. The parts of `input` are its window, its cells and, in the second
/// stage, the sizes of its border patches. Returns the parts of `serialize_border`, and in the
/// second stage also the RunChanges and each border patch's Neighbour, whose `next` is a border
/// index.
Payload run_sieve_task(std::string_view serialized_config, const Payload& input) {
  const auto config = deserialize_as<SieveConfig>(serialized_config);
  const auto window = deserialize_as<Window>(input.at(0));
  const TilePatches tile = TilePatches::label_cells(input.at(1), window.shape, config.format);
  Payload result = tile.serialize_border();
  if (input.size() < 3) return result;

  const std::span border_sizes = to_value_span<double>(input[2]);
  std::vector<double> sizes;
  sizes.reserve(tile.patches.size());
  for (const TilePatch& patch : tile.patches) {
    sizes.push_back(patch.border_index < 0 ? patch.size : border_sizes[patch.border_index]);
  }
  const std::vector<Neighbour> neighbours = find_largest_neighbours(tile, window, sizes, config);
  // A `next` beyond the last patch is that count plus a border index.
  const Index count = std::ssize(sizes);
  std::vector<ChainLink> links(count);
  for (Index i = 0; i < count; ++i) {
    const TilePatch& patch = tile.patches[i];
    links[i] =
        patch.border_index < 0 ? neighbours[i].link : ChainLink{.next = count + patch.border_index};
    if (sizes[i] >= config.min_size) links[i] = {patch.value};
  }
  resolve_chains(links);
  std::vector<Neighbour> border_neighbours(border_sizes.size());
  for (Index i = 0; i < count; ++i) {
    if (tile.patches[i].border_index < 0 || neighbours[i].link.next < 0) continue;
    Neighbour& neighbour = border_neighbours[tile.patches[i].border_index] = neighbours[i];
    neighbour.link = links[neighbour.link.next];
    if (neighbour.link.next >= 0) neighbour.link.next -= count;
  }
  result.push_back(to_payload_part(list_changes(tile, links)));
  result.push_back(to_payload_part(border_neighbours));
  return result;
}

/// Runs the second stage into `sieved`. Returns the result of each part of `patches`, which is NaN
/// if the part is unchanged.
std::vector<double> resolve_border_patches(runtime::FunctionStage stage, BorderPatches& patches,
                                           const SieveConfig& config, SievedRaster& sieved,
                                           const raster::GlobalOperationContext& context) {
  context.memory.require_bytes(72.0 * patches.sets.size(), "joining patches between tiles");
  const raster::TileGrid tiles(context.grid.shape);
  std::vector<Neighbour> neighbours(patches.sets.size());  // Only those of roots are used.
  BorderLinker linker(
      context.grid, config.format.diagonals, [&](const BorderCell& a, const BorderCell& b) {
        if (patches.values[a.patch] == patches.values[b.patch]) return;
        const bool is_a_later = std::pair{a.row, a.column} > std::pair{b.row, b.column};
        const BorderCell& later = is_a_later ? a : b;
        const BorderCell& earlier = is_a_later ? b : a;
        const Index contact = rank_contact(later.row * config.raster_columns + later.column,
                                           earlier.row < later.row, earlier.column - later.column);
        for (const auto& [part, other] : {std::pair{a.patch, b.patch}, {b.patch, a.patch}}) {
          neighbours[patches.sets.find_root(part)].keep_larger(
              {patches.sizes[other], contact, {.next = patches.sets.find_root(other)}});
        }
      });
  const auto read_tile = stage.make_input;
  stage.make_input = [&](Index tile) {
    Payload input = read_tile(tile);
    input.emplace_back(to_byte_view(
        std::span<const double>(patches.sizes)
            .subspan(patches.offsets[tile], patches.offsets[tile + 1] - patches.offsets[tile])));
    return input;
  };
  stage.merge = [&](Index tile, const Payload& result) {
    const BorderPatches::Member first = patches.offsets[tile];
    const Index count = std::ssize(to_value_span<RunChange>(result.at(2)));
    const Index offset = sieved.change_offsets.back();
    sieved.changes->write_cells({offset, 0, {count, change_columns}}, result[2].data());
    sieved.change_offsets.push_back(offset + count);
    linker.add_tile(tiles.get_window(tile), result[1], first);
    for (BorderPatches::Member part = first;
         Neighbour other : to_value_span<Neighbour>(result.at(3))) {
      if (other.link.next >= 0) other.link.next = patches.sets.find_root(first + other.link.next);
      neighbours[patches.sets.find_root(part++)].keep_larger(other);
    }
  };
  context.progress.begin_stage("merging patches");
  runtime::run_function_stage(context.executor, std::move(stage), context.progress);

  std::vector<ChainLink> links(neighbours.size());
  for (BorderPatches::Member part = 0; part < links.size(); ++part) {
    const BorderPatches::Member root = patches.sets.find_root(part);
    links[part] = root == part ? neighbours[part].link : ChainLink{.next = root};
    if (patches.sizes[part] >= config.min_size) links[part] = {patches.values[part]};
  }
  resolve_chains(links);
  return {std::from_range, std::views::transform(links, &ChainLink::value)};
}

}  // namespace

const runtime::TaskFunction sieve_task{"sieve", run_sieve_task};

std::shared_ptr<Source> Sieve::compute_raster(const raster::GlobalOperationContext& context) const {
  const std::shared_ptr<raster::ScratchRaster> values = context.operands[0];
  const raster::TileGrid tiles(context.grid.shape);
  const SieveConfig config{
      {values->get_cell_type(), diagonals, nodata_byte}, min_size, context.grid.shape.columns};
  runtime::FunctionStage stage = tiles.make_stage(sieve_task, serialize_values(config));
  stage.make_input = [&](Index tile) {
    Payload input{serialize_values(tiles.get_window(tile))};
    input.push_back(values->read_cells(tiles.get_window(tile)));
    return input;
  };
  BorderPatches patches = BorderPatches::join_tiles(stage, diagonals, context);
  SievedRaster sieved{values, std::make_shared<raster::ScratchRaster>(
                                  Shape{context.grid.shape.count_cells(), change_columns},
                                  CellFormat{CellType::u64}, context.spill_budget)};
  sieved.border_results = resolve_border_patches(stage, patches, config, sieved, context);
  sieved.patch_offsets = std::move(patches.offsets);
  return raster::make_computed_layer(
      context.grid.shape, {config.format.type},
      std::bind_front(&SievedRaster::read_window, std::move(sieved)));
}

}  // namespace tessar::zonal
