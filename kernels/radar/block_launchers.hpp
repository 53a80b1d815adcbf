// The GPU kernels that run a radar operation over a matrix. They accept any block count.
#pragma once

#include "kernels/radar/views.hpp"

namespace tessar::radar {

inline constexpr int launcher_threads = 256;

/// Applies a cell operation. A task is a run of up to `launcher_threads` cells of one row.
template <class Operation>
struct MapKernel {
  Operation operation;
  Index columns;
  unsigned tasks_per_row;  ///< 32-bit division is several times faster than a wider one.
  unsigned task_count;

  TESSAR_DEVICE static void run_thread(const MapKernel& job) {
    for (auto task = static_cast<unsigned>(block::get_block_index()); task < job.task_count;
         task += block::get_block_count()) {
      const Index column =
          Index{task % job.tasks_per_row} * launcher_threads + block::get_thread_index();
      if (column < job.columns) job.operation.apply(task / job.tasks_per_row, column);
    }
  }
};

/// Reduces each row with one block, in an order that depends only on the row's length.
template <class Operation>
struct ReduceKernel {
  using Result = Operation::Result;
  static constexpr std::size_t shared_bytes = launcher_threads * sizeof(Result);

  Operation operation;
  Index rows;
  Index columns;
  Result* results;  ///< One for each row.

  TESSAR_DEVICE static void run_thread(const ReduceKernel& job) {
    constexpr int fan_in = 16;
    static_assert(fan_in * fan_in == launcher_threads);
    auto* partials = reinterpret_cast<Result*>(block::get_shared_memory());
    const int thread = block::get_thread_index();
    for (Index row = block::get_block_index(); row < job.rows; row += block::get_block_count()) {
      Result sum{};
      TESSAR_UNROLL_LOADS
      for (Index column = thread; column < job.columns; column += launcher_threads) {
        job.operation.accumulate(sum, row, column);
      }
      partials[thread] = sum;
      block::sync_block();
      if (thread < fan_in) {
        for (int i = 1; i < fan_in; ++i) sum = sum + partials[i * fan_in + thread];
        partials[thread] = sum;
      }
      block::sync_block();
      if (thread == 0) {
        for (int i = 1; i < fan_in; ++i) sum = sum + partials[i];
        job.results[row] = sum;
      }
      block::sync_block();
    }
  }
};

/// The reduction that merges the results of a first one.
template <class Partial>
struct MergeResults {
  using Result = Partial;
  Cells<const Result> partials;

  TESSAR_INLINE void accumulate(Result& sum, Index row, Index column) const {
    sum = sum + partials(row, column);
  }
};

}  // namespace tessar::radar
