// A two-dimensional array of cells that is used in place, in host or in GPU memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace tessar {

/// The GPU that holds an array, and the CUDA stream in whose order the array is accessed.
struct DeviceLocation {
  int ordinal = 0;
  std::uintptr_t stream = 0;  ///< A `cudaStream_t`. 0 is the legacy default stream.

  bool operator==(const DeviceLocation&) const = default;
};

/// A non-owning view of a 2-D array. The caller knows its shape and cell type. The strides of an
/// array on a GPU may be zero or negative. An array in host memory has contiguous rows.
template <class Byte>
struct BasicPlaneView {
  Byte* cells = nullptr;
  std::ptrdiff_t row_stride = 0;         ///< In bytes.
  std::optional<DeviceLocation> device;  ///< Empty for host memory.
  std::ptrdiff_t column_stride = 0;      ///< In bytes. Only an array on a GPU sets it.
};

using PlaneView = BasicPlaneView<std::byte>;
using ConstPlaneView = BasicPlaneView<const std::byte>;

}  // namespace tessar
