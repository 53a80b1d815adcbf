// Merges byte ranges into requests, and downloads each of them once.
#include "io/gdal/remote_file.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "core/aligned_buffer.hpp"

namespace tessar::geo {
namespace {

/// Closes the smallest gaps between the sorted `ranges`, until `max_count` ranges remain or the
/// closed gaps would exceed `max_gap_bytes`. Gaps of a few packets are always closed.
std::vector<ByteRange> merge_ranges(std::span<const ByteRange> ranges, std::size_t max_count,
                                    Index max_gap_bytes) {
  constexpr Index negligible_bytes = 32 << 10;
  std::vector<std::pair<Index, std::size_t>> gaps;  // The size, and the index of the next range.
  for (std::size_t i = 1; i < ranges.size(); ++i) {
    const Index bytes = ranges[i].begin - ranges[i - 1].end;
    if (bytes > negligible_bytes) gaps.emplace_back(bytes, i);
  }
  std::ranges::sort(gaps, std::greater{});
  while (gaps.size() >= max_count && gaps.back().first <= max_gap_bytes) {
    max_gap_bytes -= gaps.back().first;
    gaps.pop_back();
  }
  std::vector<bool> follows_gap(ranges.size());
  for (const auto& [bytes, index] : gaps) follows_gap[index] = true;
  std::vector<ByteRange> merged;
  for (std::size_t i = 0; i < ranges.size(); ++i) {
    if (i == 0 || follows_gap[i]) merged.push_back(ranges[i]);
    merged.back().end = std::max(merged.back().end, ranges[i].end);
  }
  return merged;
}

/// Reads `output` from `offset` with a single request, and returns false on failure. VSIFReadL
/// would send one for every 16 MiB, whereas GDAL joins adjacent ranges of any size.
bool request_range(VSILFILE* handle, Index offset, std::span<std::byte> output) {
  const GdalErrorScope errors;
  const std::size_t half = output.size() / 2;
  std::array<void*, 2> buffers{output.data(), output.data() + half};
  const std::array<vsi_l_offset, 2> offsets{static_cast<vsi_l_offset>(offset), offset + half};
  const std::array sizes{half, output.size() - half};
  const ScopedGdalOption merge("GDAL_HTTP_MERGE_CONSECUTIVE_RANGES", "YES", false);
  return VSIFReadMultiRangeL(2, buffers.data(), offsets.data(), sizes.data(), handle) == 0 &&
         errors.get_first_failure().empty();
}

}  // namespace

std::vector<ByteRange> plan_requests(std::vector<ByteRange> needed, Index max_bytes) {
  std::ranges::sort(needed);
  const Index needed_bytes =
      std::transform_reduce(needed.begin(), needed.end(), Index{0}, std::plus{},
                            [](const ByteRange& range) { return range.size(); });
  const std::vector<ByteRange> merged =
      merge_ranges(needed, 4, std::max<Index>(needed_bytes, 2 << 20));
  // A single large range is divided, so that threads can download its parts concurrently.
  if (merged.size() == 1) {
    max_bytes = std::min(max_bytes, std::max<Index>(ceil_div(merged[0].size(), 3), 4 << 20));
  }
  std::vector<ByteRange> requests;
  for (const auto [begin, end] : merged) {
    for (Index offset = begin; offset < end; offset += max_bytes) {
      requests.push_back({offset, std::min(end, offset + max_bytes)});
    }
  }
  return requests;
}

Index seek_to_end(VSILFILE* handle) {
  return VSIFSeekL(handle, 0, SEEK_END) == 0 ? static_cast<Index>(VSIFTellL(handle)) : 0;
}

RemoteFile::RemoteFile(std::string path, ReadContext context)
    : path_(std::move(path)), context_(std::move(context)) {
  add_segments({{0, 64 << 10}});
}

void RemoteFile::add_segments(std::vector<ByteRange> needed) {
  if (context_.get_scratch_directory().empty()) return;
  const std::scoped_lock lock(mutex_);
  std::erase_if(needed, [&](const ByteRange& range) {
    return std::ranges::any_of(segments_, [&](const Segment& segment) {
      return segment.range.begin <= range.begin && range.end <= segment.range.end;
    });
  });
  // A request is held in memory until it is complete.
  const Index max_bytes = std::clamp<Index>(context_.get_budget_bytes(), 1 << 20, 128 << 20);
  for (const ByteRange& range : plan_requests(std::move(needed), max_bytes)) {
    segments_.emplace_back().range = range;
  }
}

std::pair<RemoteFile::Segment*, RemoteFile::Segment*> RemoteFile::find_segment(Index offset) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(segments_, [&](const Segment& segment) {
    return segment.range.begin <= offset && offset < segment.range.end;
  });
  if (found == segments_.end()) return {};
  return {&*found, found + 1 != segments_.end() ? &found[1] : nullptr};
}

bool RemoteFile::download_segment(VSILFILE* handle, Segment& segment, bool may_wait) const {
  std::unique_lock lock(segment.mutex, std::try_to_lock);
  if (!lock && !may_wait) return false;
  if (!lock) lock.lock();
  if (std::exchange(segment.is_requested, true)) return true;
  const Index size = std::min(segment.range.end, seek_to_end(handle)) - segment.range.begin;
  io::ScratchPool& pool = context_.get_scratch_pool();
  if (size < 2 || !pool.has_capacity(size)) return true;
  const AlignedBuffer buffer(size);
  const std::span bytes(buffer.get_pointer<std::byte>(), size);
  if (!request_range(handle, segment.range.begin, bytes)) return true;
  auto extent = std::make_unique<io::ScratchPool::Extent>(pool, size);
  extent->write_at(0, bytes);
  segment.extent = std::move(extent);
  return true;
}

std::size_t RemoteFile::read_bytes(VSILFILE* handle, Index offset, std::span<std::byte> output) {
  const Index end = std::min(offset + std::ssize(output), seek_to_end(handle));
  Index position = offset;
  while (position < end) {
    const auto [segment, next] = find_segment(position);
    if (segment == nullptr) break;
    if (!download_segment(handle, *segment, false)) {
      if (next != nullptr) download_segment(handle, *next, false);
      download_segment(handle, *segment, true);
    }
    if (!segment->extent) break;
    const Index count = std::min(end, segment->range.end) - position;
    segment->extent->read_at(position - segment->range.begin,
                             output.subspan(position - offset, count));
    position += count;
  }
  // GDAL's own read retries a failed request, and reports the reason.
  if (position < end && VSIFSeekL(handle, position, SEEK_SET) == 0) {
    position +=
        static_cast<Index>(VSIFReadL(&output[position - offset], 1, end - position, handle));
  }
  return position - offset;
}

}  // namespace tessar::geo
