// Lists and selects the vector instruction sets that this build and this CPU support.
#pragma once

#include <string>
#include <vector>

namespace tessar::cpu {

/// Returns the supported instruction sets, best first, such as "avx512", "avx2" and "scalar".
std::vector<std::string> list_instruction_sets();

/// Makes all vector code in this process use `name`. Throws a UsageError if it is not supported.
void select_instruction_set(const std::string& name);

std::string get_instruction_set_name();

/// Returns the operations per second of all threads in a loop of float32 multiply-adds.
double measure_peak_flops();

}  // namespace tessar::cpu
