// The messages between the coordinator (rank 0) and the workers, its own devices included.
#pragma once

#include <exception>
#include <memory>
#include <variant>

#include "core/error.hpp"
#include "core/payload.hpp"
#include "io/files/file_status.hpp"
#include "runtime/scheduler.hpp"

namespace tessar::runtime {

/// The machine that a rank runs on, and the cores and GPUs that it may use there.
struct RankResources {
  std::string host;
  std::string machine_id;           ///< Equal for all ranks under one operating system kernel.
  std::vector<int> cores;           ///< The rank's CPU affinity.
  std::vector<int> unbound_cores;   ///< The affinity that it would have without mpirun's binding.
  std::optional<int> thread_count;  ///< The `threads` option, if it is set.
  std::string visible_gpus;         ///< Equal for ranks that see the same GPUs.
  bool has_gpu = false;
  bool runs_tasks = true;  ///< False for a coordinator that only distributes and merges.
};

/// A worker's first message, which registers it with the coordinator. It must stay the first
/// alternative of MessageHeader, with `version` as its first member, so that different versions of
/// Tessar can detect each other.
struct JoinRequest {
  std::string version;
  std::uint64_t options_hash = 0;
  RankResources resources;
};

/// The answer to a JoinRequest: the threads and GPUs of its machine that the rank may use.
struct ResourceAssignment {
  int thread_count = 1;
  int local_rank = 0;  ///< Its index among the ranks that see the same GPUs.
  int local_rank_count = 1;
  double thread_fraction = 1;  ///< Its fraction of the threads of all ranks.
};

/// Asks a rank to compare the job's input files with their status on the coordinator.
struct CheckInputs {
  std::vector<io::FileStatus> files;
};

/// The answer to CheckInputs. Each index refers to `CheckInputs::files`.
struct InputCheckResult {
  std::optional<std::size_t> missing_file;
  std::optional<std::size_t> resized_file;
  /// The index and content hash of each file whose modification time differs.
  std::vector<std::pair<std::size_t, std::uint64_t>> content_hashes;
};

/// Opens `stage` and closes the previous one. The body is the serialized configuration.
struct OpenStage {
  int stage = 0;
  std::string kind;
};

/// Describes one of a rank's device executors to the coordinator.
struct ExecutorInfo {
  int id = 0;  ///< Unique within the rank over the whole job.
  int concurrency = 1;
  std::string device;
  std::string processor;
};

/// The answer to OpenStage. It is sent again, with new executors, after a fallback to the CPU.
struct StageReady {
  int stage = 0;
  std::vector<ExecutorInfo> executors;
  LocalTasks local_tasks;
  std::vector<std::string> notes;
};

/// Starts a task. The body is the task's input, unless the rank reads that itself.
struct RunTask {
  int executor_id = 0;
  Index task = 0;
};

/// The answer to RunTask. The body is the result.
struct TaskResult {
  int executor_id = 0;
  Index task = 0;
  Scheduler::Timing timing;
};

/// Reports an exception in `task`, or in opening `stage`. Stage 0 means the transport itself.
struct Failure {
  int stage = 0;
  std::optional<Index> task;
  std::string text;
  ErrorKind kind = ErrorKind::general;
};

/// Cancels the current stage's tasks and releases its resources.
struct CloseStage {};

/// Ends the job. A worker acknowledges it with the same message.
struct Shutdown {};

/// Shows that the sender is alive. The message service consumes these itself.
struct Heartbeat {};

/// Created by the message service when a rank has died or stopped sending heartbeats.
struct RankLost {};

using MessageHeader = std::variant<JoinRequest, ResourceAssignment, CheckInputs, InputCheckResult,
                                   OpenStage, StageReady, RunTask, TaskResult, Failure, CloseStage,
                                   Shutdown, Heartbeat, RankLost>;

/// One message between ranks: a typed header and an optional body of bytes.
struct Message {
  int rank = 0;  ///< The destination when it is sent, and the source when it is received.
  MessageHeader header;
  std::shared_ptr<Payload> body;  ///< May be null.
  std::exception_ptr error;       ///< The original exception of a Failure in this process.
};

/// Returns the exception that is being handled as a Failure message.
inline Message make_failure_message(int stage, std::optional<Index> task) {
  try {
    throw;
  } catch (const std::exception& exception) {
    const auto* error = dynamic_cast<const Error*>(&exception);
    Failure failure{stage, task, exception.what()};
    if (error != nullptr) failure.kind = error->get_kind();
    if (typeid(exception) == typeid(std::bad_alloc)) failure.kind = ErrorKind::memory;
    return {0, std::move(failure), nullptr, std::current_exception()};
  }
}

}  // namespace tessar::runtime
