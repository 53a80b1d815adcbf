#include "core/aligned_buffer.hpp"

#include <sys/mman.h>

#include <cstdlib>
#include <new>

namespace tessar {
namespace {

constexpr std::size_t cache_line = 64;
constexpr std::size_t huge_page = std::size_t{2} << 20U;

}  // namespace

AlignedBuffer::AlignedBuffer(std::size_t bytes) {
  // Use huge pages from a quarter of their size: clearing one takes about as long as faulting in
  // that many small pages.
  const bool large = bytes >= huge_page / 4;
  const std::size_t alignment = large ? huge_page : cache_line;
  std::size_t space = (bytes / alignment + 2) * alignment;
  if (large) {
    start_ = mmap(nullptr, space, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start_ == MAP_FAILED) throw std::bad_alloc();
    madvise(start_, space, MADV_HUGEPAGE);
  } else {
    start_ = std::calloc(space, 1);  // NOLINT(*-no-malloc): Deleter frees it
    if (start_ == nullptr) throw std::bad_alloc();
  }
  block_ = {start_, Deleter{large ? space : 0}};
  std::align(alignment, bytes, start_, space);
}

void AlignedBuffer::Deleter::operator()(void* block) const noexcept {
  if (mapped_bytes > 0) {
    munmap(block, mapped_bytes);
  } else {
    std::free(block);  // NOLINT(*-no-malloc)
  }
}

}  // namespace tessar
