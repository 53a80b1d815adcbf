// The exceptions that a user can act on. A message names the file, the value and the fix, and
// refers to options through `option_reference`.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "core/option_reference.hpp"

namespace tessar {

/// Identifies an exception's class across ranks and language bindings.
enum class ErrorKind : std::uint8_t { general, usage, io, memory, device };

/// The base class of Tessar's exceptions. It is thrown directly when a result cannot be computed
/// from valid, readable input.
class Error : public std::runtime_error {
 public:
  template <class... Arguments>
  explicit Error(fmt::format_string<Arguments...> format, Arguments&&... arguments)
      : std::runtime_error(fmt::format(format, std::forward<Arguments>(arguments)...)) {}

  [[nodiscard]] virtual ErrorKind get_kind() const { return ErrorKind::general; }
};

/// Defines a distinct exception class for each ErrorKind.
template <ErrorKind Kind>
class ErrorOfKind : public Error {
 public:
  using Error::Error;

  [[nodiscard]] ErrorKind get_kind() const override { return Kind; }
};

/// The options or the expression are invalid, or do not fit the input.
using UsageError = ErrorOfKind<ErrorKind::usage>;
/// A file or a connection cannot be opened, read, decoded or written.
using IoError = ErrorOfKind<ErrorKind::io>;
/// The job needs more host memory than its limit allows.
using MemoryError = ErrorOfKind<ErrorKind::memory>;
/// A GPU is unavailable or has failed. The CPU can still do the work.
using DeviceError = ErrorOfKind<ErrorKind::device>;

/// A usage error at one position in a line of an expression.
class ExpressionError : public UsageError {
 public:
  ExpressionError(std::string_view message, std::string source_line, std::size_t source_column)
      : UsageError("{}", message), line(std::move(source_line)), column(source_column) {}

  std::string line;
  std::size_t column;  ///< In characters, from 0.
};

/// Throws `message` as the class that `kind` identifies.
[[noreturn]] void throw_error(ErrorKind kind, std::string_view message);

/// Returns `function()`. An Error that it throws keeps its kind and gets the prefix "`context`: ",
/// usually a file name. An empty `context` adds nothing.
template <class Function>
auto add_error_context(std::string_view context, const Function& function) {
  if (context.empty()) return function();
  try {
    return function();
  } catch (const Error& error) {
    throw_error(error.get_kind(), fmt::format("{}: {}", context, error.what()));
  }
}

}  // namespace tessar
