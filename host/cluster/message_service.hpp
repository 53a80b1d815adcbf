// Transfers a rank's messages over MPI on a dedicated thread, and detects lost ranks.
#pragma once

#include <future>

#include "cluster/environment.hpp"
#include "runtime/blocking_queue.hpp"
#include "runtime/messages.hpp"

namespace tessar::cluster {

/// A worker counts as lost after this many seconds without a message. Workers wait six times as
/// long for the coordinator.
inline constexpr int heartbeat_timeout_seconds = 20;

using MessageQueue = runtime::BlockingQueue<runtime::Message>;

/// Exchanges this rank's messages on a background thread. That thread can hang in MPI's
/// initialization or finalization if a rank dies, so it is never joined, and the service lives
/// until the process ends.
class MessageService {
 public:
  /// Starts MPI in the background. Received messages go to `inbox`, as does a Failure with an
  /// `error` if MPI does not start.
  static MessageService& start_service(World world, std::shared_ptr<MessageQueue> inbox);

  /// Queues `message` for sending. It is thread-safe.
  void send_message(runtime::Message message) { outbox_.push(std::move(message)); }

  /// Returns the CPU time that the service's thread has used so far.
  [[nodiscard]] double get_cpu_seconds() const { return cpu_seconds_; }

  /// Finalizes MPI with all other ranks if `is_clean`, else aborts them with `exit_status`.
  void stop_service(bool is_clean, int exit_status);

 private:
  class EventLoop;

  MessageService() = default;

  MessageQueue outbox_;
  std::atomic<bool> connected_ = false;
  std::atomic<double> cpu_seconds_ = 0;
  bool is_clean_ = false;
  int exit_status_ = 0;
  std::promise<void> stopped_;
};

}  // namespace tessar::cluster
