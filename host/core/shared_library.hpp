// Loads shared libraries on demand, so that jobs that do not need them start faster.
#pragma once

#include <filesystem>
#include <string>

#include "core/error.hpp"

namespace tessar {

/// Returns the directory of the running executable.
std::filesystem::path get_program_directory();

/// Returns the directory that contains `lib/tessar`. The caller may be a program in `bin`, the
/// library in `lib`, a module, or the Python package, whose directory is the root itself.
std::filesystem::path find_install_root();

/// A library opened with dlopen. It is never unloaded, because its objects and threads may outlive
/// this handle.
class SharedLibrary {
 public:
  /// A failure to load the library, or to find a symbol in it, throws an Error of `error_kind`.
  explicit SharedLibrary(std::string name, ErrorKind error_kind = ErrorKind::io);

  /// Loads one of Tessar's modules. Only `lib/tessar` is searched.
  static SharedLibrary load_module(const std::string& name);

  /// Returns the address of the function `name`.
  template <class Function>
  [[nodiscard]] Function* get_function(const char* name) const {
    return reinterpret_cast<Function*>(find_symbol(name));
  }

 private:
  /// Returns the address of the symbol `name`. Throws if the library lacks it.
  [[nodiscard]] void* find_symbol(const char* name) const;

  std::string name_;
  ErrorKind error_kind_;
  void* handle_;
};

}  // namespace tessar

/// Looks up a function that a header declares, with that declaration's type.
#define TESSAR_FUNCTION(library, name) (library).get_function<decltype(name)>(#name)
