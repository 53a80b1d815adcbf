// The interpreter's loop over blocks, and its prefetching.
#include "cpu/raster/cell_interpreter.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace tessar::cpu {

/// Prefetches the next block of each plane, a few cache lines per op. Otherwise the ops that load
/// or store would wait for memory, while the other ops leave it idle.
class Prefetcher {
 public:
  Prefetcher() = default;

  /// `planes` point to the current block, and the next block has `cells` cells.
  Prefetcher(const BytecodeProgram& bytecode, std::byte* const* planes, Index cells)
      : bytes_(bytecode.plane_bytes),
        planes_(planes),
        block_cells_(bytecode.block_cells),
        cells_(cells) {
    // Programs of at most two ops are not prefetched, since they never leave memory idle for long.
    const Index instruction_count = std::ssize(bytecode.instructions);
    if (instruction_count > 2) {
      lines_per_call_ = ceil_div(cells * bytecode.bytes_per_cell / line, instruction_count);
    }
  }

  void prefetch_next_lines() {
    for (Index lines = lines_per_call_; lines > 0;) {
      if (next_ == end_) {
        if (bytes_.empty()) return;
        next_ = *planes_++ + block_cells_ * bytes_[0];
        end_ = next_ + cells_ * bytes_[0];
        bytes_ = bytes_.subspan(1);
      }
      const std::byte* stop = next_ + std::min(lines * line, end_ - next_);
      lines -= (stop - next_) / line;
      for (; next_ != stop; next_ += line) __builtin_prefetch(next_, 0, 2);
    }
  }

 private:
  static constexpr Index line = 64;

  std::span<const int> bytes_;
  std::byte* const* planes_ = nullptr;
  Index block_cells_ = 0;
  Index cells_ = 0;
  Index lines_per_call_ = 0;
  const std::byte* next_ = nullptr;
  const std::byte* end_ = nullptr;
};

namespace {

unsigned count_set_flags(const std::uint8_t* flags, Index count) {
  if (std::memchr(flags, 1, count) == nullptr) return 0;
  // Summing in bytes takes a quarter of the vectors.
  constexpr Index part_length = 192;
  unsigned total = 0;
  for (Index first = 0; first < count; first += part_length) {
    std::uint8_t part = 0;
    for (const std::uint8_t flag : std::span(flags + first, std::min(part_length, count - first))) {
      part += flag;
    }
    total += part;
  }
  return total;
}

}  // namespace

Interpreter::Interpreter(const BytecodeProgram& bytecode)
    : bytecode_(bytecode), starts_(bytecode.plane_bytes.size()), slots_(starts_.size()) {
  const auto get_slot_bytes = [&](const BytecodeProgram::ScratchSlot& slot) {
    return slot.cell_bytes * (slot.fixed.op == Op::constant ? chunk_cells : bytecode.block_cells);
  };
  std::size_t bytes = 0;
  for (const int cell_bytes : bytecode.plane_bytes) bytes += cell_bytes * chunk_cells;
  for (const BytecodeProgram::ScratchSlot& slot : bytecode.scratch) bytes += get_slot_bytes(slot);
  memory_ = AlignedBuffer(bytes);

  auto* next = memory_.get_pointer<std::byte>();
  for (const int cell_bytes : bytecode.plane_bytes) {
    last_chunks_.push_back(std::exchange(next, next + cell_bytes * chunk_cells));
  }
  for (const BytecodeProgram::ScratchSlot& slot : bytecode.scratch) {
    slots_.push_back(std::exchange(next, next + get_slot_bytes(slot)));
    if (slot.fixed.op == Op::row) rows_ = reinterpret_cast<int*>(slots_.back());
    if (slot.fixed.op == Op::column) columns_ = reinterpret_cast<int*>(slots_.back());
    for (int i = 0; slot.fixed.op == Op::constant && i < chunk_cells; ++i) {
      std::memcpy(slots_.back() + i * slot.cell_bytes, &slot.fixed.bits, slot.cell_bytes);
    }
  }
}

void Interpreter::run_window(const Window& window, std::span<const PlaneRows> planes,
                             ExceptionCounts& counts) {
  const auto [rows, columns] = window.shape;
  const bool one_line = std::ranges::all_of(
      planes, [&](const PlaneRows& plane) { return plane.pitch == window.shape.columns; });
  for (Index row = 0; row < (one_line ? 1 : rows); ++row) {
    for (std::size_t p = 0; p < starts_.size(); ++p) {
      starts_[p] = planes[p].cells + row * planes[p].pitch * bytecode_.plane_bytes[p];
    }
    run_line(one_line ? window : Window{window.row + row, window.column, {1, columns}}, counts);
  }
}

void Interpreter::run_line(const Window& window, ExceptionCounts& counts) {
  const std::vector<int>& bytes = bytecode_.plane_bytes;
  const Index cells = window.shape.count_cells();
  const Index remainder = cells % chunk_cells;
  const Index chunked_cells = cells - remainder;
  for (Index first = 0; first < chunked_cells; first += bytecode_.block_cells) {
    for (std::size_t p = 0; p < bytes.size(); ++p) slots_[p] = starts_[p] + first * bytes[p];
    const Index count = std::min<Index>(bytecode_.block_cells, chunked_cells - first);
    run_block(window, first, count, counts,
              {bytecode_, slots_.data(), std::min(count, chunked_cells - first - count)});
  }
  if (remainder == 0) return;
  std::ranges::copy(last_chunks_, slots_.begin());
  for (std::size_t p = 0; p < bytecode_.input_count; ++p) {
    std::memcpy(slots_[p], starts_[p] + chunked_cells * bytes[p], remainder * bytes[p]);
  }
  run_block(window, chunked_cells, remainder, counts, {});
  for (std::size_t p = bytecode_.input_count; p < bytes.size(); ++p) {
    std::memcpy(starts_[p] + chunked_cells * bytes[p], slots_[p], remainder * bytes[p]);
  }
}

void Interpreter::fill_positions(const Window& window, Index first, Index count) {
  for (Index done = 0; done < count;) {
    const auto [row, column] = std::div(first + done, window.shape.columns);
    const Index run = std::min(count - done, window.shape.columns - column);
    const auto fill = [&](int* cells, Index from, int step) {
      if (cells != nullptr) {
        fill_sequence(std::span(cells + done, run), static_cast<int>(from), step);
      }
    };
    fill(rows_, window.row + row, 0);
    fill(columns_, window.column + column, 1);
    done += run;
  }
}

void Interpreter::run_block(const Window& window, Index first, Index count, ExceptionCounts& counts,
                            Prefetcher prefetcher) {
  if (rows_ != nullptr || columns_ != nullptr) fill_positions(window, first, count);
  const auto chunks = static_cast<int>((count + chunk_cells - 1) / chunk_cells);
  std::byte* const* slots = slots_.data();
  const BytecodeInstruction* next = bytecode_.instructions.data();
  const auto run_to = [&](std::size_t end) {
    for (const BytecodeInstruction* last = bytecode_.instructions.data() + end; next != last;
         ++next) {
      prefetcher.prefetch_next_lines();
      next->loop(*next, slots, chunks);
    }
  };
  for (const BytecodeProgram::ExceptionCounter& counter : bytecode_.exception_counters) {
    run_to(counter.instruction_count);
    const auto* flags = reinterpret_cast<const std::uint8_t*>(slots[counter.slot]);
    counts.at(counter.exception) +=
        counter.is_constant ? count * flags[0] : count_set_flags(flags, count);
  }
  run_to(bytecode_.instructions.size());
}

}  // namespace tessar::cpu
