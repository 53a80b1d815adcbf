// Generates the CUDA source of a filter, and describes the launches that it needs.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compute/filter.hpp"
#include "cuda/runtime/runtime.hpp"
#include "kernels/cell/launch.hpp"

namespace tessar::cuda {

/// The source of a filter's kernel, and what its launches need.
struct FilterSource {
  std::string headers;  ///< The text that `function` needs in the namespace of the cell ops.

  /// The device function that the kernel calls with its `cell::Launch`. It accesses its input and
  /// its output through the type `Cells`, which the kernel must define.
  std::string function;

  std::vector<long long> table;  ///< For `cell::Launch::table`.
  int level_count = 0;           ///< The value of `cell::Launch::levels`.
  int phase_count = 1;           ///< The launches, which differ in `cell::Launch::phase`.
  int block_threads = 0;
  int min_resident_blocks = 1;  ///< Per multiprocessor. It limits the registers of a thread.
  bool is_cooperative = false;  ///< The kernel has barriers.
  bool loads_once = false;      ///< The kernel loads each input cell about once.

  /// Returns the scratch bytes for an output of at most the given shape, at any position.
  std::function<Index(Shape)> get_scratch_bytes = [](Shape /*shape*/) { return 0; };

  std::function<Grid(const cell::Launch&)> get_grid;
};

/// Returns the fastest algorithm for `filter` whose shared memory fits `gpu`.
FilterSource generate_filter_source(const Filter& filter, const DeviceProperties& gpu);

}  // namespace tessar::cuda
