// Runs a job's stages on all of its devices: this process's, and those of the other ranks.
#pragma once

#include <map>
#include <memory>

#include "runtime/stage.hpp"

namespace tessar::runtime {

class Journal;
class RankExecutor;
class RankGroup;

/// The statistics of one device of one rank over all stages, for the report.
struct WorkerRecord {
  int rank = 0;
  std::string host;
  std::string device;  ///< Empty if the rank has never opened a stage.
  std::string processor;
  int thread_count = 0;
  Index shard_count = 0;    ///< The shards whose results were used.
  double busy_seconds = 0;  ///< The mean over its concurrent tasks.
  double idle_seconds = 0;  ///< The remaining time of the stages.
  bool is_lost = false;
};

/// The numbers of shards over all stages, for the report.
struct ShardCounts {
  Index computed = 0;
  Index resumed = 0;               ///< Read from the journal.
  Index reissued = 0;              ///< Sent to a second worker because the first was late.
  double coordinator_seconds = 0;  ///< The CPU time of the threads that transfer and merge them.
};

/// Runs a job's stages (sets of independent tasks) on the devices of all ranks. It lives on rank 0,
/// and starts no thread before the first stage.
class StageExecutor {
 public:
  /// `memory` limits the running tasks and the results that wait to be merged. Without `ranks`,
  /// only this process's devices run tasks.
  explicit StageExecutor(DeviceSelector devices, const MemoryLimit& memory = {},
                         RankGroup* ranks = nullptr);
  ~StageExecutor();

  [[nodiscard]] DeviceSelector& get_devices() { return devices_; }
  [[nodiscard]] const DeviceSelector& get_devices() const { return devices_; }

  /// From now on, results are appended to `journal`, and those that it contains are not recomputed.
  void attach_journal(Journal& journal) { journal_ = &journal; }

  /// Returns whether all work must go through `run_stage`: there are other ranks or a journal.
  [[nodiscard]] bool is_distributed() const;

  /// Returns the one device on which the caller may run the work of `choice` directly, or null if
  /// the work must be a stage: the job is distributed, or several GPUs were opened.
  [[nodiscard]] Device* find_direct_device(DeviceChoice choice, Progress& progress);

  /// Returns whether any rank is known to have a GPU. It does not load a driver.
  [[nodiscard]] bool has_gpus() const;

  /// Runs and merges all tasks of `stage`. A GPU that fails falls back to its rank's CPU under
  /// `auto`. Throws what a task throws in this process, or on two other ranks, with its ErrorKind.
  void run_stage(const Stage& stage, Progress& progress);

  /// Returns one record per rank and device. Empty if this process is alone and has run no stage.
  [[nodiscard]] std::vector<WorkerRecord> get_worker_records() const;

  /// Returns the number of stages started so far.
  [[nodiscard]] int get_stage_count() const { return stage_count_; }

  [[nodiscard]] const ShardCounts& get_shard_counts() const { return shard_counts_; }

 private:
  friend class StageCoordinator;

  DeviceSelector devices_;
  MemoryLimit memory_;
  std::unique_ptr<RankGroup> single_rank_;  ///< Stands for `ranks` in a process that runs alone.
  RankGroup* ranks_;                        ///< Null until the first stage of such a process.
  Journal* journal_ = nullptr;
  std::unique_ptr<RankExecutor> local_executor_;
  int stage_count_ = 0;
  double stage_seconds_ = 0;
  ShardCounts shard_counts_;
  std::map<std::pair<int, std::string>, WorkerRecord> device_totals_;  ///< By rank and device name.
  std::set<int> reported_ranks_;  ///< Ranks whose failure has been reported.
};

}  // namespace tessar::runtime
