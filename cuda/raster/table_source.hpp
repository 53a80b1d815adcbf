// Generates an instruction table and its CUDA interpreter, for a program too long to unroll.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compute/plan.hpp"

namespace tessar::cuda {

/// An interpreter and its table. Each table row holds a switch case and four operands.
struct TableSource {
  std::string definitions;  ///< Defines the type `Program` for `cell::compute_tiles`.
  std::vector<long long> table;
  long long scratch_bytes_per_thread = 0;
};

/// Returns the interpreter of the program of `stage`. `get_view_index` maps a plane to its view.
TableSource generate_table_source(const PlanStage& stage,
                                  const std::function<std::size_t(int plane)>& get_view_index);

}  // namespace tessar::cuda
