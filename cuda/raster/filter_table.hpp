// Encodes a filter's window for its kernel, as `kernels/focal/device/cells_inl.hpp` describes.
#pragma once

#include <vector>

#include "compute/filter.hpp"

namespace tessar::cuda {

/// Returns the table of a rectangle or a separable convolution: one run for each axis.
std::vector<long long> encode_separable_window(const Filter& filter);

/// Returns the table of any other window: its runs, column by column, and a convolution's weights.
/// The table of a percentile also has the window's bit mask, unless the window is a rectangle.
std::vector<long long> encode_column_runs(const Filter& filter);

}  // namespace tessar::cuda
