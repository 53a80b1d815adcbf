// What the bindings share: options, messages and cell types.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "core/cell_type.hpp"
#include "python/call_runner.hpp"

namespace tessar::python {

namespace nb = nanobind;

/// Pairs of a name and a value: of options, for `OptionTable::set_value`, or of inputs and paths.
using NamedStrings = std::vector<std::pair<std::string, std::string>>;

/// Formats an option reference as a keyword argument: `keep="70%"`, `threads=4`, `overwrite=True`,
/// or `like=` if there is no value.
std::string format_as_keyword(std::string_view name, std::string_view value);

/// Returns `message` with its option references as keywords, and with invalid UTF-8 replaced.
nb::object decode_message(std::string_view message);

/// Converts a DLPack dtype, with bool as a byte. Throws a UsageError for an unsupported type.
CellFormat to_cell_format(nb::dlpack::dtype type);

/// Add the native functions and classes of tessar.calc, and of the radar functions, to `module`.
void bind_calc(nb::module_& module);
void bind_radar(nb::module_& module);

}  // namespace tessar::python
