// Implements concurrent writes with pwrite and a shared memory mapping.
#include "io/files/preallocated_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "core/error.hpp"
#include "io/files/paths.hpp"
#include "io/files/positional_io.hpp"

namespace tessar::io {

PreallocatedFile::PreallocatedFile(const std::filesystem::path& path, Index bytes)
    : file_(std::fopen(path.c_str(), "r+be"), std::fclose) {
  // A larger file is limited by the disk, and its page tables would count against the memory limit.
  constexpr Index max_mapped_bytes = Index{8} << 30;
  if (!file_) throw IoError("cannot write: {}", get_errno_message());
  const int descriptor = fileno(file_.get());
  const bool is_reserved = fallocate(descriptor, 0, 0, bytes) == 0;
  if (!is_reserved && (errno != EOPNOTSUPP || ftruncate(descriptor, bytes) != 0)) {
    throw IoError("cannot write: {}", get_errno_message());
  }
  // Without reserved space, a full disk would end the process with SIGBUS.
  if (!is_reserved || bytes > max_mapped_bytes) return;
  void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (address != MAP_FAILED) mapping_ = std::span(static_cast<std::byte*>(address), bytes);
}

PreallocatedFile::~PreallocatedFile() { unmap_file(); }

void PreallocatedFile::unmap_file() {
  if (!mapping_.empty()) munmap(mapping_.data(), mapping_.size());
  mapping_ = {};
}

bool PreallocatedFile::try_write_mapped(Index offset, std::span<const std::byte> bytes) const {
  if (mapping_.empty()) return false;
  const Index lead_bytes = offset % getpagesize();
  const std::span pages = mapping_.subspan(offset - lead_bytes, lead_bytes + bytes.size());
  if (madvise(pages.data(), pages.size(), MADV_POPULATE_WRITE) != 0) return false;
  std::ranges::copy(bytes, pages.begin() + lead_bytes);
  // The pages stay dirty in the page cache, but leave the process's resident set.
  madvise(pages.data(), pages.size(), MADV_DONTNEED);
  return true;
}

void PreallocatedFile::write_at(Index offset, std::span<const std::byte> bytes) {
  const bool is_contended = is_in_pwrite_.test_and_set();
  if (is_contended && try_write_mapped(offset, bytes)) return;
  const bool succeeded = transfer_all(pwrite, fileno(file_.get()), offset, bytes);
  if (!is_contended) is_in_pwrite_.clear();
  if (!succeeded) throw IoError("cannot write: {}", get_errno_message());
}

void PreallocatedFile::close_file() {
  unmap_file();
  if (std::fclose(file_.release()) != 0) throw IoError("cannot write: {}", get_errno_message());
}

}  // namespace tessar::io
