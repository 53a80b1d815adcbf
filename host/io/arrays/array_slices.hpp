// Selects part of a variable by subscripts in MATLAB's or NumPy's notation.
#pragma once

#include <string_view>

#include "io/arrays/array.hpp"

namespace tessar::io {

/// Returns the offset of the subscripts that end `text`, as in "cube(:,:,1)" or "cube[:,:,0]", or
/// the size of `text` if it has none.
std::size_t find_subscripts(std::string_view text);

/// Returns the part of `variable` that `subscripts` select. In parentheses they count from 1 and a
/// range includes its end; in square brackets they count from 0 and a range excludes it. Throws a
/// UsageError unless there is one valid subscript for each dimension.
Variable slice_variable(Variable variable, std::string_view subscripts);

/// Copies the cells of `selection` in row-major order. `array` holds all of the variable `stored`.
Array copy_slice(const Array& array, const Variable& stored, const Variable& selection);

}  // namespace tessar::io
