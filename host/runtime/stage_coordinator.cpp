// Runs one stage on rank 0: connects the scheduler to the ranks, the journal and `Stage::merge`.
#include <algorithm>

#include "core/parallel.hpp"
#include "core/stopwatch.hpp"
#include "runtime/journal.hpp"
#include "runtime/rank_executor.hpp"
#include "runtime/rank_group.hpp"
#include "runtime/stage_executor.hpp"

namespace tessar::runtime {

/// Distributes one stage's tasks and merges their results, during `StageExecutor::run_stage`.
class StageCoordinator {
 public:
  StageCoordinator(StageExecutor& executor, const Stage& stage, Progress& progress)
      : executor_(executor),
        ranks_(*executor.ranks_),
        journal_(executor.journal_),
        stage_(stage),
        progress_(progress),
        stage_id_(++executor.stage_count_),
        config_(std::make_shared<Payload>(stage.serialized_config)),
        scheduler_(restore_tasks(), stage.in_order),
        input_pool_(std::in_place, get_thread_count(), 1) {
    for (const Scheduler::Task& task : stage.tasks) total_size_ += task.size;
  }

  /// Closes the stage on all ranks, and waits until no thread of this process uses it.
  ~StageCoordinator() {
    input_pool_.reset();
    for (const int rank : opened_ranks_) {
      if (rank != 0) ranks_.send_message({rank, CloseStage{}});
    }
    executor_.local_executor_->close_stage().wait();
  }

  /// Opens the stage on the ranks, and runs the message loop until all results are merged.
  void run_tasks() {
    const auto& members = ranks_.get_members();
    const Index task_count = std::ssize(stage_.tasks);
    if (std::ssize(resumed_tasks_) < task_count) {
      for (int rank = static_cast<int>(members.size()) - 1; rank >= 0; --rank) {
        const auto& [state, resources, assignment] = members[rank];
        if (state == RankGroup::Member::State::active && resources.runs_tasks) open_on_rank(rank);
      }
      ensure_workers();
    }
    // Results that wait to be merged may take a quarter of the memory.
    const double max_results =
        executor_.memory_.get_free_bytes() / 4 / std::max(1.0, stage_.result_bytes);
    for (bool has_merged = true; merged_count_ < task_count;) {
      for (auto message = ranks_.receive_message(has_merged ? 0 : 4e-3); message;
           message = ranks_.receive_message(0)) {
        handle_message(*message);
      }
      const auto lookahead = static_cast<Index>(
          std::clamp(max_results, 1.0, static_cast<double>(scheduler_.get_lookahead())));
      scheduler_.release_tasks(stage_.in_order ? merged_count_ + lookahead : task_count);
      if (stage_.in_order || static_cast<double>(results_.size()) < max_results + 1) {
        for (const auto& next : scheduler_.assign_tasks(clock_.get_seconds())) send_task(next);
      }
      has_merged = merge_next_result();
      progress_.report_progress(0);
    }
    executor_.shard_counts_.reissued += scheduler_.get_reissued_count();
    for (const auto& [rank, error] : rank_errors_) {
      if (!executor_.reported_ranks_.insert(rank).second) continue;
      progress_.report_warning(fmt::format("{} failed, and the other ranks have run its tasks: {}",
                                           ranks_.describe_rank(rank), error));
    }
  }

 private:
  /// The device executor behind one of the scheduler's workers.
  struct WorkerSlot {
    int rank = 0;
    ExecutorInfo info;
    WorkerRecord* totals = nullptr;
  };

  /// Returns the stage's tasks, with those that the journal contains marked as done.
  std::vector<Scheduler::Task> restore_tasks() {
    std::vector<Scheduler::Task> tasks = stage_.tasks;
    for (Index task = 0; journal_ != nullptr && task < std::ssize(tasks); ++task) {
      tasks[task].done = journal_->has_result(stage_.key, task) &&
                         (!stage_.is_result_valid ||
                          stage_.is_result_valid(journal_->read_result(stage_.key, task)));
      if (tasks[task].done) resumed_tasks_.insert(task);
    }
    return tasks;
  }

  /// Asks `rank` to open the stage, unless it has been asked already.
  void open_on_rank(int rank) {
    if (!opened_ranks_.insert(rank).second) return;
    pending_ranks_.insert(rank);
    if (rank == 0) return executor_.local_executor_->open_stage(stage_id_, stage_.factory, config_);
    ranks_.send_message({rank, OpenStage{stage_id_, stage_.kind}, config_});
  }

  /// Registers the device executors of `rank` with the scheduler, replacing its earlier ones.
  void add_workers(int rank, const StageReady& ready) {
    remove_workers(rank);
    for (const std::string& note : ready.notes) {
      progress_.report_note(rank == 0 ? note
                                      : fmt::format("{}: {}", ranks_.describe_rank(rank), note));
    }
    for (const ExecutorInfo& info : ready.executors) {
      auto& totals = executor_.device_totals_[{rank, info.device}];
      totals.device = info.device;
      totals.processor = info.processor;
      worker_indices_[{rank, info.id}] = scheduler_.add_worker(info.concurrency, ready.local_tasks);
      slots_.push_back({rank, info, &totals});
    }
    ensure_workers();
  }

  /// Removes the device executors of `rank` from the scheduler, which queues their tasks again.
  void remove_workers(int rank) {
    pending_ranks_.erase(rank);
    for (auto entry = worker_indices_.lower_bound({rank, 0});
         entry != worker_indices_.end() && entry->first.first == rank;
         entry = worker_indices_.erase(entry)) {
      scheduler_.remove_worker(entry->second);
    }
  }

  /// Once all ranks have answered, ensures that each task has a worker that can run it. If not, it
  /// opens the stage on rank 0 too, or throws.
  void ensure_workers() {
    if (!pending_ranks_.empty()) return;
    const std::optional<Index> unassignable = scheduler_.find_unassignable_task();
    if (!unassignable && !worker_indices_.empty()) return;
    if (!opened_ranks_.contains(0)) return open_on_rank(0);
    // Reading the input usually throws an error that names the missing file.
    stage_.make_input(unassignable.value_or(0));
    throw IoError("no rank can read all input files of shard {}", unassignable.value_or(0));
  }

  /// Sends a task to its assigned worker, with the task's input unless the worker can read that.
  void send_task(const Scheduler::Assignment& assignment) {
    const WorkerSlot& slot = slots_[assignment.worker];
    const auto send = [this, rank = slot.rank, request = RunTask{slot.info.id, assignment.task}](
                          std::shared_ptr<Payload> input) {
      if (rank == 0) return executor_.local_executor_->start_task(request, std::move(input));
      ranks_.send_message({rank, request, std::move(input)});
    };
    if (scheduler_.is_local_task(assignment.worker, assignment.task)) return send(nullptr);
    input_pool_->submit_task([this, send, task = assignment.task] {  // NOLINT(*-optional-access)
      try {
        send(std::make_shared<Payload>(stage_.make_input(task)));
      } catch (const std::exception&) {
        ranks_.enqueue_local_message(make_failure_message(stage_id_, task));
      }
    });
  }

  void handle_message(Message& message) {
    const int rank = message.rank;
    if (const auto* result = std::get_if<TaskResult>(&message.header)) {
      record_result(rank, *result, std::move(*message.body));
    } else if (const auto* ready = std::get_if<StageReady>(&message.header)) {
      if (ready->stage == stage_id_) add_workers(rank, *ready);
    } else if (const auto* failure = std::get_if<Failure>(&message.header)) {
      if (failure->stage == stage_id_) handle_failure(message, *failure);
    } else if (std::holds_alternative<JoinRequest>(message.header)) {
      open_on_rank(rank);
    } else if (std::holds_alternative<RankLost>(message.header)) {
      remove_workers(rank);
      ensure_workers();
    }
  }

  /// Journals a task's result and queues it for merging, unless a duplicate finished first.
  void record_result(int rank, const TaskResult& header, Payload result) {
    const auto [executor_id, task, timing] = header;
    const auto entry = worker_indices_.find({rank, executor_id});
    if (entry == worker_indices_.end()) return;
    const WorkerSlot& slot = slots_[entry->second];
    slot.totals->busy_seconds += timing.busy_seconds / slot.info.concurrency;
    if (!scheduler_.finish_task(entry->second, task, clock_.get_seconds(), timing)) return;
    ++slot.totals->shard_count;
    ++executor_.shard_counts_.computed;
    if (journal_ != nullptr) journal_->add_result(stage_.key, task, result, timing.busy_seconds);
    results_[task] = std::move(result);
  }

  /// Gives a failed task to another rank, because the cause may be that rank's disk or memory.
  /// Throws if the failure is in this process, or if no retry is possible.
  void handle_failure(const Message& message, const Failure& failure) {
    if (message.error) std::rethrow_exception(message.error);
    if (!rank_errors_.emplace(message.rank, failure.text).second) return;
    if (failure.task && (stage_.tasks[*failure.task].requires_local_input ||
                         !failed_tasks_.insert(*failure.task).second)) {
      throw_error(failure.kind,
                  fmt::format("{}: {}", ranks_.describe_rank(message.rank), failure.text));
    }
    remove_workers(message.rank);
    ranks_.send_message({message.rank, CloseStage{}});
    ensure_workers();
  }

  /// Merges one received or journalled result. Returns false if none is ready.
  bool merge_next_result() {
    const Index task = stage_.in_order           ? merged_count_
                       : !results_.empty()       ? results_.begin()->first
                       : !resumed_tasks_.empty() ? *resumed_tasks_.begin()
                                                 : -1;
    Payload result;
    if (auto node = results_.extract(task)) {
      result = std::move(node.mapped());
    } else if (resumed_tasks_.erase(task) > 0) {
      result = journal_->read_result(stage_.key, task);
      ++executor_.shard_counts_.resumed;
    } else {
      return false;
    }
    stage_.merge(task, result);
    ++merged_count_;
    progress_.report_progress(stage_.progress_fraction * stage_.tasks[task].size / total_size_);
    return true;
  }

  StageExecutor& executor_;
  RankGroup& ranks_;
  Journal* journal_;
  const Stage& stage_;
  Progress& progress_;
  int stage_id_;
  std::shared_ptr<Payload> config_;
  Stopwatch clock_;
  std::set<Index> resumed_tasks_;  ///< Journalled tasks that are not merged yet.
  Scheduler scheduler_;
  double total_size_ = 0;

  std::set<int> opened_ranks_;                         ///< Ranks that were asked to open the stage.
  std::set<int> pending_ranks_;                        ///< Opened ranks that have not answered yet.
  std::vector<WorkerSlot> slots_;                      ///< By the scheduler's worker index.
  std::map<std::pair<int, int>, int> worker_indices_;  ///< By rank and executor id.

  std::map<Index, Payload> results_;  ///< Received and not merged yet.
  Index merged_count_ = 0;
  std::set<Index> failed_tasks_;
  std::map<int, std::string> rank_errors_;
  std::optional<ThreadPool> input_pool_;  ///< Runs `Stage::make_input`.
};

void StageExecutor::run_stage(const Stage& stage, Progress& progress) {
  if (ranks_ == nullptr) ranks_ = (single_rank_ = std::make_unique<RankGroup>()).get();
  if (!local_executor_) {
    local_executor_ = std::make_unique<RankExecutor>(
        devices_, memory_, ranks_->get_members()[0].assignment.thread_fraction,
        std::bind_front(&RankGroup::enqueue_local_message, ranks_));
  }
  const Stopwatch stopwatch;
  const double start_seconds = get_thread_cpu_seconds() + ranks_->get_messaging_seconds();
  StageCoordinator(*this, stage, progress).run_tasks();
  shard_counts_.coordinator_seconds +=
      get_thread_cpu_seconds() + ranks_->get_messaging_seconds() - start_seconds;
  stage_seconds_ += stopwatch.get_seconds();
}

}  // namespace tessar::runtime
