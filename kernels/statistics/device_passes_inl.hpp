// The GPU's passes over the cells for whole-raster statistics, and the steps between them. Only
// generated kernels include this, after `cell/launch.hpp`, `formulas.hpp` and `device_state.hpp`.

namespace tessar::statistics {

using cell::block_threads;

/// Returns the sums of the union of two sets.
__device__ __forceinline__ Sums merge_sums(const Sums& a, const Sums& b) {
  if (a.count == 0) return b;
  if (b.count == 0) return a;
  return {a.count + b.count, a.sum + b.sum, fmin(a.min, b.min), fmax(a.max, b.max)};
}

/// Returns the merged `sums` of all threads of the block, which are added in a fixed order.
__device__ __forceinline__ Sums merge_block_sums(const Sums& sums) {
  __shared__ Sums merged[block_threads];
  merged[threadIdx.x] = sums;
  __syncthreads();
  for (unsigned half = block_threads / 2; half > 0; half /= 2) {
    if (threadIdx.x < half) {
      merged[threadIdx.x] = merge_sums(merged[threadIdx.x], merged[threadIdx.x + half]);
    }
    __syncthreads();
  }
  return merged[0];
}

__device__ __forceinline__ double get_mean(const Sums& sums) {
  return compute_mean(sums.sum, sums.count, sums.min, sums.max);
}

__device__ __forceinline__ State& get_state(const cell::Launch& launch) {
  return *cell::assume_global(reinterpret_cast<State*>(launch.scratch));
}

/// Sums the valid cells or, with `Deviations`, their squared deviations from the mean.
template <class T, bool Deviations>
struct SumReducer {
  double mean;
  unsigned count = 0;
  double sum = 0;
  T min = cell::get_outside_value<T>();
  T max = cell::get_outside_value<T>();

  __device__ __forceinline__ void add_cell(T value) {
    const bool is_valid = value == value;
    count += is_valid ? 1 : 0;
    if constexpr (Deviations) {
      sum += is_valid ? (value - mean) * (value - mean) : 0.0;
    } else {
      sum += is_valid ? value : T(0);
      min = fmin(min, value);
      max = fmax(max, value);
    }
  }
};

/// The pass before `Step::finish_sums` or, with `Deviations`, `Step::finish_deviations`.
template <class Program, class T, bool Deviations>
__device__ __forceinline__ void sum_cells(const cell::Launch& launch) {
  State& state = get_state(launch);
  SumReducer<T, Deviations> reducer{Deviations ? get_mean(state.total) : 0};
  cell::compute_tiles<Program>(launch, reducer);
  const Sums sums =
      merge_block_sums({static_cast<double>(reducer.count), reducer.sum, reducer.min, reducer.max});
  if (threadIdx.x == 0) {
    state.block_sums[blockIdx.x] = merge_sums(state.block_sums[blockIdx.x], sums);
  }
}

/// Counts the current digit of the keys that match the prefix of either search. Equal prefixes
/// share the first histogram.
template <class T, class Key>
struct DigitReducer {
  unsigned* counts;
  Key first_prefix;
  Key second_prefix;
  int shift;

  __device__ __forceinline__ void add_cell(T value) {
    const Key key = encode_key<Key>(value);
    const Key first = (key ^ first_prefix) >> shift;
    const Key second = (key ^ second_prefix) >> shift;
    if (value == value && (first < digit_count || second < digit_count)) {
      atomicAdd(counts + static_cast<unsigned>(first < digit_count ? first : digit_count + second),
                1U);
    }
  }
};

/// The pass before `Step::narrow_search`.
template <class Program, class T, class Key>
__device__ __forceinline__ void count_digits(const cell::Launch& launch) {
  __shared__ unsigned counts[2 * digit_count];
  State& state = get_state(launch);
  for (unsigned bin = threadIdx.x; bin < 2 * digit_count; bin += block_threads) counts[bin] = 0;
  __syncthreads();
  DigitReducer<T, Key> reducer{counts, static_cast<Key>(state.searches[0].prefix),
                               static_cast<Key>(state.searches[1].prefix), state.shift};
  cell::compute_tiles<Program>(launch, reducer);
  __syncthreads();
  for (unsigned bin = threadIdx.x; bin < 2 * digit_count; bin += block_threads) {
    if (counts[bin] != 0) {
      atomicAdd(state.counts + bin, static_cast<unsigned long long>(counts[bin]));
    }
  }
}

__device__ __forceinline__ OtsuBins get_otsu_bins(const State& state) {
  return {state.total.min, state.total.max, state.bin_bits, state.is_integer != 0};
}

/// Counts cells in `OtsuBins`. Those are too many for shared memory, so each slot there counts the
/// first bin that claims it. That spares global memory most collisions on frequent values.
struct BinReducer {
  static constexpr int slot_count = 4093;  // A prime, so that evenly spaced values get their own.
  static constexpr int unclaimed = -1;

  OtsuBins bins;
  int* slot_bins;
  unsigned* slot_counts;
  unsigned long long* counts;

  __device__ __forceinline__ void add_cell(double value) {
    if (value != value) return;
    const int bin = bins.locate_cell(value);
    const int owner = atomicCAS(slot_bins + bin % slot_count, unclaimed, bin);
    if (owner == unclaimed || owner == bin) {
      atomicAdd(slot_counts + bin % slot_count, 1U);
    } else {
      atomicAdd(counts + bin, 1ULL);
    }
  }
};

/// The pass before `Step::finish_otsu`.
template <class Program>
__device__ __forceinline__ void count_bins(const cell::Launch& launch) {
  __shared__ int slot_bins[BinReducer::slot_count];
  __shared__ unsigned slot_counts[BinReducer::slot_count];
  State& state = get_state(launch);
  BinReducer reducer{get_otsu_bins(state), slot_bins, slot_counts, state.counts};
  if (!reducer.bins.is_finite() || reducer.bins.width == 0) return;
  for (unsigned slot = threadIdx.x; slot < BinReducer::slot_count; slot += block_threads) {
    slot_bins[slot] = BinReducer::unclaimed;
    slot_counts[slot] = 0;
  }
  __syncthreads();
  cell::compute_tiles<Program>(launch, reducer);
  __syncthreads();
  for (unsigned slot = threadIdx.x; slot < BinReducer::slot_count; slot += block_threads) {
    if (slot_counts[slot] == 0) continue;
    atomicAdd(state.counts + slot_bins[slot], static_cast<unsigned long long>(slot_counts[slot]));
  }
}

/// Stores `value` at `target` unless that is null, or NaN if no cell is valid.
__device__ __forceinline__ void store_statistic(double* target, const State& state, double value) {
  if (target != nullptr) {
    *target = state.total.count > 0 ? value : cell::get_outside_value<double>();
  }
}

/// Implements `Step::finish_sums` and `Step::finish_deviations`.
__device__ __forceinline__ void finish_sums(const StepArguments& arguments) {
  State& state = *arguments.state;
  Sums sums{};
  for (int block = static_cast<int>(threadIdx.x); block < arguments.block_count;
       block += block_threads) {
    sums = merge_sums(sums, state.block_sums[block]);
    state.block_sums[block] = {};
  }
  sums = merge_block_sums(sums);
  if (threadIdx.x != 0) return;
  if (arguments.step == Step::finish_deviations) {
    return store_statistic(arguments.result, state, sums.sum);
  }
  state.total = sums;
  state.bin_bits = arguments.bin_bits;
  state.is_integer = arguments.is_integer;
  const auto get_target = [&](Kind kind) { return arguments.moments[static_cast<int>(kind)]; };
  if (get_target(Kind::count) != nullptr) *get_target(Kind::count) = sums.count;
  store_statistic(get_target(Kind::sum), state, sums.sum);
  store_statistic(get_target(Kind::mean), state, get_mean(sums));
  store_statistic(get_target(Kind::min), state, sums.min);
  store_statistic(get_target(Kind::max), state, sums.max);
}

/// Implements `Step::start_search`.
__device__ __forceinline__ void start_search(const StepArguments& arguments) {
  State& state = *arguments.state;
  if (threadIdx.x != 0) return;
  const double rank = fmax(0.0, compute_rank(state.total.count, arguments.percent));
  state.searches[0] = {0, static_cast<unsigned long long>(floor(rank))};
  state.searches[1] = {0, static_cast<unsigned long long>(ceil(rank))};
  state.shift = (arguments.key_bits - 1) / digit_bits * digit_bits;
}

/// The sums of the bins before a thread's own, and of all bins.
struct BinScan {
  BinSums before;
  BinSums total;
};

/// Scans `counts`, of which each thread has `per_thread` consecutive bins.
__device__ __forceinline__ BinScan scan_bins(const unsigned long long* counts, int per_thread) {
  __shared__ BinSums thread_sums[block_threads];
  const int thread = static_cast<int>(threadIdx.x);
  BinSums sums{};
  for (int bin = thread * per_thread; bin < (thread + 1) * per_thread; ++bin) {
    sums.add_bin(bin, counts[bin]);
  }
  __syncthreads();  // An earlier call may still read `thread_sums`.
  thread_sums[thread] = sums;
  __syncthreads();
  BinScan scan{};
  for (int other = 0; other < block_threads; ++other) {
    if (other == thread) scan.before = scan.total;
    scan.total.count += thread_sums[other].count;
    scan.total.index_sum += thread_sums[other].index_sum;
  }
  return scan;
}

/// Implements `Step::narrow_search`: appends a digit to each prefix, and stores the percentile
/// after the last digit.
__device__ __forceinline__ void narrow_search(const StepArguments& arguments) {
  constexpr int per_thread = digit_count / block_threads;
  State& state = *arguments.state;
  const int shift = state.shift;
  const RankSearch searches[2]{state.searches[0], state.searches[1]};
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    const RankSearch search = searches[side];
    const unsigned long long* counts =
        state.counts + (search.prefix == searches[0].prefix ? 0 : digit_count);
    auto before = static_cast<unsigned long long>(scan_bins(counts, per_thread).before.count);
    for (unsigned long long digit = threadIdx.x * per_thread;
         digit < (threadIdx.x + 1) * per_thread; ++digit) {
      if (search.rank >= before && search.rank < before + counts[digit]) {
        state.searches[side] = {search.prefix | digit << shift, search.rank - before};
      }
      before += counts[digit];
    }
  }
  __syncthreads();
  for (unsigned bin = threadIdx.x; bin < 2 * digit_count; bin += block_threads) {
    state.counts[bin] = 0;
  }
  if (threadIdx.x != 0) return;
  state.shift = shift - digit_bits;
  if (shift > 0) return;
  const auto decode_cell = [&](int side) -> double {
    const unsigned long long key = state.searches[side].prefix;
    return arguments.key_bits == 32 ? decode_key<float>(static_cast<unsigned>(key))
                                    : decode_key<double>(key);
  };
  const double rank = compute_rank(state.total.count, arguments.percent);
  store_statistic(arguments.result, state,
                  interpolate_ranks(decode_cell(0), decode_cell(1), rank - floor(rank)));
}

/// Implements `Step::finish_otsu`: stores the first threshold with the largest class variance.
__device__ __forceinline__ void finish_otsu(const StepArguments& arguments) {
  __shared__ double variances[block_threads];
  __shared__ double thresholds[block_threads];
  State& state = *arguments.state;
  const OtsuBins bins = get_otsu_bins(state);
  const int thread = static_cast<int>(threadIdx.x);
  const int per_thread = (1 << state.bin_bits) / block_threads;
  BinScan scan = scan_bins(state.counts, per_thread);
  double best_variance = -1;
  double threshold = bins.min;
  const auto consider = [&](double variance, double candidate) {
    if (variance > best_variance) threshold = candidate;
    if (variance > best_variance) best_variance = variance;
  };
  for (int bin = thread * per_thread; bin < (thread + 1) * per_thread; ++bin) {
    scan.before.add_bin(bin, state.counts[bin]);
    state.counts[bin] = 0;
    consider(compute_class_variance(scan.before, scan.total), bins.get_threshold(bin));
  }
  variances[thread] = best_variance;
  thresholds[thread] = threshold;
  __syncthreads();
  if (thread != 0) return;
  for (int other = 1; other < block_threads; ++other) consider(variances[other], thresholds[other]);
  store_statistic(arguments.result, state, threshold);
  if (state.total.count > 0 && !bins.is_finite()) *arguments.has_infinite_range = 1;
}

/// Runs one step in a single block.
__device__ __forceinline__ void run_step(const StepArguments& arguments) {
  if (arguments.step == Step::start_search) return start_search(arguments);
  if (arguments.step == Step::narrow_search) return narrow_search(arguments);
  if (arguments.step == Step::finish_otsu) return finish_otsu(arguments);
  finish_sums(arguments);
}

}  // namespace tessar::statistics
