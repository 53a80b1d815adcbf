// Tests the batching, cancellation and memory limit of an OMP pass on the CPU.
#include "cpu/sar/omp_pass.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <stdexcept>

#include "core/error.hpp"
#include "cpu/sar/dictionaries.hpp"
#include "support/reference.hpp"

namespace tessar::cpu {
namespace {

/// A fixture with a Fourier dictionary and 70 random signals of 200 samples.
class CpuOmpPass : public testing::Test {
 protected:
  CpuOmpPass() {
    reference::Random rng(1);
    dictionary = make_fourier_dictionary(reference::make_random_masks({1, 200}, 200, rng));
    for (int i = 0; i < 70; ++i) signals.push_back(reference::make_gaussian_vector(200, rng));
  }

  /// Runs one OMP pass on the CPU, with each of `rows` as a signal.
  OmpResult solve_rows(const std::vector<reference::Vector>& rows, Progress& progress,
                       const MemoryLimit& memory = {}) {
    const OmpPass pass{&dictionary, {.atoms = 90, .threshold = 1.5}};
    return run_omp_passes(reference::make_matrix(rows), {&pass, 1}, memory, progress);
  }

  Dictionary dictionary;
  std::vector<reference::Vector> signals;
  Progress progress_sink;
};

TEST_F(CpuOmpPass, ResultOfASignalIsIndependentOfItsBatch) {
  const OmpResult together = solve_rows(signals, progress_sink);
  for (const int i : {0, 33, 69}) {
    EXPECT_EQ(reference::get_column(solve_rows({signals[i]}, progress_sink).solution, 0),
              reference::get_column(together.solution, i));
  }
}

TEST_F(CpuOmpPass, ProgressCanCancelIt) {
  struct Cancel : Progress {
    void report_progress(double /*fraction*/) override { throw std::range_error("stop"); }
  } cancel;
  EXPECT_THROW(solve_rows(signals, cancel), std::range_error);
}

TEST_F(CpuOmpPass, ThrowsAboveTheMemoryLimit) {
  EXPECT_THROW(solve_rows(signals, progress_sink, MemoryLimit(1e4)), Error);
}

}  // namespace
}  // namespace tessar::cpu
