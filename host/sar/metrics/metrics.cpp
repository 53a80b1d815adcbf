// Computes image metrics, in an order that does not depend on the thread count.
#include "sar/metrics/metrics.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "compute/sar_accelerator.hpp"
#include "core/error.hpp"
#include "core/parallel.hpp"
#include "sar/model/line_ops.hpp"

namespace tessar::sar {
namespace {

using radar::PowerSums;

/// Returns the PowerSums of `image`. `log_terms` is computed only if `WithLogs` is set.
template <bool WithLogs>
PowerSums compute_power_sums(const DeviceSamples& image) {
  return reduce_cells(image.get_gpu(), image.get_shape(),
                      radar::SumPowers<WithLogs>{image.get_view()});
}

template <bool WithLogs>
PowerSums compute_power_sums(const ComplexMatrix& image) {
  return compute_power_sums<WithLogs>(DeviceSamples::borrow(image));
}

constexpr int grey_levels = 256;

/// Returns the pixel count at each grey level of magnitude, relative to the peak magnitude.
std::array<double, grey_levels> compute_histogram(const ComplexMatrix& image, double peak_power) {
  std::array<double, grey_levels> counts{};
  for (const Sample pixel : image.get_cells()) {
    const double level =
        peak_power > 0 ? std::sqrt(compute_power(replace_nonfinite_with_zero(pixel)) / peak_power)
                       : 0;
    ++counts.at(std::lrint(level * (grey_levels - 1)));
  }
  return counts;
}

/// Returns whether `pixel` exceeds its 8 neighbours, wrapping at the edges. Ties go to the first.
bool is_local_maximum(const ComplexMatrix& image, Pixel pixel) {
  const Sample& centre = image(pixel.row, pixel.column);
  for (Index row = pixel.row - 1; row <= pixel.row + 1; ++row) {
    for (Index column = pixel.column - 1; column <= pixel.column + 1; ++column) {
      const Sample& other = image((row + image.get_row_count()) % image.get_row_count(),
                                  (column + image.get_column_count()) % image.get_column_count());
      const double excess =
          compute_power(replace_nonfinite_with_zero(other)) - compute_power(centre);
      if (excess > 0 || (excess == 0 && &other < &centre)) return false;
    }
  }
  return true;
}

}  // namespace

double to_decibels(double energy_ratio) { return 10 * std::log10(std::max(energy_ratio, 1e-30)); }

double interpolate_peak(double before, double centre, double after) {
  const double curvature = 2 * centre - before - after;
  return curvature > 0 ? std::clamp((after - before) / (2 * curvature), -0.5, 0.5) : 0;
}

ImageMetrics measure_image(const ComplexMatrix& image) {
  return measure_image(DeviceSamples::borrow(image));
}

ImageMetrics measure_image(const DeviceSamples& image) {
  const PowerSums sums = compute_power_sums<true>(image);
  if (sums.total == 0) return {};
  const auto pixels = static_cast<double>(image.get_shape().count_cells());
  return {std::max(0.0, std::log(sums.total) - sums.log_terms / sums.total),
          std::sqrt(std::max(0.0, pixels * sums.squares / (sums.total * sums.total) - 1)),
          std::sqrt(sums.peak),
          {sums.peak_index / image.get_column_count(), sums.peak_index % image.get_column_count()}};
}

double find_peak_magnitude(const ComplexMatrix& image) {
  return find_peak_magnitude(DeviceSamples::borrow(image));
}

double find_peak_magnitude(const DeviceSamples& image) {
  return std::sqrt(compute_power_sums<false>(image).peak);
}

Comparison compare_images(const ComplexMatrix& image, const ComplexMatrix& reference) {
  const PowerSums sums = compute_power_sums<false>(image);
  const PowerSums expected = compute_power_sums<false>(reference);
  if (expected.total == 0) throw Error("the reference image is all zero");
  const auto sum_over_pairs = [&](const auto& term) {
    return sum_over_rows(image.get_shape(), [&](Index row) {
      decltype(term(ComplexDouble{}, ComplexDouble{})) sum{};
      for (Index column = 0; column < image.get_column_count(); ++column) {
        sum += term(replace_nonfinite_with_zero(image(row, column)),
                    replace_nonfinite_with_zero(reference(row, column)));
      }
      return sum;
    });
  };
  const double error =
      sum_over_pairs([](ComplexDouble a, ComplexDouble b) { return std::norm(a - b); });
  const ComplexDouble product =
      sum_over_pairs([](ComplexDouble a, ComplexDouble b) { return a * std::conj(b); });

  const auto first = compute_histogram(image, sums.peak);
  const auto second = compute_histogram(reference, expected.peak);
  const auto dot = [](const auto& a, const auto& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  };
  return {to_decibels(error / expected.total),
          sums.total > 0 ? std::abs(product) / std::sqrt(sums.total * expected.total) : 0,
          dot(first, second) / std::sqrt(dot(first, first) * dot(second, second))};
}

std::vector<Pixel> find_scatterers(const ComplexMatrix& image, bool sparse, SarKernels& kernels) {
  const double min_power = sparse ? 0 : 1e-4 * compute_power_sums<false>(image).peak;
  std::vector<Pixel> pixels;
  std::vector<float> magnitudes;
  for (Index row = 0; row < image.get_row_count(); ++row) {
    for (Index column = 0; column < image.get_column_count(); ++column) {
      const double power = compute_power(replace_nonfinite_with_zero(image(row, column)));
      if (power <= min_power || !(sparse || is_local_maximum(image, {row, column}))) continue;
      pixels.push_back({row, column});
      magnitudes.push_back(static_cast<float>(std::sqrt(power)));
    }
  }
  std::vector<Pixel> ranked;
  ranked.reserve(pixels.size());
  for (const int index : kernels.argsort_descending(magnitudes)) ranked.push_back(pixels[index]);
  return ranked;
}

}  // namespace tessar::sar
