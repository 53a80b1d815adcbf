// The projection kernels that projection_entry.cu defines. nvcc compiles that file for the module,
// and the host compiler for the tests' emulator.
#pragma once

#include "cuda/runtime/launch.hpp"
#include "kernels/projection/block_compression.hpp"
#include "kernels/projection/block_merge.hpp"
#include "kernels/projection/block_tile.hpp"

namespace tessar::cuda {

Kernel<projection::CompressionArguments> get_compression_kernel(projection::CompressionStep step);
Kernel<projection::MergeArguments> get_merge_kernel(bool is_adjoint);

/// Returns the kernel that uses tables, for `model`.
Kernel<projection::TileArguments> get_tile_kernel(const projection::Model& model, bool is_adjoint);
/// Returns the kernel that projects each pixel on its own.
Kernel<projection::TileArguments> get_pixel_kernel(bool is_adjoint);

}  // namespace tessar::cuda
