// Slides a window of merged pulses along the track, and writes each window to the scratch file.
#include "sar/projection/profile_spill.hpp"

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace tessar::sar {
namespace {

/// Calls `transfer(node, part, bins, offset)` for parts of `pulses` in each node of `set`. `bins`
/// is a buffer for the part's profiles, and `offset` is their position in `stored`, in bytes.
template <class Transfer>
void for_each_spill_part(const projection::ProfileSet& stored, const projection::ProfileSet& set,
                         projection::IndexRange pulses, const Transfer& transfer) {
  constexpr Index part_bins = 1 << 15;
  const auto part_size = static_cast<int>(ceil_div(part_bins, set.bin_count));
  std::vector<Sample> buffer(Index{part_size} * set.bin_count);
  for (int node = set.nodes.first; node < set.nodes.end; ++node) {
    for (int first = pulses.first; first < pulses.end; first += part_size) {
      const projection::IndexRange part{first, std::min(first + part_size, pulses.end)};
      transfer(node, part, std::span(buffer).first(Index{part.size()} * set.bin_count),
               stored.get_offset(node, first) * Index{sizeof(Sample)});
    }
  }
}

}  // namespace

ProfileSpill::ProfileSpill(const ProjectionPlan& plan, const RegionGroup& group,
                           const std::filesystem::path& directory)
    : plan_(plan),
      stored_(plan.make_profile_set(1, group.blocks)),
      window_size_(group.window_size),
      file_(directory) {}

void ProfileSpill::store_profiles(const RegionProjection& work, ProjectionSteps& steps,
                                  const PulseSource& get_pulses, Progress& progress) const {
  // A measured pulse adds to `merge_tap_count` merged ones, so consecutive windows overlap.
  constexpr int overlap = projection::merge_tap_count - 1;
  const std::vector<projection::MergeWeights>& weights = plan_.levels[1].weights;
  projection::IndexRange inputs;
  for (int first = 0; first + overlap < stored_.pulses.end; first += window_size_ - overlap) {
    projection::ProfileSet window = stored_;
    window.pulses = {first, std::min(first + window_size_, stored_.pulses.end)};
    steps.clear_profiles(window);
    if (first > 0) read_pulses(steps, window, {first, first + overlap});
    const auto end = std::ranges::lower_bound(weights, window.pulses.end - overlap, {},
                                              &projection::MergeWeights::first_output);
    inputs = {inputs.end, static_cast<int>(end - weights.begin())};
    work.merge_pulses(steps, get_pulses, inputs, window, progress);
    for_each_spill_part(
        stored_, window, window.pulses,
        [&](int node, projection::IndexRange part, std::span<Sample> bins, std::int64_t offset) {
          steps.read_profiles(window, node, part, bins);
          file_.write_at(offset, std::as_bytes(bins));
          progress.report_progress(0);
        });
  }
}

void ProfileSpill::load_profiles(ProjectionSteps& steps, projection::IndexRange nodes) const {
  read_pulses(steps, plan_.make_profile_set(1, nodes), stored_.pulses);
}

void ProfileSpill::read_pulses(ProjectionSteps& steps, const projection::ProfileSet& set,
                               projection::IndexRange pulses) const {
  for_each_spill_part(
      stored_, set, pulses,
      [&](int node, projection::IndexRange part, std::span<Sample> bins, std::int64_t offset) {
        file_.read_at(offset, std::as_writable_bytes(bins));
        steps.write_profiles(set, node, part, bins);
      });
}

}  // namespace tessar::sar
