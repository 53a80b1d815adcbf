#include "cuda/raster/table_source.hpp"

#include <fmt/format.h>

#include <array>
#include <bit>
#include <map>
#include <utility>

#include "cuda/raster/cell_source.hpp"

namespace tessar::cuda {
namespace {

/// Writes the table. Values are stored in scratch memory, which later values of the same type
/// reuse.
class TableWriter {
 public:
  TableWriter(const PlanStage& stage, std::function<std::size_t(int)> get_view_index)
      : stage_(stage),
        get_view_index_(std::move(get_view_index)),
        last_use_(stage.program.instructions.size()) {
    const Program& program = stage.program;
    const auto end = static_cast<InstructionId>(program.instructions.size());
    for (InstructionId id = 0; id < end; ++id) {
      for (const InstructionId operand : program.instructions[id].operands) {
        if (operand != no_instruction) last_use_[operand] = id;
      }
    }
    for (const auto& [real, imaginary] : program.outputs) {
      last_use_[real] = end;
      if (imaginary != no_instruction) last_use_[imaginary] = end;
    }
    for (const auto& flags : program.exception_flags) {
      for (const InstructionId id : flags) last_use_[id] = end;
    }
  }

  TableSource generate_source() {
    const Program& program = stage_.program;
    for (InstructionId id = 0; id < std::ssize(program.instructions); ++id) add_instruction(id);
    for (std::size_t i = 0; i < program.outputs.size(); ++i) {
      const CellType type = program.get_output_format(program.outputs[i]).type;
      for (const int part : {0, 1}) {
        const InstructionId id = part == 1 ? program.outputs[i].imaginary : program.outputs[i].real;
        if (id == no_instruction) continue;
        add_row(
            fmt::format("get_cell_address<{}>(get_view(launch, entry[1]), row, column)[{}] = {}",
                        get_cuda_type_name(type), part, format_scratch_access(type, 2)),
            {static_cast<long long>(get_view_index_(stage_.outputs[i])), offsets_[id]});
      }
    }
    for (int exception = 0; exception < std::ssize(program.exception_flags); ++exception) {
      for (const InstructionId id : program.exception_flags.at(exception)) {
        add_row(fmt::format("count_exception(launch, entry[1], column, {})",
                            format_scratch_access(CellType::u8, 2)),
                {exception, offsets_[id]});
      }
    }

    source_.table.push_back(-1);
    std::string cases;
    for (const auto& [statement, number] : cases_) {
      cases += fmt::format("      case {}: {}; break;\n", number, statement);
    }
    source_.definitions = fmt::format(R"(struct Program {{
static constexpr int cell_count = 1;
static __device__ __forceinline__ void compute_cells(const Launch& launch, int row, int column) {{
  for (const long long* entry = launch.table; entry[0] >= 0; entry += 5) {{
    switch (entry[0]) {{
{}    }}
  }}
}}
}};)",
                                      cases);
    return std::move(source_);
  }

 private:
  /// Returns the CUDA expression for the scratch value whose offset is in table column `field`.
  static std::string format_scratch_access(CellType type, int field) {
    return fmt::format("get_scratch_value<{}>(launch, entry[{}])", get_cuda_type_name(type), field);
  }

  /// Appends a table row that runs `statement`, which becomes a switch case if it is new.
  void add_row(const std::string& statement, const std::array<long long, 4>& fields) {
    source_.table.push_back(cases_.try_emplace(statement, std::ssize(cases_)).first->second);
    source_.table.insert(source_.table.end(), fields.begin(), fields.end());
  }

  /// Assigns scratch memory to the result of instruction `id`, and appends its table row.
  void add_instruction(InstructionId id) {
    const std::vector<Instruction>& instructions = stage_.program.instructions;
    const Instruction& node = instructions[id];
    std::array<long long, 4> fields{0, std::bit_cast<long long>(node.bits)};
    for (int i = 0; i < 3 && node.operands.at(i) != no_instruction; ++i) {
      const InstructionId operand = node.operands.at(i);
      fields.at(i + 1) = offsets_[operand];
      if (last_use_[operand] == id) {
        last_use_[operand] = no_instruction;
        free_[instructions[operand].type].push_back(offsets_[operand]);
      }
    }
    std::vector<long long>& free = free_[node.type];
    if (free.empty()) {
      free.push_back(source_.scratch_bytes_per_thread);
      source_.scratch_bytes_per_thread += get_type_size(node.type);
    }
    fields[0] = offsets_.emplace_back(free.back());
    free.pop_back();

    std::string value;
    if (node.op == Op::input || node.op == Op::imaginary) {
      const auto [plane, offset] = stage_.inputs[node.bits];
      fields = {fields[0], static_cast<long long>(get_view_index_(plane)), offset.row,
                offset.column};
      value = fmt::format(
          "load_checked_part<{}>(launch, get_view(launch, entry[2]), row + int(entry[3]), "
          "column + int(entry[4]), {})",
          get_cuda_type_name(node.type), node.op == Op::imaginary ? 1 : 0);
    } else {
      value = format_instruction(node, "entry[2]", [&](int i) {
        return format_scratch_access(instructions[node.operands.at(i)].type, i + 2);
      });
    }
    add_row(fmt::format("{} = {}", format_scratch_access(node.type, 1), value), fields);
  }

  const PlanStage& stage_;
  std::function<std::size_t(int)> get_view_index_;
  std::vector<InstructionId> last_use_;
  std::vector<long long> offsets_;  ///< Of each instruction's value in a thread's scratch memory.
  std::map<CellType, std::vector<long long>> free_;
  std::map<std::string, long long> cases_;
  TableSource source_;
};

}  // namespace

TableSource generate_table_source(const PlanStage& stage,
                                  const std::function<std::size_t(int plane)>& get_view_index) {
  return TableWriter(stage, get_view_index).generate_source();
}

}  // namespace tessar::cuda
