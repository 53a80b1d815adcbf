// Back-projects one echo many times, with a different correction each time.
#pragma once

#include <complex>
#include <functional>
#include <span>
#include <vector>

#include "core/nested_progress.hpp"
#include "io/arrays/array.hpp"
#include "sar/metrics/metrics.hpp"
#include "sar/projection/projection_problem.hpp"

namespace tessar::sar {

/// A planned back-projection of some pulses, with its image and a buffer for the corrected pulses.
/// Pixels are scaled so that white noise with the echo's energy has a mean power of 1.
class PulseImager {
 public:
  /// Modifies the `samples` of the pulse `index`, which counts from the imager's first pulse.
  using PulseCorrection = std::function<void(Index index, std::span<Sample> samples)>;

  /// `samples`, which has zeros in its gaps, `problem.executor` and `progress` must outlive the
  /// imager. It uses `pixels` instead of those of `problem`, at the lowest accuracy. Throws a
  /// MemoryError if it exceeds `problem.memory`.
  PulseImager(const ComplexMatrix& samples, io::IndexRange pulses, const PixelSet& pixels,
              const ProjectionProblem& problem, Progress& progress);

  /// Does the same for all pulses and the pixels of `problem`.
  PulseImager(const ComplexMatrix& samples, const ProjectionProblem& problem, Progress& progress)
      : PulseImager(samples, {0, samples.get_row_count()}, problem.pixels, problem, progress) {}

  /// Returns the image of the pulses after `correct_pulse`, which may be empty. The next call
  /// overwrites the image.
  ComplexMatrix& form_corrected_image(const PulseCorrection& correct_pulse = {});

  /// Returns, for each pulse, the inner product of its samples with the echo of the image as the
  /// caller has left it.
  std::vector<std::complex<double>> correlate_pulses();

 private:
  const ComplexMatrix& samples_;
  io::IndexRange pulses_;
  NestedProgress progress_;
  Projector projector_;
  ComplexMatrix buffer_;
  ComplexMatrix image_;
  double scale_ = 0;
};

/// Returns the position of `pixel`, whose row counts through all layers of `pixels`. It is NaN if
/// the pixel is excluded.
Position locate_image_pixel(const PixelSet& pixels, Pixel pixel);

/// Returns sum(p^2) / sum(p) of the pixels' powers p. It is proportional to a scatterer's peak
/// power, and unlike the entropy it does not depend on the size of a resolution cell.
double measure_peak_intensity(const ComplexMatrix& image);

}  // namespace tessar::sar
