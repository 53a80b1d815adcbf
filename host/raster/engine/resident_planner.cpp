// Orders the passes of an expression as one job for arrays on a GPU.
#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "raster/engine/arrays.hpp"
#include "raster/engine/calculation.hpp"

namespace tessar::raster {

/// Plans each step once, and adds it to the job after the steps that it depends on.
class Calculation::ResidentPlanner {
 public:
  explicit ResidentPlanner(Calculation& calculation) : calculation_(calculation) {
    for (int index = 0; index < std::ssize(statistics_); ++index) {
      statistic_groups_[statistics_[index].planes].push_back(index);
    }
    for (const GlobalLayer& layer : calculation.global_layers_) {
      layers_[layer.layer->plane] = &layer;
    }
  }

  /// Implements `plan_resident_job`. Call it only once.
  std::optional<ResidentJob> plan_job(const PassRequest& request) {
    expr::Graph& graph = calculation_.graph_;
    for (const auto& [condition, message] : calculation_.compiler_.get_requirements()) {
      const InstructionId is_violated =
          graph.add_and(expr::compute_validity(graph, condition), graph.add_not(condition.real));
      CheckStep check{plan_root({.outputs = {{is_violated}}}), message};
      check.is_violated.area = {0, 0, {1, 1}};
      job_.steps.emplace_back(std::move(check));
    }
    job_.result = plan_root(request);
    job_.parameter_count = statistics_.size();
    return is_supported_ ? std::optional(std::move(job_)) : std::nullopt;
  }

 private:
  /// Identifies a step by the plane of its global layer, or else by the first statistic of its
  /// group.
  struct StepKey {
    bool is_layer = false;
    int index = 0;

    auto operator<=>(const StepKey&) const = default;
  };

  /// A step whose `dependencies` have to be added to the job before it.
  struct PendingStep {
    decltype(ResidentJob::steps)::value_type step;
    std::vector<StepKey> dependencies;
  };

  /// Plans the pass of `request`, and appends the steps that it reads to `dependencies`.
  ResidentPass plan_pass(const PassRequest& request, std::vector<StepKey>& dependencies) {
    expr::PlannedPass planned = calculation_.extract_plan(request);
    for (const int parameter : planned.parameters) {
      dependencies.push_back({false, statistic_groups_.at(statistics_[parameter].planes)[0]});
    }
    for (const int plane : planned.planes) {
      if (layers_.contains(plane)) {
        dependencies.push_back({true, plane});
      } else if (dynamic_cast<const ArraySource*>(calculation_.planes_[plane].source) == nullptr) {
        is_supported_ = false;
      }
    }
    return {std::move(planned.plan), std::move(planned.planes),
            calculation_.get_area(planned.looks)};
  }

  /// Plans the step that computes all statistics of the cells of statistic `first`.
  PendingStep plan_statistics(int first) {
    const expr::Statistic& statistic = statistics_[first];
    PassRequest request;
    request.add_statistic_outputs(statistic);
    std::vector<StepKey> dependencies;
    StatisticsStep step{plan_pass(request, dependencies), statistic.is_integer,
                        statistics::get_bin_bits(statistic_groups_.size())};
    for (const int index : statistic_groups_.at(statistic.planes)) {
      step.requests.push_back({statistics_[index].kind, statistics_[index].percent, index});
    }
    return {std::move(step), std::move(dependencies)};
  }

  /// Plans the step that computes the global layer in `plane`.
  PendingStep plan_layer(int plane) {
    const GlobalLayer& layer = *layers_.at(plane);
    const std::optional<regions::RegionOperation>& operation =
        layer.operation.get_region_operation();
    const CalculationConfig& config = calculation_.config_;
    if (!operation || config.area != config.grid.get_full_extent() ||
        config.grid.shape.count_cells() > max_region_cell_count) {
      is_supported_ = false;
      return {};
    }
    RegionStep step{*operation, {}, layer.operands.result.format.type, plane};
    std::vector<StepKey> dependencies;
    PassRequest request{.checked_values = {{.exceptions = layer.operands.exceptions}}};
    for (const InstructionId operand : layer.operands.steps) {
      request.outputs = {{operand}};
      step.operands.push_back(plan_pass(request, dependencies));
      request.checked_values.clear();
    }
    return {std::move(step), std::move(dependencies)};
  }

  /// Returns the pass of `request`, after adding all steps that it needs to the job, depth first.
  ResidentPass plan_root(const PassRequest& request) {
    std::vector<PendingStep> stack(1);
    ResidentPass pass = plan_pass(request, stack[0].dependencies);
    while (stack.size() > 1 || !stack[0].dependencies.empty()) {
      std::vector<StepKey>& dependencies = stack.back().dependencies;
      if (dependencies.empty()) {
        job_.steps.push_back(std::move(stack.back().step));
        stack.pop_back();
        continue;
      }
      const StepKey key = dependencies.back();
      dependencies.pop_back();
      if (!planned_.insert(key).second) continue;
      stack.push_back(key.is_layer ? plan_layer(key.index) : plan_statistics(key.index));
    }
    return pass;
  }

  Calculation& calculation_;
  const std::vector<expr::Statistic>& statistics_ = calculation_.compiler_.get_statistics();
  std::map<std::vector<InstructionId>, std::vector<int>> statistic_groups_;  ///< By their planes.
  std::map<int, const GlobalLayer*> layers_;                                 ///< By plane.
  std::set<StepKey> planned_;
  ResidentJob job_;
  bool is_supported_ = true;
};

std::optional<ResidentJob> Calculation::plan_resident_job(const PassRequest& request) {
  return ResidentPlanner(*this).plan_job(request);
}

}  // namespace tessar::raster
