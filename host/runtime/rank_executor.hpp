// Runs stages and tasks on one rank's devices, and answers the coordinator with messages.
#pragma once

#include <atomic>
#include <future>
#include <list>

#include "runtime/messages.hpp"
#include "runtime/stage.hpp"
#include "runtime/thread_pool.hpp"

namespace tessar::runtime {

/// Runs the coordinator's requests on one rank. Every call only queues work, so the rank stays
/// responsive. It is also the Progress of its tasks: it collects their notes, and cancels them from
/// `report_progress`.
class RankExecutor final : private Progress {
 public:
  /// Sends a message to the coordinator. Called on any thread.
  using ReplyFunction = std::function<void(Message)>;

  /// `thread_fraction` is this rank's fraction of the threads of all ranks.
  RankExecutor(DeviceSelector& devices, const MemoryLimit& memory, double thread_fraction,
               ReplyFunction send_reply);
  ~RankExecutor() override { close_stage().wait(); }

  /// Compares `files` with this rank's, and replies with an InputCheckResult.
  void check_inputs(std::vector<io::FileStatus> files);

  /// Replaces the current stage, and replies with StageReady or Failure.
  void open_stage(int stage, StageFactory factory, const std::shared_ptr<const Payload>& config);

  /// Queues a task. The reply is TaskResult or Failure, or none if its executor has been removed.
  void start_task(const RunTask& request, std::shared_ptr<const Payload> input);

  /// Cancels the stage's tasks. The future becomes ready when they have stopped.
  std::future<void> close_stage();

 private:
  /// A device executor with the threads that run its tasks.
  struct ActiveExecutor {
    ActiveExecutor(int new_id, DeviceExecutor new_executor, int threads_per_task)
        : id(new_id),
          executor(std::move(new_executor)),
          pool(executor.concurrency, threads_per_task) {}

    int id;
    DeviceExecutor executor;
    ThreadPool pool;
  };

  void report_note(std::string_view text) override;
  void report_progress(double fraction) override;

  /// Replaces the stage's executors and replies. A `gpu_error` makes the selector fall back first.
  void restart_executors(std::exception_ptr gpu_error = nullptr);
  /// Calls the stage's factory, starts its device executors, and replies with StageReady.
  void create_executors();
  /// Cancels the running tasks, waits for them, and removes the stage's device executors.
  void destroy_executors();

  WorkerContext context_;
  ReplyFunction send_reply_;
  std::atomic<bool> cancelled_ = false;
  std::mutex mutex_;  ///< Guards `executors_`, `notes_` and submissions to the thread pools.
  std::list<ActiveExecutor> executors_;
  std::vector<std::string> notes_;

  // Only the tasks of `control_thread_` modify the following members.
  int stage_ = 0;
  StageFactory factory_;
  std::shared_ptr<const Payload> config_;
  int last_executor_id_ = 0;
  ThreadPool control_thread_;
};

}  // namespace tessar::runtime
