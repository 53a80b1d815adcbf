// Minimum-entropy autofocus. The entropy is concave in the pixel powers, so its tangent is an upper
// bound, which each burst's phase minimizes in closed form. All phases are updated at once.
#include "sar/focus/corrections.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "cpu/sar/fft.hpp"
#include "sar/model/device_algebra.hpp"
#include "sar/model/line_ops.hpp"

namespace tessar::sar {
namespace {

/// Returns up to 256 of the strongest range cells of `profiles` as rows, scaled so that the mean
/// power of all cells is 1.
DeviceSamples select_strongest_cells(const DeviceSamples& profiles) {
  constexpr std::size_t max_count = 256;
  const DeviceSamples cells = transpose_matrix(profiles);
  const std::vector<double> energies = compute_row_energies(cells);
  std::vector<int> order = rank_descending(energies);
  order.resize(std::min(max_count, order.size()));
  DeviceSamples strongest =
      gather_rows(cells, DeviceMatrix<int>::from_values(cells.get_gpu(), order));
  const double total = std::accumulate(energies.begin(), energies.end(), 0.0);
  scale_matrix(strongest, std::sqrt(static_cast<double>(cells.get_shape().count_cells()) / total));
  return strongest;
}

/// Runs one autofocus iteration from `factors` on a GPU. `cells` has one row per range cell.
FocusStep compute_gpu_focus_step(const DeviceSamples& cells, const DeviceSamples& factors) {
  SarAccelerator* const gpu = cells.get_gpu();
  const Shape shape = cells.get_shape();
  DeviceSamples lines(gpu, shape);
  map_cells(
      gpu, shape,
      radar::MultiplyLines{lines.get_mutable_view(), cells.get_view(), factors.get_view().data});
  gpu->transform_lines(lines, TransformedLines::rows, true);
  const auto scale = static_cast<float>(1 / std::sqrt(shape.columns));
  const auto sharpness =
      reduce_rows(gpu, shape, radar::WeighPixels{lines.get_mutable_view(), scale}, shape.rows);
  gpu->transform_lines(lines, TransformedLines::rows, false);
  DeviceSamples next(gpu, factors.get_shape());
  map_cells(gpu, next.get_shape(),
            radar::MatchPhases{next.get_mutable_view().data, cells.get_view(), lines.get_view(),
                               shape.rows});
  return {sharpness.to_vector().front(), std::move(next)};
}

/// Runs the same iteration on the CPU, one row at a time so that it stays in the cache.
FocusStep compute_cpu_focus_step(const ComplexMatrix& cells, std::span<const Sample> factors) {
  // The blocks have a fixed size, so that the sums do not depend on the thread count.
  constexpr Index block_size = 16;
  const Index bursts = cells.get_column_count();
  ComplexMatrix sums({ceil_div(cells.get_row_count(), block_size), bursts});
  std::vector<double> sharpness(sums.get_row_count());
  for_each_index(sums.get_row_count(), 8 * block_size * bursts, [&](Index block) {
    cpu::Fft to_image(bursts, cpu::Direction::inverse);
    cpu::Fft to_echo(bursts, cpu::Direction::forward);
    std::vector<Sample> line(bursts);
    for (Index row = block * block_size;
         row < std::min(cells.get_row_count(), (block + 1) * block_size); ++row) {
      multiply_elementwise(cells.get_row(row), factors, line);
      std::ranges::copy(to_image(line), line.begin());
      sharpness[block] += apply_entropy_weights(line, static_cast<double>(bursts));
      add_conjugate_products(cells.get_row(row), to_echo(line), sums.get_row(block));
    }
  });
  ComplexMatrix next({1, bursts});
  for (Index m = 0; m < bursts; ++m) {
    ComplexDouble sum;
    for (Index block = 0; block < sums.get_row_count(); ++block) sum += sums(block, m);
    next(0, m) = normalize_phasor(sum);
  }
  return {std::accumulate(sharpness.begin(), sharpness.end(), 0.0), std::move(next)};
}

}  // namespace

Sample normalize_phasor(ComplexDouble sum) {
  const radar::Complex unit = radar::normalize_sum({sum.real(), sum.imag()});
  return {unit.re, unit.im};
}

FocusStep run_sharpness_ascent(const FocusIteration& iterate, DeviceSamples start,
                               const AscentLimits& limits, Progress& progress) {
  FocusStep best{0, clone_matrix(start)};
  DeviceSamples extrapolated = std::move(start);
  for (int iteration = 0, age = 0, stalls = 0;
       iteration < limits.max_iteration_count && stalls < limits.max_stall_count;
       ++iteration, ++age) {
    progress.report_progress(0);
    FocusStep next = iterate(extrapolated);
    stalls = next.sharpness > best.sharpness * (1 + limits.min_gain) ? 0 : stalls + 1;
    if (next.sharpness < best.sharpness) {
      extrapolated = clone_matrix(best.factors);
      age = -1;
      continue;
    }
    const float momentum = static_cast<float>(age) / static_cast<float>(age + 3);
    map_cells(
        extrapolated.get_gpu(), extrapolated.get_shape(),
        radar::ExtrapolatePhases{extrapolated.get_mutable_view().data, next.factors.get_view().data,
                                 best.factors.get_view().data, momentum});
    best = std::move(next);
  }
  return best;
}

Autofocus::Autofocus(const DeviceSamples& profiles)
    : cells_(select_strongest_cells(profiles)),
      nonzero_(reduce_rows(profiles.get_gpu(), profiles.get_shape(),
                           radar::FindNonzero{profiles.get_view()})),
      products_(
          reduce_rows(profiles.get_gpu(), profiles.get_shape(),
                      radar::CorrelateBursts{profiles.get_view(), nonzero_.get_view().data})) {}

DeviceSamples Autofocus::estimate_phase_corrections(Progress& progress) const {
  SarAccelerator* const gpu = cells_.get_gpu();
  const Shape shape = nonzero_.get_shape();
  // One ascent starts without corrections. The other starts by matching each burst's phase to the
  // previous one's, which is robust but prone to drift.
  DeviceSamples ones(gpu, shape);
  map_cells(gpu, shape, radar::FillCells{ones.get_mutable_view(), {1, 0}});
  DeviceSamples chained(gpu, shape);
  map_cells(gpu, {1, 1},
            radar::ChainPhases{chained.get_mutable_view().data, products_.get_view().data,
                               nonzero_.get_view().data, shape.columns});
  const FocusIteration iterate = [&](const DeviceSamples& factors) {
    return gpu != nullptr
               ? compute_gpu_focus_step(cells_, factors)
               : compute_cpu_focus_step(cells_.get_host(), factors.get_host().get_cells());
  };
  FocusStep first = run_sharpness_ascent(iterate, std::move(ones), {}, progress);
  FocusStep second = run_sharpness_ascent(iterate, std::move(chained), {}, progress);
  return std::move(second.sharpness > first.sharpness ? second : first).factors;
}

Autofocus::Recentring Autofocus::restore_scene_position(const DeviceSamples& factors) const {
  const auto [drift, doppler, pair_count] =
      reduce_cells(factors.get_gpu(), factors.get_shape(),
                   radar::SumPhaseSteps{factors.get_view().data, products_.get_view().data,
                                        nonzero_.get_view().data});
  const radar::ComplexSum step = std::hypot(drift.re, drift.im) > pair_count / 2 ? drift : doppler;
  const std::vector<Sample> host_factors = factors.to_vector();
  const double cell = two_pi / static_cast<double>(host_factors.size());
  std::vector<Sample> ramp(host_factors.size(), 1);
  multiply_by_ramp(ramp, 0, -cell * std::round(std::atan2(step.im, step.re) / cell));

  const std::vector<radar::NonzeroFlag> nonzero = nonzero_.to_vector();
  Sample mean_phase;  // The corrections' common phase, which the ramp also removes.
  for (std::size_t i = 0; i < ramp.size(); ++i) {
    if (nonzero[i].value != 0) mean_phase += host_factors[i] * ramp[i];
  }
  std::vector<double> phases(ramp.size());
  for (std::size_t i = 0; i < ramp.size(); ++i) {
    ramp[i] *= std::conj(normalize_phasor(mean_phase));
    if (nonzero[i].value != 0) phases[i] = std::arg(host_factors[i] * ramp[i]);
  }
  return {DeviceSamples::from_values(factors.get_gpu(), ramp), std::move(phases)};
}

}  // namespace tessar::sar
