#include "cluster/message_service.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cereal/types/variant.hpp>
#include <csignal>
#include <cstdlib>
#include <map>
#include <thread>

#include "cluster/transport.hpp"
#include "core/serialization.hpp"
#include "core/shared_library.hpp"
#include "core/stopwatch.hpp"

namespace tessar::runtime {

TESSAR_SERIALIZABLE(RankResources, host, machine_id, cores, unbound_cores, thread_count,
                    visible_gpus, has_gpu, runs_tasks)
TESSAR_SERIALIZABLE(ResourceAssignment, thread_count, local_rank, local_rank_count, thread_fraction)
TESSAR_SERIALIZABLE(LocalTasks, has_all, indices)
TESSAR_SERIALIZABLE(Scheduler::Timing, busy_seconds, elapsed_seconds)
TESSAR_SERIALIZABLE(JoinRequest, version, options_hash, resources)
TESSAR_SERIALIZABLE(CheckInputs, files)
TESSAR_SERIALIZABLE(InputCheckResult, missing_file, resized_file, content_hashes)
TESSAR_SERIALIZABLE(OpenStage, stage, kind)
TESSAR_SERIALIZABLE(ExecutorInfo, id, concurrency, device, processor)
TESSAR_SERIALIZABLE(StageReady, stage, executors, local_tasks, notes)
TESSAR_SERIALIZABLE(RunTask, executor_id, task)
TESSAR_SERIALIZABLE(TaskResult, executor_id, task, timing)
TESSAR_SERIALIZABLE(Failure, stage, task, text, kind)

/// Lets cereal serialize the message headers that have no members, such as Heartbeat.
template <class Archive, class Empty>
  requires std::is_empty_v<Empty>
void serialize(Archive& /*archive*/, Empty& /*header*/) {}  // NOLINT(*-internal-linkage): for ADL

}  // namespace tessar::runtime

namespace tessar::cluster {
namespace {

/// The destination of the message that stops the event loop.
constexpr int stop_destination = -1;

/// Decodes a message header. For a JoinRequest from another Tessar version, reads only `version`.
runtime::MessageHeader deserialize_header(std::string_view bytes) {
  if (auto alternative = deserialize_as<std::int32_t>(bytes); alternative == 0) {
    runtime::JoinRequest request;
    deserialize_into(bytes, alternative, request.version);
    if (request.version != TESSAR_VERSION) return request;
  }
  return deserialize_as<runtime::MessageHeader>(bytes);
}

/// Loads the MPI module and initializes MPI. Throws if MPI's ranks differ from `world`.
std::unique_ptr<Transport> open_transport(World world) {
  // Open MPI 4 and 5 have the same ABI, but each works only under its own mpirun. Version 5 exports
  // its library directory; loading that library first makes the module bind to it.
  const auto directory = get_environment_variable("OMPI_LIBDIR_LOC");
  dlopen(((directory ? *directory + '/' : "") + "libmpi.so.40").c_str(), RTLD_LAZY | RTLD_GLOBAL);
  const std::string no_cluster = option_reference("no-cluster");
  std::unique_ptr<Transport> transport(add_error_context(
      "several ranks need a build with Open MPI, or " + no_cluster,
      [] { return TESSAR_FUNCTION(SharedLibrary::load_module("mpi"), tessar_mpi_1); })());
  const World actual = transport->get_world();
  if (actual.rank_count != world.rank_count || actual.rank != world.rank) {
    throw Error(
        "the launcher has started {} ranks, and Open MPI sees {}; use Open MPI's mpirun, "
        "srun --mpi=pmix, or {} for a separate job on each rank",
        world.rank_count, actual.rank_count, no_cluster);
  }
  return transport;
}

}  // namespace

/// The service's thread, which makes all MPI calls.
class MessageService::EventLoop {
 public:
  EventLoop(MessageService& service, World world, MessageQueue& inbox)
      : service_(service),
        inbox_(inbox),
        is_coordinator_(world.rank == 0),
        transport_(open_transport(world)) {
    // The coordinator's peers are all workers, and a worker's only peer is the coordinator.
    if (!is_coordinator_) missed_heartbeats_[0] = 0;
    for (int i = 1; is_coordinator_ && i < world.rank_count; ++i) missed_heartbeats_[i] = 0;
    service.connected_ = true;
  }

  /// Sends and receives until `stop_service`. MPI's blocking calls spin, so it polls instead, and
  /// sleeps longer the longer it is idle.
  void run_until_stopped() {
    for (Stopwatch idle;;) {
      const double timeout = std::min(idle.get_seconds() / 4, idle.get_seconds() < 2 ? 2e-3 : 1e-2);
      for (auto message = service_.outbox_.pop(std::max(timeout, 2e-5)); message;
           message = service_.outbox_.pop(0)) {
        if (message->rank == stop_destination) return close_transport();
        send_to_peer(*message);
        idle.reset_and_get_seconds();
      }
      if (receive_messages()) {
        idle.reset_and_get_seconds();
        service_.cpu_seconds_ = get_thread_cpu_seconds();
      }
      if (since_heartbeat_.get_seconds() >= 1) send_heartbeats();
    }
  }

 private:
  /// Starts sending `message` to `message.rank`, unless that rank is lost.
  void send_to_peer(const runtime::Message& message) {
    if (missed_heartbeats_.contains(message.rank)) {
      transport_->send_payload(message.rank, message.body, serialize_values(message.header));
    }
  }

  /// Moves received messages to the inbox. Returns whether more than heartbeats was transferred.
  bool receive_messages() {
    Transport::PollResult events = transport_->poll_transfers();
    bool is_busy =
        events.has_progress && events.payloads.empty() && since_heartbeat_.get_seconds() > 0.05;
    for (auto& [rank, payload] : events.payloads) {
      runtime::MessageHeader header = deserialize_header(payload.back());
      const bool is_heartbeat = std::holds_alternative<runtime::Heartbeat>(header);
      if (is_heartbeat || !missed_heartbeats_.contains(rank)) continue;
      payload.pop_back();
      inbox_.push({rank, std::move(header), std::make_shared<Payload>(std::move(payload))});
      is_busy = true;
    }
    for (const int rank : events.active_ranks) {
      if (missed_heartbeats_.contains(rank)) missed_heartbeats_[rank] = 0;
    }
    for (const int rank : events.dead_ranks) mark_lost(rank);
    return is_busy;
  }

  /// Sends a heartbeat to each peer, and marks silent peers as lost. The timeout counts heartbeats
  /// and not wall time, so that an entire job can be suspended.
  void send_heartbeats() {
    since_heartbeat_.reset_and_get_seconds();
    const int max_missed = (is_coordinator_ ? 1 : 6) * heartbeat_timeout_seconds;
    for (const auto& [rank, missed_count] : std::map(missed_heartbeats_)) {
      send_to_peer({rank, runtime::Heartbeat{}});
      if (++missed_heartbeats_[rank] > max_missed) mark_lost(rank);
    }
  }

  /// Stops communicating with `rank`, and puts one RankLost message for it in the inbox.
  void mark_lost(int rank) {
    if (missed_heartbeats_.erase(rank) > 0) inbox_.push({rank, runtime::RankLost{}});
  }

  /// Finalizes MPI after up to 1 s for pending sends, or aborts all ranks if the stop is unclean.
  void close_transport() {
    for (const Stopwatch stopwatch;
         service_.is_clean_ && transport_->is_sending() && stopwatch.get_seconds() < 1;) {
      transport_->poll_transfers();
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
    if (!service_.is_clean_) transport_->abort_all(service_.exit_status_);
    transport_->finalize_all();
  }

  MessageService& service_;
  MessageQueue& inbox_;
  bool is_coordinator_;
  std::unique_ptr<Transport> transport_;
  std::map<int, int> missed_heartbeats_;  ///< By rank, for each peer that is not lost.
  Stopwatch since_heartbeat_;
};

MessageService& MessageService::start_service(World world, std::shared_ptr<MessageQueue> inbox) {
  static auto* const service = new MessageService;
  // Keep hwloc from using libxml2: an Open MPI from another distribution would bind to GDAL's copy.
  setenv("HWLOC_LIBXML", "0", 0);  // NOLINT(concurrency-mt-unsafe): no other thread runs yet
  std::thread([world, inbox = std::move(inbox)] {
    // A write to a dead rank must return an error, and not kill this process with SIGPIPE.
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    try {
      EventLoop(*service, world, *inbox).run_until_stopped();
    } catch (const std::exception&) {
      inbox->push(runtime::make_failure_message(0, {}));
    }
    service->stopped_.set_value();
  }).detach();
  return *service;
}

void MessageService::stop_service(bool is_clean, int exit_status) {
  is_clean_ = is_clean;
  exit_status_ = exit_status;
  send_message({stop_destination, runtime::Shutdown{}});
  // There is no timeout, because the coordinator may still be uploading its outputs.
  if (connected_) stopped_.get_future().wait();
}

}  // namespace tessar::cluster
