// Reads headerless files of little-endian samples.
#pragma once

#include <string>

#include "core/memory_limit.hpp"
#include "sar/readers/echo_options.hpp"

namespace tessar::sar {

/// Reads `path`, with one row for each pulse. Throws an IoError unless its size is a whole number
/// of pulses, and a MemoryError if the samples exceed `memory`.
ComplexMatrix read_raw_samples(const std::string& path, const RawLayout& layout,
                               const MemoryLimit& memory);

}  // namespace tessar::sar
