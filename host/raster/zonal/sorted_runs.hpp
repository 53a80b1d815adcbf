// Stores all values of a zone exactly and in bounded memory, by an external merge sort.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "raster/engine/scratch.hpp"

namespace tessar::zonal {

/// A cell value and the total weight, such as the count or the area, of the cells that have it.
struct WeightedValue {
  double value = 0;
  double weight = 0;
};

/// Sorts `entries` by value, and combines equal values by adding their weights.
void compact_entries(std::vector<WeightedValue>& entries);

/// The scratch file that receives the runs of all zones once the memory budget is exhausted.
struct SpillFile {
  std::shared_ptr<raster::SpillBudget> budget;
  std::optional<io::ScratchFile> file;
  std::int64_t end = 0;
};

/// The values of one zone and layer, as one sorted run per shard.
class SortedRuns {
 public:
  /// Adds `run`, which must be the result of `compact_entries`. `spill` must outlive this object.
  void add_run(std::vector<WeightedValue> run, SpillFile& spill);

  /// Passes the merged, compacted entries to `consume` in ascending batches, and releases them.
  void consume_sorted(const std::function<void(std::span<const WeightedValue>)>& consume);

 private:
  /// The sorted entries of one shard, in memory or partly in the spill file, with a read position.
  struct Run {
    std::vector<WeightedValue> entries;
    std::size_t next = 0;
    std::int64_t offset = 0;  ///< The byte offset of the entries that are still in the file.
    std::size_t spilled_count = 0;
  };

  /// Ensures that `run` has a next entry in memory. Returns false if the run is exhausted.
  bool load_entries(Run& run) const;

  std::vector<Run> runs_;
  SpillFile* spill_ = nullptr;
  double charged_bytes_ = 0;
};

}  // namespace tessar::zonal
