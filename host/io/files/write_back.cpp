// Implements write-back with sync_file_range and fsync.
#include "io/files/write_back.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <memory>
#include <mutex>
#include <stop_token>
#include <utility>

#include "core/error.hpp"
#include "io/files/paths.hpp"

namespace tessar::io {
namespace {

/// Opens a file or a directory for reading. The result is null on failure.
auto open_for_sync(const std::filesystem::path& path) {
  return std::unique_ptr<std::FILE, int (*)(std::FILE*)>(std::fopen(path.c_str(), "re"),
                                                         std::fclose);
}

/// Queues the dirty pages of `path` for writing. The later fsync reports any failure.
void queue_dirty_pages(const std::filesystem::path& path) {
  if (const auto file = open_for_sync(path)) {
    sync_file_range(fileno(file.get()), 0, 0, SYNC_FILE_RANGE_WRITE);
  }
}

}  // namespace

void sync_files(const std::vector<std::filesystem::path>& paths) {
  for (const std::filesystem::path& path : paths) queue_dirty_pages(path);
  for (const std::filesystem::path& path : paths) {
    const auto file = open_for_sync(path);
    // EINVAL means that the file system has no such operation.
    if (!file || (fsync(fileno(file.get())) != 0 && errno != EINVAL)) {
      throw IoError("{}: cannot write: {}", path.filename().string(), get_errno_message());
    }
  }
}

std::jthread start_write_back(std::filesystem::path path) {
  return std::jthread([file = std::move(path)](const std::stop_token& stop) {
    constexpr std::chrono::milliseconds interval(20);
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any timer;
    while (!timer.wait_for(lock, stop, interval, [&] { return stop.stop_requested(); })) {
      queue_dirty_pages(file);
    }
  });
}

}  // namespace tessar::io
