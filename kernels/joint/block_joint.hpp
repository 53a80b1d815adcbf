// The joint solver's kernels, which run between cuFFT's transforms. They accept any block count.
//
// Between steps the estimate exists only as its shrunk segments. Each kernel that reads it
// overlap-adds them, which saves a pass over the grid.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "kernels/joint/shrinkage.hpp"
#include "kernels/math/block_complex.hpp"

namespace tessar::block {

TESSAR_INLINE Real select_max(Real a, Real b) { return a > b ? a : b; }
TESSAR_INLINE Real select_min(Real a, Real b) { return a < b ? a : b; }
TESSAR_INLINE Real compute_sqrt(Real a) { return sqrtf(a); }
/// Reinterprets the bits of `a` as an int, and returns that integer as a float.
TESSAR_INLINE Real convert_bits_to_float(Real a) {
  return static_cast<float>(std::bit_cast<int>(a));
}
/// Truncates `a` to an int, and reinterprets that integer's bits as a float.
TESSAR_INLINE Real convert_float_to_bits(Real a) {
  return std::bit_cast<float>(static_cast<int>(a));
}

#include "kernels/joint/shrinkage_inl.hpp"

inline constexpr int joint_threads = 256;

/// The parameters of the queued steps. They are in GPU memory, so that one graph runs any step.
struct JointSchedule {
  struct Step {
    Shrinkage shrinkage;
    float previous_momentum = 0;
  };

  // No kernel writes a member that its other threads read.
  unsigned next_step = 0;  ///< Incremented by `shrink_scenes`.
  Shrinkage shrinkage;     ///< The running step's, copied by `split_segments`.
  std::array<Step, 64> steps;
};

/// The inputs of one fold.
struct FoldArguments {
  const Complex* known;
  const std::ptrdiff_t* validation_indices;
  unsigned validation_count;
};

/// The arguments of all joint kernels. Sizes are unsigned 32-bit integers, whose division is
/// several times faster than that of wider ones.
struct JointArguments {
  unsigned bursts;  ///< Each fold's `known` has `bursts` rows and `frequencies` columns.
  unsigned frequencies;
  unsigned rows;  ///< Each fold's grid has `rows` rows and `columns` columns.
  unsigned columns;
  unsigned segments;
  unsigned segment_rows;
  unsigned fold_count;
  float inverse_length;  ///< Cancels the gain of a DFT followed by its inverse.
  std::array<FoldArguments, max_fold_count> folds;

  JointSchedule* schedule;
  Complex* phase_corrections;  ///< One for each burst of each fold. Null without refocusing.
  Complex* previous;           ///< The estimate before that in `shrunk`, for each fold.
  Complex* scenes;             ///< The scenes of all folds and segments, in order, as in `shrunk`.
  Complex* shrunk;

  Complex* output;  ///< The result of `read` and `sample`, with the dimensions below.
  unsigned output_rows;
  unsigned output_columns;
};

/// The joint solver's GPU kernels. `JointBody` maps each to its function.
enum class JointKernel : std::uint8_t { refocus, split, shrink, read, sample };

TESSAR_DEVICE unsigned get_global_index() {
  return get_block_index() * get_thread_count() + get_thread_index();
}
TESSAR_DEVICE unsigned get_grid_stride() { return get_block_count() * get_thread_count(); }
TESSAR_DEVICE bool is_known(Complex sample) { return !std::isnan(sample.re); }

/// The offsets in `scenes` and the taper weights of one grid cell in the two half-overlapping
/// segments that contain it: in the first (`rising`) half of one, and the second half of the other.
/// With one segment, only `rising` applies.
struct Overlap {
  unsigned rising;
  unsigned falling;
  float rising_weight;
  float falling_weight;
};

/// Locates a cell of the grid of `fold` in the segments that contain it.
TESSAR_DEVICE Overlap find_overlap(const JointArguments& job, unsigned fold, unsigned row,
                                   unsigned column) {
  if (job.segments == 1) return {(fold * job.rows + row) * job.columns + column, 0, 1, 0};
  const unsigned hop = job.segment_rows / 2;
  const unsigned offset = row % hop;
  const unsigned rising = (2 * (fold * job.rows + row) - offset) * job.columns + column;
  const unsigned wrap = row < hop ? 2 * job.rows : 0;
  // The window is a half period of a sine, so its second half is the cosine of its first.
  const Complex weights =
      compute_phasor(static_cast<int>(2 * offset + 1), static_cast<int>(2 * job.segment_rows));
  return {rising, rising + (wrap - hop) * job.columns, weights.im, weights.re};
}

/// Returns the estimate at one cell, by overlap-adding the shrunk segments.
TESSAR_DEVICE Complex join_segments(const JointArguments& job, const Overlap& at) {
  if (job.segments == 1) return job.shrunk[at.rising];
  return job.shrunk[at.rising] * at.rising_weight + job.shrunk[at.falling] * at.falling_weight;
}

/// Computes the phase that aligns each burst's known samples with the extrapolated estimate, with
/// one warp per burst.
TESSAR_DEVICE void estimate_phase_corrections(const JointArguments& job) {
  const float momentum = job.schedule->steps[job.schedule->next_step].previous_momentum;
  for (unsigned task = get_global_index() / warp_size; task < job.fold_count * job.bursts;
       task += get_grid_stride() / warp_size) {
    const unsigned fold = task / job.bursts;
    const unsigned row = task % job.bursts;
    Complex sum{};
    for (unsigned column = get_lane_index(); column < job.frequencies; column += warp_size) {
      const Complex sample = job.folds[fold].known[row * job.frequencies + column];
      if (!is_known(sample)) continue;
      Complex previous = job.previous[(fold * job.rows + row) * job.columns + column];
      const Complex estimate = join_segments(job, find_overlap(job, fold, row, column));
      sum = add_conjugate_product(sum, sample, apply_momentum(previous, estimate, momentum));
    }
    for (int lanes = warp_size / 2; lanes > 0; lanes /= 2) sum = sum + shuffle_xor(sum, lanes);
    if (get_lane_index() == 0) job.phase_corrections[task] = normalize_phasor(sum);
  }
}

/// Extrapolates the estimate, inserts the known samples, and copies each cell to the segments that
/// contain it.
TESSAR_DEVICE void split_segments(const JointArguments& job) {
  const JointSchedule::Step& step = job.schedule->steps[job.schedule->next_step];
  const float momentum = step.previous_momentum;
  if (get_global_index() == 0) job.schedule->shrinkage = step.shrinkage;
  for (unsigned cell = get_global_index(); cell < job.fold_count * job.rows * job.columns;
       cell += get_grid_stride()) {
    const unsigned column = cell % job.columns;
    const unsigned row = cell / job.columns % job.rows;
    const unsigned fold = cell / job.columns / job.rows;
    const Overlap at = find_overlap(job, fold, row, column);
    // All loads come before the first store, so that they are in flight together.
    const bool is_sampled = row < job.bursts && column < job.frequencies;
    const Complex sample =
        is_sampled ? job.folds[fold].known[row * job.frequencies + column] : Complex{};
    Complex value = apply_momentum(job.previous[cell], join_segments(job, at), momentum);
    if (is_sampled && is_known(sample)) {
      value = job.phase_corrections != nullptr
                  ? sample * job.phase_corrections[fold * job.bursts + row]
                  : sample;
    }
    job.scenes[at.rising] = value * at.rising_weight;
    if (job.segments > 1) job.scenes[at.falling] = value * at.falling_weight;
  }
}

/// Each thread processes this many rows of one column, so that it reuses each row's smoothed power.
inline constexpr unsigned shrink_row_count = 4;

/// Writes to `shrunk` each cell of `scenes` times the gain for its smoothed power.
TESSAR_DEVICE void shrink_scenes(const JointArguments& job) {
  const Shrinkage rule = job.schedule->shrinkage;
  if (get_global_index() == 0) ++job.schedule->next_step;
  const unsigned runs = (job.segment_rows + shrink_row_count - 1) / shrink_row_count;
  for (unsigned task = get_global_index();
       task < job.fold_count * job.segments * runs * job.columns; task += get_grid_stride()) {
    const unsigned column = task % job.columns;
    const unsigned top = task / job.columns % runs * shrink_row_count;
    const unsigned origin = task / job.columns / runs * job.segment_rows * job.columns;
    const unsigned left = (column == 0 ? job.columns : column) - 1;
    const unsigned right = column + 1 == job.columns ? 0 : column + 1;
    std::array<Complex, shrink_row_count + 2> cells{};
    std::array<float, shrink_row_count + 2> powers{};
    unsigned row = (top == 0 ? job.segment_rows : top) - 1;
    TESSAR_UNROLL
    for (unsigned i = 0; i < shrink_row_count + 2; ++i) {
      const Complex* line = job.scenes + origin + row * job.columns;
      cells[i] = line[column];
      powers[i] = smooth_power(compute_power(line[left]), compute_power(cells[i]),
                               compute_power(line[right]), rule.smoothing);
      row = row + 1 == job.segment_rows ? 0 : row + 1;
    }
    TESSAR_UNROLL
    for (unsigned i = 0; i < shrink_row_count; ++i) {
      if (top + i >= job.segment_rows) break;
      const float local_power =
          smooth_power(powers[i], powers[i + 1], powers[i + 2], rule.smoothing);
      job.shrunk[origin + (top + i) * job.columns + column] =
          cells[i + 1] * (rule.sparse ? compute_gain<true>(local_power, rule, job.inverse_length)
                                      : compute_gain<false>(local_power, rule, job.inverse_length));
    }
  }
}

/// Copies the first rows and columns of the first fold's estimate to `output`.
TESSAR_DEVICE void read_estimate(const JointArguments& job) {
  for (unsigned cell = get_global_index(); cell < job.output_rows * job.output_columns;
       cell += get_grid_stride()) {
    job.output[cell] = join_segments(
        job, find_overlap(job, 0, cell / job.output_columns, cell % job.output_columns));
  }
}

/// Copies each fold's estimate at its validation indices to a row of `output`.
TESSAR_DEVICE void sample_estimate(const JointArguments& job) {
  for (unsigned cell = get_global_index(); cell < job.output_rows * job.output_columns;
       cell += get_grid_stride()) {
    const unsigned fold = cell / job.output_columns;
    const unsigned i = cell % job.output_columns;
    Complex value{};
    if (i < job.folds[fold].validation_count) {
      const auto index = static_cast<unsigned>(job.folds[fold].validation_indices[i]);
      value = join_segments(
          job, find_overlap(job, fold, index / job.frequencies, index % job.frequencies));
    }
    job.output[cell] = value;
  }
}

/// Adapts the function that `Kernel` names to `cuda::make_kernel`.
template <JointKernel Kernel>
struct JointBody {
  TESSAR_DEVICE static void run_thread(const JointArguments& job) {
    if constexpr (Kernel == JointKernel::refocus) estimate_phase_corrections(job);
    if constexpr (Kernel == JointKernel::split) split_segments(job);
    if constexpr (Kernel == JointKernel::shrink) shrink_scenes(job);
    if constexpr (Kernel == JointKernel::read) read_estimate(job);
    if constexpr (Kernel == JointKernel::sample) sample_estimate(job);
  }
};

}  // namespace tessar::block
