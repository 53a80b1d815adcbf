#include "raster/engine/pass.hpp"

#include <oneapi/tbb/parallel_pipeline.h>

#include <algorithm>

#include "compute/cuda_backend.hpp"
#include "core/error.hpp"
#include "core/parallel.hpp"
#include "core/pool.hpp"
#include "core/stopwatch.hpp"
#include "cpu/cpu_backend.hpp"
#include "raster/engine/shard_evaluator.hpp"

namespace tessar::raster {

void PassStatistics::add_statistics(const PassStatistics& other) {
  std::ranges::transform(exception_counts, other.exception_counts, exception_counts.begin(),
                         std::plus{});
  busy.add_seconds(other.busy);
}

void reject_overflow(const ExceptionCounts& counts, const std::optional<Window>& window) {
  const auto format_rows = [&] {
    return window ? fmt::format(" in rows {} to {}", window->row, window->get_end_row() - 1) : "";
  };
  if (counts.get(CellException::integer_overflow) > 0) {
    throw Error(
        "an integer result overflows 64 bits, or a zone or class code exceeds 53 bits{}; convert "
        "an "
        "operand with float64(...)",
        format_rows());
  }
  if (counts.get(CellException::float32_overflow) > 0) {
    throw Error("a result overflows float32{}; use {}, or convert an operand with float64(...)",
                format_rows(), option_reference("precision", "double"));
  }
}

runtime::DeviceChoice choose_device(const runtime::DeviceSelector& devices, const Plan& plan,
                                    double cell_count) {
  // The CPU's estimate is for an otherwise idle desktop core. On an H200's host, where all hardware
  // threads were busy, each took about this many times as long.
  constexpr double busy_thread_slowdown = 3;
  return devices.choose_faster_device([&] {
    return runtime::CostEstimate{cell_count * cpu::estimate_seconds_per_cell(plan) *
                                     busy_thread_slowdown / get_thread_count(),
                                 cell_count * cuda::estimate_seconds_per_cell(plan),
                                 cuda::estimate_setup_seconds(plan)};
  });
}

bool is_shard_needed(std::span<const Target> targets, Index shard) {
  return std::ranges::any_of(targets,
                             [&](const Target& target) { return target.sink->needs_shard(shard); });
}

PassStatistics run_pass(const Pass& pass, CellKernel& kernel, std::span<const Target> targets,
                        Progress& progress) {
  Pool<ShardEvaluator> evaluators;
  const Index shard_count = pass.tiling.get_shard_count();
  const bool is_serial = shard_count == 1 || pass.tiling.max_in_flight == 1;

  // Shards are merged in order, so no two that are in flight use the same slot.
  std::vector<ShardOutput> slots(is_serial ? 1 : pass.tiling.max_in_flight);
  Index next_shard = 0;
  std::size_t issued_count = 0;
  const auto issue_shard = [&]() -> ShardOutput* {
    while (next_shard < shard_count && !is_shard_needed(targets, next_shard)) ++next_shard;
    if (next_shard == shard_count) return nullptr;
    ShardOutput& output = slots[issued_count++ % slots.size()];
    output.shard = next_shard++;
    return &output;
  };
  const auto evaluate = [&](ShardOutput* output) {
    evaluators.acquire_object([&] { return ShardEvaluator(pass, kernel); })
        ->evaluate_shard(targets, *output, progress);
    return output;
  };
  PassStatistics statistics;
  Index merged_end = 0;
  const auto merge = [&](ShardOutput* output) {
    const Stopwatch watch;
    for (std::size_t i = 0; i < targets.size(); ++i) {
      targets[i].sink->merge_result(output->results[i]);
    }
    output->results.clear();
    statistics.add_statistics(output->statistics);
    statistics.busy.write += watch.get_seconds();
    const Index previous_end = std::exchange(merged_end, output->shard + 1);
    progress.report_progress(static_cast<double>(merged_end - previous_end) /
                             static_cast<double>(shard_count));
  };

  if (is_serial) {  // Run on the calling thread, without starting TBB's workers.
    while (ShardOutput* output = issue_shard()) merge(evaluate(output));
    return statistics;
  }
  const auto issue_or_stop = [&](tbb::flow_control& flow) {
    ShardOutput* output = issue_shard();
    if (output == nullptr) flow.stop();
    return output;
  };
  using tbb::filter_mode;
  tbb::parallel_pipeline(
      slots.size(),
      tbb::make_filter<void, ShardOutput*>(filter_mode::serial_in_order, issue_or_stop) &
          tbb::make_filter<ShardOutput*, ShardOutput*>(filter_mode::parallel, evaluate) &
          tbb::make_filter<ShardOutput*, void>(filter_mode::serial_in_order, merge));
  return statistics;
}

}  // namespace tessar::raster
