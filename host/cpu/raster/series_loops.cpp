// Compiles the series operations for each instruction set, so that their lanes are vectorized.
#include "cpu/raster/series_loops.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <utility>

#include "core/simd_dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/raster/series_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tessar::cpu::HWY_NAMESPACE {
namespace {
// clang-format off
namespace cell {

#include "kernels/cell/ops_inl.hpp"
#include "kernels/series/windows_inl.hpp"
#include "kernels/series/summaries_inl.hpp"

}
// clang-format on

/// The planes of a series operation.
struct SeriesPlanes {
  std::span<const PlaneRows> inputs;
  std::span<const PlaneRows> outputs;
};

/// The `Cells` of `kernels/series`: up to `Lanes` adjacent cells of one row.
template <class T, int Lanes>
struct SeriesLanes {
  using Value = T;
  static constexpr int max_lanes = Lanes;

  SeriesPlanes planes;
  std::byte* scratch;
  Index row;
  Index column;
  int lane_count;

  [[nodiscard]] HWY_INLINE int count_lanes() const { return std::min(lane_count, Lanes); }

  template <class U>
  [[nodiscard]] HWY_INLINE U* locate_lanes(const PlaneRows& plane) const {
    return reinterpret_cast<U*>(plane.cells) + row * plane.pitch + column;
  }
  [[nodiscard]] HWY_INLINE const T* get_input(int step) const {
    return locate_lanes<T>(planes.inputs[step]);
  }
  template <class U>
  [[nodiscard]] HWY_INLINE U* get_output(int index) const {
    return locate_lanes<U>(planes.outputs[index]);
  }
  template <class U>
  [[nodiscard]] HWY_INLINE U* get_scratch(int slot) const {
    return reinterpret_cast<U*>(scratch + sizeof(double) * Lanes * slot);
  }
};

template <series::Kind kind, class T>
void run_lanes(const SeriesOperation& operation, Shape shape, SeriesPlanes planes,
               CancellationPoller& poller) {
  // Longer runs of each plane hide the memory's latency. A percentile reads its series many times,
  // so that should stay in the cache.
  constexpr int lanes = kind == series::Kind::theil_sen_slope ? 1
                        : kind == series::Kind::percentile    ? 64
                                                              : 256;
  const AlignedBuffer scratch(sizeof(double) * lanes * operation.count_scratch_slots());
  const series::Parameters parameters{static_cast<int>(planes.inputs.size()), operation.percent,
                                      operation.seconds.data(), operation.first_steps.data()};
  const auto cell_work = static_cast<Index>(operation.estimate_operations(planes.inputs.size()));
  for (Index row = 0; row < shape.rows; ++row) {
    for (Index column = 0; column < shape.columns; column += lanes) {
      const auto count = static_cast<int>(std::min<Index>(lanes, shape.columns - column));
      cell::compute_series<kind>(
          SeriesLanes<T, lanes>{planes, scratch.get_pointer<std::byte>(), row, column, count},
          parameters);
      poller.add_work(count * cell_work);
    }
  }
}

/// Implements `run_series` for this instruction set and for inputs of type `T`.
template <class T>
void run_typed_series(const SeriesOperation& operation, Shape shape,
                      std::span<const PlaneRows> inputs, std::span<const PlaneRows> outputs,
                      CancellationPoller& poller) {
  using enum series::Kind;
  constexpr std::array loops{&run_lanes<rolling_sum, T>,         &run_lanes<rolling_mean, T>,
                             &run_lanes<rolling_min, T>,         &run_lanes<rolling_max, T>,
                             &run_lanes<rolling_median, T>,      &run_lanes<interpolation, T>,
                             &run_lanes<least_squares_slope, T>, &run_lanes<theil_sen_slope, T>,
                             &run_lanes<percentile, T>};
  loops.at(std::to_underlying(operation.kind))(operation, shape, {inputs, outputs}, poller);
}

}  // namespace
}  // namespace tessar::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tessar::cpu {

void run_series(const SeriesOperation& operation, Shape shape, std::span<const PlaneRows> inputs,
                std::span<const PlaneRows> outputs, CancellationPoller& poller) {
  const auto has_no_padding = [&](const PlaneRows& plane) { return plane.pitch == shape.columns; };
  if (std::ranges::all_of(inputs, has_no_padding) && std::ranges::all_of(outputs, has_no_padding)) {
    shape = {1, shape.count_cells()};
  }
  const auto run = operation.type == CellType::f32 ? TESSAR_DISPATCH(run_typed_series<float>)
                                                   : TESSAR_DISPATCH(run_typed_series<double>);
  run(operation, shape, inputs, outputs, poller);
}

}  // namespace tessar::cpu
#endif
