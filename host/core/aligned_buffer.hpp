// Allocates zero-initialized, aligned host memory.
#pragma once

#include <cstddef>
#include <memory>

namespace tessar {

/// Owns zeroed memory that is aligned for any SIMD vector. Large buffers are mapped directly, with
/// huge pages where available, so they need no explicit zeroing and untouched pages cost nothing.
class AlignedBuffer {
 public:
  AlignedBuffer() = default;
  explicit AlignedBuffer(std::size_t bytes);

  template <class T>
  [[nodiscard]] T* get_pointer() const {
    return static_cast<T*>(start_);
  }

 private:
  /// Unmaps or frees the allocation.
  struct Deleter {
    std::size_t mapped_bytes;  ///< 0 for a block from the heap.
    void operator()(void* block) const noexcept;
  };

  std::unique_ptr<void, Deleter> block_{nullptr, Deleter{0}};
  void* start_ = nullptr;
};

}  // namespace tessar
