// Opens a local file with the reader for its format. Each function throws an IoError on failure.
#pragma once

#include <filesystem>
#include <memory>

#include "io/arrays/array.hpp"

namespace tessar::io {

std::unique_ptr<ArrayReader> open_npy(const std::filesystem::path& path);
std::unique_ptr<ArrayReader> open_npz(const std::filesystem::path& path);
std::unique_ptr<ArrayReader> open_mat(const std::filesystem::path& path);
std::unique_ptr<ArrayReader> open_hdf5(const std::filesystem::path& path, bool is_matlab = false);
std::unique_ptr<ArrayReader> open_csv(const std::filesystem::path& path, const MemoryLimit& memory);

/// Returns whether a MAT file has version 7.3, which is based on HDF5.
bool is_hdf5_mat(const std::filesystem::path& path);

/// Throws an IoError unless the sizes in a MAT file of version 4 or 5 are consistent: each variable
/// lies within the file, and each array has as many values as its dimensions require. matio checks
/// neither, and would return zeros or the next variable's bytes as samples.
void check_mat_layout(const std::filesystem::path& path);

}  // namespace tessar::io
