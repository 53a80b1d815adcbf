// Passes NumPy arrays to the radar commands in place of files.
#pragma once

#include <nanobind/stl/map.h>

#include <map>
#include <string>

#include "io/arrays/array_view.hpp"
#include "python/bridge.hpp"

namespace tessar::python {

/// Arrays of float64, complex64 or complex128 with two or three axes, by their placeholder paths.
using NamedArrays = std::map<std::string, nb::ndarray<nb::ro, nb::device::cpu>>;

/// Returns the library's views of `arrays`, which must outlive them.
inline io::NamedArrayViews make_array_views(const NamedArrays& arrays) {
  using Type = io::ArrayView::Type;
  io::NamedArrayViews views;
  for (const auto& [name, array] : arrays) {
    const auto bytes = static_cast<Index>(array.itemsize());
    const std::size_t row_axis = array.ndim() - 2;
    const Type complex_type = bytes == sizeof(Sample) ? Type::complex64 : Type::complex128;
    views[name] = {
        static_cast<const std::byte*>(array.data()),
        to_cell_format(array.dtype()).complex ? complex_type : Type::float64,
        {static_cast<Index>(array.shape(row_axis)), static_cast<Index>(array.shape(row_axis + 1))},
        array.stride(row_axis) * bytes,
        array.stride(row_axis + 1) * bytes,
        row_axis > 0 ? static_cast<Index>(array.shape(0)) : 1,
        array.stride(0) * bytes};
  }
  return views;
}

/// Adds the native class of tessar.backproject and tessar.project to `module`.
void bind_projection(nb::module_& module);

}  // namespace tessar::python
