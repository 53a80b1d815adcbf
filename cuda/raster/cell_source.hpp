// Generates the CUDA kernels of a plan. Their source contains only op names and numbers, never text
// from the user.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cuda/raster/stage_fusion.hpp"

namespace tessar::cuda {

/// The first line of a kernel that has barriers. Only the tests' emulator needs to know that.
inline constexpr std::string_view cooperative_marker = "// This kernel has barriers.\n";

/// The source of one kernel, and what its launches need.
struct KernelSource {
  std::string text;
  const PlanStage* stage = nullptr;  ///< The filter, or else the program, that it computes.
  std::optional<FilterSource> filter;

  /// The plane of each of its views: `output_count` outputs, and then the inputs.
  std::vector<int> planes;
  std::size_t output_count = 0;

  // The remaining members describe a program's kernel.
  int cells_per_thread = 1;
  bool ignores_rows = false;     ///< Contiguous planes may be passed as one long row.
  std::vector<long long> table;  ///< For `cell::Launch`. Empty if the program is unrolled.
  long long scratch_bytes_per_thread = 0;
};

/// A device function that consumes the cells of a program's outputs in place of storing them.
struct CellReducer {
  std::string headers;   ///< The text that `function` needs.
  std::string function;  ///< It takes the `cell::Launch`, and calls `compute_tiles<Program>`.
};

/// Returns the kernels of `plan` in launch order. They point to its stages. With a `reducer`,
/// `can_reduce(plan)` must be true.
std::vector<KernelSource> generate_kernels(const Plan& plan, const DeviceProperties& gpu,
                                           const std::optional<CellReducer>& reducer = {});

/// Returns whether `plan` is one unrolled program, whose outputs a reducer can consume.
bool can_reduce(const Plan& plan);

/// Returns the CUDA expression of a constant, a parameter, a position, a cast or a cell op, for the
/// cell at `row` and `column`. `format_operand(i)` returns the expression of operand i, and `bits`
/// is that of `node.bits`.
std::string format_instruction(const Instruction& node, std::string_view bits,
                               const std::function<std::string(int)>& format_operand);

const char* get_cuda_type_name(CellType type);

}  // namespace tessar::cuda
