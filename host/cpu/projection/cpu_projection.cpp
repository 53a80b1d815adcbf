// Compiles the projection steps once for each instruction set, and distributes them over threads.
#include "cpu/projection/cpu_projection.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "core/aligned_buffer.hpp"
#include "core/parallel.hpp"
#include "core/pool.hpp"
#include "core/simd_dispatch.hpp"
#include "cpu/sar/fft.hpp"
#include "cpu/simd/flush_to_zero.hpp"
#include "kernels/projection/bounds.hpp"
#include "kernels/projection/steps.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/projection/cpu_projection.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tessar::cpu::HWY_NAMESPACE {
namespace {

// clang-format off
#include "cpu/projection/profiles_inl.hpp"
#include "cpu/projection/compression_inl.hpp"
#include "cpu/projection/merge_inl.hpp"
#include "cpu/projection/tile_geometry_inl.hpp"
#include "cpu/projection/tile_inl.hpp"
// clang-format on

class LaneProjection final : public ProjectionSteps {
 public:
  LaneProjection(const ProjectionPlan& plan, const ProjectionRegion& region, Progress& progress)
      : plan_(plan),
        window_(region.window),
        surface_(
            make_surface_view(window_, region.surface.empty() ? nullptr : region.surface.data())),
        progress_(progress),
        buffers_(plan.levels.size()) {}

  void begin_image(PlaneView image) override {
    image_ = make_window_view<Sample>(image, window_.row, window_.column);
    for_each_row(window_.shape, [&](Index row) {
      std::fill_n(image_.cells + row * image_.row_stride, window_.shape.columns, Sample{});
    });
  }

  void finish_image() override {}

  void load_image(ConstPlaneView image) override {
    loaded_image_ = make_window_view<const Sample>(image, window_.row, window_.column);
  }

  void compress_pulses(const ProfileSet& root, ConstPlaneView echo, float scale) override {
    const Profiles profiles = reserve_profiles(root);
    const auto samples = make_window_view<const Sample>(echo, root.pulses.first, 0);
    for_each_pulse(root.pulses, Direction::inverse, scale, [&](auto& compressor, int pulse) {
      compressor.compress_pulse(pulse, &samples(pulse, 0), profiles.get_profile(0, pulse));
    });
  }

  void expand_pulses(const ProfileSet& root, PlaneView echo, float scale,
                     bool accumulates) override {
    const Profiles profiles = reserve_profiles(root);
    const auto samples = make_window_view<Sample>(echo, root.pulses.first, 0);
    for_each_pulse(root.pulses, Direction::forward, scale, [&](auto& compressor, int pulse) {
      if (!accumulates) std::fill_n(&samples(pulse, 0), plan_.sample_columns.size(), Sample{});
      compressor.expand_pulse(pulse, profiles.get_profile(0, pulse), &samples(pulse, 0));
    });
  }

  void merge_pulses(const ProfileSet& parents, const ProfileSet& children) override {
    const Profiles sources = reserve_profiles(parents);
    const Profiles targets = reserve_profiles(children);
    if (parents.pulses.first == 0) clear_profiles(children);
    constexpr int max_task_bins = 16 * profile_bin_multiple;
    const auto part_count = static_cast<int>(ceil_div(children.bin_count, max_task_bins));
    for_each_task(children.nodes.size() * part_count, [&](int index) {
      const int first_bin = index % part_count * max_task_bins;
      PulseMerger(plan_, sources, targets, children.nodes.first + index / part_count)
          .merge_pulses({first_bin, std::min(first_bin + max_task_bins, children.bin_count)});
    });
  }

  void split_pulses(const ProfileSet& parents, const ProfileSet& children) override {
    const Profiles targets = reserve_profiles(parents);
    const Profiles sources = reserve_profiles(children);
    const auto& nodes = plan_.levels[children.level].nodes;
    const IndexRange parent_nodes{nodes[children.nodes.first].parent,
                                  nodes[children.nodes.end - 1].parent + 1};
    overwrite_profiles(
        targets, parent_nodes, children.nodes, [&](IndexRange node_children, IndexRange pulses) {
          std::vector<float> scratch;
          for (int child = node_children.first; child < node_children.end; ++child) {
            PulseMerger(plan_, targets, sources, child).split_pulses(pulses, scratch);
          }
        });
  }

  void clear_profiles(const ProfileSet& set) override {
    const Profiles profiles = reserve_profiles(set);
    for_each_task(set.nodes.size(),
                  [&](int index) { profiles.clear_profiles(set.nodes.first + index, set.pulses); });
  }

  void read_profiles(const ProfileSet& set, int node, IndexRange pulses,
                     std::span<Sample> bins) override {
    const Profiles profiles = reserve_profiles(set);
    auto* parts = reinterpret_cast<float*>(bins.data());
    for (int pulse = pulses.first; pulse < pulses.end; ++pulse) {
      const Profile profile = profiles.get_profile(node, pulse);
      for (int bin = 0; bin < set.bin_count; bin += lanes, parts += 2 * lanes) {
        const Complex values = profile.load_bins(bin);
        hn::StoreInterleaved2(values.re, values.im, Tag{}, parts);
      }
    }
  }

  void write_profiles(const ProfileSet& set, int node, IndexRange pulses,
                      std::span<const Sample> bins) override {
    const Profiles profiles = reserve_profiles(set);
    const auto* parts = reinterpret_cast<const float*>(bins.data());
    for (int pulse = pulses.first; pulse < pulses.end; ++pulse) {
      const Profile profile = profiles.get_profile(node, pulse);
      for (int bin = 0; bin < set.bin_count; bin += lanes, parts += 2 * lanes) {
        Complex values = splat(0.0F, 0.0F);
        hn::LoadInterleaved2(Tag{}, parts, values.re, values.im);
        profile.store_bins(bin, values);
      }
    }
  }

  void add_to_image(const ProfileSet& leaves, IndexRange tiles) override {
    const Profiles profiles = reserve_profiles(leaves);
    for_each_task(tiles.size(), [&](int index) {
      const auto projector = acquire_projector();
      for_each_tile_part(plan_.model, plan_.tiles[tiles.first + index], [&](const auto& tile) {
        projector->add_to_image(profiles, tile, image_);
      });
    });
  }

  void sample_image(const ProfileSet& leaves, IndexRange tiles) override {
    const Profiles profiles = reserve_profiles(leaves);
    overwrite_profiles(
        profiles, leaves.nodes, tiles, [&](IndexRange node_tiles, IndexRange pulses) {
          const auto projector = acquire_projector();
          for (int index = node_tiles.first; index < node_tiles.end; ++index) {
            progress_.report_progress(0);
            for_each_tile_part(plan_.model, plan_.tiles[index], [&](const auto& tile) {
              projector->sample_image(profiles, pulses, tile, loaded_image_);
            });
          }
        });
  }

 private:
  struct LevelBuffer {
    AlignedBuffer memory;
    Index capacity = 0;  ///< In complex numbers.
  };

  /// Returns the level's memory for `set`. It keeps its contents unless `set` is larger than
  /// before.
  Profiles reserve_profiles(const ProfileSet& set) {
    LevelBuffer& buffer = buffers_[set.level];
    if (set.count_bins() > buffer.capacity) {
      buffer = {};
      buffer = {AlignedBuffer((2 * set.count_bins() + Profiles::padding) * sizeof(float)),
                set.count_bins()};
    }
    return {set, buffer.memory.get_pointer<float>()};
  }

  Pool<TileProjector>::Handle acquire_projector() {
    return projectors_.acquire_object([&] { return TileProjector(plan_, surface_); });
  }

  /// Calls `run_task(index)` in parallel for each index below `count`.
  template <class Task>
  void for_each_task(int count, const Task& run_task) {
    tbb::parallel_for(0, count, [&](int index) {
      progress_.report_progress(0);
      [[maybe_unused]] const FlushToZero flush;
      run_task(index);
    });
  }

  /// Calls `visit(compressor, pulse)` in parallel for each of `pulses`.
  template <class Visit>
  void for_each_pulse(IndexRange pulses, Direction direction, float scale, const Visit& visit) {
    const Index task_cells = 1 << 16;
    const Index pulse_cells = plan_.spectrum_length + std::ssize(plan_.sample_columns);
    const auto task_pulses = static_cast<int>(ceil_div(task_cells, pulse_cells));
    for_each_task(static_cast<int>(ceil_div(pulses.size(), task_pulses)), [&](int task) {
      const auto compressor =
          (direction == Direction::inverse ? compressors_ : expanders_).acquire_object([&] {
            return PulseCompressor(plan_, direction, scale);
          });
      const int first = pulses.first + task * task_pulses;
      for (int pulse = first; pulse < std::min(first + task_pulses, pulses.end); ++pulse) {
        visit(*compressor, pulse);
      }
    });
  }

  /// Zeroes the profiles of `nodes`, and calls `add_children(children, pulses)` in parallel so that
  /// one call writes each profile. It passes only the children that are in `all_children`.
  template <class AddChildren>
  void overwrite_profiles(const Profiles& targets, IndexRange nodes, IndexRange all_children,
                          const AddChildren& add_children) {
    const IndexRange pulses = targets.set.pulses;
    const Index min_part_count = ceil_div(Index{2} * get_thread_count(), nodes.size());
    const auto part_size = static_cast<int>(ceil_div(pulses.size(), min_part_count));
    const auto part_count = static_cast<int>(ceil_div(pulses.size(), part_size));
    for_each_task(nodes.size() * part_count, [&](int task) {
      const int index = nodes.first + task / part_count;
      const int first = pulses.first + task % part_count * part_size;
      const IndexRange part{first, std::min(first + part_size, pulses.end)};
      const projection::Node& node = plan_.levels[targets.set.level].nodes[index];
      targets.clear_profiles(index, part);
      add_children({std::max(node.first_child, all_children.first),
                    std::min(node.end_child, all_children.end)},
                   part);
    });
  }

  const ProjectionPlan& plan_;
  Window window_;
  SurfaceView surface_;
  Progress& progress_;
  ImageView image_;
  ConstImageView loaded_image_;
  std::vector<LevelBuffer> buffers_;
  Pool<TileProjector> projectors_;
  Pool<PulseCompressor> compressors_;
  Pool<PulseCompressor> expanders_;
};

std::unique_ptr<ProjectionSteps> make_lane_projection(const ProjectionPlan& plan,
                                                      const ProjectionRegion& region,
                                                      Progress& progress) {
  return std::make_unique<LaneProjection>(plan, region, progress);
}

ProjectionTuning get_lane_tuning() {
  return {.tile_side = tile_side,
          .patch_shape = {std::max(1, lanes / 4), std::min(lanes, 4)},
          .table_entry_cost = 0.8,
          .pulse_block_size = 256,
          .batch_bytes = 16 << 20};
}

}  // namespace
}  // namespace tessar::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tessar::cpu {

ProjectionTuning CpuProjectionKernels::get_tuning() const {
  return TESSAR_DISPATCH(get_lane_tuning)();
}

std::unique_ptr<ProjectionSteps> CpuProjectionKernels::make_steps(const ProjectionPlan& plan,
                                                                  const ProjectionRegion& region,
                                                                  Progress& progress) {
  return TESSAR_DISPATCH(make_lane_projection)(plan, region, progress);
}

}  // namespace tessar::cpu
#endif
