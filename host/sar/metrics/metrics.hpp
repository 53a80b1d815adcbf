// Metrics that describe an image or compare two images. NaN pixels count as zero.
#pragma once

#include <vector>

#include "compute/device_matrix.hpp"
#include "compute/sar_kernels.hpp"
#include "core/matrix.hpp"

namespace tessar::sar {

/// Returns `pixel`, or zero if it is NaN or infinite.
inline Sample replace_nonfinite_with_zero(Sample pixel) {
  return std::isfinite(compute_power(pixel)) ? pixel : Sample{};
}

struct Pixel {
  Index row = 0;
  Index column = 0;
};

/// The sharpness of an image, and the magnitude and position of its strongest pixel.
struct ImageMetrics {
  /// -sum(p ln p) with p = |I|^2 / sum |I|^2. Discarding signal lowers it, as focusing does.
  double entropy = 0;
  /// The standard deviation of |I|^2 divided by its mean.
  double contrast = 0;
  double peak = 0;
  Pixel peak_pixel;
};

ImageMetrics measure_image(const ComplexMatrix& image);
ImageMetrics measure_image(const DeviceSamples& image);

double find_peak_magnitude(const ComplexMatrix& image);
double find_peak_magnitude(const DeviceSamples& image);

/// The measures of similarity between an image and a reference image.
struct Comparison {
  /// 20 log10(|image - reference| / |reference|)
  double error_db = 0;
  /// |<image, reference>| / (|image| |reference|), which ignores a common gain and phase.
  double correlation = 0;
  /// The cosine similarity of the 256-level histograms of magnitude over peak magnitude. It ignores
  /// the pixels' positions, so a flipped image scores 1.
  double histogram_cosine = 0;
};

/// Compares two images of the same shape. Throws an Error if `reference` is all zero.
Comparison compare_images(const ComplexMatrix& image, const ComplexMatrix& reference);

/// Returns all nonzero pixels if `sparse`, else the local maxima within 40 dB of the peak, in order
/// of decreasing magnitude.
std::vector<Pixel> find_scatterers(const ComplexMatrix& image, bool sparse, SarKernels& kernels);

/// Returns the peak position of the parabola through values at -1, 0 and 1, or 0 if it has no peak.
double interpolate_peak(double before, double centre, double after);

/// Returns 10 log10(`energy_ratio`), but at least -300, so that the result is finite.
double to_decibels(double energy_ratio);

}  // namespace tessar::sar
