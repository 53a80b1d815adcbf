// Compiles the lane solver once for each instruction set, and picks one at run time.
#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <span>
#include <vector>

#include "core/aligned_buffer.hpp"
#include "core/simd_dispatch.hpp"
#include "cpu/sar/convolution_plan.hpp"
#include "cpu/sar/fft.hpp"
#include "cpu/sar/omp_batch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/sar/omp_lanes.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tessar::cpu::HWY_NAMESPACE {
namespace {

// clang-format off
#include "cpu/simd/vectors_inl.hpp"
#include "cpu/sar/factor_inl.hpp"
#include "cpu/sar/gram_rows_inl.hpp"
#include "cpu/sar/stages_inl.hpp"
#include "cpu/sar/convolver_inl.hpp"
#include "cpu/sar/fourier_scene_inl.hpp"
#include "cpu/sar/solver_inl.hpp"
// clang-format on

int get_lane_count() { return lanes; }

/// Implements `estimate_solver_bytes` for this instruction set.
double estimate_bytes(const OmpBatch& batch) {
  // The correlations take `size` cells. A circulant dictionary adds a scene and a work array of up
  // to 4 * `size` cells each, and real gains of half that.
  const Index cells = LaneFactor::count_cells(batch.limits.atoms) + Index{5} * batch.limits.atoms +
                      Index{batch.dictionary.circulant ? 11 : 1} * batch.dictionary.size;
  return static_cast<double>(cells * sizeof(Complex));
}

std::unique_ptr<GroupSolver> make_solver(const OmpBatch& batch) {
  return std::make_unique<LaneSolver>(batch);
}

}  // namespace
}  // namespace tessar::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tessar::cpu {

int get_group_size() { return TESSAR_DISPATCH(get_lane_count)(); }

double estimate_solver_bytes(const OmpBatch& batch) {
  return TESSAR_DISPATCH(estimate_bytes)(batch);
}

std::unique_ptr<GroupSolver> make_group_solver(const OmpBatch& batch) {
  return TESSAR_DISPATCH(make_solver)(batch);
}

}  // namespace tessar::cpu
#endif
