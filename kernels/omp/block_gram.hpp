// Correlations with any dictionary, held in global memory and updated from the Gram matrix's
// columns.
#pragma once

#include "kernels/omp/block_job.hpp"

namespace tessar::block {

/// The `BlockOmp` policy that updates the residual's correlations from Gram columns.
class GramCorrelations {
 public:
  static constexpr int transform_length = 0;
  static constexpr int threads = 256;

  /// A Gram column, as an offset in the Gram table, and its coefficient.
  struct alignas(16) WeightedColumn {
    std::int64_t column;
    Complex weight;
  };

  /// The thread block's shared memory: the new orthogonal direction, as weighted Gram columns.
  struct SharedArrays {
    WeightedColumn* direction;
    TESSAR_INLINE SharedArrays(SharedArena& arena, const OmpMemory& memory)
        : direction(arena.allocate_array<WeightedColumn>(memory.rows)) {}
  };

  TESSAR_DEVICE GramCorrelations(SharedArena& arena, const OmpArguments& job)
      : job_(job), shared_(arena, job.memory) {}

  /// Returns the number of warps that search for the strongest correlation: all of the block's.
  TESSAR_DEVICE static int get_scan_warp_count() { return get_warp_count(); }

  /// Starts a problem whose correlations, at `offset`, are then updated in place.
  TESSAR_DEVICE void start_problem(std::int64_t offset, int mask) {
    values_ = job_.correlations + offset;
    mask_ = mask;
  }

  /// Calls `visit(atom, tie_weight, correlation)` for each atom of this thread.
  template <class Visit>
  TESSAR_DEVICE void for_each(Visit visit) const {
    const float inverse_size = compute_reciprocal(static_cast<float>(job_.dictionary.size));
    for (int atom = get_thread_index(); atom < job_.dictionary.size; atom += get_thread_count()) {
      visit(atom, job_.limits.compute_tie_weight(atom, inverse_size), values_[atom]);
    }
  }

  /// Stores `entry`, the coefficient of `atom`, as term `column` of the new orthogonal direction.
  TESSAR_DEVICE void set_direction(int column, int atom, Complex entry) const {
    shared_.direction[column] = {job_.dictionary.get_gram_offset(mask_, atom), entry};
  }

  /// Subtracts `step` times the new direction from the residual's correlations.
  TESSAR_DEVICE void update_residual(Complex step, int chosen) const {
    for_each([&](int atom, float /*weight*/, Complex& value) {
      Complex change{};
      TESSAR_UNROLL_LOADS
      for (int i = 0; i < chosen; ++i) {
        const WeightedColumn term = shared_.direction[i];
        change = add_product(change, term.weight, job_.gram[term.column + atom]);
      }
      value = subtract_product(value, step, change);
    });
  }

 private:
  const OmpArguments& job_;
  SharedArrays shared_;
  Complex* values_ = nullptr;
  int mask_ = 0;
};

}  // namespace tessar::block
