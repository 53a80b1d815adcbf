// The image command for a caller's arrays: a stack of echoes on the host, or echoes on a GPU.
#pragma once

#include <cstdint>
#include <vector>

#include "sar/commands/commands.hpp"

namespace tessar::sar {

/// Forms the image of each layer of the array that `options.echo.files` names, as `run_image` does
/// for one echo, several at a time. There must be a layer. Throws a UsageError if `options` name an
/// output file or request frames.
std::vector<ImageResult> run_image_stack(const ImageOptions& options,
                                         const runtime::JobContext& context);

/// A caller's complex64 echoes in the memory of one GPU.
struct GpuEchoes {
  StridedSamples
      first;  ///< The first echo as the caller sees it, before `EchoOptions::rows` applies.
  Index count = 1;
  Index echo_stride = 0;      ///< In cells.
  int ordinal = 0;            ///< The GPU's number.
  std::uintptr_t stream = 0;  ///< The caller's `cudaStream_t`.
};

/// The dimensions of the result of `run_gpu_images`.
struct ImageStackShape {
  Index count = 0;  ///< The number of echoes or frames.
  Shape image;      ///< Oriented as an echo is.
};

/// Returns the dimensions of the images of `echoes`. Throws a UsageError if `options` do not fit
/// them.
ImageStackShape compute_gpu_image_shape(const ImageOptions& options, const GpuEchoes& echoes);

/// Forms the image of each of `echoes`, or of each frame of one, without leaving their GPU, and
/// writes them to the contiguous array `images` on it. The work is ordered within `echoes.stream`.
///
/// Of `options.echo` it applies only `rows`, `range_compressed`, `conjugate` and `radar`. It
/// removes no velocity, registers no frames, and writes no file and no report.
void run_gpu_images(const ImageOptions& options, const GpuEchoes& echoes, Sample* images,
                    Progress& progress, const runtime::GpuDriver& driver = {});

}  // namespace tessar::sar
