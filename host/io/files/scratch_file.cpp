// Implements the scratch file with positional reads and writes.
#include "io/files/scratch_file.hpp"

#include <unistd.h>

#include "core/error.hpp"
#include "io/files/paths.hpp"
#include "io/files/positional_io.hpp"

namespace tessar::io {

ScratchFile::ScratchFile(const std::filesystem::path& directory)
    : directory_(directory),
      file_(std::fopen((TemporaryDirectory(directory).get_path() / "scratch").c_str(), "w+be"),
            std::fclose) {
  if (!file_) throw IoError("cannot make a scratch file in {}", directory.string());
}

void ScratchFile::write_at(std::int64_t offset, std::span<const std::byte> bytes) const {
  if (transfer_all(pwrite, get_descriptor(), offset, bytes)) return;
  throw IoError("cannot write a scratch file in {}: {}", directory_.string(), get_errno_message());
}

void ScratchFile::read_at(std::int64_t offset, std::span<std::byte> bytes) const {
  if (transfer_all(pread, get_descriptor(), offset, bytes)) return;
  throw IoError("cannot read a scratch file in {}: {}", directory_.string(), get_errno_message());
}

}  // namespace tessar::io
