// Writes three matrices as the channels of one colour PNG figure.
#pragma once

#include "io/plot/plot.hpp"

namespace tessar::io {

/// The plots of red, green and blue. The first gives the title, the shape and the axes.
using ColourChannels = std::array<Plot, 3>;

/// Writes `channels` as a PNG with a colour bar for each. A pixel that is NaN in any channel is
/// grey. Throws an IoError if the file cannot be written.
void write_composite(const std::filesystem::path& path, const ColourChannels& channels);

}  // namespace tessar::io

/// The implementation of `write_composite` in the module "plot".
extern "C" void tessar_composite_1(const std::filesystem::path& path,
                                   const tessar::io::ColourChannels& channels);
