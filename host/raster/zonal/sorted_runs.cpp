#include "raster/zonal/sorted_runs.hpp"

#include <algorithm>
#include <bit>
#include <queue>
#include <utility>

#include "core/order_key.hpp"

namespace tessar::zonal {
namespace {

std::uint64_t get_sort_key(const WeightedValue& entry) { return to_order_key(entry.value); }

/// Sorts `entries` by value with a stable radix sort. It skips the bits in which all keys agree,
/// which is most of them for integers and float32 values.
void sort_entries(std::vector<WeightedValue>& entries) {
  constexpr int bits = 11;
  if (entries.size() < 600) {
    return void(std::ranges::stable_sort(entries, {}, &WeightedValue::value));
  }
  std::uint64_t varying = 0;
  for (const auto& entry : entries) varying |= get_sort_key(entry) ^ get_sort_key(entries[0]);
  std::vector<WeightedValue> sorted(entries.size());
  while (varying != 0) {
    const int shift = std::countr_zero(varying);
    constexpr std::uint64_t digit = (1 << bits) - 1;
    varying &= ~(digit << shift);
    std::array<std::uint32_t, digit + 1> offsets{};
    for (const auto& entry : entries) ++offsets[get_sort_key(entry) >> shift & digit];
    for (std::uint32_t start = 0; std::uint32_t& offset : offsets) {
      start += std::exchange(offset, start);
    }
    for (const auto& entry : entries) {
      sorted[offsets[get_sort_key(entry) >> shift & digit]++] = entry;
    }
    entries.swap(sorted);
  }
}

/// Appends `entry` to the first `count` entries, or adds its weight to the last if the values
/// match.
void append_entry(std::vector<WeightedValue>& entries, std::size_t& count,
                  const WeightedValue& entry) {
  if (count > 0 && entries[count - 1].value == entry.value) {
    entries[count - 1].weight += entry.weight;
  } else {
    entries[count++] = entry;
  }
}

}  // namespace

void compact_entries(std::vector<WeightedValue>& entries) {
  sort_entries(entries);
  std::size_t count = 0;
  for (const auto& entry : entries) append_entry(entries, count, entry);
  entries.resize(count);
  entries.shrink_to_fit();  // `SortedRuns` charges only the size to the memory budget.
}

void SortedRuns::add_run(std::vector<WeightedValue> run, SpillFile& spill) {
  if (run.empty()) return;
  spill_ = &spill;
  const auto bytes = std::as_bytes(std::span(run));
  if (static_cast<double>(bytes.size()) <= spill.budget->free_bytes) {
    charged_bytes_ += static_cast<double>(bytes.size());
    spill.budget->free_bytes -= static_cast<double>(bytes.size());
    return runs_.push_back({std::move(run)});
  }
  (spill.file ? *spill.file : spill.file.emplace(spill.budget->directory))
      .write_at(spill.end, bytes);
  runs_.push_back({.offset = std::exchange(spill.end, spill.end + std::ssize(bytes)),
                   .spilled_count = run.size()});
}

bool SortedRuns::load_entries(Run& run) const {
  if (run.next < run.entries.size()) return true;
  if (run.spilled_count == 0 || !spill_->file) return false;
  run.entries.resize(std::min<std::size_t>(run.spilled_count, 256));
  spill_->file->read_at(run.offset, std::as_writable_bytes(std::span(run.entries)));
  run.offset += std::ssize(run.entries) * std::int64_t{sizeof(WeightedValue)};
  run.spilled_count -= run.entries.size();
  run.next = 0;
  return true;
}

void SortedRuns::consume_sorted(
    const std::function<void(std::span<const WeightedValue>)>& consume) {
  if (runs_.empty()) return;
  // The heap holds each run's next value. Equal values pop in run order, so sums are reproducible.
  using Head = std::pair<double, std::size_t>;
  std::priority_queue<Head, std::vector<Head>, std::greater<>> heads;
  for (std::size_t i = 0; i < runs_.size(); ++i) {
    if (load_entries(runs_[i])) heads.emplace(runs_[i].entries[0].value, i);
  }
  std::vector<WeightedValue> merged(256);
  std::size_t count = 0;
  while (!heads.empty()) {
    const auto [value, i] = heads.top();
    heads.pop();
    if (count == merged.size() && merged.back().value != value) {
      consume(std::span(merged).first(std::exchange(count, 0)));
    }
    Run& run = runs_[i];
    append_entry(merged, count, run.entries[run.next++]);
    if (load_entries(run)) heads.emplace(run.entries[run.next].value, i);
  }
  consume(std::span(merged).first(count));
  runs_ = {};
  spill_->budget->free_bytes += std::exchange(charged_bytes_, 0);
}

}  // namespace tessar::zonal
