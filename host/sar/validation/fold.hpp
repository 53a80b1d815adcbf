// One split of an echo's measured samples into training and held-out samples, on the echo's device.
#pragma once

#include "sar/validation/held_out.hpp"

namespace tessar::sar {

/// A fold. Only flags for its rows and columns pass between the host and a GPU, unless it holds out
/// single samples.
class Fold {
 public:
  /// The maximum number of held-out samples that are scored.
  static constexpr Index max_validation_count = 1 << 15;

  /// Makes the fold that holds out `held_out`, a selection of `gaps`, on the device `gpu`.
  /// `measured` is the view of the map's mask on that device, and must stay valid.
  Fold(const GapMap& gaps, HeldOutSamples held_out, SarAccelerator* gpu, radar::MaskView measured);

  [[nodiscard]] const HeldOutSamples& get_held_out() const { return held_out_; }

  [[nodiscard]] const radar::FoldView& get_view() const { return view_; }

  /// Returns one row with the ascending flat indices of the held-out samples that are scored.
  [[nodiscard]] const DeviceMatrix<Index>& get_validation_indices() const { return indices_; }

  /// Returns one row with the kind of gap that each of those samples represents.
  [[nodiscard]] const DeviceMatrix<GapKind>& get_validation_kinds() const { return kinds_; }

  /// Returns the mask of the training samples.
  [[nodiscard]] SamplingMask make_training_mask() const;

 private:
  /// Sets `indices_` and `kinds_` to evenly spread held-out samples.
  void list_validation_samples(SarAccelerator* gpu);

  SamplingMask measured_;
  HeldOutSamples held_out_;
  DeviceMatrix<GapKind> row_kinds_;
  DeviceMatrix<GapKind> column_kinds_;
  DeviceMask scattered_;
  radar::FoldView view_;
  DeviceMatrix<Index> indices_;
  DeviceMatrix<GapKind> kinds_;
};

}  // namespace tessar::sar
