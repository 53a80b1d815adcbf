// Compiles the joint solver once for each instruction set, and picks one at run time.
#include "cpu/sar/joint_lanes.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <list>
#include <numbers>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "core/aligned_buffer.hpp"
#include "core/parallel.hpp"
#include "core/pool.hpp"
#include "core/simd_dispatch.hpp"
#include "cpu/cpu_backend.hpp"
#include "cpu/sar/convolution_plan.hpp"
#include "cpu/sar/fft.hpp"
#include "cpu/simd/flush_to_zero.hpp"
#include "kernels/portable.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/sar/joint_lanes.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tessar::cpu::HWY_NAMESPACE {
namespace {

// clang-format off
#include "cpu/simd/vectors_inl.hpp"
#include "cpu/sar/stages_inl.hpp"
#include "cpu/simd/fft_inl.hpp"
#include "cpu/sar/bands_inl.hpp"
#include "cpu/sar/joint_range_inl.hpp"
#include "cpu/sar/joint_azimuth_inl.hpp"
// clang-format on

/// The state of one fold. Each step runs a `RangePass` and then an `AzimuthPass`.
struct FoldState {
  FoldState(const JointFold& fold, const JointGrid& grid, int workers)
      : estimate(grid.shape),
        extrapolated(grid.shape),
        range(fold, grid, workers),
        azimuth(grid, workers) {}

  Bands estimate;
  Bands extrapolated;
  RangePass range;
  AzimuthPass azimuth;
};

/// The CPU's SIMD joint solver.
class LaneJoint final : public JointSolver {
 public:
  explicit LaneJoint(const JointProblem& problem)
      : inputs_(problem.folds),
        refocus_(problem.refocus),
        validation_shape_(problem.get_validation_shape()) {
    for (const JointFold& fold : problem.folds) {
      folds_.emplace_back(fold, problem.grid, select_worker_count(problem.grid));
    }
  }

  // Each fold runs all steps while its state is in the cache.
  void run_steps(std::span<const JointStep> steps, Progress& progress) override {
    for (FoldState& fold : folds_) {
      for (const JointStep& step : steps) {
        fold.range.insert_known_samples(fold.extrapolated, refocus_);
        fold.azimuth.shrink_scenes(fold.extrapolated, fold.estimate, step);
        progress.report_progress(0);
      }
    }
  }

  void reload_known_samples() override {
    for (std::size_t i = 0; const FoldState& fold : folds_) {
      fold.range.load_known_samples(inputs_[i++].known.get_host());
    }
  }

  DeviceSamples get_validation_samples() override {
    ComplexMatrix samples(validation_shape_);
    for (Index row = 0; const FoldState& fold : folds_) {
      std::ranges::copy(fold.range.sample_validation_cells(fold.estimate),
                        samples.get_row(row++).begin());
    }
    return samples;
  }
  DeviceSamples get_estimate(Shape corner) override {
    return folds_.front().range.read_samples(folds_.front().estimate, corner);
  }
  DeviceSamples get_phase_corrections() override {
    return DeviceSamples::from_values(nullptr, folds_.front().range.get_phase_corrections());
  }

 private:
  /// Returns the number of threads to use. A step synchronizes them three times, so each needs a
  /// minimum amount of work.
  static int select_worker_count(const JointGrid& grid) {
    constexpr Index min_cells_per_worker = 12000;
    return static_cast<int>(
        std::clamp<Index>(grid.count_scene_cells() / min_cells_per_worker, 1, get_thread_count()));
  }

  std::span<const JointFold> inputs_;
  bool refocus_;
  Shape validation_shape_;
  std::list<FoldState> folds_;
};

std::unique_ptr<JointSolver> make_lane_joint(const JointProblem& problem) {
  return std::make_unique<LaneJoint>(problem);
}

}  // namespace
}  // namespace tessar::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tessar::cpu {

std::unique_ptr<JointSolver> make_joint_solver(const JointProblem& problem) {
  return TESSAR_DISPATCH(make_lane_joint)(problem);
}

double estimate_joint_bytes(Shape samples, const JointGrid& grid) {
  const auto padded = [](Index side) { return static_cast<double>(side + 16); };
  const auto scene_rows = static_cast<double>(grid.segments * grid.get_segment_rows());
  return 8 * padded(samples.rows) * static_cast<double>(samples.columns) +
         (16 * padded(grid.shape.rows) + 12 * scene_rows) * padded(grid.shape.columns);
}

double estimate_joint_seconds(const JointGrid& grid, double steps) {
  // Fitted to whole jobs, which gave 3.1e-9 on two Zen 5 cores and 4.1e-9 to 5.2e-9 on 16 threads
  // of a server.
  constexpr double seconds_per_cell = 4e-9;
  return steps * seconds_per_cell * static_cast<double>(grid.count_scene_cells()) /
         estimate_radar_speedup();
}

Index find_fast_length(Index min_length, Index multiple) {
  constexpr Index shortest_fft = 16;
  for (Index count = ceil_div(std::max(min_length, shortest_fft), multiple);; ++count) {
    Index rest = count;
    for (const Index factor : {2, 3, 5}) {
      while (rest % factor == 0) rest /= factor;
    }
    if (rest == 1) return count * multiple;
  }
}

}  // namespace tessar::cpu
#endif
