// Measures patches, which are the connected components of equal cell values.
#include <algorithm>
#include <cmath>

#include "core/serialization.hpp"
#include "raster/zonal/domain.hpp"
#include "raster/zonal/patch_labels.hpp"

namespace tessar::zonal {
namespace {

/// Marks the code of a cell whose patch touches the tile's border; the other bits are the patch's
/// border index. Any other code is a patch's size, or 0 for NoData.
constexpr std::uint32_t border_flag = 1U << 31U;

/// Labels one tile. `input` holds the tile's cells and its shape, and `serialized_config` their
/// PatchFormat. Returns the parts of `serialize_border` and the codes.
Payload run_patch_task(std::string_view serialized_config, const Payload& input) {
  const auto shape = deserialize_as<Shape>(input.at(1));
  const TilePatches tile =
      TilePatches::label_cells(input[0], shape, deserialize_as<PatchFormat>(serialized_config));
  std::vector<std::uint32_t> codes(shape.count_cells());
  for (const auto& [first, end, index] : tile.runs) {
    const TilePatch& patch = tile.patches[index];
    std::fill(codes.begin() + first, codes.begin() + end,
              patch.border_index < 0 ? patch.size : border_flag + patch.border_index);
  }
  Payload result = tile.serialize_border();
  result.push_back(to_payload_part(codes));
  return result;
}

}  // namespace

const runtime::TaskFunction patch_task{"patches", run_patch_task};

std::shared_ptr<Source> PatchSize::compute_raster(
    const raster::GlobalOperationContext& context) const {
  raster::ScratchRaster& values = *context.operands[0];
  const raster::TileGrid tiles(context.grid.shape);
  const auto codes = context.make_scratch(CellType::u32);
  runtime::FunctionStage stage = tiles.make_stage(
      patch_task, serialize_values(PatchFormat{values.get_cell_type(), diagonals}));
  stage.make_input = [&](Index tile) {
    return Payload{values.read_cells(tiles.get_window(tile)),
                   serialize_values(tiles.get_window(tile).shape)};
  };
  stage.merge = [&](Index tile, const Payload& result) {
    codes->write_cells(tiles.get_window(tile), result.at(2).data());
  };
  BorderPatches patches = BorderPatches::join_tiles(std::move(stage), diagonals, context);

  return raster::make_computed_layer(
      tiles.get_raster_shape(), {CellType::f64},
      [=, sizes = std::move(patches.sizes), offsets = std::move(patches.offsets)](
          const Window& window, std::byte* bytes) {
        const std::string code_bytes = codes->read_cells(window);
        const std::uint32_t* code = to_value_span<std::uint32_t>(code_bytes).data();
        auto* cell = reinterpret_cast<double*>(bytes);
        for (Index row = window.row; row < window.get_end_row(); ++row) {
          for (Index column = window.column; column < window.get_end_column(); ++column, ++code) {
            *cell++ = *code == 0 ? std::nan("")
                      : *code < border_flag
                          ? *code
                          : sizes[offsets[tiles.locate_tile(row, column)] + *code - border_flag];
          }
        }
      });
}

}  // namespace tessar::zonal
