// An owning array in GPU memory.
#pragma once

#include <memory>
#include <ranges>
#include <vector>

#include "cuda/runtime/runtime.hpp"

namespace tessar::cuda {

/// Device memory that is released in stream order. An empty array's `data()` is null.
template <class T>
class DeviceArray {
 public:
  DeviceArray() = default;

  DeviceArray(Runtime& runtime, std::size_t count)
      : DeviceArray(runtime, runtime.get_stream(), count) {}

  /// Allocates in the order of `stream`, which must outlive the array.
  DeviceArray(Runtime& runtime, Stream& stream, std::size_t count)
      : count_(count),
        cells_(count > 0 ? static_cast<T*>(stream.allocate_pooled(count * sizeof(T))) : nullptr,
               Release{&runtime, &stream}) {}

  /// Uploads `host`, whose cells must have the layout of `T`.
  DeviceArray(Runtime& runtime, const std::ranges::contiguous_range auto& host)
      : DeviceArray(runtime, host.size()) {
    static_assert(sizeof(host[0]) == sizeof(T));
    if (count_ > 0) runtime.upload_bytes(data(), host.data(), count_ * sizeof(T));
  }

  [[nodiscard]] T* data() const { return cells_.get(); }
  [[nodiscard]] std::size_t size() const { return count_; }

  void fill_zero() const { cells_.get_deleter().stream->fill_bytes(data(), 0, count_ * sizeof(T)); }

  template <class Host>
  void download_to(Host* host) const {
    static_assert(sizeof(Host) == sizeof(T));
    get_runtime().download_bytes(host, data(), count_ * sizeof(T));
  }

  /// Waits for the queued work, and returns a host copy of the array.
  template <class Host = T>
  [[nodiscard]] std::vector<Host> to_vector() const {
    std::vector<Host> host(count_);
    download_to(host.data());
    return host;
  }

 private:
  /// The deleter, which returns the memory to the runtime's pool.
  struct Release {
    Runtime* runtime;
    Stream* stream;
    void operator()(T* cells) const noexcept { stream->release_pooled(cells); }
  };

  [[nodiscard]] Runtime& get_runtime() const { return *cells_.get_deleter().runtime; }

  std::size_t count_ = 0;
  std::unique_ptr<T, Release> cells_{nullptr, Release{nullptr, nullptr}};
};

/// Returns `bytes` of uninitialized GPU memory, which the last copy of the pointer releases.
inline std::shared_ptr<std::byte> allocate_shared_bytes(Runtime& runtime, std::size_t bytes) {
  auto array = std::make_shared<DeviceArray<std::byte>>(runtime, bytes);
  std::byte* const first = array->data();
  return {std::move(array), first};
}

}  // namespace tessar::cuda
