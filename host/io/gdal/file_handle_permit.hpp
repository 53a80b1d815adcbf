// Limits the number of input files that stay open. Internal to io/gdal.
#pragma once

#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <memory>

namespace tessar::geo {

/// Permission to keep a file handle open between reads. The first files to request one keep it: a
/// pass reads its files cyclically, so LRU eviction would reopen every file each time.
class FileHandlePermit {
 public:
  FileHandlePermit() {
    // The limit allows for a dataset's mask and overview files, and for the blocks that it buffers.
    static const int max_count = [] {
      rlimit files{};
      getrlimit(RLIMIT_NOFILE, &files);
      return static_cast<int>(std::min<rlim_t>(files.rlim_cur / 3, 512)) - 16;
    }();
    static std::atomic<int> granted_count = 0;
    counter_.reset(&granted_count);
    if (++granted_count > max_count) counter_.reset();
  }

  [[nodiscard]] bool is_granted() const { return counter_ != nullptr; }

 private:
  /// Points to the number of granted permits, and decrements it on release.
  std::unique_ptr<std::atomic<int>, void (*)(std::atomic<int>*)> counter_{
      nullptr, [](std::atomic<int>* count) { --*count; }};
};

}  // namespace tessar::geo
