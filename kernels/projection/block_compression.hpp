// The GPU's kernels around the FFT of range compression, and their adjoints. A thread computes one
// cell of one pulse.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/block.hpp"
#include "kernels/projection/steps.hpp"

namespace tessar::projection {

inline constexpr int compression_threads = 256;

enum class CompressionStep : std::uint8_t {
  spread,   ///< From samples to the spectrum.
  extract,  ///< From the spectrum's DFT to the profile.
  insert,   ///< The adjoint of `extract`.
  gather,   ///< The adjoint of `spread`.
};

struct CompressionArguments {
  Model model;
  const PulseSpectrum* spectra = nullptr;
  const double* coordinates = nullptr;
  const int* columns = nullptr;
  int sample_count = 0;
  int spectrum_length = 0;
  ProfileSet root;
  Complex* profiles = nullptr;
  Complex* cells = nullptr;  ///< The spectrum of each pulse.
  float scale = 1;
  WindowView<const Complex> source;  ///< The echo that `spread` reads.
  WindowView<Complex> target;        ///< The echo that `gather` writes.
  bool accumulates = false;          ///< Whether `gather` adds to it.

  /// Returns the number of values that `step` writes for each pulse.
  [[nodiscard]] TESSAR_INLINE int count_outputs(CompressionStep step) const {
    if (step == CompressionStep::extract) return root.bin_count;
    return step == CompressionStep::gather ? sample_count : spectrum_length;
  }
  [[nodiscard]] TESSAR_INLINE int count_blocks_per_pulse(CompressionStep step) const {
    return (count_outputs(step) + compression_threads - 1) / compression_threads;
  }
};

/// Returns the sum of the samples of `pulse` that are within the interpolator's reach of `cell`.
TESSAR_DEVICE Complex spread_samples(const CompressionArguments& job, int pulse, int cell) {
  const PulseSpectrum spectrum = job.spectra[pulse];
  const auto get_index = [&](int rank) {
    return spectrum.step < 0 ? job.sample_count - 1 - rank : rank;
  };
  const auto locate = [&](int rank) {
    return locate_sample(job.model, spectrum, job.coordinates[get_index(rank)],
                         job.spectrum_length);
  };
  const int last_bin = cell + leading_tap_count;
  const int first_bin = last_bin - (range_tap_count - 1);
  Complex sum{};
  if (locate(0).bin > last_bin || locate(job.sample_count - 1).bin < first_bin) return sum;
  int first = 0;
  for (int end = job.sample_count; first < end;) {
    const int middle = (first + end) / 2;
    const bool is_before = locate(middle).bin < first_bin;
    first = is_before ? middle + 1 : first;
    end = is_before ? end : middle;
  }
  for (int rank = first; rank < job.sample_count; ++rank) {
    const BinPosition position = locate(rank);
    if (position.bin > last_bin) break;
    float weight = 0;
    TESSAR_UNROLL
    for (int tap = 0; tap < range_tap_count; ++tap) {
      const float value = compute_tap(job.model, tap, position.offset);
      weight = tap == last_bin - position.bin ? value : weight;
    }
    const int index = get_index(rank);
    sum = add_product(
        sum, job.source(pulse, job.columns[index]),
        compute_sample_factor(job.model, spectrum, job.coordinates[index], job.scale) * weight);
  }
  return sum;
}

/// Writes the sample at `index` of the ascending coordinates from the pulse's spectrum `cells`.
TESSAR_DEVICE void gather_sample(const CompressionArguments& job, int pulse, int index,
                                 const Complex* cells) {
  const PulseSpectrum spectrum = job.spectra[pulse];
  const double coordinate = job.coordinates[index];
  const Complex factor = compute_sample_factor(job.model, spectrum, coordinate, job.scale);
  const Complex value = apply_resampling(
      make_resampling(job.model,
                      locate_sample(job.model, spectrum, coordinate, job.spectrum_length),
                      {factor.re, -factor.im}),
      [&](int cell) { return cells[cell]; });
  Complex& sample = job.target(pulse, job.columns[index]);
  sample = job.accumulates ? sample + value : value;
}

template <CompressionStep Step>
struct CompressionBody {
  TESSAR_DEVICE static void run_thread(const CompressionArguments& job) {
    const int part_count = job.count_blocks_per_pulse(Step);
    const int row = block::get_block_index() / part_count;
    const int index =
        block::get_block_index() % part_count * compression_threads + block::get_thread_index();
    if (index >= job.count_outputs(Step)) return;
    const int pulse = job.root.pulses.first + row;
    const int length = job.spectrum_length;
    const int half = job.root.bin_count / 2;
    // NOLINTBEGIN(misc-const-correctness): each step writes through a different pointer
    Complex* cells = job.cells + std::ptrdiff_t{row} * length;
    Complex* middle_bin = job.profiles + job.root.get_offset(0, pulse) + half;
    // NOLINTEND(misc-const-correctness)
    if constexpr (Step == CompressionStep::spread) {
      cells[index] = spread_samples(job, pulse, index);
    } else if constexpr (Step == CompressionStep::extract) {
      const int offset = index - half;
      middle_bin[offset] = cells[offset < 0 ? offset + length : offset] *
                           compute_bin_factor(job.model, offset, length);
    } else if constexpr (Step == CompressionStep::insert) {
      const int offset = index < half ? index : index - length;
      cells[index] = offset < -half
                         ? Complex{}
                         : middle_bin[offset] * compute_bin_factor(job.model, offset, length);
    } else {
      gather_sample(job, pulse, index, cells);
    }
  }
};

}  // namespace tessar::projection
