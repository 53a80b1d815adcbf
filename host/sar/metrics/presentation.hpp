// Tapers and interpolates an image through its spectrum.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "compute/device_matrix.hpp"
#include "core/axis_scale.hpp"
#include "core/matrix.hpp"

namespace tessar::sar {

/// A window function that lowers the sidelobes.
struct Taper {
  enum class Kind : std::uint8_t { none, hann, hamming, taylor };
  Kind kind = Kind::none;
  double sidelobe_db = 30;  ///< The Taylor window's sidelobe level below the peak.
};

/// Returns the name of `kind` as the `taper` option spells it, such as "hann".
const char* get_taper_name(Taper::Kind kind);

/// Returns `count` symmetric weights with a mean of 1, which preserves a scatterer's peak height.
std::vector<float> compute_taper_weights(const Taper& taper, Index count);

/// The image axes that Tessar formed by an FFT and fftshift. Along the others, the position of the
/// signal's band in the spectrum is unknown.
enum class TransformedAxes : std::uint8_t { none, azimuth, both };

/// The post-processing of a formed image: tapering and interpolation.
struct Presentation {
  Taper taper;  ///< Applies only to the transformed axes.
  int upsample = 1;

  [[nodiscard]] bool has_effect() const { return taper.kind != Taper::Kind::none || upsample > 1; }
};

/// Tapers and upsamples `image`, which has one row per azimuth cell. NaN pixels become zero.
ComplexMatrix apply_presentation(ComplexMatrix image, const Presentation& presentation,
                                 TransformedAxes transformed);

/// Does the same on the device of `image`, which must be finite.
DeviceSamples apply_presentation(DeviceSamples image, const Presentation& presentation,
                                 TransformedAxes transformed);

/// Returns the scale of an axis of `cells` cells after it is upsampled by `factor`. If
/// `transformed` is set, the middle cell has coordinate 0; otherwise `scale.first` is unchanged.
AxisScale refine_axis_scale(AxisScale scale, Index cells, int factor, bool transformed);

/// Estimates the DFT bin at which the band of the rows of `lines` starts. The band may wrap around.
Index find_band_start(const ComplexMatrix& lines);

/// Returns `factor` values for each one in `line`, whose band starts at the DFT bin `start`.
std::vector<Sample> interpolate_line(std::span<const Sample> line, Index start, Index factor);

}  // namespace tessar::sar
