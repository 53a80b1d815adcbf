// Computes the distance transform of a whole raster. One pass reduces each row to linked words of
// 64 cells, and each task then computes a strip of complete columns from one word per row.
#include <algorithm>
#include <array>
#include <bit>
#include <string>
#include <vector>

#include "core/parallel.hpp"
#include "core/serialization.hpp"
#include "cpu/raster/distance_strips.hpp"
#include "raster/distance/domain.hpp"

namespace tessar::distance {
namespace {

using raster::ScratchRaster;
using regions::TargetWord;

/// A `TargetWord` is stored as this many cells of a scratch raster.
constexpr Index cells_per_word = sizeof(TargetWord) / sizeof(std::uint64_t);

/// Returns the largest power of two up to `limit` whose product with `length` is at most `budget`,
/// or else 1.
Index choose_group_size(Index length, Index budget, Index limit) {
  return static_cast<Index>(
      std::bit_floor(static_cast<std::size_t>(std::clamp<Index>(budget / length, 1, limit))));
}

/// Returns the words of the boolean raster `targets`, one per row of the result. The words of each
/// 64 columns are consecutive.
std::shared_ptr<ScratchRaster> store_target_words(ScratchRaster& targets, double period,
                                                  const GlobalOperationContext& context) {
  constexpr Index side = ScratchRaster::tile_side;
  const Shape shape = context.grid.shape;
  const Index word_count = ceil_div(shape.columns, TargetWord::length);
  const Index band_rows = choose_group_size(word_count, Index{1} << 17, side);
  context.memory.require_bytes(static_cast<double>(word_count * sizeof(TargetWord)),
                               "one row of the distance transform");
  auto stored = std::make_shared<ScratchRaster>(Shape{word_count * shape.rows, cells_per_word},
                                                CellFormat{CellType::u64}, context.spill_budget);
  std::vector<TargetWord> words(word_count * band_rows);
  for (Index top = 0; top < shape.rows; top += band_rows) {
    const Index rows = std::min(band_rows, shape.rows - top);
    for_each_index(ceil_div(shape.columns, side), rows * side, [&](Index tile) {
      const std::string flags = targets.read_cells({top, tile * side, {rows, side}});
      const Index first_word = tile * side / TargetWord::length;
      for (Index word = first_word;
           word < std::min(word_count, first_word + side / TargetWord::length); ++word) {
        for (Index row = 0; row < rows; ++row) {
          const char* cells = &flags[row * side + (word - first_word) * TargetWord::length];
          words[word * rows + row].bits =
              regions::pack_targets(TargetWord::length, [&](int i) { return cells[i] != 0; });
        }
      }
    });
    for (Index row = 0; row < rows; ++row) {
      regions::link_target_words(&words[row], word_count, rows, period);
    }
    for (Index word = 0; word < word_count; ++word) {
      stored->write_cells({word * shape.rows + top, 0, {rows, cells_per_word}},
                          &words[word * rows]);
    }
    context.progress.report_progress(0);
  }
  return stored;
}

/// Returns the distances of one strip. The parts of `input` are its window and its words.
Payload run_distance_task(std::string_view serialized_config, const Payload& input) {
  std::vector<double> table;
  double max_distance = 0;
  CellType type{};
  deserialize_into(serialized_config, table, max_distance, type);
  const auto cells = deserialize_as<Window>(input.at(0));
  Payload result(1);
  result[0].resize(cells.shape.count_cells() * get_type_size(type));
  cpu::compute_strip_distances(
      {table.data(), max_distance, to_value_span<TargetWord>(input.at(1)), 0, cells}, type,
      reinterpret_cast<std::byte*>(result[0].data()), cells.shape.columns);
  return result;
}

}  // namespace

const runtime::TaskFunction distance_task{"distances", run_distance_task};

std::shared_ptr<Source> DistanceTransform::compute_raster(
    const GlobalOperationContext& context) const {
  const Shape shape = context.grid.shape;
  const Index rows = shape.rows;
  const Index width = choose_group_size(rows, Index{1} << 19, TargetWord::length);
  const Index strip_count = ceil_div(shape.columns, width);
  const int cell_bytes = get_type_size(type);
  // Each row also has a word, a candidate target and a segment of the envelope.
  const auto task_bytes = static_cast<double>(rows * (2 * width * cell_bytes + 64));
  context.memory.require_bytes(task_bytes / 2, "one strip of the distance transform");
  context.progress.begin_stage("measuring distances");
  const std::vector<double>& table = metric.value->table;
  const auto words =
      store_target_words(*context.operands[0], table[regions::period_index], context);

  // The strips are stored one below the other, so that each is written in one piece.
  const auto strips = std::make_shared<ScratchRaster>(Shape{strip_count * rows, width},
                                                      CellFormat{type}, context.spill_budget);
  runtime::FunctionStage stage{distance_task, serialize_values(table, max_distance, type),
                               std::vector(strip_count, 1.0), task_bytes};
  stage.make_input = [&](Index strip) {
    const Index column = strip * width;
    Payload input{serialize_values(Window{0, column % TargetWord::length, {rows, width}})};
    input.push_back(
        words->read_cells({column / TargetWord::length * rows, 0, {rows, cells_per_word}}));
    return input;
  };
  stage.merge = [&](Index strip, const Payload& result) {
    strips->write_cells({strip * rows, 0, {rows, width}}, result.at(0).data());
  };
  runtime::run_function_stage(context.executor, std::move(stage), context.progress);

  return raster::make_computed_layer(shape, {type}, [=](const Window& window, std::byte* cells) {
    const Shape part{window.shape.rows, width};
    std::vector<std::byte> buffer(part.count_cells() * cell_bytes);
    for (Index strip = window.column / width; strip * width < window.get_end_column(); ++strip) {
      strips->read_window({strip * rows + window.row, 0, part},
                          std::array{BandCells{0, buffer.data()}});
      copy_overlap(buffer.data(), {window.row, strip * width, part}, cells, window, cell_bytes);
    }
  });
}

}  // namespace tessar::distance
