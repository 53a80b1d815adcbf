// Implements window functions and band-limited interpolation.
#include "sar/metrics/presentation.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

#include "core/matrix_ops.hpp"
#include "cpu/sar/fft.hpp"
#include "sar/model/device_algebra.hpp"
#include "sar/model/line_ops.hpp"

namespace tessar::sar {
namespace {

/// Returns the Taylor window's cosine coefficients, for sidelobes `sidelobe_db` below the peak. The
/// number of equal sidelobes is the largest for which the weights do not rise again at the ends.
std::vector<double> compute_taylor_coefficients(double sidelobe_db) {
  const double a = std::acosh(std::pow(10, sidelobe_db / 20)) / std::numbers::pi;
  const auto n_bar = static_cast<int>(std::lround(2 * a * a + 0.5));
  const double dilation = n_bar * n_bar / (a * a + std::pow(n_bar - 0.5, 2));
  std::vector<double> terms;
  for (int m = 1; m < n_bar; ++m) {
    double term = m % 2 == 1 ? 1 : -1;
    for (int n = 1; n < n_bar; ++n) {
      term *= 1 - m * m / dilation / (a * a + std::pow(n - 0.5, 2));
      if (n != m) term /= 1 - static_cast<double>(m * m) / (n * n);
    }
    terms.push_back(term);
  }
  return terms;
}

/// Upsamples a line of `cells` pixels by `factor` by zero-padding its spectrum, which it may also
/// taper. `band_start` is the DFT bin at which the signal's band starts.
struct Interpolator {
  Index cells;
  Index band_start;
  Index factor;
  cpu::Fft forward{cells, cpu::Direction::forward};
  cpu::Fft inverse{cells * factor, cpu::Direction::inverse};
  std::vector<Sample> padded = std::vector<Sample>(cells * factor);

  std::span<const Sample> operator()(std::span<const Sample> line, std::span<const float> weights) {
    const auto spectrum = forward(line);

    const float scale = 1 / static_cast<float>(cells);
    for (Index n = 0; n < cells; ++n) {
      const bool wraps = band_start > 0 && n >= band_start;
      padded[wraps ? std::ssize(padded) - cells + n : n] =
          spectrum[n] * (weights.empty() ? scale : scale * weights[n]);
    }
    return inverse(padded);
  }
};

/// Returns the distance by which upsampling by `factor` moves the origin of a shifted axis of
/// `cells` cells. The origin is in the middle, which moves by part of a cell if the size is odd.
Index compute_origin_offset(Index cells, Index factor) {
  return cells * factor / 2 - cells / 2 * factor;
}

/// Tapers and upsamples each row of an `image` that is on a GPU, along an axis that was
/// transformed.
DeviceSamples process_gpu_rows(DeviceSamples image, const Presentation& presentation) {
  SarAccelerator* const gpu = image.get_gpu();
  const Index cells = image.get_column_count();
  const Shape fine{image.get_row_count(), cells * presentation.upsample};
  const auto weights =
      DeviceMatrix<float>::from_values(gpu, compute_taper_weights(presentation.taper, cells));
  gpu->transform_lines(image, TransformedLines::rows, false);
  radar::GatherCells padding = plan_copy(image);
  padding.scale = 1 / static_cast<float>(cells);
  padding.column_weights = weights.get_view().data;
  image = run_copy(gpu, fine, padding);
  gpu->transform_lines(image, TransformedLines::rows, true);
  const Index origin_offset = compute_origin_offset(cells, presentation.upsample);
  if (origin_offset == 0) return image;
  radar::GatherCells rotation = plan_copy(image);
  rotation.columns.shift = fine.columns - origin_offset;
  return run_copy(gpu, fine, rotation);
}

/// Upsamples each row of `source`, and also tapers it if that axis was `transformed`.
DeviceSamples process_rows(DeviceSamples source, const Presentation& presentation,
                           bool transformed) {
  const Index cells = source.get_column_count();
  const Index factor = presentation.upsample;
  if (!transformed && factor == 1) return source;
  SarAccelerator* const gpu = source.get_gpu();
  if (gpu != nullptr && transformed) return process_gpu_rows(std::move(source), presentation);
  const ComplexMatrix image = std::move(source).to_host();
  const Index start = transformed ? 0 : find_band_start(image);
  const auto weights =
      transformed ? compute_taper_weights(presentation.taper, cells) : std::vector<float>{};
  const Index origin_offset = transformed ? compute_origin_offset(cells, factor) : 0;
  ComplexMatrix result({image.get_row_count(), cells * factor});
  for_each_range(image.get_row_count(), result.get_column_count(), [&](Index first, Index end) {
    Interpolator interpolate{cells, start, factor};
    for (Index row = first; row < end; ++row) {
      const auto line = interpolate(image.get_row(row), weights);
      std::ranges::rotate_copy(line, line.end() - origin_offset, result.get_row(row).begin());
    }
  });
  return DeviceSamples(std::move(result)).move_to(gpu);
}

}  // namespace

std::vector<float> compute_taper_weights(const Taper& taper, Index count) {
  std::vector<float> weights(count, 1);
  if (taper.kind == Taper::Kind::none || count < 3) return weights;
  const bool taylor = taper.kind == Taper::Kind::taylor;
  const std::vector<double> terms =
      taylor ? compute_taylor_coefficients(taper.sidelobe_db)
             : std::vector{taper.kind == Taper::Kind::hann ? 1 : 0.46 / 0.54};
  const auto period = static_cast<double>(taylor ? count : count - 1);
  for (Index n = 0; n < count; ++n) {
    const double angle = two_pi * static_cast<double>(2 * n - count + 1) / 2 / period;
    for (int m = 0; m < std::ssize(terms); ++m) {
      weights[n] += static_cast<float>(terms[m] * std::cos((m + 1) * angle));
    }
  }
  const double mean =
      std::accumulate(weights.begin(), weights.end(), 0.0) / static_cast<double>(count);
  for (float& weight : weights) weight /= static_cast<float>(mean);
  return weights;
}

const char* get_taper_name(Taper::Kind kind) {
  constexpr std::array names{"none", "hann", "hamming", "taylor"};
  return names.at(static_cast<std::size_t>(kind));
}

ComplexMatrix apply_presentation(ComplexMatrix image, const Presentation& presentation,
                                 TransformedAxes transformed) {
  if (!presentation.has_effect()) return image;
  std::ranges::replace_if(
      image.get_cells(), [](Sample pixel) { return !std::isfinite(compute_power(pixel)); }, 0);
  return apply_presentation(DeviceSamples(std::move(image)), presentation, transformed).to_host();
}

DeviceSamples apply_presentation(DeviceSamples image, const Presentation& presentation,
                                 TransformedAxes transformed) {
  if (!presentation.has_effect()) return image;
  image = process_rows(transpose_matrix(image), presentation, transformed != TransformedAxes::none);
  return process_rows(transpose_matrix(image), presentation, transformed == TransformedAxes::both);
}

AxisScale refine_axis_scale(AxisScale scale, Index cells, int factor, bool transformed) {
  if (scale.unit.empty() || factor == 1) return scale;
  scale.step /= factor;
  if (transformed) {
    const Index middle = cells * factor / 2;
    scale.first = -static_cast<double>(middle) * scale.step;
  }
  return scale;
}

Index find_band_start(const ComplexMatrix& lines) {
  const Index cells = lines.get_column_count();
  // The mean phase step between adjacent pixels gives the spectrum's power centroid.
  ComplexDouble centre;
  std::vector<double> energies(lines.get_row_count());
  for (Index row = 0; row < lines.get_row_count(); ++row) {
    const auto line = lines.get_row(row);
    energies[row] = compute_energy(line);
    for (Index n = 0; n < cells; ++n) {
      centre += std::conj(ComplexDouble(line[n])) * ComplexDouble(line[(n + 1) % cells]);
    }
  }
  const Index opposite =
      std::lround((std::arg(centre) / two_pi + 0.5) * static_cast<double>(cells)) % cells;
  constexpr double min_concentration = 0.25;
  if (std::abs(centre) >
      min_concentration * std::accumulate(energies.begin(), energies.end(), 0.0)) {
    return opposite;
  }
  // A flat spectrum shows no band edge, but splitting the band lowers the interpolated peaks.
  const auto strongest = lines.get_row(std::ranges::max_element(energies) - energies.begin());
  const auto sharpness = [&](Index start) {
    double sum = 0;
    for (const Sample value : interpolate_line(strongest, start, 2)) {
      sum += std::pow(compute_power(value), 2);
    }
    return sum;
  };
  return std::ranges::max({Index{0}, (cells + 1) / 2 % cells, opposite}, {}, sharpness);
}

std::vector<Sample> interpolate_line(std::span<const Sample> line, Index start, Index factor) {
  return {std::from_range, Interpolator{std::ssize(line), start, factor}(line, {})};
}

}  // namespace tessar::sar
