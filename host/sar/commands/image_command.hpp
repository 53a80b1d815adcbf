// The three forms of the image command: one image, a sequence of frames, and a batch of echoes.
#pragma once

#include "sar/commands/commands.hpp"
#include "sar/commands/image_pipeline.hpp"

namespace tessar::sar {

/// Implements `run_image` for one echo, with or without frames.
ImageResult run_single_echo(const ImageOptions& options, const runtime::JobContext& context);

/// Implements `run_image` with separate outputs for each echo.
ImageResult run_batch(const ImageOptions& options, const runtime::JobContext& context);
/// Returns the factory with which other ranks image echoes for `run_batch`.
runtime::StageFactories get_batch_stage_factories(const ImageOptions& options);

/// Forms the frames of `echo` on all devices and ranks, and writes them. Returns their images and
/// scatterers, without the report.
ImageResult write_frames(Job& job, const ImageOptions& options, const Echo& echo,
                         PipelineSettings settings);
/// Returns the factory with which other ranks image frames for `write_frames`.
runtime::StageFactories get_frame_stage_factories(const ImageOptions& options);

/// Throws a UsageError unless `burst_count` bursts can be divided into frames by `layout`.
void check_frame_layout(const FrameLayout& layout, Index burst_count);

/// Adds the numbered files of frames 1 and later to `job`'s outputs, which already have frame 0.
/// The surplus frames of an earlier, longer sequence are removed with them.
void register_frame_outputs(Job& job, const std::string& output, Index count);

/// Returns the paths of all files that the image command reads.
std::vector<std::string> list_image_inputs(const ImageOptions& options);

/// Returns whether each frame is written to a numbered file of its own, as TIFF frames are.
bool has_numbered_frames(const ImageOptions& options);

/// Returns the path of one frame's file, such as image-0007.tif for image.tif.
std::string format_frame_path(const std::string& path, Index frame);

}  // namespace tessar::sar
