// Fills an echo's gaps with validated predictions, and records the error to expect from them.
#pragma once

#include "sar/method/imaging_method.hpp"
#include "sar/validation/cross_validation.hpp"

namespace tessar::sar {

/// The factors for the predictions in each kind of gap.
struct GapGains {
  const GapMap* gap_map = nullptr;  ///< Of the echo to complete. If null, all factors are 1.
  PerGapKind<float> gains{};
};

/// Returns the measured samples of `echo`, with `estimate` times `scale` and `gains` in its gaps.
/// `measured` is the view of the echo's mask on its device.
DeviceSamples complete_samples(const DeviceEcho& echo, const radar::MaskView& measured,
                               DeviceSamples estimate, double scale, const GapGains& gains);

/// Sets the held-out error and the gap error of `result` from `score`, which `uses_safe_gains` or
/// not. If the gaps of `gap_map` are too deep for the latter, it sets the reason instead.
void record_validation_errors(Reconstruction& result, const ValidationScore& score,
                              const GapMap& gap_map, bool uses_safe_gains);

}  // namespace tessar::sar
