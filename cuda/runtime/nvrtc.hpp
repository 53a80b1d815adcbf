// Compiles CUDA source at run time. It needs no GPU, and loads NVRTC on the first call.
#pragma once

#include <string>

namespace tessar::cuda {

/// Compiles for a compute `capability` such as 90. Throws a DeviceError with NVRTC's first message.
std::string compile_cubin(const std::string& source, int capability);

/// Calls `compile_cubin` through a cache in `$XDG_CACHE_HOME/tessar/kernels`, which may be deleted
/// at any time.
std::string get_cached_cubin(const std::string& source, int capability);

}  // namespace tessar::cuda
