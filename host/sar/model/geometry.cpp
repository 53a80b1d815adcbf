// Computes axis scales, and fits uniform grids.
#include "sar/model/geometry.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "core/error.hpp"
#include "kernels/math/index_maps.hpp"

namespace tessar::sar {

ImageScales compute_image_scales(const RadarSettings& radar, Shape shape, bool range_compressed) {
  const auto bursts = static_cast<double>(shape.rows);
  const auto frequencies = static_cast<double>(shape.columns);
  const auto make_scale = [](const char* name, const char* unit, Index size, double step) {
    return AxisScale{name, unit, -static_cast<double>(shift_fft_index(Index{0}, size)) * step,
                     step};
  };
  ImageScales scales{{"azimuth cell"}, {"range cell"}};
  if (radar.frequency_step) {
    scales.range = make_scale("range", "m", shape.columns,
                              speed_of_light / (2 * frequencies * *radar.frequency_step));
    if (range_compressed) scales.range.first = 0;
  }
  if (radar.angle_step) {
    if (!radar.start_frequency || !radar.frequency_step) {
      throw UsageError("{} needs {} and {} for the wavelength", option_reference("angle-step"),
                       option_reference("start-frequency"), option_reference("frequency-step"));
    }
    const double carrier = *radar.start_frequency + *radar.frequency_step * (frequencies - 1) / 2;
    const double aperture = bursts * *radar.angle_step * std::numbers::pi / 180;
    scales.azimuth =
        make_scale("cross-range", "m", shape.rows, speed_of_light / carrier / (2 * aperture));
  } else if (radar.prf) {
    // The model's exponent is negative, so higher indices are receding scatterers.
    const double burst_rate = *radar.prf / (range_compressed ? 1 : frequencies);
    scales.azimuth = make_scale("Doppler", "Hz", shape.rows, -burst_rate / bursts);
  }
  return scales;
}

bool EvenGrid::is_identity() const {
  return size == std::ssize(indices) && std::ranges::is_sorted(indices);
}

std::optional<EvenGrid> fit_even_grid(std::span<const double> values) {
  constexpr double tolerance = 0.05;
  constexpr double max_size_ratio = 64;
  if (values.size() < 2 ||
      !std::ranges::all_of(values, [](double v) { return std::isfinite(v); })) {
    return std::nullopt;
  }
  std::vector<double> sorted(values.begin(), values.end());
  std::ranges::sort(sorted);
  std::vector<double> differences;
  for (std::size_t i = 1; i < sorted.size(); ++i) differences.push_back(sorted[i] - sorted[i - 1]);
  std::ranges::sort(differences);

  // The smallest differences estimate the step, and the total span then refines it.
  const auto single_steps_end = std::ranges::upper_bound(differences, 1.5 * differences.front());
  const double rough_step = std::accumulate(differences.begin(), single_steps_end, 0.0) /
                            static_cast<double>(single_steps_end - differences.begin());
  const double span = sorted.back() - sorted.front();
  if (rough_step == 0 || span / rough_step > max_size_ratio * static_cast<double>(values.size())) {
    return std::nullopt;
  }
  const double steps = std::round(span / rough_step);

  EvenGrid grid{sorted.front(), span / steps, static_cast<Index>(steps) + 1, {}};
  if (differences.front() < grid.step / 2) return std::nullopt;
  for (const double value : values) {
    const double position = (value - grid.first) / grid.step;
    if (std::abs(position - std::round(position)) > tolerance) return std::nullopt;
    grid.indices.push_back(std::lround(position));
  }
  return grid;
}

}  // namespace tessar::sar
