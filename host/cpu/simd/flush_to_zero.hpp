// A scoped floating-point mode for the calling thread.
#pragma once

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace tessar::cpu {

/// Flushes subnormal results to zero during its lifetime. Some processors take a hundred cycles
/// over each product that underflows.
class FlushToZero {
#ifdef __x86_64__
 public:
  FlushToZero() { _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON); }
  FlushToZero(const FlushToZero&) = delete;
  FlushToZero& operator=(const FlushToZero&) = delete;
  ~FlushToZero() { _mm_setcsr(saved_); }

 private:
  unsigned saved_ = _mm_getcsr();
#endif
};

}  // namespace tessar::cpu
