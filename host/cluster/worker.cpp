#include "cluster/worker.hpp"

#include <oneapi/tbb/global_control.h>

#include <cstdlib>

#include "cluster/message_service.hpp"
#include "cluster/resources.hpp"
#include "cpu/cpu_backend.hpp"
#include "runtime/rank_executor.hpp"

namespace tessar::cluster {
namespace {

/// Passes the coordinator's messages to this rank's executor.
class WorkerRank {
 public:
  WorkerRank(const WorkerOptions& options, MessageService& service,
             runtime::StageFactories factories)
      : options_(options), service_(service), factories_(std::move(factories)) {}

  void handle_message(const runtime::Message& message) {
    const runtime::MessageHeader& header = message.header;
    if (message.error) std::rethrow_exception(message.error);
    if (std::holds_alternative<runtime::RankLost>(header)) {
      throw IoError("the coordinator (rank 0) stopped responding");
    }
    if (std::holds_alternative<runtime::Shutdown>(header)) finish_process();
    if (const auto* assignment = std::get_if<runtime::ResourceAssignment>(&header)) {
      create_executor(*assignment);
    }
    if (!executor_) return;
    if (const auto* check = std::get_if<runtime::CheckInputs>(&header)) {
      executor_->check_inputs(check->files);
    } else if (const auto* open = std::get_if<runtime::OpenStage>(&header)) {
      executor_->open_stage(open->stage, factories_.at(open->kind), message.body);
    } else if (const auto* request = std::get_if<runtime::RunTask>(&header)) {
      executor_->start_task(*request, message.body);
    } else if (std::holds_alternative<runtime::CloseStage>(header)) {
      executor_->close_stage();
    }
  }

 private:
  /// Applies the thread limit of `assignment`, opens the devices, and creates `executor_`.
  void create_executor(const runtime::ResourceAssignment& assignment) {
    thread_limit_.emplace(tbb::global_control::max_allowed_parallelism, assignment.thread_count);
    runtime::DeviceRequest request = options_.device;
    request.local_rank = assignment.local_rank;
    request.local_rank_count = assignment.local_rank_count;
    try {
      devices_.emplace(request, cpu::make_device(options_.memory));
    } catch (const Error&) {
      // Without the requested GPU, this rank fails to open each stage and the others do its work.
      for (auto& [kind, factory] : factories_) {
        factory = [error = std::current_exception()](const auto&...) -> runtime::OpenedStage {
          std::rethrow_exception(error);
        };
      }
      devices_.emplace(runtime::DeviceRequest{}, cpu::make_device());
    }
    executor_.emplace(*devices_, options_.memory, assignment.thread_fraction,
                      std::bind_front(&MessageService::send_message, &service_));
  }

  /// Acknowledges the shutdown and exits. A task that is still running gets 2 s to clean up.
  [[noreturn]] void finish_process() {
    service_.send_message({0, runtime::Shutdown{}});
    if (executor_) executor_->close_stage().wait_for(std::chrono::seconds(2));
    service_.stop_service(true, 0);
    std::quick_exit(0);
  }

  const WorkerOptions& options_;
  MessageService& service_;
  runtime::StageFactories factories_;
  std::optional<tbb::global_control> thread_limit_;
  std::optional<runtime::DeviceSelector> devices_;
  std::optional<runtime::RankExecutor> executor_;
};

}  // namespace

void run_worker(const WorkerOptions& options,
                const std::function<runtime::StageFactories()>& make_factories) {
  const auto inbox = std::make_shared<MessageQueue>();
  const runtime::RankResources resources = detect_resources(options.threads, true);
  MessageService& service = MessageService::start_service(options.world, inbox);
  WorkerRank worker(options, service, make_factories());
  service.send_message({0, runtime::JoinRequest{TESSAR_VERSION, options.options_hash, resources}});
  for (;;) {
    if (const auto message = inbox->pop()) worker.handle_message(*message);
  }
}

}  // namespace tessar::cluster
