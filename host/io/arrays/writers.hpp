// Writes matrices to local files. Each function throws an IoError if the file is incomplete.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/matrix.hpp"

namespace tessar::io {

/// One complex array, or one for each frame, with the coordinates along its axes.
struct LabelledArrays {
  std::string name;
  std::span<const ComplexMatrix> frames;  ///< Each holds its cells in row-major order.
  std::vector<Index> dimensions;          ///< The two or three dimensions of one frame.
  /// Whether a NumPy array has a leading axis of frames. A MATLAB array has a last axis of frames
  /// if there are several.
  bool has_frame_axis = false;
  std::vector<std::pair<std::string, std::vector<double>>> axes;
};

/// Write `arrays`. NPZ and MAT files also get a variable for each axis.
void write_npy(const std::filesystem::path& path, const LabelledArrays& arrays);
void write_npz(const std::filesystem::path& path, const LabelledArrays& arrays);
void write_mat(const std::filesystem::path& path, const LabelledArrays& arrays);

/// Calls one of the three functions above, by the extension of `path`.
void write_labelled_arrays(const std::filesystem::path& path, const LabelledArrays& arrays);

void write_npy(const std::filesystem::path& path, const ComplexMatrix& matrix);
void write_npy(const std::filesystem::path& path, const Mask& matrix);

void write_mat(const std::filesystem::path& path, const Mask& matrix, const std::string& name);

}  // namespace tessar::io
