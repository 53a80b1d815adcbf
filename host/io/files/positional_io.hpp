// Completes the partial transfers of pread and pwrite.
#pragma once

#include <sys/types.h>

#include <cstdint>

namespace tessar::io {

/// Reads or writes all of the span `bytes` at `offset` by repeating `transfer`, which is pread or
/// pwrite. Returns false on failure.
bool transfer_all(auto transfer, int descriptor, std::int64_t offset, auto bytes) {
  for (ssize_t count = 0; !bytes.empty(); bytes = bytes.subspan(count), offset += count) {
    count = transfer(descriptor, bytes.data(), bytes.size(), offset);
    if (count <= 0) return false;
  }
  return true;
}

}  // namespace tessar::io
