// The GPU's kernels for one level of the factorization, and for its adjoint.
#pragma once

#include <algorithm>
#include <array>

#include "kernels/block.hpp"
#include "kernels/projection/steps.hpp"

namespace tessar::projection {

inline constexpr int merge_threads = 128;

/// The number of a parent's bins that one block of `SplitBody` writes.
inline constexpr int split_block_bins = merge_threads - (range_tap_count - 1);

struct MergeArguments {
  Model model;
  const Antennas* pulses = nullptr;  ///< Of the parents' level.
  const MergeWeights* weights = nullptr;
  const Node* parent_nodes = nullptr;
  const Node* child_nodes = nullptr;
  ProfileSet parents;
  ProfileSet children;
  Complex* parent_profiles = nullptr;
  Complex* child_profiles = nullptr;
  bool accumulates = false;  ///< Whether `MergeBody` adds to the children's profiles.
  int first_parent = 0;      ///< The first node that `SplitBody` writes.

  [[nodiscard]] TESSAR_INLINE int count_child_parts() const {
    return (children.bin_count + merge_threads - 1) / merge_threads;
  }
  [[nodiscard]] TESSAR_INLINE int count_parent_parts() const {
    return (parents.bin_count + split_block_bins - 1) / split_block_bins;
  }

  /// Returns the resampling that gives the first bin of a child's profile from its parent's.
  [[nodiscard]] TESSAR_INLINE Resampling compute_child_shift(int child, int pulse) const {
    const Node& node = child_nodes[child];
    return resample_at_path(
        model,
        compute_path_change(model, pulses[pulse], parent_nodes[node.parent].center, node.center),
        (parents.bin_count - children.bin_count) / 2);
  }
};

/// A block takes some bins of one child. Each thread walks through the pulses with the sums of
/// twelve consecutive outputs of its bin in registers.
struct MergeBody {
  struct alignas(16) PulseTerms {
    Resampling shift;
    MergeWeights merge;
  };
  using Shared = std::array<PulseTerms, merge_threads>;

  TESSAR_DEVICE static void run_thread(const MergeArguments& job) {
    Shared& terms = *reinterpret_cast<Shared*>(block::get_shared_memory());
    const int thread = block::get_thread_index();
    const int child = job.children.nodes.first + block::get_block_index() / job.count_child_parts();
    const int bin = block::get_block_index() % job.count_child_parts() * merge_threads + thread;
    const bool is_active = bin < job.children.bin_count;
    const IndexRange pulses = job.parents.pulses;
    const Complex* source =
        job.parent_profiles + job.parents.get_offset(job.child_nodes[child].parent, pulses.first);
    int output = job.weights[pulses.first].first_output;
    std::array<Complex, merge_tap_count> sums{};
    const auto write_output = [&] {
      Complex& target = job.child_profiles[job.children.get_offset(child, output++) + bin];
      target = job.accumulates ? target + sums[0] : sums[0];
      TESSAR_UNROLL
      for (int tap = 0; tap < merge_tap_count; ++tap) {
        sums[tap] = tap + 1 < merge_tap_count ? sums[tap + 1] : Complex{};
      }
    };
    for (int first = pulses.first; first < pulses.end; first += merge_threads) {
      const int count = std::min(pulses.end - first, int{merge_threads});
      block::sync_block();
      if (thread < count) {
        terms[thread] = {job.compute_child_shift(child, first + thread),
                         job.weights[first + thread]};
      }
      block::sync_block();
      for (int index = 0; is_active && index < count; ++index, source += job.parents.bin_count) {
        const PulseTerms pulse = terms[index];
        const Complex value =
            apply_resampling(pulse.shift, [&](int offset) { return source[bin + offset]; });
        while (output < pulse.merge.first_output) write_output();
        TESSAR_UNROLL
        for (int tap = 0; tap < merge_tap_count; ++tap) {
          sums[tap] = add_weighted(sums[tap], value, pulse.merge.weights[tap]);
        }
      }
    }
    for (int tap = 0; is_active && tap < merge_tap_count; ++tap) write_output();
  }
};

/// The adjoint. A block takes some bins of one pulse of one parent, and sums over the children.
struct SplitBody {
  struct Shared {
    std::array<Resampling, merge_threads> shifts;
    std::array<Complex, merge_threads> mixed;
  };

  /// Returns the weighted sum of the outputs of `merge` at one bin of `child`, or 0 outside it.
  TESSAR_DEVICE static Complex mix_outputs(const MergeArguments& job, const MergeWeights& merge,
                                           int child, int bin) {
    Complex sum{};
    if (bin < 0 || bin >= job.children.bin_count) return sum;
    const Complex* first =
        job.child_profiles + job.children.get_offset(child, merge.first_output) + bin;
    TESSAR_UNROLL
    for (int tap = 0; tap < merge_tap_count; ++tap) {
      sum = add_weighted(sum, first[tap * job.children.bin_count], merge.weights[tap]);
    }
    return sum;
  }

  TESSAR_DEVICE static void run_thread(const MergeArguments& job) {
    auto& [shifts, mixed] = *reinterpret_cast<Shared*>(block::get_shared_memory());
    const int thread = block::get_thread_index();
    const int row = block::get_block_index() / job.count_parent_parts();
    const int first_bin = block::get_block_index() % job.count_parent_parts() * split_block_bins;
    const int parent = job.first_parent + row / job.parents.pulses.size();
    const int pulse = job.parents.pulses.first + row % job.parents.pulses.size();
    const MergeWeights merge = job.weights[pulse];
    const IndexRange children{
        std::max(job.parent_nodes[parent].first_child, job.children.nodes.first),
        std::min(job.parent_nodes[parent].end_child, job.children.nodes.end)};
    constexpr int halo = range_tap_count - 1;
    const int slot = std::min(thread + halo, merge_threads - 1);
    Complex sum{};
    for (int first = children.first; first < children.end; first += merge_threads) {
      const int count = std::min(children.end - first, int{merge_threads});
      block::sync_block();
      if (thread < count) shifts[thread] = job.compute_child_shift(first + thread, pulse);
      block::sync_block();
      for (int index = 0; index < count; ++index) {
        const Resampling shift = shifts[index];
        const int child_bin = first_bin - halo - shift.first_bin;
        if (child_bin <= -merge_threads || child_bin >= job.children.bin_count) continue;
        mixed[thread] = multiply_conjugate(
            shift.factor, mix_outputs(job, merge, first + index, child_bin + thread));
        block::sync_block();
        TESSAR_UNROLL
        for (int tap = 0; tap < range_tap_count; ++tap) {
          sum = add_weighted(sum, mixed[slot - tap], shift.taps[tap]);
        }
        block::sync_block();
      }
    }
    if (thread < split_block_bins && first_bin + thread < job.parents.bin_count) {
      job.parent_profiles[job.parents.get_offset(parent, pulse) + first_bin + thread] = sum;
    }
  }
};

}  // namespace tessar::projection
