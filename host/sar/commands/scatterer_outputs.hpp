// Connects the options of the image command to its list of scatterers.
#pragma once

#include <optional>
#include <span>

#include "sar/commands/commands.hpp"
#include "sar/commands/image_pipeline.hpp"

namespace tessar::sar {

/// Returns the request to fit points. It is empty if `options` ask for no list, or for a list of
/// pixels: those of the sparse image with `atoms`, or the local maxima with `focused`.
std::optional<ScattererRequest> make_scatterer_request(const ImageOptions& options);

/// Returns `options` with the method "fft" if their only output is a list of fitted points, which
/// does not depend on the image.
ImageOptions skip_unused_reconstruction(ImageOptions options, const Job& job);

/// Returns the scatterers of `images`, which are the frames of `options` or its single image. The
/// table has no columns if `options` ask for no list. `device` sorts pixels.
ScattererTable list_image_scatterers(const ImageOptions& options,
                                     std::span<const ProcessedImage* const> images, Device& device);

/// Writes `table` to the file that `options` name, if any.
void write_scatterers(Job& job, const ImageOptions& options, const ScattererTable& table);

}  // namespace tessar::sar
