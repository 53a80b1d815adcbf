// Keeps the cells of an output on disk between their computation, window by window, and their
// storage, layer by layer. Internal to io/gdal.
#pragma once

#include <filesystem>
#include <mutex>
#include <span>
#include <vector>

#include "core/raster.hpp"
#include "io/files/scratch_file.hpp"
#include "io/gdal/strided_copy.hpp"

namespace tessar::geo {

/// A scratch file of windows, each of which holds its cells of all bands, one band after another.
/// Its functions throw an IoError on failure.
class CellStore {
 public:
  CellStore(const std::filesystem::path& directory, int cell_bytes)
      : file_(directory), cell_bytes_(cell_bytes) {}

  /// Stores the cells of `window`. It is thread-safe.
  void add_window(const Window& window, BandBuffers bands);

  /// Copies `window` of the band `first_band + i` to `targets[i]`, for each i.
  void read_bands(const Window& window, Index first_band, std::span<const StridedCells> targets);

 private:
  struct StoredWindow {
    Window window;
    Index offset = 0;  ///< In bytes.
  };

  io::ScratchFile file_;
  int cell_bytes_;
  std::mutex mutex_;  ///< Guards `windows_` and `end_offset_` while windows are added.
  std::vector<StoredWindow> windows_;
  Index end_offset_ = 0;
  std::vector<std::byte> read_buffer_;
};

}  // namespace tessar::geo
