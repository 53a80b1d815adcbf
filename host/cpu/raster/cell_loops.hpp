// Provides each op as a loop over a block of cells, for the active instruction set.
#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "compute/program.hpp"

namespace tessar::cpu {

/// The cells per chunk. Loops process only complete chunks, so that a cell's result never depends
/// on its position in a block.
inline constexpr int chunk_cells = 64;

struct BytecodeInstruction;

/// Runs one instruction on `chunks` chunks. `slots` holds the address of each value's block.
using CellLoop = void (*)(const BytecodeInstruction& instruction, std::byte* const* slots,
                          int chunks);

/// A loop with the slot numbers of its result and operands.
struct BytecodeInstruction {
  CellLoop loop = nullptr;
  int result = 0;
  std::array<int, 3> operands{};
  std::array<int, 3> strides{};  ///< In cells between chunks. A constant has 0.
};

/// Returns the loop for a table op, a cast or a fused op. For `input` and `imaginary`, the loop
/// extracts that part of complex cells.
CellLoop select_cell_loop(const Instruction& node);

/// Returns the loop that interleaves two parts into complex cells.
CellLoop select_interleave_loop(CellType part);

/// Fills `cells` with `first`, `first + step`, and so on.
void fill_sequence(std::span<int> cells, int first, int step);

}  // namespace tessar::cpu
