// References to options inside errors, warnings and notes. The library does not know its caller,
// so it marks each reference, and the front end formats it: `--keep 70%` or `keep="70%"`.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace tessar {

/// Returns the marked text that stands for the option `name` in a message. `name` is the one in the
/// option table, such as "start-frequency". `value` is an optional example or the user's value.
std::string option_reference(std::string_view name, std::string_view value = {});

/// Returns one front end's spelling of an option. `value` may be empty.
using OptionFormatter = std::function<std::string(std::string_view name, std::string_view value)>;

/// Returns "--name" or "--name value".
std::string format_as_flag(std::string_view name, std::string_view value);

/// Returns `message` with each reference replaced. Call it wherever a message leaves the library.
std::string format_option_references(std::string_view message,
                                     const OptionFormatter& formatter = format_as_flag);

}  // namespace tessar
