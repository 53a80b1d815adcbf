// The keystone transform. A scatterer's Doppler shift is proportional to the frequency, which
// appears as range migration. Rescaling each frequency's time axis removes it for all scatterers.
#include "sar/focus/corrections.hpp"

#include <algorithm>
#include <vector>

#include "core/matrix_ops.hpp"
#include "cpu/sar/fft.hpp"
#include "cpu/sar/joint_lanes.hpp"
#include "sar/model/line_ops.hpp"

namespace tessar::sar {
namespace {

/// Rescales the time axis of one frequency's samples. It uses Bluestein's convolution for x[p] =
/// sum over m of y[m] exp(j w (p - p0) (m - m0)), where p m = (p^2 + m^2 - (p - m)^2) / 2.
struct SlowTimeRescaler {
  Index burst_count;
  Index length = cpu::find_fast_length(2 * burst_count - 1);
  cpu::Fft forward{length, cpu::Direction::forward};
  cpu::Fft inverse{length, cpu::Direction::inverse};
  cpu::Fft to_echo{burst_count, cpu::Direction::forward};
  std::vector<Sample> signal = std::vector<Sample>(length);
  std::vector<Sample> chirp = std::vector<Sample>(length);

  /// Resamples `line` so that its Doppler frequencies are divided by `ratio`.
  void resample_line(std::span<Sample> line, double ratio) {
    const auto count = static_cast<double>(burst_count);
    const double base_step = two_pi / count;
    const double w = base_step * ratio;
    const double p0 = std::floor(count / 2);
    const double m0 = (count - 1) / 2;

    std::ranges::fill(chirp, 0);
    const std::span lags = std::span(chirp).first(burst_count);
    std::ranges::fill(lags, 1 / static_cast<float>(length) / static_cast<float>(burst_count));
    multiply_by_ramp(lags, 0, 0, -w / 2);
    std::copy(lags.begin() + 1, lags.end(), chirp.rbegin());
    std::ranges::copy(forward(chirp), chirp.begin());

    std::fill(std::ranges::copy(line, signal.begin()).out, signal.end(), 0);
    multiply_by_ramp(std::span(signal).first(burst_count), 0, -w * p0, w / 2);
    multiply_elementwise(forward(signal), chirp, signal);
    std::ranges::copy(inverse(signal).first(burst_count), line.begin());

    // Transform the Doppler cells back to samples, at the original rate and about the same centre.
    multiply_by_ramp(line, (w - base_step) * p0 * m0, (base_step - w) * m0, w / 2);
    std::ranges::copy(to_echo(line), line.begin());
    multiply_by_ramp(line, 0, base_step * p0);
  }
};

}  // namespace

ComplexMatrix apply_keystone(const ComplexMatrix& samples, double start_frequency,
                             double frequency_step) {
  const double carrier =
      start_frequency + frequency_step * static_cast<double>(samples.get_column_count() - 1) / 2;
  ComplexMatrix lines = transpose_matrix(samples);
  for_each_range(lines.get_row_count(), 8 * lines.get_column_count(), [&](Index first, Index end) {
    SlowTimeRescaler rescaler{lines.get_column_count()};
    for (Index n = first; n < end; ++n) {
      rescaler.resample_line(lines.get_row(n),
                             (start_frequency + frequency_step * static_cast<double>(n)) / carrier);
    }
  });
  return transpose_matrix(lines);
}

}  // namespace tessar::sar
