// OMP with one thread block per problem. One policy holds the correlations (block_fourier.hpp,
// block_gram.hpp) and another the factor (block_unrolled_factor.hpp, block_tiled_factor.hpp).
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "kernels/omp/block_job.hpp"

namespace tessar::block {

/// A candidate for the next atom.
struct alignas(16) Pivot {
  float power = 0;
  int atom = 0;
  Complex correlation{};
};

/// The GPU's OMP solver, with one thread block per signal. `Correlations` tracks the residual's
/// correlations with the atoms, and `Factor` the inverse Cholesky factor of those selected.
template <class Correlations, class Factor>
class BlockOmp {
 public:
  static constexpr int min_threads = std::max(Correlations::threads, Factor::threads);
  /// Only a tiled factor has work for more than the minimum number of threads.
  static constexpr int max_threads = Factor::spills ? max_block_threads : min_threads;

  static std::size_t get_shared_bytes(const OmpMemory& memory) {
    SharedArena arena;
    arena.allocate_array<Pivot>(max_warps);
    const typename Correlations::SharedArrays correlations(arena, memory);
    const typename Factor::SharedArrays factor(arena, memory);
    return arena.get_used_bytes();
  }

  /// The kernel's entry point. The blocks take the problems in round-robin order.
  TESSAR_DEVICE static void run_thread(const OmpArguments& job) {
    assume_max_threads<max_threads>();
    const int problems = *job.problem_count;
    if (get_block_index() >= problems) return;
    BlockOmp omp(job, SharedArena(get_shared_memory()));
    for (int problem = get_block_index(); problem < problems; problem += get_block_count()) {
      omp.solve_signal(job.problems[problem]);
      sync_block();
    }
  }

 private:
  TESSAR_DEVICE BlockOmp(const OmpArguments& job, SharedArena arena)
      : job_(job),
        warp_pivots_(arena.allocate_array<Pivot>(max_warps)),
        correlations_(arena, job),
        factor_(arena, job) {}

  TESSAR_DEVICE void solve_signal(int signal) {
    const int mask = job_.dictionary.get_mask(signal);
    factor_.start_problem();
    correlations_.start_problem(std::int64_t{signal} * job_.dictionary.size, mask);
    const float scale = normalize_correlations(job_.dictionary.get_correlation_gain(mask));
    const OmpOutcome outcome = run_pursuit(mask, scale);
    factor_.emit_amplitudes(outcome.atoms, [&](int atom, Complex amplitude) {
      job_.solution[job_.layout.get_offset(atom, signal)] =
          amplitude * (job_.dictionary.get_amplitude_gain(mask, atom) / scale);
      job_.nonzero_rows[job_.layout.get_row(atom)] = 1;
    });
    if (get_thread_index() == 0) job_.outcomes[signal] = outcome;
  }

  /// Returns, on all threads, the atom that maximizes `measure(tie_weight, correlation)`.
  template <class Measure>
  TESSAR_DEVICE Pivot find_strongest(Measure measure) {
    if (get_warp_index() < Correlations::get_scan_warp_count()) {
      // Finding the maximum before its index shortens the dependency chain that other warps wait
      // for.
      Pivot thread_pivot;
      correlations_.for_each([&](int /*atom*/, float weight, const Complex& value) {
        thread_pivot.power = fmaxf(thread_pivot.power, measure(weight, value));
      });
      // Non-negative floats have the same order as their bits.
      const auto bits = std::bit_cast<std::uint32_t>(thread_pivot.power);
      const std::uint32_t winners = collect_warp_votes(bits == reduce_warp_max(bits));
      correlations_.for_each([&](int atom, float weight, const Complex& value) {
        if (measure(weight, value) == thread_pivot.power) {
          thread_pivot = {thread_pivot.power, atom, value};
        }
      });
      if (winners << (warp_size - 1 - get_lane_index()) == 1U << (warp_size - 1)) {
        warp_pivots_[get_warp_index()] = thread_pivot;
      }
    }
    sync_block();
    Pivot best = warp_pivots_[0];
    for (int warp = 1; warp < Correlations::get_scan_warp_count(); ++warp) {
      const Pivot other = warp_pivots_[warp];
      if (other.power > best.power) best = other;
    }
    return best;
  }

  /// Multiplies the correlations by `gain`, and by a power of two that brings the largest near 1,
  /// which it returns.
  TESSAR_DEVICE float normalize_correlations(float gain) {
    const auto largest_part = [](float /*weight*/, Complex c) {
      return fmaxf(fabsf(c.re), fabsf(c.im));
    };
    const float scale = compute_normalizing_scale(find_strongest(largest_part).power * gain);
    if (get_warp_index() < Correlations::get_scan_warp_count()) {
      correlations_.for_each(
          [&](int /*atom*/, float /*weight*/, Complex& value) { value = value * (scale * gain); });
    }
    sync_block();
    return scale;
  }

  /// Selects atoms until a stopping rule applies. `scale` is from `normalize_correlations`.
  TESSAR_DEVICE OmpOutcome run_pursuit(int mask, float scale) {
    const int limit = job_.dictionary.get_atom_limit(mask, job_.limits.atoms);
    const auto by_power = [](float weight, Complex c) { return compute_power(c) * weight; };
    const Complex* first_column = job_.gram + job_.dictionary.get_gram_offset(mask, 0);
    const auto column_step = static_cast<int>(job_.dictionary.get_gram_offset(0, 1) -
                                              job_.dictionary.get_gram_offset(0, 0));

    Pivot pivot = find_strongest(by_power);
    const StoppingRule rule(job_.limits, scale, pivot.power);
    for (int chosen = 0;; ++chosen) {
      if (!rule.is_above_floor(pivot.power)) return {chosen, rule.get_stop_reason(pivot.power)};
      const float squared_length =
          factor_.project_atom(first_column + std::int64_t{pivot.atom} * column_step, chosen);
      if (!StoppingRule::is_independent(squared_length)) return {chosen, StopReason::dependent};

      const float inverse = compute_reciprocal(squared_length);
      const Complex step = pivot.correlation * inverse;
      factor_.append_atom(pivot.atom, chosen, inverse, step,
                          [&](int column, int atom, Complex entry) {
                            correlations_.set_direction(column, atom, entry);
                          });
      sync_block();
      if (chosen + 1 >= limit) return {chosen + 1, StopReason::atom_limit};
      correlations_.update_residual(step, chosen + 1);
      pivot = find_strongest(by_power);
    }
  }

  const OmpArguments& job_;
  Pivot* warp_pivots_;
  Correlations correlations_;
  Factor factor_;
};

}  // namespace tessar::block
