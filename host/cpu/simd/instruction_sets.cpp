#include "cpu/simd/instruction_sets.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "core/error.hpp"
#include "core/parallel.hpp"
#include "core/simd_dispatch.hpp"
#include "core/stopwatch.hpp"
#include "core/text.hpp"
#include "kernels/portable.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/instruction_sets.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tessar::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

const char* get_target_name() {
  if (HWY_TARGET == HWY_AVX3) return "avx512";
  if (HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128) return "scalar";
  return hwy::TargetName(HWY_TARGET);
}

/// Runs independent chains of multiply-adds, and returns the number of operations.
double multiply_add(int rounds) {
  constexpr int chains = 12;
  const hn::CappedTag<float, 16> tag;
  volatile float opaque = 0.5F;  // Prevents constant folding and dead-code removal.
  const auto half = hn::Set(tag, opaque);
  std::array<hn::Vec<decltype(tag)>, chains> sums{};
  for (auto& sum : sums) sum = hn::Set(tag, opaque);
  for (int round = 0; round < rounds; ++round) {
    TESSAR_UNROLL
    for (int i = 0; i < chains; ++i) sums[i] = hn::MulAdd(sums[i], half, half);
  }
  for (const auto& sum : sums) opaque = hn::GetLane(sum);
  return 2.0 * chains * static_cast<double>(hn::Lanes(tag)) * rounds;
}

}  // namespace
}  // namespace tessar::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tessar::cpu {

std::vector<std::string> list_instruction_sets() {
  std::vector<std::string> names;
  const InstructionSet best = detect_instruction_set();
  if (best >= InstructionSet::avx512) names.emplace_back("avx512");
  if (best >= InstructionSet::avx2) names.emplace_back("avx2");
  if (best >= InstructionSet::sse4) names.emplace_back("sse4");
  names.push_back(to_lower_case(HWY_STATIC_DISPATCH(get_target_name)()));
  return names;
}

void select_instruction_set(const std::string& name) {
  const std::vector<std::string> names = list_instruction_sets();
  const auto match = std::ranges::find(names, name);
  if (match == names.end()) {
    throw UsageError("'{}' is not among this processor's instruction sets: {}", name,
                     fmt::join(names, ", "));
  }
  get_active_instruction_set() = static_cast<InstructionSet>(names.end() - match - 1);
}

std::string get_instruction_set_name() { return to_lower_case(TESSAR_DISPATCH(get_target_name)()); }

double measure_peak_flops() {
  constexpr int rounds = 1 << 20;
  const Index tasks = Index{16} * get_thread_count();
  double best = 0;
  for (int trial = 0; trial < 5; ++trial) {
    const Stopwatch watch;
    const double operation_count = sum_over_rows(
        {tasks, rounds}, [](Index /*task*/) { return TESSAR_DISPATCH(multiply_add)(rounds); });
    best = std::max(best, operation_count / watch.get_seconds());
  }
  return best;
}

}  // namespace tessar::cpu
#endif
