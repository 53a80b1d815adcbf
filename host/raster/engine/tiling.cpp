#include "raster/engine/tiling.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "cpu/raster/moments.hpp"

namespace tessar::raster {
namespace {

constexpr double mebibyte = 1 << 20;
constexpr Index tiff_unit = 16;  // The sides of a TIFF's tiles are multiples of this.

Index round_up(Index value, Index unit) { return ceil_div(value, unit) * unit; }

/// Returns the block shape for output files: that of the inputs if all have 512 x 512 tiles, so
/// that blocks pass without a copy, and otherwise usually 256 x 256.
Shape choose_default_block(const TilingConstraints& constraints, const MemoryLimit& memory) {
  // Square tiles of a long, thin raster would be mostly padding.
  const auto [rows, columns] = constraints.area.shape;
  const auto ceiling = [](Index side) {
    return static_cast<Index>(std::bit_ceil(static_cast<std::size_t>(side)));
  };
  if (rows > 4096 && columns <= 128) return {(1 << 16) / ceiling(columns), columns};
  // For a long stack, even the smallest tile is too large, whereas a strip can be a single row.
  const double min_tile_bytes =
      tiff_unit * 256 * (constraints.input_bytes + constraints.output_bytes);
  if (!constraints.requires_tiles && columns <= tiff_unit * 128 &&
      min_tile_bytes > std::min(memory.get_free_bytes() / 2, 96 * mebibyte)) {
    return {1, columns};
  }
  const bool row_fits =
      static_cast<double>(columns) * (constraints.input_bytes + constraints.output_bytes) <=
      std::min(memory.get_free_bytes() / 4, 256 * mebibyte);
  if (columns > 4096 && rows < tiff_unit && row_fits) return {1, columns};
  if (columns > 4096 && rows <= 128) return {std::max(ceiling(rows), tiff_unit), 1024};
  const Shape first = constraints.inputs.empty() ? Shape{} : constraints.inputs[0].shape;
  const bool inputs_agree = std::ranges::all_of(constraints.inputs, [&](const BlockLayout& blocks) {
    return !blocks.is_striped && blocks.shape == first;
  });
  return inputs_agree && first == Shape{512, 512} ? first : Shape{256, 256};
}

/// Chooses a shard shape: it starts from the inputs' storage blocks, and grows or shrinks it to
/// fit.
class TilingPlanner {
 public:
  TilingPlanner(const TilingConstraints& constraints, const MemoryLimit& memory)
      : constraints_(constraints), area_shape_(constraints.area.shape) {
    for (const BlockLayout& blocks : constraints.inputs) {
      has_strips_ = has_strips_ || blocks.is_striped;
      is_compressed_ = is_compressed_ || blocks.is_compressed;
      max_block_ = {std::max(max_block_.rows, std::min(blocks.shape.rows, area_shape_.rows)),
                    std::max(max_block_.columns, blocks.shape.columns)};
      is_misaligned_ = is_misaligned_ ||
                       (!blocks.is_striped &&
                        ((constraints.area.row - blocks.row) % blocks.shape.rows != 0 ||
                         (constraints.area.column - blocks.column) % blocks.shape.columns != 0));
    }
    block_ = constraints.output_block.value_or(choose_default_block(constraints, memory));
    alignment_ = {constraints.writes_files ? block_.rows : 1,
                  std::lcm(constraints.writes_files ? block_.columns : 1, cpu::run_cells)};
    worker_count_ = constraints.is_distributed ? 1 : constraints.thread_count;
  }

  /// Returns the tiling with the best shard shape that fits in `memory`, or throws a MemoryError.
  Tiling plan_shards(const MemoryLimit& memory) {
    // A block that straddles shards is decoded for each, so misaligned inputs get larger shards.
    shard_ = {max_block_.rows * (is_misaligned_ ? 2 : 1),
              has_strips_ ? area_shape_.columns : max_block_.columns * (is_misaligned_ ? 4 : 1)};
    // Halos are read and computed twice, so they should be a small fraction of a shard.
    const Shape min_shard{constraints_.halo.rows * 8, constraints_.halo.columns * 16};
    // A shard that equals one block of a block directory can run on the machine that has that file.
    const bool follows_block_files =
        constraints_.is_distributed && !is_misaligned_ && max_block_.count_cells() >= 1 << 16 &&
        std::ranges::any_of(constraints_.inputs, &BlockLayout::has_file_per_block);
    if (!follows_block_files) {
      shard_ = {
          std::max(shard_.rows, min_shard.rows),
          std::max({shard_.columns, min_shard.columns, Index{min_shard == Shape{} ? 1 : 1024}})};
    }
    align_shard();
    if (!follows_block_files) grow_shard();
    // Shrink first while that adds no work, then as far as memory requires, and then by splitting
    // blocks where that is cheap.
    const double budget =
        std::min(memory.get_free_bytes() / 2,
                 (memory.get_free_bytes() - estimate_bookkeeping_bytes()) * 3 / 4);
    limit_workers(budget);
    shrink_shard(std::min(budget, worker_count_ * 48 * mebibyte),
                 {std::max(max_block_.rows, min_shard.rows),
                  std::max(max_block_.columns, min_shard.columns / 2)});
    shrink_shard(std::min(budget, worker_count_ * 1024 * mebibyte), {1, 1});
    shrink_shard(std::min(budget, worker_count_ * (is_compressed_ ? 1024 : 96) * mebibyte),
                 {min_shard.rows / 2, min_shard.columns / 4});
    while (estimate_bytes() > budget && worker_count_ > 1) --worker_count_;
    memory.require_bytes(estimate_bytes(), "the smallest window of this job");
    // A small area is still divided among the workers if its inputs are large.
    while (estimate_bytes() > worker_count_ * 16 * mebibyte &&
           make_tiling().get_shard_count() < worker_count_ && !is_compressed_ &&
           try_halve_rows(min_shard.rows / 2)) {
    }
    return make_tiling();
  }

 private:
  /// Returns the tiling for the current shard shape.
  [[nodiscard]] Tiling make_tiling() const {
    const Index rows =
        constraints_.output_block ? block_.rows : std::min(block_.rows, alignment_.rows);
    return {constraints_.area, shard_, {rows, block_.columns}, count_in_flight(), estimate_bytes()};
  }

  /// Returns the shards in flight: two per worker, so that one can wait to be merged, or one per
  /// worker if memory is short.
  [[nodiscard]] int count_in_flight() const {
    return worker_count_ == constraints_.thread_count && worker_count_ > 1 ? 2 * worker_count_
                                                                           : worker_count_;
  }

  /// Returns the memory of the layers' metadata and instructions, which matters in a long series.
  [[nodiscard]] double estimate_bookkeeping_bytes() const {
    constexpr double bytes_per_layer = 2560;
    return bytes_per_layer * static_cast<double>(constraints_.inputs.size());
  }

  /// Removes workers until `budget` bytes hold shards of 256 cells. Each shard costs a read and
  /// several calls per layer, which outweigh the work on the cells of a smaller one.
  void limit_workers(double budget) {
    const auto cell_count = static_cast<double>(std::min<Index>(256, area_shape_.count_cells()));
    while (worker_count_ > 1 && cell_count * (constraints_.input_bytes * worker_count_ +
                                              constraints_.output_bytes * count_in_flight()) >
                                    budget) {
      --worker_count_;
    }
  }

  /// Returns the buffer memory of all shards in flight, for the current shard shape.
  [[nodiscard]] double estimate_bytes() const {
    const Shape read{shard_.rows + 2 * constraints_.halo.rows,
                     shard_.columns + 2 * constraints_.halo.columns};
    return static_cast<double>(read.count_cells()) * constraints_.input_bytes * worker_count_ +
           static_cast<double>(shard_.count_cells()) * constraints_.output_bytes *
               count_in_flight();
  }

  /// Rounds the shard shape up to a multiple of `alignment_`, and limits it to the area.
  void align_shard() {
    shard_ = {std::min(round_up(shard_.rows, alignment_.rows), area_shape_.rows),
              std::min(round_up(shard_.columns, alignment_.columns), area_shape_.columns)};
  }

  /// Doubles the shard until it amortizes the per-shard overhead, including a GPU's transfers.
  void grow_shard() {
    const double cell_bytes = constraints_.input_bytes + constraints_.output_bytes;
    const double large_cells = std::max(8 * mebibyte / cell_bytes, 1.0 * (1 << 16));
    // Distributed shards are large to amortize their messages, but numerous enough to balance load.
    const double distributed_cells = std::clamp(
        static_cast<double>(area_shape_.count_cells()) / 512, 1.0 * (1 << 16), large_cells);
    const double min_cells = constraints_.on_gpu           ? large_cells
                             : constraints_.is_distributed ? distributed_cells
                                                           : 1 << 16;
    while (static_cast<double>(shard_.count_cells()) < min_cells && shard_ != area_shape_) {
      (shard_.columns < area_shape_.columns ? shard_.columns : shard_.rows) *= 2;
      align_shard();
    }
  }

  /// Halves the shard's height unless that would go below `min_size`. Returns whether it did.
  bool try_halve_rows(Index min_size) {
    const Index min_unit = !constraints_.writes_files  ? 1
                           : constraints_.output_block ? alignment_.rows
                                                       : tiff_unit;
    Index unit = alignment_.rows;
    while (unit / 2 >= min_unit && unit >= shard_.rows) unit /= 2;
    const Index rows = round_up((shard_.rows + 1) / 2, unit);
    if (rows >= shard_.rows || rows < min_size) return false;
    alignment_.rows = unit;
    shard_.rows = rows;
    return true;
  }

  /// Halves the shard's width unless that would go below `min_size`. Returns whether it did.
  bool try_halve_columns(Index min_size) {
    const Index columns = round_up((shard_.columns + 1) / 2, alignment_.columns);
    if (columns >= shard_.columns || columns < std::min(min_size, area_shape_.columns)) {
      return false;
    }
    shard_.columns = columns;
    return true;
  }

  /// Halves the shard until its buffers fit in `budget` bytes or it reaches `min_size`.
  void shrink_shard(double budget, Shape min_size) {
    while (estimate_bytes() > budget) {
      // A side is long if it is a large multiple of its halo.
      const Shape halo = constraints_.halo;
      const bool rows_first = has_strips_ || shard_.rows * std::max(halo.columns, tiff_unit) >
                                                 shard_.columns * std::max(halo.rows, tiff_unit);
      if (rows_first && try_halve_rows(min_size.rows)) continue;
      if (!try_halve_columns(min_size.columns) && !try_halve_rows(min_size.rows)) return;
    }
  }

  const TilingConstraints& constraints_;
  Shape area_shape_;
  Shape max_block_{1, 1};
  bool has_strips_ = false;
  bool is_compressed_ = false;
  bool is_misaligned_ = false;
  Shape block_;
  Shape alignment_;
  Shape shard_;
  int worker_count_ = 1;
};

}  // namespace

Shape Tiling::get_max_piece_shape() const {
  const Index rows = std::min(area.shape.rows, shard.rows + 2 * halo);
  return {piece_rows > 0 ? std::min(rows, piece_rows) : rows,
          std::min(area.shape.columns, shard.columns + 2 * halo)};
}

Tiling plan_tiling(const TilingConstraints& constraints, const MemoryLimit& memory) {
  return TilingPlanner(constraints, memory).plan_shards(memory);
}

Tiling plan_pieces(Tiling tiling, const TilingConstraints& constraints, const MemoryLimit& memory) {
  // The preferred minimum height of a piece. Shorter pieces would decode input tiles repeatedly.
  constexpr double tile_rows = 256;
  const Index unit = tiling.output_block.rows;
  const double row_bytes =
      static_cast<double>(tiling.get_max_piece_shape().columns + 2 * constraints.halo.columns) *
      (constraints.input_bytes + constraints.output_bytes);
  const double halo_rows = 2 * static_cast<double>(constraints.halo.rows);
  const double rows = std::min(std::max({32 * mebibyte / row_bytes, 4 * halo_rows,
                                         std::min(tile_rows, 512 * mebibyte / row_bytes)}),
                               memory.get_free_bytes() / 2 / row_bytes - halo_rows);
  tiling.piece_rows = std::max(unit, static_cast<Index>(rows) / unit * unit);
  tiling.bytes = row_bytes * (static_cast<double>(tiling.get_max_piece_shape().rows) + halo_rows);
  memory.require_bytes(tiling.bytes, "the smallest part of a block");
  if (constraints.is_distributed || constraints.thread_count == 1) return tiling;
  // The sinks are assumed to need as much memory as the outputs that they receive.
  const double shard_bytes =
      tiling.bytes +
      static_cast<double>(tiling.get_max_piece_shape().count_cells()) * constraints.output_bytes;
  tiling.max_in_flight = static_cast<int>(
      std::clamp(memory.get_free_bytes() / 2 / shard_bytes, 1.0, 2.0 * constraints.thread_count));
  return tiling;
}

}  // namespace tessar::raster
