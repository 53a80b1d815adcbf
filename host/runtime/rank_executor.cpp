#include "runtime/rank_executor.hpp"

#include <utility>

#include "core/parallel.hpp"
#include "core/stopwatch.hpp"

namespace tessar::runtime {
namespace {

/// Thrown inside a running task to stop it when its stage is closed.
struct TaskCancelled : std::exception {};

/// Compares this rank's input files with the coordinator's `files`, by size and modification time.
InputCheckResult compare_files(const std::vector<io::FileStatus>& files) {
  InputCheckResult result;
  for (std::size_t i = 0; i < files.size(); ++i) {
    const std::optional<io::FileStatus> local = io::get_file_status(files[i].path);
    if (!local) return {.missing_file = i};
    if (local->bytes != files[i].bytes) return {.resized_file = i};
    if (local->modification_time == files[i].modification_time) continue;
    result.content_hashes.emplace_back(i, 0);
  }
  for (auto& [i, hash] : result.content_hashes) {
    try {
      hash = io::hash_file(files[i].path);
    } catch (const Error&) {
      return {.missing_file = i};
    }
  }
  return result;
}

}  // namespace

RankExecutor::RankExecutor(DeviceSelector& devices, const MemoryLimit& memory,
                           double thread_fraction, ReplyFunction send_reply)
    : context_{devices, memory, *this, thread_fraction},
      send_reply_(std::move(send_reply)),
      control_thread_(1, get_thread_count()) {}

void RankExecutor::report_note(std::string_view text) {
  const std::scoped_lock lock(mutex_);
  notes_.emplace_back(text);
}

void RankExecutor::report_progress(double /*fraction*/) {
  if (cancelled_) throw TaskCancelled{};
}

void RankExecutor::check_inputs(std::vector<io::FileStatus> files) {
  const std::scoped_lock lock(mutex_);
  control_thread_.submit_task([this, files = std::move(files)] {
    InputCheckResult result = compare_files(files);
    context_.can_read_inputs = !result.missing_file;
    send_reply_({0, std::move(result)});
  });
}

void RankExecutor::open_stage(int stage, StageFactory factory,
                              const std::shared_ptr<const Payload>& config) {
  const std::scoped_lock lock(mutex_);
  control_thread_.submit_task([this, stage, factory = std::move(factory), config] {
    destroy_executors();
    stage_ = stage;
    factory_ = factory;
    config_ = config;
    restart_executors();
  });
}

std::future<void> RankExecutor::close_stage() {
  const auto closed = std::make_shared<std::promise<void>>();
  const std::scoped_lock lock(mutex_);
  control_thread_.submit_task([this, closed] {
    destroy_executors();
    factory_ = nullptr;
    config_ = nullptr;
    closed->set_value();
  });
  return closed->get_future();
}

void RankExecutor::destroy_executors() {
  std::list<ActiveExecutor> removed;
  {
    const std::scoped_lock lock(mutex_);
    removed.swap(executors_);
  }
  cancelled_ = true;
  removed.clear();
  cancelled_ = false;
}

void RankExecutor::create_executors() {
  OpenedStage opened = factory_(*config_, context_);
  StageReady ready{stage_, {}, std::move(opened.local_tasks)};
  int concurrency = 0;
  for (const DeviceExecutor& executor : opened.executors) concurrency += executor.concurrency;
  const int threads_per_task = std::max(1, get_thread_count() / std::max(1, concurrency));
  const std::scoped_lock lock(mutex_);
  for (DeviceExecutor& executor : opened.executors) {
    ready.executors.push_back({++last_executor_id_, executor.concurrency,
                               executor.device->get_name(), executor.device->get_description()});
    executors_.emplace_back(last_executor_id_, std::move(executor), threads_per_task);
  }
  ready.notes = std::exchange(notes_, {});
  send_reply_({0, std::move(ready)});
}

void RankExecutor::restart_executors(std::exception_ptr gpu_error) {
  destroy_executors();
  try {
    context_.devices.run_with_fallback(*this, [&] {
      if (gpu_error) std::rethrow_exception(std::exchange(gpu_error, nullptr));
      create_executors();
    });
  } catch (const std::exception&) {
    send_reply_(make_failure_message(stage_, {}));
  }
}

void RankExecutor::start_task(const RunTask& request, std::shared_ptr<const Payload> input) {
  const std::scoped_lock lock(mutex_);
  const auto active = std::ranges::find(executors_, request.executor_id, &ActiveExecutor::id);
  if (active == executors_.end()) return;
  active->pool.submit_task([this, &executor = active->executor, request, input = std::move(input),
                            since_arrival = Stopwatch()] {
    try {
      const Stopwatch since_start;
      const Payload no_input;
      auto result =
          std::make_shared<Payload>(executor.run_task(request.task, input ? *input : no_input));
      const Scheduler::Timing timing{since_start.get_seconds(), since_arrival.get_seconds()};
      send_reply_({0, TaskResult{request.executor_id, request.task, timing}, std::move(result)});
    } catch (const DeviceError&) {
      const std::scoped_lock submit_lock(mutex_);
      control_thread_.submit_task([this, request, error = std::current_exception()] {
        if (!std::ranges::contains(executors_, request.executor_id, &ActiveExecutor::id)) return;
        restart_executors(error);
      });
    } catch (const std::exception&) {
      // Reading `stage_` is safe: it changes only after this thread has been joined.
      if (!cancelled_) send_reply_(make_failure_message(stage_, request.task));
    }
  });
}

}  // namespace tessar::runtime
