// Tracks on the coordinator which MPI ranks have joined, which inputs they see, and which are lost.
#pragma once

#include <map>

#include "cluster/message_service.hpp"
#include "runtime/rank_group.hpp"

namespace tessar::cluster {

/// Rank 0's record of the ranks of an MPI job, and its message channel to them.
class RankRegistry final : public runtime::RankGroup {
 public:
  /// Starts MPI on rank 0. All ranks must have the same `options_hash`. `thread_count` is the
  /// `threads` option. Without `runs_tasks`, rank 0 computes only what no other rank can.
  RankRegistry(World world, std::uint64_t options_hash, std::optional<int> thread_count,
               bool runs_tasks);

  /// Waits up to 10 s for the other ranks, and returns rank 0's assignment. Later ranks can still
  /// join. Throws if a rank has other options or another version of Tessar.
  runtime::ResourceAssignment gather_ranks(Progress& progress);

  void check_inputs(const std::vector<io::FileStatus>& files, Progress& progress) override;
  void send_message(const runtime::Message& message) override { service_->send_message(message); }
  std::optional<runtime::Message> receive_message(double timeout_seconds) override;
  void finish_job(Progress& progress) override;
  [[nodiscard]] double get_messaging_seconds() const override {
    return service_->get_cpu_seconds();
  }

  /// Sends Shutdown to all workers, once. Those that do not answer within 2 s count as lost.
  void release_workers();

  /// Returns whether all workers have acknowledged the shutdown.
  [[nodiscard]] bool has_clean_shutdown() const;

  /// Finalizes MPI. That would hang if a rank is lost, so then all ranks abort with `exit_status`.
  void finalize_transport(int exit_status);

 private:
  using State = Member::State;

  /// Returns text such as "rank 3 on node7 and 2 more". `ranks` must not be empty.
  [[nodiscard]] std::string describe_ranks(const std::vector<int>& ranks) const;

  /// Returns the ranks above 0 for which `predicate(rank)` is true.
  [[nodiscard]] std::vector<int> find_workers(const std::function<bool(int)>& predicate) const;

  /// Receives messages until `is_pending(rank)` is false for all workers, or the timeout expires.
  void wait_for_workers(double timeout_seconds, const std::function<bool(int)>& is_pending);

  /// Marks a joining `rank` as active. Throws if its version or options differ from rank 0's.
  void register_rank(int rank, const runtime::JoinRequest& request);
  /// Divides the machines' resources, and sends each newly joined rank its ResourceAssignment.
  void send_assignments();
  /// Throws if `rank` has different input files, and records a file that it lacks.
  void verify_inputs(int rank, const runtime::InputCheckResult& result);

  MessageService* service_ = nullptr;
  std::uint64_t options_hash_;
  std::vector<int> unassigned_ranks_;  ///< Joined ranks that have no assignment yet.
  bool has_gathered_ = false;
  bool has_released_ = false;
  std::optional<std::vector<io::FileStatus>> input_files_;
  std::map<std::size_t, std::uint64_t> content_hashes_;  ///< By index into `input_files_`.

  /// For each rank that has checked the inputs, a path that it cannot open, or an empty string.
  std::map<int, std::string> missing_paths_;
};

}  // namespace tessar::cluster
