// Measures resolution and sidelobe ratios on interpolated profiles.
#include "sar/metrics/point_target.hpp"

#include <algorithm>
#include <numbers>
#include <vector>

#include "core/parallel.hpp"
#include "cpu/sar/fft.hpp"

namespace tessar::sar {
namespace {

/// The power along one image row or column, interpolated to a fine grid, for measuring its peak.
class PeakProfile {
 public:
  PeakProfile(std::span<const Sample> line, Index band_start, Index peak_index)
      : factor_(std::clamp<Index>((Index{1} << 21) / std::ssize(line), 4, 32)),
        values_(interpolate_line(line, band_start, factor_)),
        fine_peak_index_(peak_index * factor_) {
    Index best = 0;
    for (Index offset = -factor_; offset <= factor_; ++offset) {
      if (get_power(offset) > get_power(best)) best = offset;
    }
    fine_peak_index_ += best;
  }

  /// Returns the peak's fractional index in the original line.
  [[nodiscard]] double find_position() const {
    return (static_cast<double>(fine_peak_index_) +
            interpolate_peak(get_power(-1), get_power(0), get_power(1))) /
           static_cast<double>(factor_);
  }

  /// Returns the peak's position, width and sidelobe ratios, or nothing if it has no sidelobes.
  [[nodiscard]] std::optional<AxisResponse> measure_response() const {
    constexpr Index lobe_count = 10;
    const Index half = std::ssize(values_) / 2;
    double width = 0;
    double main_energy = get_power(0);
    double sidelobe_energy = 0;
    double max_sidelobe = 0;
    for (const Index sign : {-1, 1}) {
      Index step = 1;
      for (; step < half && get_power(sign * step) > get_power(0) / 2; ++step) {
        main_energy += get_power(sign * step);
      }
      const double above = get_power(sign * (step - 1));
      width += static_cast<double>(step - 1) +
               (above - get_power(0) / 2) / (above - get_power(sign * step));
      for (; step < half && get_power(sign * (step + 1)) < get_power(sign * step); ++step) {
        main_energy += get_power(sign * step);
      }
      if (step + 1 >= half) return std::nullopt;
      for (const Index end = std::min(lobe_count * step, half); step < end; ++step) {
        sidelobe_energy += get_power(sign * step);
        max_sidelobe = std::max(max_sidelobe, get_power(sign * step));
      }
    }
    return AxisResponse{find_position(), width / static_cast<double>(factor_),
                        to_decibels(max_sidelobe / get_power(0)),
                        to_decibels(sidelobe_energy / main_energy)};
  }

 private:
  /// Returns the power at `offset` fine-grid samples from the peak, wrapping around the ends.
  [[nodiscard]] double get_power(Index offset) const {
    const Index size = std::ssize(values_);
    return compute_power(values_[((fine_peak_index_ + offset) % size + size) % size]);
  }

  Index factor_;
  std::vector<Sample> values_;
  Index fine_peak_index_;
};

/// Returns the weights of a line's cells that interpolate it at the fractional index `position`.
std::vector<Sample> compute_interpolation_weights(double position, Index cells, Index band_start) {
  std::vector<Sample> spectrum(cells);
  const auto size = static_cast<double>(cells);
  for (Index n = 0; n < cells; ++n) {
    const auto frequency = static_cast<double>(band_start > 0 && n >= band_start ? n - cells : n);
    spectrum[n] = Sample(std::polar(1 / size, 2 * std::numbers::pi * frequency * position / size));
  }
  return {std::from_range, cpu::Fft(cells, cpu::Direction::forward)(spectrum)};
}

/// Measures the response to a point target along one axis of an image, through the pixel `peak`.
class ImageAxis {
 public:
  ImageAxis(const ComplexMatrix& image, bool along_rows, Pixel peak, bool transformed)
      : image_(image),
        along_rows_(along_rows),
        cells_(along_rows ? image.get_column_count() : image.get_row_count()),
        peak_index_(along_rows ? peak.column : peak.row),
        peak_line_({1, cells_}) {
    for (Index i = 0; i < cells_; ++i) {
      peak_line_(0, i) = get_pixel(along_rows ? peak.row : peak.column, i);
    }
    band_start_ = transformed ? 0 : find_band_start(peak_line_);
  }

  /// Returns the weights that combine the other axis's lines into the one through the peak.
  [[nodiscard]] std::vector<Sample> compute_peak_weights() const {
    return compute_interpolation_weights(
        PeakProfile(peak_line_.get_row(0), band_start_, peak_index_).find_position(), cells_,
        band_start_);
  }

  /// Measures the peak of the sum of this axis's lines, weighted by the other axis's `weights`.
  [[nodiscard]] std::optional<AxisResponse> measure_response(
      const std::vector<Sample>& weights) const {
    std::vector<Sample> line(cells_);
    // Memory is read in row order, so in blocks of columns if the lines are rows.
    const Index width = along_rows_ ? 256 : 1;
    for_each_index(ceil_div(cells_, width), width * std::ssize(weights), [&](Index block) {
      for (Index other = 0; other < std::ssize(weights); ++other) {
        for (Index i = block * width; i < std::min(cells_, (block + 1) * width); ++i) {
          line[i] += get_pixel(other, i) * weights[other];
        }
      }
    });
    return PeakProfile(line, band_start_, peak_index_).measure_response();
  }

 private:
  [[nodiscard]] Sample get_pixel(Index line, Index i) const {
    return replace_nonfinite_with_zero(along_rows_ ? image_(line, i) : image_(i, line));
  }

  const ComplexMatrix& image_;
  bool along_rows_;
  Index cells_;
  Index peak_index_;
  ComplexMatrix peak_line_;
  Index band_start_ = 0;
};

}  // namespace

PointResponse measure_point_response(const ComplexMatrix& image, Pixel peak,
                                     TransformedAxes transformed, bool azimuth_is_rows) {
  if (!(compute_power(image(peak.row, peak.column)) > 0)) return {};
  const ImageAxis azimuth(image, !azimuth_is_rows, peak, transformed != TransformedAxes::none);
  const ImageAxis range(image, azimuth_is_rows, peak, transformed == TransformedAxes::both);
  return {azimuth.measure_response(range.compute_peak_weights()),
          range.measure_response(azimuth.compute_peak_weights())};
}

}  // namespace tessar::sar
