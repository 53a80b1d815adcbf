// Compiles the dense solver once for each instruction set, and picks one at run time.
#include "cpu/sar/dense_lanes.hpp"

#include <algorithm>
#include <array>
#include <type_traits>
#include <vector>

#include "core/parallel.hpp"
#include "core/simd_dispatch.hpp"
#include "cpu/simd/flush_to_zero.hpp"
#include "kernels/omp/dense_omp.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/sar/dense_lanes.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tessar::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

namespace f32 {
using Scalar = float;
using ScalarComplex = dense::f32::Complex;
#include "cpu/simd/arithmetic_inl.hpp"
// `Team` needs arithmetic_inl.hpp, so this include must come second.
#include "cpu/sar/dense_team_inl.hpp"
}  // namespace f32

namespace f64 {
using Scalar = double;
using ScalarComplex = dense::f64::Complex;
#include "cpu/simd/arithmetic_inl.hpp"  // NOLINT(readability-duplicate-include)
// `Team` needs arithmetic_inl.hpp, so this include must come second.
#include "cpu/sar/dense_team_inl.hpp"  // NOLINT(readability-duplicate-include)
}  // namespace f64

/// Implements `solve_dense_signal` for this instruction set.
void run_pursuit(dense::NumberType number, const dense::Job& job, Index signal, std::byte* memory,
                 bool is_parallel, Progress& progress) {
  dense::dispatch_number(number, [&](auto zero) {
    using Cell = decltype(zero);
    using Team =
        std::conditional_t<std::is_same_v<dense::RealType<Cell>, float>, f32::Team, f64::Team>;
    Team team(progress, is_parallel);
    dense::Omp<Cell, Team>(team, job, memory).solve_signal(signal);
  });
}

}  // namespace
}  // namespace tessar::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tessar::cpu {

void solve_dense_signal(dense::NumberType number, const dense::Job& job, Index signal,
                        std::byte* memory, bool is_parallel, Progress& progress) {
  TESSAR_DISPATCH(run_pursuit)(number, job, signal, memory, is_parallel, progress);
}

}  // namespace tessar::cpu
#endif
