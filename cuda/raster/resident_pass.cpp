#include "cuda/raster/resident_pass.hpp"

#include <utility>

namespace tessar::cuda {
namespace {

/// Returns whether the only output of `plan` is its only input.
bool is_single_copy(const Plan& plan) {
  const Program& program = plan.stages[0].program;
  return plan.is_local() && plan.output_count == 1 && program.instructions.size() == 1 &&
         program.instructions[0].op == Op::input;
}

/// Returns `view` with its origin moved by `rows` and `columns`.
cell::View move_origin(cell::View view, Index rows, Index columns) {
  view.origin += rows * view.row_stride + columns * view.column_stride;
  return view;
}

}  // namespace

void PassLauncher::enqueue_pass(const JobMemory& memory, std::vector<cell::View> outputs,
                                void* reducer_state) const {
  std::vector<cell::View> inputs;
  inputs.reserve(arrays_.size());
  for (const int array : arrays_) inputs.push_back(memory.arrays[array]);
  for (cell::View& output : outputs) output = move_origin(output, -area_.row, -area_.column);
  launcher_.enqueue_area(
      area_, {inputs, outputs, memory.parameters, memory.exception_counts, reducer_state});
}

StoredCells PassLauncher::store_outputs(const JobMemory& memory) const {
  const Plan& plan = launcher_.get_plan();
  if (is_single_copy(plan)) {
    return {move_origin(memory.arrays[arrays_[0]], area_.row, area_.column), {}};
  }
  const Index cell_bytes = plan.get_outputs()[0].format.get_cell_bytes();
  DeviceArray<std::byte> cells(runtime_,
                               plan.output_count * area_.shape.count_cells() * cell_bytes);
  const cell::View first = make_region_view(cells.data(), {0, 0, area_.shape}, cell_bytes);
  std::vector<cell::View> outputs;
  outputs.reserve(plan.output_count);
  while (outputs.size() < plan.output_count) {
    outputs.push_back(move_origin(first, std::ssize(outputs) * area_.shape.rows, 0));
  }
  enqueue_pass(memory, std::move(outputs));
  return {first, std::move(cells)};
}

}  // namespace tessar::cuda
