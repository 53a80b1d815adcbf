// Groups scenes that a sensor took in one overpass, which form one layer of a stack.
#pragma once

#include <span>
#include <vector>

#include "raster/catalogue/search.hpp"
#include "raster/commands/inputs.hpp"

namespace tessar::calc {

/// Returns the index of each scene's layer. `scenes` must be sorted by time. Scenes with equal
/// times share a layer. A later scene joins it within 10 minutes of the previous one, unless its
/// footprint is already in the layer, as in the frames of a geostationary satellite.
std::vector<int> group_overpasses(std::span<const catalogue::Scene> scenes);

/// If the open files of `input` come from a list with times, and some of them belong to one
/// overpass, sorts them by time and sets their `mosaic_index`. Returns whether it did.
bool try_group_listed_scenes(ResolvedInput& input);

}  // namespace tessar::calc
