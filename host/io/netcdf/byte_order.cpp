// Compiles the byte reordering loops for each instruction set, so that they are vectorized.
#include "io/netcdf/byte_order.hpp"

#include <array>

#include "core/simd_dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "io/netcdf/byte_order.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tessar::io::HWY_NAMESPACE {
namespace {

template <std::size_t width>
void reverse_cell_bytes(std::span<std::byte> cells) {
  for (std::size_t i = 0; i < cells.size() / width; ++i) {
    std::array<std::byte, width> cell{};
    for (std::size_t b = 0; b < width; ++b) cell[b] = cells[i * width + width - 1 - b];
    for (std::size_t b = 0; b < width; ++b) cells[i * width + b] = cell[b];
  }
}

/// Assembles `count` cells of `width` bytes from `width` planes of `count` bytes each.
template <std::size_t width>
void interleave_bytes(const std::byte* HWY_RESTRICT from, std::byte* HWY_RESTRICT to,
                      std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    for (std::size_t b = 0; b < width; ++b) to[i * width + b] = from[b * count + i];
  }
}

/// Reverses the bytes of each cell in place. This is `swap_bytes` for one instruction set.
void swap_cells(std::span<std::byte> cells, int cell_bytes) {
  if (cell_bytes == 8) reverse_cell_bytes<8>(cells);
  if (cell_bytes == 4) reverse_cell_bytes<4>(cells);
  if (cell_bytes == 2) reverse_cell_bytes<2>(cells);
}

/// Reverses HDF5's shuffle filter. This is `unshuffle_bytes` for one instruction set.
void unshuffle_cells(std::span<const std::byte> from, std::byte* to, int cell_bytes) {
  const std::size_t count = from.size() / cell_bytes;
  if (cell_bytes == 8) return interleave_bytes<8>(from.data(), to, count);
  if (cell_bytes == 4) return interleave_bytes<4>(from.data(), to, count);
  if (cell_bytes == 2) return interleave_bytes<2>(from.data(), to, count);
  interleave_bytes<1>(from.data(), to, count);
}

}  // namespace
}  // namespace tessar::io::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tessar::io {

void swap_bytes(std::span<std::byte> cells, int cell_bytes) {
  TESSAR_DISPATCH(swap_cells)(cells, cell_bytes);
}

void unshuffle_bytes(std::span<const std::byte> from, std::byte* to, int cell_bytes) {
  TESSAR_DISPATCH(unshuffle_cells)(from, to, cell_bytes);
}

}  // namespace tessar::io
#endif
