// Replaces common chains of ops with fused ops, which take one pass over a block on the CPU.
#pragma once

#include <cstdint>

#include "compute/program.hpp"

namespace tessar::cpu {

/// An op that only the CPU has. Its instruction is an `Op::cast` whose `bits` are this value, and
/// whose `operand_type` is the floating-point type of its first operand.
enum class FusedOp : std::uint8_t {
  none,
  clip,            ///< `minimum(maximum(x, low), high)`, whose limits are not NaN.
  is_nan,          ///< `x != x`.
  is_outside,      ///< `x < low || x > high`.
  mask_unordered,  ///< `x`, or NaN if either of the other two operands is NaN.
  saturate,  ///< `x` truncated to the nearest value of an integer type, or `fallback` for NaN.
};

/// Returns the fused op of `node`, or `FusedOp::none` for an ordinary instruction.
constexpr FusedOp get_fused_op(const Instruction& node) {
  return node.op == Op::cast ? static_cast<FusedOp>(node.bits) : FusedOp::none;
}

/// Returns a program with the same results, in which fused ops replace the chains that they equal.
Program fuse_ops(Program program);

}  // namespace tessar::cpu
