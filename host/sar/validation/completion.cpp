// Applies the gains to predictions, and judges whether held-out samples represent the gaps.
#include "sar/validation/completion.hpp"

#include <fmt/format.h>

#include <numeric>

namespace tessar::sar {

DeviceSamples complete_samples(const DeviceEcho& echo, const radar::MaskView& measured,
                               DeviceSamples estimate, double scale, const GapGains& gains) {
  SarAccelerator* const gpu = echo.get_gpu();
  DeviceMatrix<GapKind> row_kinds;
  DeviceMatrix<GapKind> column_kinds;
  GapKind scattered_kind = GapKind::none;
  if (gains.gap_map != nullptr) {
    row_kinds = DeviceMatrix<GapKind>::from_values(gpu, gains.gap_map->get_row_kinds());
    column_kinds = DeviceMatrix<GapKind>::from_values(gpu, gains.gap_map->get_column_kinds());
    scattered_kind = gains.gap_map->get_scattered_kind();
  }
  map_cells(gpu, estimate.get_shape(),
            radar::CompleteSamples{estimate.get_mutable_view(), echo.samples.get_view(), measured,
                                   scale, row_kinds.get_view().data, column_kinds.get_view().data,
                                   scattered_kind, gains.gains});
  return estimate;
}

void record_validation_errors(Reconstruction& result, const ValidationScore& score,
                              const GapMap& gap_map, bool uses_safe_gains) {
  // Above this ratio, the extrapolated error was up to 5 dB too low on measured data.
  constexpr double max_depth_ratio = 5;
  constexpr double min_gap_fraction = 0.1;
  result.held_out_error = uses_safe_gains ? score.safe_error : score.error;
  result.gap_error = uses_safe_gains ? score.safe_gap_error : score.gap_error;
  const PerGapKind<double>& counts = gap_map.get_missing_counts();
  const double min_count = min_gap_fraction * std::reduce(counts.begin(), counts.end());
  for (std::size_t kind = 0; kind < counts.size(); ++kind) {
    const double ratio = gap_map.get_depth_ratios().at(kind);
    const bool is_filled = !uses_safe_gains || score.safe_gains.at(kind) > 0;
    if (!is_filled || counts.at(kind) < min_count || ratio <= max_depth_ratio) continue;
    result.unknown_error_reason = fmt::format(
        "the gaps lie {:.0f} times as far from the measured samples as held-out ones can", ratio);
  }
}

}  // namespace tessar::sar
