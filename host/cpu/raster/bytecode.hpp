// Bytecode for the CPU: a program as instructions on blocks of cells, with their slots assigned.
#pragma once

#include <vector>

#include "cpu/raster/cell_loops.hpp"

namespace tessar::cpu {

/// A cell program assembled for `Interpreter`. Its operands are slots, buffers for one block of
/// cells, numbered in this order: the program's inputs, its outputs, then `scratch`.
struct BytecodeProgram {
  explicit BytecodeProgram(const Program& program);

  /// Memory for one block of an intermediate value.
  struct ScratchSlot {
    int cell_bytes = 0;
    Instruction fixed{.op = Op::cast};  ///< A constant, row or column, which no instruction writes.
  };

  /// Counts the set flags in `slot` towards one cell exception.
  struct ExceptionCounter {
    std::size_t instruction_count = 0;  ///< How many instructions run before the count.
    int slot = 0;
    bool is_constant = false;
    std::size_t exception = 0;
  };

  std::vector<int> plane_bytes;  ///< The cell size of each input and output.
  int bytes_per_cell = 0;        ///< The sum of `plane_bytes`.
  std::size_t input_count = 0;
  std::vector<ScratchSlot> scratch;
  std::vector<BytecodeInstruction> instructions;
  std::vector<ExceptionCounter> exception_counters;  ///< Sorted by `instruction_count`.
  int block_cells = chunk_cells;
};

}  // namespace tessar::cpu
