// Range alignment: estimates and removes the shift of each burst's range profile.
#include "sar/focus/corrections.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/matrix_ops.hpp"
#include "cpu/sar/fft.hpp"
#include "sar/metrics/metrics.hpp"
#include "sar/model/line_ops.hpp"

namespace tessar::sar {
namespace {

/// Returns the lower half of the spectrum of each profile's magnitude, which determines the upper
/// half. Profiles are sampled twice per cell, because the magnitude has a wider band.
ComplexMatrix compute_envelope_spectra(const ComplexMatrix& samples) {
  const Index cells = samples.get_column_count();
  ComplexMatrix spectra(samples.get_shape());
  for_each_range(samples.get_row_count(), 8 * cells, [&](Index first, Index end) {
    cpu::Fft to_profile(2 * cells, cpu::Direction::inverse);
    cpu::Fft to_spectrum(2 * cells, cpu::Direction::forward);
    std::vector<Sample> line(2 * cells);
    for (Index row = first; row < end; ++row) {
      const double energy = compute_energy(samples.get_row(row));
      if (energy == 0) continue;
      const double scale = 1 / std::sqrt(energy);
      std::ranges::fill(line, 0);
      std::ranges::transform(samples.get_row(row), line.begin(),
                             [&](Sample value) { return Sample(ComplexDouble(value) * scale); });
      std::ranges::transform(to_profile(line), line.begin(),
                             [](Sample value) { return std::sqrt(std::norm(value)); });
      std::ranges::copy(to_spectrum(line).first(cells), spectra.get_row(row).begin());
    }
  });
  return spectra;
}

/// Cross-correlates profile magnitudes through their spectra, at four lags per cell.
struct EnvelopeCorrelator {
  static constexpr Index oversampling = 4;

  Index cells;
  cpu::Fft fft{oversampling * cells, cpu::Direction::inverse};
  std::vector<Sample> line = std::vector<Sample>(oversampling * cells);

  /// Shifts `spectrum` to align with `reference`, and returns the offset that it had, in cells.
  double align_spectrum(std::span<Sample> spectrum, std::span<const Sample> reference) {
    std::fill_n(line.begin(), cells, 0);
    add_conjugate_products(reference, spectrum, line);
    line[0] = 0;
    const auto sums = fft(line);
    const Index size = std::ssize(sums);
    const Index peak =
        std::ranges::max_element(sums, {}, [](Sample sum) { return sum.real(); }) - sums.begin();
    const double lag = static_cast<double>(peak) +
                       interpolate_peak(sums[(peak + size - 1) % size].real(), sums[peak].real(),
                                        sums[(peak + 1) % size].real());
    const double shift = std::remainder(lag / oversampling, static_cast<double>(cells));
    multiply_by_ramp(spectrum, 0, two_pi * shift / static_cast<double>(cells));
    return shift;
  }
};

/// Aligns each burst's row of `spectra` with an exponentially weighted sum of the earlier rows, and
/// stores its offset in `shifts`, in range cells.
void align_sequentially(ComplexMatrix& spectra, std::span<double> shifts) {
  const Index cells = spectra.get_column_count();
  constexpr float decay = 0.95F;
  EnvelopeCorrelator correlator{cells};
  std::vector<Sample> reference(cells);
  for (Index row = 0; row < spectra.get_row_count(); ++row) {
    if (is_zero(spectra.get_row(row))) continue;
    shifts[row] = correlator.align_spectrum(spectra.get_row(row), reference);
    std::ranges::transform(reference, spectra.get_row(row), reference.begin(),
                           [&](Sample old, Sample added) { return old * decay + added; });
  }
}

/// Aligns each row of `spectra` with the sum of all others, and adds the offset to `shifts`.
void align_to_mean(ComplexMatrix& spectra, std::span<double> shifts) {
  const Index cells = spectra.get_column_count();
  std::vector<Sample> total(cells);
  for (Index row = 0; row < spectra.get_row_count(); ++row) {
    std::ranges::transform(total, spectra.get_row(row), total.begin(), std::plus{});
  }
  for_each_range(spectra.get_row_count(), 8 * cells, [&](Index first, Index end) {
    EnvelopeCorrelator correlator{cells};
    std::vector<Sample> others(cells);
    for (Index row = first; row < end; ++row) {
      std::ranges::transform(total, spectra.get_row(row), others.begin(), std::minus{});
      shifts[row] += correlator.align_spectrum(spectra.get_row(row), others);
    }
  });
}

/// Moves `burst` toward the radar by `shift` range cells, and adds `phase` radians.
void shift_burst(std::span<Sample> burst, double shift, double phase) {
  const auto cells = static_cast<double>(burst.size());
  const double step = two_pi * shift / cells;
  multiply_by_ramp(burst, phase - step * (cells - 1) / 2, step);
}

/// Shifts and rotates `burst` toward `target` by one Newton step. Returns the shift in cells.
double refine_burst_shift(std::span<Sample> burst, std::span<const Sample> target) {
  const auto cells = static_cast<double>(burst.size());
  ComplexDouble sum;
  ComplexDouble slope;
  ComplexDouble curvature;
  for (std::size_t n = 0; n < burst.size(); ++n) {
    const double angle = two_pi * (static_cast<double>(n) - (cells - 1) / 2) / cells;
    const ComplexDouble term = std::conj(ComplexDouble(burst[n])) * ComplexDouble(target[n]);
    sum += term;
    slope += term * angle;
    curvature += term * angle * angle;
  }
  if (sum == 0.0) return 0;
  const ComplexDouble centre = slope / sum;
  const double variance = (curvature / sum - centre * centre).real();
  constexpr double max_shift = 0.25;
  const double shift =
      variance > 0 ? std::clamp(centre.imag() / variance, -max_shift, max_shift) : 0;
  shift_burst(burst, shift, std::arg(sum) - shift * centre.real());
  return shift;
}

}  // namespace

std::vector<double> estimate_range_shifts(const ComplexMatrix& samples) {
  ComplexMatrix spectra = compute_envelope_spectra(samples);
  std::vector<double> shifts(samples.get_row_count());
  align_sequentially(spectra, shifts);
  for (int iteration = 0; iteration < 3; ++iteration) align_to_mean(spectra, shifts);

  // Subtract the circular mean, so that the target keeps its average range.
  const auto cells = static_cast<double>(samples.get_column_count());
  ComplexDouble mean;
  for (Index row = 0; row < samples.get_row_count(); ++row) {
    if (!is_zero(samples.get_row(row))) mean += std::polar(1.0, two_pi * shifts[row] / cells);
  }
  for (Index row = 0; row < samples.get_row_count(); ++row) {
    const double shift = std::remainder(shifts[row] - std::arg(mean) * cells / two_pi, cells);
    shifts[row] = is_zero(samples.get_row(row)) ? 0 : shift;
  }
  return shifts;
}

void remove_range_shifts(ComplexMatrix& samples, std::span<const double> shifts) {
  for_each_index(samples.get_row_count(), 4 * samples.get_column_count(),
                 [&](Index row) { shift_burst(samples.get_row(row), shifts[row], 0); });
}

void refine_range_shifts(ComplexMatrix& samples, std::span<double> shifts, Progress& progress) {
  constexpr int max_iterations = 20;
  constexpr double min_improvement = 1e-4;
  const auto cells = static_cast<double>(samples.get_shape().count_cells());
  const double mean = compute_energy(samples) / cells / cells;
  double previous_sharpness = 0;
  for (int iteration = 0; iteration < max_iterations; ++iteration) {
    progress.report_progress(0);
    ComplexMatrix image = cpu::compute_fourier_image(samples, Axes::both);
    const double sharpness =
        sum_over_rows({image.get_row_count(), 4 * image.get_column_count()},
                      [&](Index row) { return apply_entropy_weights(image.get_row(row), mean); });
    if (sharpness < std::exchange(previous_sharpness, sharpness) * (1 + min_improvement)) return;
    const ComplexMatrix target = cpu::compute_fourier_samples(image, Axes::both);
    for_each_index(samples.get_row_count(), 8 * samples.get_column_count(), [&](Index row) {
      shifts[row] += refine_burst_shift(samples.get_row(row), target.get_row(row));
    });
  }
}

}  // namespace tessar::sar
