// Applies the library's CF rules to the metadata of xarray's arrays.
#pragma once

#include <string>
#include <string_view>

#include "python/bridge.hpp"
#include "raster/commands/options.hpp"

namespace tessar::python {

/// The name under which a job's options carry the description of a DataArray.
inline constexpr std::string_view variable_option = "variable";

/// Gives an array input in `options` the encoding, dates and coordinates of `description`, which is
/// the JSON text that `tessar._cf.format_variable` returns. Its "input" is the input's name.
void apply_variable_description(const std::string& description, calc::CalcOptions& options);

/// Converts the coordinates of a result's layer to a dict from dimension names to values.
nb::dict convert_coordinates(const LayerLabels* labels);

/// Adds the functions that interpret such descriptions to `module`.
void bind_cf(nb::module_& module);

}  // namespace tessar::python
