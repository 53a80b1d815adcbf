// Defines a pass, which evaluates one plan over an area, and runs a pass on one device.
#pragma once

#include <optional>
#include <vector>

#include "compute/raster_kernels.hpp"
#include "core/progress.hpp"
#include "raster/engine/tiling.hpp"
#include "runtime/device_selector.hpp"

namespace tessar::raster {

/// Identifies one input band: a source and a zero-based band index in it.
struct SourceBand {
  Source* source = nullptr;
  int band = 0;
};

/// A sink and the number of consecutive plan outputs that are its bands.
struct Target {
  Sink* sink = nullptr;
  std::size_t band_count = 0;
};

/// A plan, the bands that it reads, and the shards in which it is evaluated.
struct Pass {
  Plan plan;
  std::vector<SourceBand> inputs;  ///< One per plan input. Bands of one source are adjacent.
  /// The index in `inputs` of the clip mask. Where it is zero, the other inputs need not be read.
  std::optional<std::size_t> clip;
  Tiling tiling;
};

/// The time spent in each phase, summed over all threads.
struct BusySeconds {
  double read = 0;
  double compute = 0;
  double write = 0;

  void add_seconds(const BusySeconds& other) {
    *this = {read + other.read, compute + other.compute, write + other.write};
  }
};

/// The exception counts and timings of a shard, or their sums over a pass.
struct PassStatistics {
  ExceptionCounts exception_counts{};
  BusySeconds busy;

  void add_statistics(const PassStatistics& other);
};

/// Throws an Error if `counts` has an overflow of an integer or of float32. The message names the
/// rows of `window`, if that is given.
void reject_overflow(const ExceptionCounts& counts, const std::optional<Window>& window = {});

/// Returns whether the CPU or a GPU evaluates `plan` on `cell_count` output cells sooner.
runtime::DeviceChoice choose_device(const runtime::DeviceSelector& devices, const Plan& plan,
                                    double cell_count);

/// Returns whether the sink of any target needs `shard`.
bool is_shard_needed(std::span<const Target> targets, Index shard);

/// Evaluates the shards in a TBB pipeline, so that reading, computing and merging overlap.
/// `targets` receive the plan's outputs in order.
PassStatistics run_pass(const Pass& pass, CellKernel& kernel, std::span<const Target> targets,
                        Progress& progress);

}  // namespace tessar::raster
