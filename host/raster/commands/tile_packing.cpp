// Groups the files of stacks by the layout of their bands, and binds a packed layer for each group
// and rank.
#include "raster/commands/tile_packing.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <memory>
#include <ranges>
#include <utility>
#include <vector>

#include "core/layer_labels.hpp"
#include "raster/commands/tile_stacks.hpp"
#include "raster/engine/packed_layers.hpp"

namespace tessar::calc {
namespace {

/// Returns the number of layers that `file` adds to its binding.
Index count_file_layers(const raster::BoundFile& file) {
  return file.band ? 1 : std::ranges::count_if(file.source->bands, [](const Band& band) {
    return band.role <= Band::Role::boolean;
  });
}

/// Returns whether `file` is a series of several layers, and not one layer or colour bands.
bool is_series_file(const raster::BoundFile& file) {
  return count_file_layers(file) > 1 && (file.bands_are_times || file.source->bands_are_times);
}

/// Returns whether the stored cells of the two bands mean the same.
bool have_same_encoding(const Band& a, const Band& b) {
  const auto is_nan = [](const Band& band) { return band.nodata && std::isnan(*band.nodata); };
  return a.format == b.format && a.role == b.role && a.mask == b.mask && a.scale == b.scale &&
         a.offset == b.offset && a.unit == b.unit && a.name == b.name &&
         (a.nodata == b.nodata || (is_nan(a) && is_nan(b))) &&
         (a.classes == b.classes || (a.classes && b.classes && *a.classes == *b.classes)) &&
         format_coordinates(get_coordinates(a)) == format_coordinates(get_coordinates(b));
}

/// A binding with the part of the grid that each of its files covers.
struct TileStack {
  raster::Binding* binding;
  std::vector<raster::MosaicPart> parts;

  TileStack(raster::Binding& stack, const AlignedInputs& inputs) : binding(&stack) {
    for (const raster::BoundFile& file : stack.files) {
      const auto part = inputs.covered_parts.find(file.source.get());
      parts.push_back(part != inputs.covered_parts.end()
                          ? part->second
                          : raster::MosaicPart{file.source, inputs.config.grid.get_full_extent()});
    }
  }

  /// Returns whether the files at the indices `a` and `b` can share a packed layer.
  [[nodiscard]] bool can_share_layer(std::size_t a, std::size_t b) const {
    const raster::BoundFile& first = binding->files[a];
    const raster::BoundFile& second = binding->files[b];
    return first.band == second.band && is_series_file(first) == is_series_file(second) &&
           (!is_series_file(first) || first.dates == second.dates) &&
           std::ranges::equal(parts[a].source->bands, parts[b].source->bands, have_same_encoding);
  }

  /// Returns whether each file is paired with the one of `other` that has the same index.
  [[nodiscard]] bool pairs_by_index(const TileStack& other) const {
    const auto get_date = [](const raster::BoundFile& file) {
      const int band = file.band.value_or(1) - 1;
      return std::cmp_less(band, file.dates.size()) ? file.dates[band] : std::nullopt;
    };
    return std::ranges::equal(binding->files, other.binding->files, {}, get_date, get_date);
  }
};

/// Groups the indices of the files that can share a layer in all `stacks`. Returns no group if
/// there are over `max_count`.
std::vector<std::vector<std::size_t>> partition_by_encoding(std::span<const TileStack> stacks,
                                                            std::size_t max_count) {
  std::vector<std::vector<std::size_t>> groups;
  for (std::size_t file = 0; file < stacks[0].parts.size(); ++file) {
    const auto group = std::ranges::find_if(groups, [&](const std::vector<std::size_t>& members) {
      return std::ranges::all_of(
          stacks, [&](const TileStack& stack) { return stack.can_share_layer(members[0], file); });
    });
    (group != groups.end() ? *group : groups.emplace_back()).push_back(file);
    if (groups.size() > max_count) return {};
  }
  return groups;
}

/// Replaces the files of `stack` with a packed layer for each of `groups` and of `rank_count`
/// ranks.
void bind_packed_layers(const TileStack& stack, std::span<const std::vector<std::size_t>> groups,
                        const std::shared_ptr<const raster::FootprintIndex>& index, int rank_count,
                        bool is_complete) {
  std::vector<raster::BoundFile> layers(rank_count * groups.size());
  for (std::size_t group = 0; group < groups.size(); ++group) {
    const auto parts = std::make_shared<std::vector<raster::MosaicPart>>(stack.parts.size());
    for (const std::size_t file : groups[group]) (*parts)[file] = stack.parts[file];
    for (int rank = 0; rank < rank_count; ++rank) {
      raster::BoundFile& layer = layers[rank * groups.size() + group];
      layer = stack.binding->files[groups[group][0]];
      layer.source = raster::make_packed_layer(index, rank, parts, is_complete && rank == 0);
      layer.label += fmt::format(" and {} more", groups[group].size() - 1);
      if (!is_series_file(layer)) layer.dates.clear();
    }
  }
  stack.binding->files = std::move(layers);
}

/// Packs `stacks`, which are combined layer by layer, in the same way, on a grid of `shape` cells.
void pack_together(std::span<const TileStack> stacks, Shape shape) {
  const auto pairs_by_index = [&](const TileStack& stack) {
    return stack.pairs_by_index(stacks[0]);
  };
  if (!std::ranges::all_of(stacks, pairs_by_index)) return;
  std::vector<Window> footprints(stacks[0].parts.size());
  for (const TileStack& stack : stacks) {
    for (auto [footprint, part] : std::views::zip(footprints, stack.parts)) {
      if (part.footprint.empty()) continue;
      footprint = footprint.empty() ? part.footprint : footprint.extend_to_cover(part.footprint);
    }
  }
  const auto index = std::make_shared<const raster::FootprintIndex>(footprints, shape);
  // mosaic() would reduce the series of a single file over time.
  const bool has_series = std::ranges::any_of(
      stacks, [](const TileStack& stack) { return is_series_file(stack.binding->files[0]); });
  const int rank_count = std::max(index->get_max_overlap(), has_series ? 2 : 1);
  constexpr std::size_t max_group_count = 64;
  const auto groups =
      partition_by_encoding(stacks, std::min(footprints.size() / 2 / rank_count, max_group_count));
  if (groups.empty()) return;
  for (const TileStack& stack : stacks) {
    const bool is_complete =
        groups.size() == 1 && index->covers_grid() &&
        std::ranges::equal(stack.parts, footprints, {}, &raster::MosaicPart::footprint);
    bind_packed_layers(stack, groups, index, rank_count, is_complete);
  }
}

StackKind get_stack_kind(const raster::Binding& binding, const AlignedInputs& inputs) {
  const auto has_bands = [](const raster::BoundFile& file) { return count_file_layers(file) > 1; };
  const auto has_extent = [&](const raster::BoundFile& file) {
    return inputs.covered_parts.contains(file.source.get());
  };
  const bool is_banded = std::ranges::any_of(binding.files, has_bands);
  if (binding.files.size() > 1 && std::ranges::any_of(binding.files, has_extent)) {
    return is_banded ? StackKind::banded_tiles : StackKind::tiles;
  }
  return is_banded || binding.stack || binding.files.size() > 1 ? StackKind::other
                                                                : StackKind::layer;
}

}  // namespace

void pack_tile_stacks(AlignedInputs& inputs, std::span<const expr::Script> scripts,
                      const std::set<std::string>& result_names) {
  // In these modes, an input's NoData also affects cells that do not depend on it, or none.
  if (inputs.config.dialect != expr::Dialect::native || inputs.config.hide_nodata) return;
  std::map<std::string, StackKind> kinds;
  for (const raster::Binding& binding : inputs.bindings) {
    kinds[binding.name] = get_stack_kind(binding, inputs);
  }
  for (const std::set<std::string>& group : find_packable_stacks(scripts, kinds, result_names)) {
    std::vector<TileStack> stacks;
    for (raster::Binding& binding : inputs.bindings) {
      if (group.contains(binding.name)) stacks.emplace_back(binding, inputs);
    }
    pack_together(stacks, inputs.config.grid.shape);
  }
}

}  // namespace tessar::calc
