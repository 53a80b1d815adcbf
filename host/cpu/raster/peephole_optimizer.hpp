// Rewrites instructions into cheaper equivalents for the CPU, where each costs a pass over a block.
#pragma once

#include "compute/program.hpp"

namespace tessar::cpu {

/// Returns whether `op` also has loops for 8- and 16-bit integers. Such an op's result fits any
/// type that holds its operands.
constexpr bool has_narrow_loops(Op op) {
  return op == Op::bit_and || op == Op::bit_or || op == Op::bit_xor || op == Op::equal ||
         op == Op::not_equal || op == Op::less || op == Op::less_equal || op == Op::select ||
         op == Op::minimum || op == Op::maximum || op == Op::unchecked_min ||
         op == Op::unchecked_max || op == Op::clamp;
}

Program apply_peephole_rules(Program program);

}  // namespace tessar::cpu
