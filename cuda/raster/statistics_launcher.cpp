#include "cuda/raster/statistics_launcher.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>

#include "cell_headers.hpp"
#include "kernels/statistics/device_state.hpp"
#include "statistics_headers.hpp"

namespace tessar::cuda {
namespace {

static_assert(max_reducer_blocks <= statistics::max_block_count);

/// Returns the source of the kernel that runs a `statistics::Step`.
std::string generate_step_source() {
  return fmt::format(R"({}{}
{}
using Launch = tessar::statistics::StepArguments;
extern "C" __global__ void __launch_bounds__({}) cells(const __grid_constant__ Launch launch) {{
  tessar::statistics::run_step(launch);
}}
)",
                     cooperative_marker, launch_header, statistics_headers, cell::block_threads);
}

/// Returns a pass that outputs array 0, which holds what `PassLauncher::store_outputs` gives for
/// `stored`.
ResidentPass make_stored_pass(const ResidentPass& stored) {
  const CellFormat format = stored.plan.get_outputs()[0].format;
  const Shape shape{stored.area.shape.rows * std::ssize(stored.plan.get_outputs()),
                    stored.area.shape.columns};
  const Plane plane{format, {.raster_shape = shape}};
  const Program copy{{make_leaf(Op::input, format.type, 0)}, {format}, {{0}}};
  return {{{plane, plane}, 1, 1, {{copy, std::nullopt, {{0}}, {1}}}}, {0}, {0, 0, shape}};
}

}  // namespace

StatisticsLauncher::StatisticsLauncher(Runtime& runtime, const StatisticsStep& step)
    : runtime_(runtime),
      requests_(step.requests),
      key_bits_(8 * step.cells.plan.get_outputs()[0].format.get_cell_bytes()),
      bin_bits_(step.bin_bits),
      is_integer_(step.is_integer),
      step_kernel_(runtime.load_kernel(generate_step_source())) {
  if (!can_reduce(step.cells.plan)) {
    stored_cells_ = std::make_unique<PassLauncher>(runtime, step.cells);
  }
  const ResidentPass cells = stored_cells_ ? make_stored_pass(step.cells) : step.cells;
  const auto load_pass = [&](const char* function) {
    const std::string name =
        fmt::format(fmt::runtime(function), key_bits_ == 32 ? "float" : "double",
                    key_bits_ == 32 ? "unsigned" : "unsigned long long");
    return std::make_unique<PassLauncher>(runtime, cells,
                                          CellReducer{statistics_headers, "statistics::" + name});
  };
  const auto is_requested = [&](statistics::Kind kind) {
    return std::ranges::contains(requests_, kind, &StatisticsStep::Request::kind);
  };
  using enum statistics::Kind;
  sums_ = load_pass("sum_cells<Program, {}, false>");
  if (is_requested(squared_deviations)) deviations_ = load_pass("sum_cells<Program, {}, true>");
  if (is_requested(percentile)) digits_ = load_pass("count_digits<Program, {}, {}>");
  if (is_requested(otsu)) bins_ = load_pass("count_bins<Program>");
}

void StatisticsLauncher::enqueue_step(const JobMemory& memory,
                                      unsigned long long* has_infinite_range) const {
  using statistics::Kind, statistics::State, statistics::Step;
  const StoredCells stored = stored_cells_ ? stored_cells_->store_outputs(memory) : StoredCells{};
  const JobMemory stored_memory{.arrays = {stored.view}};
  const DeviceArray<State> state(runtime_, 1);
  state.fill_zero();

  statistics::StepArguments arguments{
      .state = state.data(),
      .block_count = PlanLauncher::count_reducer_blocks(runtime_.get_properties()),
      .key_bits = key_bits_,
      .bin_bits = bin_bits_,
      .is_integer = is_integer_ ? 1 : 0,
      .has_infinite_range = has_infinite_range};
  const auto enqueue = [&](const PassLauncher* pass, Step step) {
    if (pass != nullptr) {
      pass->enqueue_pass(stored_cells_ ? stored_memory : memory, {}, state.data());
    }
    arguments.step = step;
    runtime_.get_stream().launch(Kernel<statistics::StepArguments>{step_kernel_.get()},
                                 {1, cell::block_threads}, arguments);
  };
  for (const auto& [kind, percent, parameter] : requests_) {
    if (kind < Kind::squared_deviations) {
      std::span(arguments.moments)[static_cast<std::size_t>(kind)] = memory.parameters + parameter;
    }
  }
  enqueue(sums_.get(), Step::finish_sums);
  for (const auto& [kind, percent, parameter] : requests_) {
    arguments.percent = percent;
    arguments.result = memory.parameters + parameter;
    if (kind == Kind::squared_deviations) enqueue(deviations_.get(), Step::finish_deviations);
    if (kind == Kind::otsu) enqueue(bins_.get(), Step::finish_otsu);
    if (kind != Kind::percentile) continue;
    enqueue(nullptr, Step::start_search);
    for (int bit = 0; bit < key_bits_; bit += statistics::digit_bits) {
      enqueue(digits_.get(), Step::narrow_search);
    }
  }
}

}  // namespace tessar::cuda
