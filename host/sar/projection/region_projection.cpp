#include "sar/projection/region_projection.hpp"

#include <algorithm>
#include <ranges>
#include <utility>
#include <vector>

#include "cpu/projection/cpu_projection.hpp"

namespace tessar::sar {
namespace {

using projection::IndexRange;
using projection::ProfileSet;

/// Returns the children of `nodes` of `level`: nodes of the next level, or tiles.
IndexRange get_child_range(const ProjectionPlan& plan, int level, IndexRange nodes) {
  const auto& all = plan.levels[level].nodes;
  return {all[nodes.first].first_child, all[nodes.end - 1].end_child};
}

/// One step below level 1: from `parents` to `children`, which are nodes or, if `is_leaf`, tiles.
struct TreeStep {
  ProfileSet parents;
  IndexRange children;
  bool is_leaf = false;
};

/// Returns the steps from `top` to its tiles in depth-first order, so that each level needs memory
/// for only about `batch_bytes` of profiles. The adjoint takes them in reverse.
std::vector<TreeStep> list_tree_steps(const ProjectionPlan& plan, const ProfileSet& top,
                                      double batch_bytes) {
  std::vector<TreeStep> steps;
  std::vector<std::pair<ProfileSet, int>> stack{{top, top.nodes.first}};  // With the next node.
  while (!stack.empty()) {
    const auto [parents, first] = stack.back();
    stack.pop_back();
    const int level = parents.level;
    if (level + 1 == std::ssize(plan.levels)) {
      steps.push_back({parents, get_child_range(plan, level, parents.nodes), true});
      continue;
    }
    const auto make_children = [&](int end) {
      return plan.make_profile_set(level + 1, get_child_range(plan, level, {first, end}));
    };
    int end = first + 1;
    while (end < parents.nodes.end && static_cast<double>(make_children(end + 1).count_bins() *
                                                          sizeof(Sample)) <= batch_bytes) {
      ++end;
    }
    if (end < parents.nodes.end) stack.emplace_back(parents, end);
    const ProfileSet children = make_children(end);
    steps.push_back({parents, children.nodes});
    stack.emplace_back(children, children.nodes.first);
  }
  return steps;
}

IndexRange get_measured_pulses(const ProjectionPlan& plan) {
  return {0, static_cast<int>(plan.spectra.size())};
}

/// Calls `visit(root)` with the root's profile set for each block of `pulses`.
template <class Visit>
void for_each_pulse_block(const RegionProjection& work, IndexRange pulses, Progress& progress,
                          const Visit& visit) {
  const int block_size = work.sizes.pulse_block_size;
  for (int first = pulses.first; first < pulses.end; first += block_size) {
    const IndexRange block{first, std::min(first + block_size, pulses.end)};
    visit(ProfileSet{0, {0, 1}, block, work.plan.levels[0].bin_count});
    progress.report_progress(work.progress_fraction * work.sizes.root_fraction * block.size() /
                             get_measured_pulses(work.plan).size());
  }
}

/// Calls `visit(step)` for each of `steps`, and reports their part of the progress.
template <class Steps, class Visit>
void for_each_tree_step(const RegionProjection& work, const Steps& steps, Progress& progress,
                        const Visit& visit) {
  for (const TreeStep& step : steps) {
    visit(step);
    progress.report_progress(work.progress_fraction * (1 - work.sizes.root_fraction) /
                             static_cast<double>(steps.size()));
  }
}

}  // namespace

ProjectionKernels& get_projection_kernels(Device& device) {
  static cpu::CpuProjectionKernels cpu_kernels;
  ProjectionKernels* gpu_kernels = device.get_gpu_projection_kernels();
  return gpu_kernels != nullptr ? *gpu_kernels : cpu_kernels;
}

std::unique_ptr<ProjectionSteps> RegionProjection::make_steps(Device& device,
                                                              Progress& progress) const {
  return get_projection_kernels(device).make_steps(plan, {region.window, surface}, progress);
}

void RegionProjection::backproject(ProjectionSteps& steps, const PulseSource& get_pulses,
                                   PlaneView image, Progress& progress) const {
  const IndexRange pulses = get_measured_pulses(plan);
  if (region.blocks.size() > 0 && plan.levels.size() > 1) {
    merge_pulses(steps, get_pulses, pulses, plan.make_profile_set(1, region.blocks), progress);
    return backproject_profiles(steps, image, progress);
  }
  steps.begin_image(image);
  if (region.blocks.size() == 0) {
    progress.report_progress(progress_fraction);
  } else {
    for_each_pulse_block(*this, pulses, progress, [&](const ProfileSet& root) {
      steps.compress_pulses(root, get_pulses(root.pulses), scale);
      steps.add_to_image(root, region.blocks);
    });
  }
  steps.finish_image();
}

void RegionProjection::merge_pulses(ProjectionSteps& steps, const PulseSource& get_pulses,
                                    IndexRange pulses, const ProfileSet& top,
                                    Progress& progress) const {
  for_each_pulse_block(*this, pulses, progress, [&](const ProfileSet& root) {
    steps.compress_pulses(root, get_pulses(root.pulses), scale);
    steps.merge_pulses(root, top);
  });
}

void RegionProjection::backproject_profiles(ProjectionSteps& steps, PlaneView image,
                                            Progress& progress) const {
  steps.begin_image(image);
  if (region.blocks.size() == 0) {
    progress.report_progress(progress_fraction * (1 - sizes.root_fraction));
  } else {
    const std::vector<TreeStep> tree =
        list_tree_steps(plan, plan.make_profile_set(1, region.blocks), sizes.batch_bytes);
    for_each_tree_step(*this, tree, progress, [&](const TreeStep& step) {
      if (step.is_leaf) return steps.add_to_image(step.parents, step.children);
      steps.merge_pulses(step.parents,
                         plan.make_profile_set(step.parents.level + 1, step.children));
    });
  }
  steps.finish_image();
}

void RegionProjection::project(ProjectionSteps& steps, ConstPlaneView image, PlaneView echo,
                               bool accumulates, Progress& progress) const {
  steps.load_image(image);
  const bool is_direct = plan.levels.size() == 1 || region.blocks.size() == 0;
  const ProfileSet top = is_direct ? ProfileSet{} : plan.make_profile_set(1, region.blocks);
  if (!is_direct) {
    const std::vector<TreeStep> tree = list_tree_steps(plan, top, sizes.batch_bytes);
    for_each_tree_step(*this, std::views::reverse(tree), progress, [&](const TreeStep& step) {
      if (step.is_leaf) return steps.sample_image(step.parents, step.children);
      steps.split_pulses(step.parents,
                         plan.make_profile_set(step.parents.level + 1, step.children));
    });
  }
  for_each_pulse_block(*this, get_measured_pulses(plan), progress, [&](const ProfileSet& root) {
    is_direct ? steps.sample_image(root, region.blocks) : steps.split_pulses(root, top);
    steps.expand_pulses(root, offset_view(echo, root.pulses.first, 0), scale, accumulates);
  });
}

}  // namespace tessar::sar
