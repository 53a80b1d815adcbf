#include "core/error.hpp"

namespace tessar {

void throw_error(ErrorKind kind, std::string_view message) {
  switch (kind) {
    case ErrorKind::usage:
      throw UsageError("{}", message);
    case ErrorKind::io:
      throw IoError("{}", message);
    case ErrorKind::memory:
      throw MemoryError("{}", message);
    case ErrorKind::device:
      throw DeviceError("{}", message);
    default:
      throw Error("{}", message);
  }
}

}  // namespace tessar
