// Opens the images in NumPy and MATLAB files as rasters without georeferencing.
#pragma once

#include <memory>
#include <string>

#include "core/memory_limit.hpp"
#include "io/gdal/inputs.hpp"

namespace tessar::calc {

/// Returns whether `path` ends in .npy, .npz or .mat.
bool has_array_extension(const std::string& path);

/// Opens the variable `name.part`, or the only image, of the file `name.file`. A third axis holds
/// layers: in a MAT file it is the last, and otherwise the first, unless only the last has at most
/// 4 entries. An NPY file is read by window, and any other is loaded into at most half of `memory`.
/// Throws a UsageError if the variable is not an image, and an IoError if the file is damaged.
std::shared_ptr<Source> open_array_file(const geo::InputName& name, const MemoryLimit& memory);

}  // namespace tessar::calc
