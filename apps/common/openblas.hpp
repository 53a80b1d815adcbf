// Keeps OpenBLAS, which GDAL may load, from starting its thread pool.
#pragma once

#include <cstdlib>

namespace tessar::apps {

/// Must run before OpenBLAS is loaded. OpenBLAS would start a thread per core; these spin beside
/// Tessar's threads, and under an address-space limit they never exit.
inline void disable_openblas_threads() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread runs yet
  setenv("OPENBLAS_NUM_THREADS", "1", 1);
}

}  // namespace tessar::apps
