// Solves one signal of a dense OMP problem on the CPU.
#pragma once

#include "core/matrix.hpp"
#include "core/progress.hpp"
#include "kernels/omp/dense_job.hpp"

namespace tessar::cpu {

/// The scalar part of the team interface of kernels/omp/dense_omp.hpp, for one thread.
class SerialTeam {
 public:
  explicit SerialTeam(Progress& progress) : progress_(progress) {}

  template <class Body>
  TESSAR_INLINE static void for_each(int count, Body body) {
    for (int i = 0; i < count; ++i) body(i);
  }

  static void sync_threads() {}
  static auto reduce_sum(auto value) { return value; }
  static auto reduce_max(auto value) { return value; }

 protected:
  /// Counts work, and polls `progress` periodically so that a long solve can be cancelled.
  void count_products(Index products) {
    constexpr Index products_between_checks = 1 << 26;
    product_count_ += products;
    if (product_count_ < products_between_checks) return;
    product_count_ = 0;
    progress_.report_progress(0);
  }

 private:
  Progress& progress_;
  Index product_count_ = 0;
};

/// Solves `signal` with the active instruction set. `memory` holds a `dense::Workspace`. With
/// `is_parallel`, long inner products are distributed over all threads.
void solve_dense_signal(dense::NumberType number, const dense::Job& job, Index signal,
                        std::byte* memory, bool is_parallel, Progress& progress);

}  // namespace tessar::cpu
