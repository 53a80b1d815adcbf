// The Fourier point model. An atom is the outer product of two factors, so predictions and
// correlations are matrix products.
#include "sar/points/fourier_points.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "kernels/math/index_maps.hpp"
#include "sar/metrics/presentation.hpp"
#include "sar/points/fourier_axis.hpp"
#include "sar/points/point_samples.hpp"
#include "sar/points/point_search.hpp"

namespace tessar::sar {
namespace {

/// Overwrites `samples` with the sum over `points` of the outer products of their factors.
void sum_outer_products(PointSpan points, const FourierAxis& azimuth, const FourierAxis& range,
                        DeviceSamples& samples) {
  ComplexMatrix row_factors = azimuth.compute_factors(points, false);
  for (Index i = 0; i < std::ssize(points); ++i) {
    const Sample amplitude(points[i].amplitude);
    for (Sample& factor : row_factors.get_row(i)) factor *= amplitude;
  }
  SarAccelerator* const gpu = samples.get_gpu();
  multiply_into(samples, DeviceSamples(transpose_matrix(row_factors)).move_to(gpu),
                DeviceSamples(range.compute_factors(points, false)).move_to(gpu));
}

/// Returns the sum of `a`[i] times the conjugate of `b`[i].
std::complex<double> correlate_factor_rows(std::span<const Sample> a, std::span<const Sample> b) {
  radar::ComplexSum sum;
  for (std::size_t i = 0; i < a.size(); ++i) {
    sum = sum + radar::widen_complex(block::multiply_conjugate({b[i].real(), b[i].imag()},
                                                               {a[i].real(), a[i].imag()}));
  }
  return {sum.re, sum.im};
}

/// The rows of the two axes' factors whose outer product is one vector of a Gram matrix.
struct FactorRows {
  Index azimuth;
  Index range;
};

FactorRows get_factor_rows(Index vector, bool includes_derivatives) {
  if (!includes_derivatives) return {vector, vector};
  const Index first = vector / 3 * 2;
  return {first + (vector % 3 == 1 ? 1 : 0), first + (vector % 3 == 2 ? 1 : 0)};
}

class FourierPointModel final : public PointModel {
 public:
  FourierPointModel(const DeviceEcho& echo, Index band_start)
      : samples_(echo),
        is_range_compressed_(echo.range_compressed),
        azimuth_(FourierAxis::make_sampled(0, samples_.get_rows(), echo.azimuth_matrix.get_host())),
        range_(is_range_compressed_
                   ? FourierAxis::make_compressed(samples_.get_columns(),
                                                  echo.samples.get_column_count(), band_start)
                   : FourierAxis::make_sampled(1, samples_.get_columns(),
                                               echo.range_matrix.get_host())),
        azimuth_adjoint_(azimuth_.make_adjoint_matrix()),
        range_adjoint_(transpose_matrix(range_.make_adjoint_matrix())),
        row_weights_(
            DeviceMatrix<float>::from_values(echo.get_gpu(), azimuth_.compute_search_weights())),
        column_weights_(
            DeviceMatrix<float>::from_values(echo.get_gpu(), range_.compute_search_weights())) {}

  [[nodiscard]] PointModelProperties get_properties() const override {
    return {2,
            {1, 1, 1},
            static_cast<double>(azimuth_.count_tone_samples() * range_.count_tone_samples()),
            samples_.count_samples(),
            samples_.get_rms_magnitude() / (azimuth_.get_scale() * range_.get_scale())};
  }

  [[nodiscard]] CentrePhase compute_centre_phase(const PointCoordinates& position) const override {
    return {azimuth_.get_centre() * position[0] + range_.get_centre() * position[1],
            {azimuth_.get_centre(), range_.get_centre(), 0}};
  }

  [[nodiscard]] ComplexMatrix compute_gram(PointSpan points, GramKind kind) const override {
    const bool includes_derivatives = kind != GramKind::atoms;
    const ComplexMatrix row_factors = azimuth_.compute_factors(points, includes_derivatives);
    const ComplexMatrix column_factors = range_.compute_factors(points, includes_derivatives);
    const Index size = std::ssize(points) * (includes_derivatives ? 3 : 1);
    const auto fill_fraction = static_cast<float>(samples_.get_fill_fraction());
    // A sketch would miss an atom that is concentrated in a few lines.
    if (fill_fraction < 1 && azimuth_.is_direct() && range_.is_direct()) {
      const std::span sketch = samples_.get_sketch(kind);
      ComplexMatrix vectors({size, std::ssize(sketch)});
      for_each_row(vectors.get_shape(), [&](Index i) {
        const FactorRows rows = get_factor_rows(i, includes_derivatives);
        const std::span azimuth = row_factors.get_row(rows.azimuth);
        const std::span range = column_factors.get_row(rows.range);
        std::ranges::transform(sketch, vectors.get_row(i).begin(), [&](SampleIndex sample) {
          return azimuth[sample.row] * range[sample.column];
        });
      });
      return samples_.estimate_gram(vectors);
    }
    const ComplexMatrix row_gram = compute_row_gram(row_factors);
    const ComplexMatrix column_gram = compute_row_gram(column_factors);
    ComplexMatrix gram({size, size});
    for_each_row(gram.get_shape(), [&](Index i) {
      const FactorRows first = get_factor_rows(i, includes_derivatives);
      for (Index j = 0; j < size; ++j) {
        const FactorRows second = get_factor_rows(j, includes_derivatives);
        gram(i, j) = fill_fraction * row_gram(first.azimuth, second.azimuth) *
                     column_gram(first.range, second.range);
      }
    });
    return gram;
  }

  double update_residual(PointSpan points) override {
    sum_outer_products(points, azimuth_, range_, samples_.get_prediction_buffer());
    return samples_.subtract_predictions();
  }

  [[nodiscard]] std::vector<PointCorrelations> correlate_residual(PointSpan points) const override {
    ComplexMatrix row_factors = azimuth_.compute_factors(points, true);
    for (Sample& factor : row_factors.get_cells()) factor = std::conj(factor);
    const ComplexMatrix profiles =
        compute_product(DeviceSamples(std::move(row_factors)).move_to(samples_.get_gpu()),
                        samples_.get_residual())
            .to_host();
    const ComplexMatrix column_factors = range_.compute_factors(points, true);
    std::vector<PointCorrelations> correlations(points.size());
    for_each_index(std::ssize(points), 3 * profiles.get_column_count(), [&](Index point) {
      for (Index i = 0; i < 3; ++i) {
        const FactorRows rows = get_factor_rows(3 * point + i, true);
        correlations[point][i] = correlate_factor_rows(profiles.get_row(rows.azimuth),
                                                       column_factors.get_row(rows.range));
      }
    });
    return correlations;
  }

  std::vector<ResidualPeak> find_residual_peaks(Index tile_side) override {
    const DeviceSamples image = compute_fourier_image(
        gather_lines(apply_measurement_adjoints(), azimuth_.list_search_sources(),
                     range_.list_search_sources()),
        Axes::both);
    std::vector<ResidualPeak> peaks =
        find_image_peaks(image,
                         {.tile_side = tile_side,
                          .slice_rows = image.get_row_count(),
                          .is_periodic = true,
                          .row_weights = row_weights_.get_view().data,
                          .column_weights = column_weights_.get_view().data},
                         1 / samples_.get_fill_fraction());
    const auto convert_to_cycles = [](double index, Index size) {
      return (index - static_cast<double>(shift_fft_index(Index{0}, size))) /
             static_cast<double>(size);
    };
    for (ResidualPeak& peak : peaks) {
      peak.position = {convert_to_cycles(peak.position[0], image.get_row_count()),
                       convert_to_cycles(peak.position[1], image.get_column_count()), 0};
    }
    return peaks;
  }

 private:
  /// Returns the residual after the adjoints of the measurement matrices and of range compression.
  [[nodiscard]] DeviceSamples apply_measurement_adjoints() const {
    DeviceSamples samples = samples_.get_residual().share_with(samples_.get_gpu());
    if (!range_adjoint_.empty()) samples = compute_product(samples, range_adjoint_);
    if (!azimuth_adjoint_.empty()) samples = compute_product(azimuth_adjoint_, samples);
    if (!is_range_compressed_) return samples;
    samples =
        gather_lines(samples, list_all_lines(samples.get_row_count()),
                     invert_line_indices(samples_.get_columns(), 0, range_.count_tone_samples()));
    transform_rows(samples, cpu::Direction::forward);
    return samples;
  }

  PointSamples samples_;
  bool is_range_compressed_;
  FourierAxis azimuth_;
  FourierAxis range_;
  DeviceSamples azimuth_adjoint_;
  DeviceSamples range_adjoint_;
  DeviceMatrix<float> row_weights_;
  DeviceMatrix<float> column_weights_;
};

/// Returns the range axis of a complete grid with `column_count` columns.
FourierAxis make_complete_range_axis(const PointFit& fit, Index column_count,
                                     bool range_compressed) {
  return range_compressed ? FourierAxis::make_compressed(list_all_lines(column_count), column_count,
                                                         fit.range_band_start)
                          : FourierAxis::make_sampled(1, list_all_lines(column_count), {});
}

/// Returns `amplitude` delayed by `cycles`.
std::complex<double> delay_amplitude(std::complex<double> amplitude, double cycles) {
  return amplitude * std::polar(1.0, -2 * std::numbers::pi * cycles);
}

}  // namespace

PointFit fit_fourier_points(const DeviceEcho& echo, const PointFitOptions& options,
                            Progress& progress) {
  if (echo.has_only_zeros()) return {};
  const Index band_start =
      echo.range_compressed ? find_band_start(echo.samples.share_with(nullptr).get_host()) : 0;
  const auto finish_fit = [&](PointFit fit) {
    fit.range_band_start = band_start;
    for (FittedPoint& point : fit.points) {
      for (double& cycles : point.position) cycles -= std::floor(cycles + 0.5);
    }
    return fit;
  };
  PointFitOptions search = options;
  if (options.should_continue) {
    search.should_continue = [&](const PointFit& fit) {
      return options.should_continue(finish_fit(fit));
    };
  }
  FourierPointModel model(echo, band_start);
  return finish_fit(search_points(model, search, progress));
}

DeviceSamples synthesize_fourier_points(const PointFit& fit, Shape shape, bool range_compressed,
                                        SarAccelerator* gpu) {
  const FourierAxis azimuth = FourierAxis::make_sampled(0, list_all_lines(shape.rows), {});
  const FourierAxis range = make_complete_range_axis(fit, shape.columns, range_compressed);
  std::vector<FittedPoint> points = fit.points;
  for (FittedPoint& point : points) {
    point.amplitude = delay_amplitude(point.amplitude, azimuth.get_centre() * point.position[0] +
                                                           range.get_centre() * point.position[1]);
  }
  DeviceSamples samples(gpu, shape);
  sum_outer_products(points, azimuth, range, samples);
  return samples;
}

DeviceSamples render_fourier_points(const PointFit& fit, const DeviceEcho& echo, int factor) {
  const Shape cells = compute_oversampled_shape(echo, 1);
  const double range_centre =
      make_complete_range_axis(fit, cells.columns, echo.range_compressed).get_centre();
  ComplexMatrix image(compute_oversampled_shape(echo, factor));
  for (const FittedPoint& point : fit.points) {
    // The pixel keeps the point's phase at the centre of the samples.
    double delay = 0;
    const auto round_to_pixel = [&](double cycles, Index size, double centre) {
      const double pixel = std::round(cycles * static_cast<double>(size));
      delay += centre * (cycles - pixel / static_cast<double>(size));
      return (static_cast<Index>(pixel) + size) % size;
    };
    const Index row = round_to_pixel(point.position[0], image.get_row_count(),
                                     static_cast<double>(cells.rows - 1) / 2);
    const Index column = round_to_pixel(point.position[1], image.get_column_count(), range_centre);
    image(shift_fft_index(row, image.get_row_count()),
          echo.range_compressed ? column : shift_fft_index(column, image.get_column_count())) +=
        Sample(delay_amplitude(point.amplitude, delay));
  }
  return DeviceSamples(std::move(image)).move_to(echo.get_gpu());
}

double estimate_fourier_fit_bytes(const DeviceEcho& echo, int max_point_count) {
  // The samples, the residual and their mask; two copies of the search image; the factors.
  constexpr double matrices_per_echo = 2.2 + 2 * 4.4;
  const Shape cells = compute_oversampled_shape(echo, 1);
  const Index matrix_cells =
      echo.azimuth_matrix.get_shape().count_cells() + echo.range_matrix.get_shape().count_cells();
  return sizeof(Sample) *
             (matrices_per_echo * static_cast<double>(cells.count_cells()) +
              6.0 * static_cast<double>(matrix_cells) +
              6.0 * max_point_count * static_cast<double>(cells.rows + cells.columns)) +
         estimate_point_search_bytes(max_point_count, echo.measured.count_samples());
}

}  // namespace tessar::sar
