// The extension module tessar._core: its exceptions, and its description of the option tables.
#include <nanobind/stl/string_view.h>

#include "options/raster/raster_options.hpp"
#include "options/sar/sar_options.hpp"
#include "python/bridge.hpp"
#include "python/cf_variable.hpp"

namespace tessar::python {
namespace {

/// Sets the Python exception that corresponds to a library exception.
void raise_python_error(const std::exception_ptr& exception, void* /*payload*/) {
  const auto set_error = [](ErrorKind kind, const std::string& message) {
    // These are in the order of ErrorKind.
    constexpr std::array classes{"Error", "UsageError", "IoError", "OutOfMemoryError",
                                 "DeviceError"};
    PyErr_SetObject(
        nb::module_::import_("tessar._messages").attr(classes.at(std::to_underlying(kind))).ptr(),
        decode_message(message).ptr());
  };
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    set_error(error.get_kind(), options::format_error(error));
  } catch (const std::bad_alloc&) {
    set_error(ErrorKind::memory, "out of memory");
  }
}

/// Returns a dict from each option's name to the name of its value type.
template <class Options>
nb::dict describe_options(void (*add_options)(options::OptionTable&, Options&)) {
  Options command_options;
  const options::OptionTable table(add_options, command_options);
  nb::dict types;
  for (const options::Option& option : table.get_options()) {
    types[option.name.c_str()] = options::get_type_name(option.type);
  }
  return types;
}

}  // namespace
}  // namespace tessar::python

// NOLINTNEXTLINE(*): nanobind's macro
NB_MODULE(_core, module) {
  namespace options = tessar::options;
  namespace python = tessar::python;
  nanobind::register_exception_translator(python::raise_python_error);
  python::initialize_call_runner();
  module.attr("version") = TESSAR_VERSION;
  module.attr("calc_options") = python::describe_options(options::add_calc_options);
  module.attr("zonal_options") = python::describe_options(options::add_zonal_options);
  module.attr("image_options") = python::describe_options(options::add_image_options);
  module.attr("simulate_options") = python::describe_options(options::add_simulate_options);
  module.attr("compare_options") = python::describe_options(options::add_compare_options);
  module.attr("sweep_options") = python::describe_options(options::add_sweep_options);
  python::bind_calc(module);
  python::bind_cf(module);
  python::bind_radar(module);
}
