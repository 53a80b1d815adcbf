// Correlates each image with the sum of the earlier ones, through their spectra.
#include "sar/focus/registration.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include "core/matrix_ops.hpp"
#include "cpu/sar/fft.hpp"
#include "sar/model/line_ops.hpp"

namespace tessar::sar {
namespace {

Index wrap_pixel_index(Index index, Index size) { return (index % size + size) % size; }

/// Returns the spectrum of the magnitudes of `image` over `peak`, without their mean.
ComplexMatrix compute_magnitude_spectrum(const ComplexMatrix& image, double peak) {
  ComplexMatrix magnitudes(image.get_shape());
  std::ranges::transform(image.get_cells(), magnitudes.data(), [&](Sample pixel) {
    return static_cast<float>(std::sqrt(compute_power(pixel)) / peak);
  });
  ComplexMatrix spectrum = cpu::compute_fourier_samples(magnitudes, Axes::both);
  spectrum(0, 0) = 0;
  return spectrum;
}

}  // namespace

Pixel ImageRegistration::measure_displacement(const ComplexMatrix& image) {
  // A target that only rotates must not be moved to follow its strongest scatterer.
  constexpr float min_gain = 1.15F;
  const double peak = find_peak_magnitude(image);
  if (peak == 0) return displacement_;
  const Shape shape = image.get_shape();
  ComplexMatrix spectrum = compute_magnitude_spectrum(image, peak);
  if (reference_.empty()) reference_ = ComplexMatrix(shape);

  ComplexMatrix products(shape);
  add_conjugate_products(reference_.get_cells(), spectrum.get_cells(), products.get_cells());
  const ComplexMatrix correlation = cpu::compute_fourier_image(products, Axes::both);
  const auto best =
      std::ranges::max_element(correlation.get_cells(), {}, [](Sample sum) { return sum.real(); });
  const Sample unmoved =
      correlation(displacement_.row + shape.rows / 2, displacement_.column + shape.columns / 2);
  if (best->real() > min_gain * std::max(0.0F, unmoved.real())) {
    const Index index = best - correlation.get_cells().begin();
    displacement_ = {index / shape.columns - shape.rows / 2,
                     index % shape.columns - shape.columns / 2};
  }

  const auto compute_phase = [](Index shift, Index size) {
    return two_pi * static_cast<double>(shift) / static_cast<double>(size);
  };
  for_each_row(shape, [&](Index row) {
    multiply_by_ramp(spectrum.get_row(row), compute_phase(row * displacement_.row, shape.rows),
                     compute_phase(displacement_.column, shape.columns));
    std::ranges::transform(reference_.get_row(row), spectrum.get_row(row),
                           reference_.get_row(row).begin(), std::plus{});
  });
  return displacement_;
}

ComplexMatrix remove_displacement(const ComplexMatrix& image, Pixel displacement) {
  const Shape shape = image.get_shape();
  ComplexMatrix shifted(shape);
  for_each_row(shape, [&](Index row) {
    const auto source = image.get_row(wrap_pixel_index(row + displacement.row, shape.rows));
    std::ranges::rotate_copy(source,
                             source.begin() + wrap_pixel_index(displacement.column, shape.columns),
                             shifted.get_row(row).begin());
  });
  return shifted;
}

}  // namespace tessar::sar
