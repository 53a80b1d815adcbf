// Reads a file in an object store or on a web server with few requests. Internal to io/gdal.
#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "io/files/scratch_pool.hpp"
#include "io/gdal/library.hpp"
#include "io/gdal/read_context.hpp"

namespace tessar::geo {

/// The bytes of a file from `begin` up to, but not including, `end`.
struct ByteRange {
  Index begin = 0;
  Index end = 0;

  [[nodiscard]] Index size() const { return end - begin; }
  auto operator<=>(const ByteRange&) const = default;
};

/// Returns a few ranges of at most `max_bytes` that together contain all of `needed`. They include
/// gaps to save requests, but gaps over 32 KiB total at most the needed size or 2 MiB.
std::vector<ByteRange> plan_requests(std::vector<ByteRange> needed, Index max_bytes);

/// A remote file with segments, each of which is downloaded into the scratch file with one request
/// when it is first read. The first 64 KiB are a segment. Thread-safe.
class RemoteFile {
 public:
  /// `path` is in one of GDAL's network file systems. Without scratch space in `context`, there are
  /// no segments.
  RemoteFile(std::string path, ReadContext context);

  [[nodiscard]] const std::string& get_path() const { return path_; }

  /// Adds segments that contain `needed`, the ranges that are going to be read.
  void add_segments(std::vector<ByteRange> needed);

  /// Fills `output` from `offset` on, and returns the number of bytes read. `handle` is the calling
  /// thread's handle of the file, through which all requests are sent. Throws an IoError if the
  /// scratch file fails.
  std::size_t read_bytes(VSILFILE* handle, Index offset, std::span<std::byte> output);

 private:
  /// A range that is downloaded as a whole.
  struct Segment {
    ByteRange range;
    std::mutex mutex;  ///< Guards the remaining members until `is_requested` is set.
    bool is_requested = false;
    std::unique_ptr<io::ScratchPool::Extent> extent;  ///< Null unless the download has succeeded.
  };

  /// Returns the segment that contains `offset`, and the next one. Either may be null.
  std::pair<Segment*, Segment*> find_segment(Index offset);

  /// Downloads `segment` unless that has been tried. Returns false if another thread is doing so
  /// and `may_wait` is false.
  bool download_segment(VSILFILE* handle, Segment& segment, bool may_wait) const;

  std::string path_;
  ReadContext context_;
  std::mutex mutex_;
  std::deque<Segment> segments_;
};

/// Returns the size in bytes of the open file `handle`, whose position it moves to the end.
Index seek_to_end(VSILFILE* handle);

}  // namespace tessar::geo
