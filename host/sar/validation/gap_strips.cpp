// Computes the depths of gaps, and the strips beside them.
#include "sar/validation/gap_strips.hpp"

#include <algorithm>

namespace tessar::sar {

void DepthSum::add_gap(Gap gap, Index line_size) {
  if (gap.is_at_end(line_size)) return add_strip(gap.length);
  add_strip(gap.length / 2);
  add_strip(gap.length - gap.length / 2);
}

void DepthSum::add_strip(Index length) {
  const auto count = static_cast<double>(length);
  depth_sum_ += count * (count + 1) / 2;
  sample_count_ += count;
}

double DepthSum::compute_ratio_to(const DepthSum& held_out) const {
  if (sample_count_ == 0 || held_out.sample_count_ == 0) return 1;
  return std::max(1.0, depth_sum_ / sample_count_ * held_out.sample_count_ / held_out.depth_sum_);
}

Gap find_adjacent_strip(std::span<const Gap> gaps, std::size_t index, Index line_size,
                        bool prefers_after, double max_fraction) {
  const Gap gap = gaps[index];
  const bool is_after = gap.start == 0 || (prefers_after && gap.get_end() < line_size);
  const Index run_start = index > 0 ? gaps[index - 1].get_end() : 0;
  const Index run_end = index + 1 < gaps.size() ? gaps[index + 1].start : line_size;
  const Index run_length = is_after ? run_end - gap.get_end() : gap.start - run_start;
  const Index depth = gap.is_at_end(line_size) ? gap.length : (gap.length + 1) / 2;
  const Index length = std::clamp<Index>(
      static_cast<Index>(max_fraction * static_cast<double>(run_length)), 1, depth);
  return {is_after ? gap.get_end() : gap.start - length, length};
}

}  // namespace tessar::sar
