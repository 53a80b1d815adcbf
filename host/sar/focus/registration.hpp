// Keeps a target at the same pixels in a sequence of images, by circular shifts of whole pixels.
// Such a shift changes no pixel's value, so it cannot blur an image.
#pragma once

#include "sar/metrics/metrics.hpp"

namespace tessar::sar {

/// Measures the displacement of each image of a sequence by cross-correlating magnitudes.
class ImageRegistration {
 public:
  /// Returns the rows and columns by which `image` is displaced against the first image. It returns
  /// the previous displacement unless another one matches clearly better. All images must be finite
  /// and have one shape.
  Pixel measure_displacement(const ComplexMatrix& image);

 private:
  ComplexMatrix reference_;  ///< The spectrum of the sum of the registered magnitudes.
  Pixel displacement_;
};

/// Returns `image` after a circular shift that moves the pixel `displacement` to row and column 0.
/// The indices may be negative.
ComplexMatrix remove_displacement(const ComplexMatrix& image, Pixel displacement);

}  // namespace tessar::sar
