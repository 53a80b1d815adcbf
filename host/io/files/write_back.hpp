// Forces written files from the page cache to the disk, so that they survive a loss of power.
#pragma once

#include <filesystem>
#include <thread>
#include <vector>

namespace tessar::io {

/// Waits until the files and directories `paths` are on the disk. Throws an IoError on failure.
void sync_files(const std::vector<std::filesystem::path>& paths);

/// Returns a thread that keeps starting the write-back of the file `path` until the thread is
/// destroyed. The disk then works during the computation, and `sync_files` has less to wait for.
[[nodiscard]] std::jthread start_write_back(std::filesystem::path path);

}  // namespace tessar::io
