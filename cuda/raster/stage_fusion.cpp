#include "cuda/raster/stage_fusion.hpp"

#include <algorithm>
#include <ranges>

namespace tessar::cuda {
namespace {

/// The largest `estimate_instructions` of a program that is computed in a filter's stores, once for
/// each load of a cell that is loaded about once, and for each of many loads.
constexpr int max_epilogue_instructions = 256;
constexpr int max_inlined_instructions = 64;
constexpr int max_repeated_instructions = 4;

/// Returns the approximate machine instructions per cell of `program`, apart from its loads.
int estimate_instructions(const Program& program) {
  constexpr int library_call_instructions = 16;
  int count = 0;
  for (const Instruction& node : program.instructions) {
    if (is_table_op(node.op)) {
      count += get_op_descriptor(node.op).uses_math_library ? library_call_instructions : 1;
    }
  }
  return count;
}

/// A stage that reads a plane, and the offset at which it does.
struct PlaneReader {
  std::size_t stage = 0;
  Offset offset;
};

class StageFuser {
 public:
  StageFuser(const Plan& plan, const std::vector<std::optional<FilterSource>>& filters)
      : plan_(plan), filters_(filters), readers_(plan.planes.size()) {
    for (std::size_t stage = 0; stage < plan.stages.size(); ++stage) {
      for (const auto& [plane, offset] : plan.stages[stage].inputs) {
        readers_[plane].push_back({stage, offset});
      }
    }
    fused_.inlined_programs.resize(plan.planes.size());
  }

  /// Returns the groups. Call it only once.
  FusedPlan build_groups() {
    for (std::size_t index = 0; index < plan_.stages.size(); ++index) {
      const PlanStage& stage = plan_.stages[index];
      if (stage.filter) {
        fused_.groups.push_back({.filter = index});
      } else if (const auto filter = take_filter_of(stage)) {
        fused_.groups.push_back({filter, index});
      } else if (can_inline(stage)) {
        fused_.inlined_programs[stage.outputs[0]] = &stage;
      } else {
        fused_.groups.push_back({.program = index});
      }
    }
    return std::move(fused_);
  }

 private:
  [[nodiscard]] bool is_output(int plane) const {
    return plane + plan_.output_count >= plan_.planes.size();
  }

  /// Removes and returns the latest filter whose result only `stage` reads, cell by cell.
  std::optional<std::size_t> take_filter_of(const PlanStage& stage) {
    constexpr std::size_t max_input_count = 16;
    if (stage.series || estimate_instructions(stage.program) > max_epilogue_instructions ||
        stage.inputs.size() > max_input_count || stage.outputs.size() > max_input_count) {
      return std::nullopt;
    }
    const auto found = std::ranges::find_last_if(fused_.groups, [&](const StageGroup& group) {
      if (!group.filter || group.program) return false;
      const int plane = plan_.stages[*group.filter].outputs[0];
      return !is_output(plane) && plan_.planes[plane].geometry == plan_.get_geometry(stage) &&
             std::ranges::all_of(readers_[plane], [&](const PlaneReader& reader) {
               return &plan_.stages[reader.stage] == &stage && reader.offset == Offset{};
             });
    });
    if (found.empty()) return std::nullopt;
    const std::optional<std::size_t> filter = found.front().filter;
    fused_.groups.erase(found.begin());
    return filter;
  }

  /// Returns the most instructions that `reader` may compute in place of a load.
  [[nodiscard]] int get_instruction_limit(const PlaneReader& reader) const {
    const std::optional<FilterSource>& filter = filters_[reader.stage];
    const PlanStage& stage = plan_.stages[reader.stage];
    if (stage.series || stage.program.instructions.size() > max_unrolled_instructions) return -1;
    const bool loads_once = filter ? filter->loads_once : reader.offset == Offset{};
    return loads_once ? max_inlined_instructions : max_repeated_instructions;
  }

  /// Returns whether the readers of the result of `stage` should compute it themselves.
  [[nodiscard]] bool can_inline(const PlanStage& stage) const {
    constexpr std::size_t max_input_count = 4;
    const Program& program = stage.program;
    if (stage.series || stage.outputs.size() != 1 || is_output(stage.outputs[0]) ||
        plan_.planes[stage.outputs[0]].format.complex || stage.inputs.size() > max_input_count ||
        uses_position(program) || counts_exceptions(program)) {
      return false;
    }
    const auto is_plain_load = [&](const ShiftedPlane& input) {
      return input.offset == Offset{} && fused_.inlined_programs[input.plane] == nullptr;
    };
    const int instruction_count = estimate_instructions(program);
    return std::ranges::all_of(stage.inputs, is_plain_load) &&
           std::ranges::all_of(readers_[stage.outputs[0]], [&](const PlaneReader& reader) {
             return instruction_count <= get_instruction_limit(reader);
           });
  }

  const Plan& plan_;
  const std::vector<std::optional<FilterSource>>& filters_;
  std::vector<std::vector<PlaneReader>> readers_;  ///< By plane.
  FusedPlan fused_;
};

}  // namespace

FusedPlan fuse_stages(const Plan& plan, const std::vector<std::optional<FilterSource>>& filters) {
  return StageFuser(plan, filters).build_groups();
}

bool uses_position(const Program& program) {
  return std::ranges::any_of(program.instructions, [](const Instruction& node) {
    return node.op == Op::row || node.op == Op::column;
  });
}

bool counts_exceptions(const Program& program) {
  return !std::ranges::all_of(program.exception_flags, &std::vector<InstructionId>::empty);
}

}  // namespace tessar::cuda
