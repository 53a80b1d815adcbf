// Decides which stages of a plan share a kernel, so that the planes between them need no memory.
#pragma once

#include <optional>
#include <vector>

#include "compute/plan.hpp"
#include "cuda/raster/filter_source.hpp"

namespace tessar::cuda {

/// The longest program that is unrolled. A longer one would take longer to compile than most jobs
/// run, so its kernel interprets a table instead.
inline constexpr std::size_t max_unrolled_instructions = 3000;

/// The stages of one kernel: a filter, a program, or a filter and the program that reads its
/// result.
struct StageGroup {
  std::optional<std::size_t> filter;
  std::optional<std::size_t> program;
};

/// The kernels of a plan.
struct FusedPlan {
  std::vector<StageGroup> groups;  ///< In the order of their launches.

  /// For each plane, the program that its readers compute in place of a load, or null. Such a
  /// program has one real output, and reads only planes in memory, without offsets.
  std::vector<const PlanStage*> inlined_programs;
};

/// Groups the stages of `plan`, to which the result points. `filters` has one entry per stage,
/// which is set for a filter.
FusedPlan fuse_stages(const Plan& plan, const std::vector<std::optional<FilterSource>>& filters);

/// Returns whether `program` uses a cell's row or column.
bool uses_position(const Program& program);

/// Returns whether `program` counts any cell exception.
bool counts_exceptions(const Program& program);

}  // namespace tessar::cuda
