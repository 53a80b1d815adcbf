// The coordinator's interface to the ranks of a job.
#pragma once

#include <unistd.h>

#include <array>

#include "core/progress.hpp"
#include "runtime/blocking_queue.hpp"
#include "runtime/messages.hpp"

namespace tessar::runtime {

inline std::string get_host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

/// The ranks of a job, and the coordinator's channel to them. This base class has only rank 0, and
/// cluster::RankRegistry adds the others. Only the thread that runs the job may call it, except
/// where noted.
class RankGroup {
 public:
  /// The coordinator's record of one rank.
  struct Member {
    enum class State : std::uint8_t { pending, active, lost, finished };

    State state = State::pending;
    RankResources resources;
    ResourceAssignment assignment;
  };

  virtual ~RankGroup() = default;

  /// Makes each rank compare `files` with its own. Throws if a rank has different contents under
  /// one of the names. A rank that lacks a file gets its input from the coordinator, with a note.
  virtual void check_inputs(const std::vector<io::FileStatus>& /*files*/, Progress& /*progress*/) {}

  /// Queues a message to another rank. Any thread may call it.
  virtual void send_message(const Message& /*message*/) {}

  /// Queues a message from this process to the coordinator. Any thread may call it.
  void enqueue_local_message(Message message) { inbox_->push(std::move(message)); }

  /// Returns the next message, or nothing after the timeout, and updates the members for it.
  virtual std::optional<Message> receive_message(double timeout_seconds) {
    return inbox_->pop(timeout_seconds);
  }

  /// Releases the other ranks, and warns about those that were lost.
  virtual void finish_job(Progress& /*progress*/) {}

  /// Returns the CPU time spent so far on transferring messages.
  [[nodiscard]] virtual double get_messaging_seconds() const { return 0; }

  /// Returns the members, indexed by rank.
  [[nodiscard]] const std::vector<Member>& get_members() const { return members_; }

  /// Returns text such as "rank 3 on node7".
  [[nodiscard]] std::string describe_rank(int rank) const {
    const std::string& host = members_[rank].resources.host;
    return fmt::format("rank {}{}{}", rank, host.empty() ? "" : " on ", host);
  }

 protected:
  /// Shared with the message service's thread, which may outlive the group.
  std::shared_ptr<BlockingQueue<Message>> inbox_ = std::make_shared<BlockingQueue<Message>>();
  std::vector<Member> members_{{Member::State::active, {get_host_name()}}};
};

}  // namespace tessar::runtime
