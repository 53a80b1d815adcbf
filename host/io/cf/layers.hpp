// Gives each layer of a variable its date and its coordinates.
#pragma once

#include <span>

#include "io/cf/spatial_layout.hpp"

namespace tessar::cf {

/// The maximum number of layers of one variable.
inline constexpr Index max_layer_count = 1'000'000;

/// Returns the number of layers, which is the product of the lengths of the dimensions other than
/// `axes`. Throws an IoError if `variable` has no cells or over `max_layer_count` layers.
Index count_layers(const Variable& variable, SpatialAxes axes);

/// Sets the date and the labels of `bands`, which are the layers of `variable` with the last
/// dimension varying fastest. A time axis that does not parse becomes a coordinate with a
/// `date_error`. Returns the value for `Source::bands_are_times`.
bool label_layers(const Variable& variable, const SpatialLayout& layout, std::span<Band> bands);

/// Like `label_layers`, for a variable whose dimensions have been flattened: its first axis numbers
/// the `bands`, and each of its coordinates has one value for each band.
void label_listed_layers(const Variable& variable, std::span<Band> bands);

}  // namespace tessar::cf
