// Combines overlapping sources on one grid into a single source.
#pragma once

#include <memory>
#include <vector>

#include "core/raster.hpp"

namespace tessar::raster {

/// One of the overlapping sources of a mosaic.
struct MosaicPart {
  std::shared_ptr<Source> source;  ///< Already aligned to the mosaic's grid.
  Window footprint;                ///< The source is read only inside this window.
};

/// Returns a source in which each cell comes from the first part that is valid there. A band whose
/// type or scale differs between the parts becomes float64. Throws an Error if the parts have
/// different numbers of bands.
std::shared_ptr<Source> make_mosaic(std::vector<MosaicPart> parts);

}  // namespace tessar::raster
