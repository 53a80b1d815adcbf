#include "cuda/raster/region_launcher.hpp"

#include <span>
#include <utility>

#include "cuda/raster/region_entry.hpp"

namespace tessar::cuda {
namespace {

/// Returns a grid with one thread per cell.
Grid make_cell_grid(int cell_count) {
  return {static_cast<int>(ceil_div(cell_count, regions::block_threads)), regions::block_threads};
}

/// Queues a zonal statistic. `arguments` has the operation, the operands and the result.
void enqueue_zonal_statistic(Runtime& runtime, regions::ZoneArguments arguments) {
  using enum regions::ZoneStep;
  const int count = arguments.cell_count;
  const int reduction_count = regions::count_reductions(arguments.operation.kind);
  const DeviceArray<std::uint64_t> keys(runtime, count);
  const DeviceArray<std::uint64_t> spare_keys(runtime, count);
  const DeviceArray<std::uint32_t> indices(runtime, count);
  const DeviceArray<std::uint32_t> spare_indices(runtime, count);
  const DeviceArray<double> second_terms(runtime, reduction_count > 1 ? count : 0);
  SortBuffers buffers{keys.data(), spare_keys.data(), indices.data(), spare_indices.data()};
  const auto enqueue = [&](regions::ZoneStep step) {
    arguments.step = step;
    arguments.keys = buffers.keys;
    arguments.indices = buffers.values;
    runtime.get_stream().launch(get_zone_kernel(), make_cell_grid(count), arguments);
  };
  enqueue(make_value_keys);
  runtime.sort_pairs(buffers, count, arguments.values.is_double ? 64 : 32);
  enqueue(make_zone_keys);
  runtime.sort_pairs(buffers, count, arguments.zones.is_double ? 64 : 32);

  // The later steps reuse the memory of the sort.
  arguments.sorted_values = reinterpret_cast<double*>(buffers.spare_keys);
  arguments.starts = buffers.spare_values;
  enqueue(find_segments);
  for (int reduction = 0; reduction < reduction_count; ++reduction) {
    arguments.first_totals =
        std::exchange(arguments.terms, reduction == 0 ? reinterpret_cast<double*>(buffers.keys)
                                                      : second_terms.data());
    enqueue(make_terms);
    for (arguments.stride = 1; arguments.stride < count;
         arguments.stride *= regions::reduction_width) {
      enqueue(reduce_terms);
    }
  }
  enqueue(store_results);
}

/// Queues the patch sizes. `arguments` has the connectivity, the operand and the result.
void enqueue_patch_sizes(Runtime& runtime, regions::PatchArguments arguments) {
  using enum regions::PatchStep;
  const DeviceArray<int> parents(runtime, arguments.cell_count);
  const DeviceArray<int> sizes(runtime, arguments.cell_count);
  arguments.parents = parents.data();
  arguments.sizes = sizes.data();
  for (const regions::PatchStep step : {find_runs, join_runs, add_sizes, store_results}) {
    arguments.step = step;
    runtime.get_stream().launch(get_patch_kernel(), make_cell_grid(arguments.cell_count),
                                arguments);
  }
}

/// Queues a distance transform. `arguments` lacks only the step and the scratch memory.
void enqueue_distances(Runtime& runtime, regions::DistanceArguments arguments) {
  using enum regions::DistanceStep;
  const int rows = arguments.rows;
  const int columns = arguments.result.columns;
  const int word_count = rows * arguments.words_per_row;
  const DeviceArray<regions::TargetWord> words(runtime, word_count);
  const DeviceArray<regions::EnvelopeSegment> segments(runtime, Index{rows} * columns);
  arguments.words = words.data();
  arguments.segments = segments.data();
  for (const auto& [step, thread_count] :
       {std::pair{pack_words, word_count}, {link_words, rows}, {transform_columns, columns}}) {
    arguments.step = step;
    runtime.get_stream().launch(get_distance_kernel(), make_cell_grid(thread_count), arguments);
  }
}

}  // namespace

RegionLauncher::RegionLauncher(Runtime& runtime, const RegionStep& step)
    : runtime_(runtime),
      operation_(step.operation),
      table_(runtime, std::span(step.operation.table, step.operation.table_size)),
      shape_(step.operands[0].area.shape),
      type_(step.type),
      array_(step.array) {
  for (const ResidentPass& operand : step.operands) {
    operands_.push_back(std::make_unique<PassLauncher>(runtime, operand));
    operand_types_.push_back(operand.plan.get_outputs()[0].format.type);
  }
}

void RegionLauncher::enqueue_step(JobMemory& memory) const {
  const auto count = static_cast<int>(shape_.count_cells());
  const auto describe_cells = [&](const cell::View& view, CellType type) {
    return regions::FloatCells{view, static_cast<int>(shape_.columns), type == CellType::f64};
  };
  std::byte* cells =
      memory.computed_arrays.emplace_back(runtime_, shape_.count_cells() * get_type_size(type_))
          .data();
  memory.arrays[array_] = make_region_view(cells, {0, 0, shape_}, get_type_size(type_));
  if (operation_.kind == regions::RegionOperation::Kind::copy) {
    return operands_[0]->enqueue_pass(memory, {memory.arrays[array_]});
  }
  const regions::FloatCells result = describe_cells(memory.arrays[array_], type_);
  const StoredCells stored_values = operands_[0]->store_outputs(memory);
  if (operation_.kind == regions::RegionOperation::Kind::distance) {
    return enqueue_distances(
        runtime_,
        {.rows = static_cast<int>(shape_.rows),
         .words_per_row = static_cast<int>(ceil_div(shape_.columns, regions::TargetWord::length)),
         .max_distance = operation_.parameter,
         .table = table_.data(),
         .targets = stored_values.view,
         .result = result});
  }
  const regions::FloatCells values = describe_cells(stored_values.view, operand_types_[0]);
  if (operation_.kind == regions::RegionOperation::Kind::patch_size) {
    return enqueue_patch_sizes(runtime_, {.has_diagonals = operation_.parameter == 8,
                                          .cell_count = count,
                                          .values = values,
                                          .result = result});
  }
  const StoredCells stored_zones = operands_[1]->store_outputs(memory);
  enqueue_zonal_statistic(runtime_, {.operation = operation_,
                                     .cell_count = count,
                                     .values = values,
                                     .zones = describe_cells(stored_zones.view, operand_types_[1]),
                                     .result = result});
}

}  // namespace tessar::cuda
