// The parts of `Runtime` that a real GPU and the emulator share.
#include "cuda/runtime/runtime.hpp"

#include <oneapi/tbb/blocked_range.h>
#include <oneapi/tbb/parallel_for.h>

#include <cstring>

namespace tessar::cuda {
namespace {

/// The driver copies pageable memory on one thread, at a seventh of the pinned rate on an H100.
/// From this size on, the first copy through pinned chunks repays most of the time to pin them.
constexpr std::size_t min_staged_bytes = 32 << 20;
constexpr std::size_t staging_chunk_bytes = 8 << 20;

void copy_in_parallel(std::byte* target, const std::byte* source, std::size_t bytes) {
  tbb::parallel_for(tbb::blocked_range<std::size_t>(0, bytes, 256 << 10), [&](const auto& range) {
    std::memcpy(target + range.begin(), source + range.begin(), range.size());
  });
}

/// Two pinned chunks, so that the host copies one while the GPU transfers the other.
class StagingChunks {
 public:
  StagingChunks(Runtime& runtime, std::size_t total_bytes)
      : memory_(runtime.allocate_pinned(2 * staging_chunk_bytes)), total_bytes_(total_bytes) {}

  /// Returns the chunk for the bytes from `offset` on, which is a multiple of the chunk size.
  [[nodiscard]] std::span<std::byte> get_chunk(std::size_t offset) const {
    return {memory_.get() + offset % (2 * staging_chunk_bytes),
            std::min(staging_chunk_bytes, total_bytes_ - offset)};
  }

 private:
  std::shared_ptr<std::byte> memory_;
  std::size_t total_bytes_;
};

}  // namespace

void translate_library_errors(std::string_view action, const std::function<void()>& function) {
  try {
    function();
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    throw_device_error(fmt::format("CUDA could not {}: {}", action, error.what()));
  }
}

void Runtime::upload_bytes(void* device, const void* host, std::size_t bytes) {
  if (bytes < min_staged_bytes) return get_stream().upload_pageable(device, host, bytes);
  const StagingChunks chunks(*this, bytes);
  for (std::size_t offset = 0; offset < bytes; offset += staging_chunk_bytes) {
    const std::span chunk = chunks.get_chunk(offset);
    copy_in_parallel(chunk.data(), static_cast<const std::byte*>(host) + offset, chunk.size());
    get_stream().wait_until_idle();
    get_stream().copy_bytes(static_cast<std::byte*>(device) + offset, chunk.data(), chunk.size());
  }
  get_stream().wait_until_idle();
}

void Runtime::download_bytes(void* host, const void* device, std::size_t bytes) {
  Stream& stream = get_stream();
  if (bytes < min_staged_bytes) {
    stream.copy_bytes(host, device, bytes);
    return stream.wait_until_idle();
  }
  const StagingChunks chunks(*this, bytes);
  const auto request_chunk = [&](std::size_t offset) {
    const std::span chunk = chunks.get_chunk(offset);
    stream.copy_bytes(chunk.data(), static_cast<const std::byte*>(device) + offset, chunk.size());
  };
  request_chunk(0);
  for (std::size_t offset = 0; offset < bytes; offset += staging_chunk_bytes) {
    stream.wait_until_idle();
    if (offset + staging_chunk_bytes < bytes) request_chunk(offset + staging_chunk_bytes);
    const std::span chunk = chunks.get_chunk(offset);
    copy_in_parallel(static_cast<std::byte*>(host) + offset, chunk.data(), chunk.size());
  }
}

}  // namespace tessar::cuda
