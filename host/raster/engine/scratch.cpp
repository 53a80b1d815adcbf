#include "raster/engine/scratch.hpp"

#include <cmath>

namespace tessar::raster {

ScratchRaster::ScratchRaster(Shape shape, CellFormat format, std::shared_ptr<SpillBudget> budget)
    : budget_(std::move(budget)), cell_bytes_(format.get_cell_bytes()) {
  grid.shape = shape;
  bands = {{format}};
  blocks.shape = {tile_side, tile_side};
  const auto bytes = static_cast<double>(shape.count_cells()) * cell_bytes_;
  if (bytes > budget_->free_bytes) {
    file_.emplace(budget_->directory);
    return;
  }
  charged_bytes_ = bytes;
  budget_->free_bytes -= bytes;
  memory_ = AlignedBuffer(shape.count_cells() * cell_bytes_);
}

ScratchRaster::~ScratchRaster() { budget_->free_bytes += charged_bytes_; }

template <class Visit>
void ScratchRaster::for_each_tile(const Window& window, const Visit& visit) const {
  constexpr Index side = tile_side;
  const Window inside = window.intersect_with(grid.get_full_extent());
  for (Index row = inside.row / side * side; row < inside.get_end_row(); row += side) {
    for (Index column = inside.column / side * side; column < inside.get_end_column();
         column += side) {
      const Window tile = grid.get_full_extent().intersect_with({row, column, {side, side}});
      visit(tile, (row * grid.shape.columns + column * tile.shape.rows) * cell_bytes_,
            tile.intersect_with(inside));
    }
  }
}

void ScratchRaster::read_window(const Window& window, std::span<const BandCells> requested) {
  for_each_tile(window, [&](const Window& tile, Index offset, const Window& part) {
    if (!file_) {
      return copy_overlap(memory_.get_pointer<std::byte>() + offset, tile, requested[0].cells,
                          window, cell_bytes_);
    }
    const Window rows{part.row, tile.column, {part.shape.rows, tile.shape.columns}};
    static thread_local std::vector<std::byte> row_buffer(tile_side * tile_side * sizeof(double));
    file_->read_at(offset + (part.row - tile.row) * tile.shape.columns * cell_bytes_,
                   std::span(row_buffer).first(rows.shape.count_cells() * cell_bytes_));
    copy_overlap(row_buffer.data(), rows, requested[0].cells, window, cell_bytes_);
  });
}

std::string ScratchRaster::read_cells(const Window& window) {
  std::string bytes(window.shape.count_cells() * cell_bytes_, '\0');
  auto* start = reinterpret_cast<std::byte*>(bytes.data());
  if (is_floating_point(get_cell_type()) &&
      window.intersect_with(grid.get_full_extent()) != window) {
    fill_cells(start, window.shape.count_cells(), get_cell_type(), std::nan(""));
  }
  read_window(window, std::array{BandCells{0, start}});
  return bytes;
}

void ScratchRaster::write_cells(const Window& window, const void* cells) {
  const auto* source = static_cast<const std::byte*>(cells);
  for_each_tile(window, [&](const Window& tile, Index offset, const Window& part) {
    if (!file_) {
      return copy_overlap(source, window, memory_.get_pointer<std::byte>() + offset, tile,
                          cell_bytes_);
    }
    std::vector<std::byte> packed(part.shape.count_cells() * cell_bytes_);
    copy_overlap(source, window, packed.data(), part, cell_bytes_);
    const Index rows = part.shape.columns == tile.shape.columns ? part.shape.rows : 1;
    const Index run_bytes = rows * part.shape.columns * cell_bytes_;
    for (Index row = 0; row < part.shape.rows; row += rows) {
      const Index cell =
          (part.row + row - tile.row) * tile.shape.columns + part.column - tile.column;
      file_->write_at(offset + cell * cell_bytes_,
                      std::span(packed).subspan(row / rows * run_bytes, run_bytes));
    }
  });
}

std::shared_ptr<Source> make_computed_layer(
    Shape shape, CellFormat format, std::function<void(const Window&, std::byte*)> compute) {
  struct Layer final : Source {
    void read_window(const Window& window, std::span<const BandCells> requested) override {
      compute(window, requested[0].cells);
    }
    std::function<void(const Window&, std::byte*)> compute;
  };
  auto layer = std::make_shared<Layer>();
  layer->grid.shape = shape;
  layer->bands = {{format}};
  layer->blocks.shape = {ScratchRaster::tile_side, ScratchRaster::tile_side};
  layer->compute = std::move(compute);
  return layer;
}

}  // namespace tessar::raster
