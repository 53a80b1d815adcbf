// Interprets bytecode, with one call per op and per cache-sized block of cells.
#pragma once

#include <span>
#include <vector>

#include "core/aligned_buffer.hpp"
#include "core/grid.hpp"
#include "cpu/raster/bytecode.hpp"

namespace tessar::cpu {

/// The rows of a plane, starting at a window's first cell.
struct PlaneRows {
  std::byte* cells = nullptr;
  Index pitch = 0;  ///< In cells.
};

class Prefetcher;

/// Runs a bytecode program, which must outlive it, in one thread's scratch memory.
class Interpreter {
 public:
  explicit Interpreter(const BytecodeProgram& bytecode);

  /// Computes `window` and adds its exceptions to `counts`. `planes` holds the inputs, then
  /// outputs.
  void run_window(const Window& window, std::span<const PlaneRows> planes, ExceptionCounts& counts);

 private:
  /// Computes cells that are contiguous in every plane: one row, or a window without padding.
  void run_line(const Window& window, ExceptionCounts& counts);
  /// Writes the row and column indices of `count` cells, from cell `first` of `window`.
  void fill_positions(const Window& window, Index first, Index count);
  /// Runs every instruction on `count` cells from cell `first` of `window`, and adds to `counts`.
  void run_block(const Window& window, Index first, Index count, ExceptionCounts& counts,
                 Prefetcher prefetcher);

  const BytecodeProgram& bytecode_;
  AlignedBuffer memory_;
  std::vector<std::byte*> starts_;  ///< The start of each plane's current line.
  std::vector<std::byte*> slots_;
  std::vector<std::byte*> last_chunks_;  ///< Padded copies of a final partial chunk.
  int* rows_ = nullptr;
  int* columns_ = nullptr;
};

}  // namespace tessar::cpu
