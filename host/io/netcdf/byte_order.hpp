// Converts cells from the byte orders that files use. `cell_bytes` is 1, 2, 4 or 8.
#pragma once

#include <cstddef>
#include <span>

namespace tessar::io {

/// Reverses the bytes of each cell in place.
void swap_bytes(std::span<std::byte> cells, int cell_bytes);

/// Reverses HDF5's shuffle filter. `from` holds the first byte of every cell, then the second, and
/// so on.
void unshuffle_bytes(std::span<const std::byte> from, std::byte* to, int cell_bytes);

}  // namespace tessar::io
