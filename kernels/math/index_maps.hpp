// Index arithmetic of the Fourier model, the same on every back end.
#pragma once

#include "kernels/portable.hpp"

namespace tessar {

/// Returns the position to which NumPy's `fftshift` moves `index` on an axis of `size` cells.
template <class Integer>
TESSAR_INLINE constexpr Integer shift_fft_index(Integer index, Integer size) {
  const Integer shifted_index = index + size / 2;
  return shifted_index < size ? shifted_index : shifted_index - size;
}

/// Returns the lag, modulo `size`, at `position` of a convolution kernel that is zero-padded to
/// `length`, or -1 in the padding. Positive lags come first and negative lags last. `length` must
/// satisfy `can_convolve`.
TESSAR_INLINE constexpr int find_lag(int position, int size, int length) {
  if (position < size) return position;
  return position > length - size ? position - length + size : -1;
}

/// Returns whether a transform of `length` points can compute a circular convolution of `size`
/// points.
TESSAR_INLINE constexpr bool can_convolve(int size, int length) {
  return length == size || length >= 2 * size - 1;
}

}  // namespace tessar
