// Assembles a program into bytecode.
#include "cpu/raster/bytecode.hpp"

#include <algorithm>
#include <map>

namespace tessar::cpu {
namespace {

/// Translates a `Program` into bytecode. It assigns each value a slot (a buffer for one block of
/// cells), which a later value of the same size reuses after its last use.
class Assembler {
 public:
  Assembler(const Program& program, BytecodeProgram& bytecode)
      : program_(program),
        bytecode_(bytecode),
        slots_(program.instructions.size()),
        uses_(slots_.size()) {
    for (const Instruction& source : program.instructions) {
      for (const InstructionId operand : source.operands) {
        if (operand != no_instruction) ++uses_[operand];
      }
    }
    for (int index = 0; index < std::ssize(program.outputs); ++index) {
      const auto [real, imaginary] = program.outputs[index];
      outputs_after_.emplace(std::max(real, imaginary), index);
      ++uses_[real];
      if (imaginary != no_instruction) ++uses_[imaginary];
    }
    for (std::size_t exception = 0; exception < program.exception_flags.size(); ++exception) {
      for (const InstructionId id : program.exception_flags.at(exception)) {
        exceptions_after_.emplace(id, exception);
        ++uses_[id];
      }
    }
  }

  /// Emits the instruction `id`, then the exception counts and stores that it completes.
  void assemble_node(InstructionId id) {
    emit_computation(id);
    for (auto [it, end] = exceptions_after_.equal_range(id); it != end; ++it) {
      bytecode_.exception_counters.push_back(
          {bytecode_.instructions.size(), slots_[id], is_constant(id), it->second});
      release_use(id);
    }
    for (auto [it, end] = outputs_after_.equal_range(id); it != end; ++it) emit_store(it->second);
  }

 private:
  [[nodiscard]] int count_planes() const { return static_cast<int>(bytecode_.plane_bytes.size()); }
  [[nodiscard]] int get_output_slot(int index) const {
    return static_cast<int>(program_.inputs.size()) + index;
  }
  [[nodiscard]] bool is_constant(InstructionId id) const {
    return program_.instructions[id].op == Op::constant;
  }

  int add_scratch_slot(const BytecodeProgram::ScratchSlot& scratch) {
    bytecode_.scratch.push_back(scratch);
    return count_planes() + static_cast<int>(bytecode_.scratch.size()) - 1;
  }

  /// Returns the output's plane if the value is a non-complex output, and a scratch slot otherwise.
  int allocate_result_slot(InstructionId id) {
    for (auto [it, end] = outputs_after_.equal_range(id); it != end; ++it) {
      if (program_.outputs[it->second].imaginary == no_instruction) {
        return get_output_slot(it->second);
      }
    }
    const int bytes = get_type_size(program_.instructions[id].type);
    std::vector<int>& free = free_[bytes];
    if (free.empty()) return add_scratch_slot({bytes});
    const int slot = free.back();
    free.pop_back();
    return slot;
  }

  /// Records one use of the value `id`, and frees its scratch slot after the last use.
  void release_use(InstructionId id) {
    if (--uses_[id] > 0 || slots_[id] < count_planes()) return;
    const BytecodeProgram::ScratchSlot& scratch = bytecode_.scratch[slots_[id] - count_planes()];
    if (scratch.fixed.op == Op::cast) free_[scratch.cell_bytes].push_back(slots_[id]);
  }

  /// Returns an instruction that runs `loop` on `operands`, and releases one use of each operand.
  BytecodeInstruction make_instruction(CellLoop loop,
                                       const std::array<InstructionId, 3>& operands) {
    BytecodeInstruction instruction{loop};
    for (std::size_t i = 0; i < operands.size() && operands.at(i) != no_instruction; ++i) {
      instruction.operands.at(i) = slots_[operands.at(i)];
      instruction.strides.at(i) = is_constant(operands.at(i)) ? 0 : chunk_cells;
      release_use(operands.at(i));
    }
    return instruction;
  }

  /// Assigns a slot to the value `id`, and emits the instruction that computes it, if it needs one.
  void emit_computation(InstructionId id) {
    const Instruction& source = program_.instructions[id];
    const bool loads = source.op == Op::input || source.op == Op::imaginary;
    if (source.op == Op::constant || source.op == Op::row || source.op == Op::column) {
      slots_[id] = add_scratch_slot({get_type_size(source.type), source});
    } else if (loads && !program_.inputs[source.bits].complex) {
      slots_[id] = static_cast<int>(source.bits);
    } else {
      BytecodeInstruction instruction = make_instruction(select_cell_loop(source), source.operands);
      if (loads) instruction.operands[0] = static_cast<int>(source.bits);
      instruction.result = slots_[id] = allocate_result_slot(id);
      bytecode_.instructions.push_back(instruction);
    }
  }

  /// Emits a copy into output `index`, unless its value was computed there.
  void emit_store(int index) {
    const auto [real, imaginary] = program_.outputs[index];
    if (slots_[real] == get_output_slot(index)) return;
    const CellType type = program_.instructions[real].type;
    BytecodeInstruction copy =
        make_instruction(imaginary == no_instruction ? select_cell_loop({Op::cast, type, type})
                                                     : select_interleave_loop(type),
                         {real, imaginary, no_instruction});
    copy.result = get_output_slot(index);
    bytecode_.instructions.push_back(copy);
  }

  const Program& program_;
  BytecodeProgram& bytecode_;
  std::vector<int> slots_;
  std::vector<int> uses_;
  std::multimap<InstructionId, int> outputs_after_;
  std::multimap<InstructionId, std::size_t> exceptions_after_;
  std::map<int, std::vector<int>> free_;  ///< Free slots by cell size.
};

}  // namespace

BytecodeProgram::BytecodeProgram(const Program& program)
    : bytes_per_cell(static_cast<int>(program.get_bytes_per_cell())),
      input_count(program.inputs.size()) {
  for (const CellFormat& input : program.inputs) plane_bytes.push_back(input.get_cell_bytes());
  for (const auto& output : program.outputs) {
    plane_bytes.push_back(program.get_output_format(output).get_cell_bytes());
  }
  Assembler assembler(program, *this);
  for (InstructionId id = 0; id < std::ssize(program.instructions); ++id) {
    assembler.assemble_node(id);
  }

  // The blocks should fit the L1 cache, but below four chunks the calls cost more than that saves.
  constexpr int cache_bytes = 32 << 10;
  int live_bytes = 1 + bytes_per_cell;
  for (const ScratchSlot& slot : scratch) {
    live_bytes += slot.fixed.op == Op::constant ? 0 : slot.cell_bytes;
  }
  block_cells = std::clamp(cache_bytes / live_bytes / chunk_cells, 4, 64) * chunk_cells;
  // A few ops hide the memory's latency only if a block's planes take few cache lines.
  if (instructions.size() > 2 && instructions.size() <= 6) {
    constexpr int prefetch_bytes = 4 << 10;
    const int chunks = std::max(4, prefetch_bytes / (1 + bytes_per_cell) / chunk_cells);
    block_cells = std::min(block_cells, chunks * chunk_cells);
  }
}

}  // namespace tessar::cpu
