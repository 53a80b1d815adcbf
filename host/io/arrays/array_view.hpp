// Reads a matrix in the caller's memory through the same interface as a file.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>

#include "io/arrays/array.hpp"

namespace tessar::io {

/// A strided matrix that the caller owns, and keeps alive while it is read.
struct ArrayView {
  enum class Type : std::uint8_t { float64, complex64, complex128 };

  const std::byte* cells = nullptr;
  Type type{};
  Shape shape;
  Index row_stride = 0;  ///< Both strides are in bytes, and may be negative.
  Index column_stride = 0;
  Index layer_count = 1;  ///< The length of a leading third axis, whose stride follows.
  Index layer_stride = 0;
};

/// In-memory matrices, keyed by the name that a job's options give in place of a file path.
using NamedArrayViews = std::map<std::string, ArrayView>;

/// Returns a reader whose only variable is `array`.
std::unique_ptr<ArrayReader> open_array_view(const ArrayView& array);

}  // namespace tessar::io
