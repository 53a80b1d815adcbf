// Calls the version of a Highway function that was compiled for the active instruction set.
// Highway's own dispatch needs libhwy, and Debian 12's takes 3.5 ms to load, calibrating a timer.
#pragma once

#include <array>
#include <cstdint>
#include <type_traits>

namespace tessar {

/// The SIMD targets in ascending order. `baseline` is Highway's static target: scalar code on
/// x86-64, and NEON on ARM.
enum class InstructionSet : std::uint8_t { baseline, sse4, avx2, avx512 };

/// Returns the best instruction set that this CPU supports. It supports the lower ones too.
inline InstructionSet detect_instruction_set() {
#ifdef __x86_64__
  // Highway compiles its x86 vector targets with AES and carry-less multiplication enabled.
  if (__builtin_cpu_supports("aes") && __builtin_cpu_supports("pclmul")) {
    if (__builtin_cpu_supports("x86-64-v4")) return InstructionSet::avx512;
    if (__builtin_cpu_supports("x86-64-v3")) return InstructionSet::avx2;
    if (__builtin_cpu_supports("x86-64-v2")) return InstructionSet::sse4;
  }
#endif
  return InstructionSet::baseline;
}

/// Returns the instruction set that dispatch uses. Change it only while no vector code is running.
inline InstructionSet& get_active_instruction_set() {
  static InstructionSet active = detect_instruction_set();
  return active;
}

/// Returns the best version up to the active instruction set. `versions` are those for SSE4, AVX2
/// and AVX-512, each null if it was not compiled.
template <class Function>
Function* select_version(Function* baseline,
                         const std::array<std::type_identity_t<Function>*, 3>& versions) {
  for (int index = static_cast<int>(get_active_instruction_set()) - 1; index >= 0; --index) {
    if (versions[index] != nullptr) return versions[index];
  }
  return baseline;
}

}  // namespace tessar

/// Replaces HWY_EXPORT and HWY_DYNAMIC_DISPATCH: `TESSAR_DISPATCH(function)(arguments)`.
#define TESSAR_DISPATCH(function)     \
  ::tessar::select_version(           \
      &HWY_STATIC_DISPATCH(function), \
      {HWY_CHOOSE_SSE4(function), HWY_CHOOSE_AVX2(function), HWY_CHOOSE_AVX3(function)})
