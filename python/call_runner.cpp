#include "python/call_runner.hpp"

#include <dlfcn.h>
#include <link.h>
#include <oneapi/tbb/task_arena.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <future>
#include <mutex>
#include <thread>

#include "core/error.hpp"
#include "core/stopwatch.hpp"
#include "python/bridge.hpp"
#include "runtime/blocking_queue.hpp"

namespace tessar::python {
namespace {

constexpr std::chrono::duration<double> signal_poll_interval{0.05};

/// Unwinds a job after a Python signal handler has raised an exception.
struct Interrupted {};

/// Restores the thread's current CUDA context, which PyTorch and CuPy rely on and a job may change.
class CudaContextGuard {
 public:
  CudaContextGuard() {
    // Checking the loaded libraries first keeps dlopen from searching the disk for the driver. That
    // takes microseconds, so a driver that has been found is remembered.
    static std::atomic<bool> has_driver = false;
    const auto is_driver = [](dl_phdr_info* library, std::size_t, void*) {
      return std::string_view(library->dlpi_name).contains("/libcuda.so") ? 1 : 0;
    };
    if (!has_driver && dl_iterate_phdr(is_driver, nullptr) == 0) return;
    has_driver = true;
    call_driver("cuCtxGetCurrent", static_cast<void*>(&context_));
  }
  CudaContextGuard(const CudaContextGuard&) = delete;
  CudaContextGuard& operator=(const CudaContextGuard&) = delete;
  ~CudaContextGuard() {
    if (context_ != nullptr) call_driver("cuCtxSetCurrent", context_);
  }

 private:
  /// Calls the one-argument CUDA driver `function`, if the driver is already loaded.
  static void call_driver(const char* function, void* argument) {
    static void* const driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (driver != nullptr) reinterpret_cast<int (*)(void*)>(dlsym(driver, function))(argument);
  }

  void* context_ = nullptr;
};

/// Buffers a job's messages until the GIL is held again, and cancels the job after a signal.
class PythonProgress final : public Progress {
 public:
  /// With `polls_signals`, `report_progress` itself polls whenever it is called on this thread.
  explicit PythonProgress(bool polls_signals)
      : polling_thread_(polls_signals ? std::this_thread::get_id() : std::thread::id{}) {}

  void report_note(std::string_view text) override { append_message(false, text); }
  void report_warning(std::string_view text) override { append_message(true, text); }

  void report_progress(double /*fraction*/) override {
    if (std::this_thread::get_id() == polling_thread_ &&
        since_poll_.get_seconds() > signal_poll_interval.count()) {
      poll_signals();
      since_poll_.reset_and_get_seconds();
    }
    if (interrupted_) throw Interrupted{};
  }

  /// Runs Python's signal handlers. It takes the GIL, so the thread must hold no library's lock.
  void poll_signals() {
    if (interrupted_) return;
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) signal_error_.emplace();
    interrupted_ = signal_error_.has_value();
  }

  /// Raises a signal handler's exception, if there is one. Requires the GIL.
  void raise_signal_error() {
    if (signal_error_) throw std::move(*signal_error_);
  }

  /// Emits the warnings and the notes. Requires the GIL.
  void emit_messages() const {
    for (const auto& [is_warning, text] : messages_) {
      nb::module_::import_("tessar._messages")
          .attr(is_warning ? "emit_warning" : "log_note")(decode_message(text));
    }
  }

 private:
  void append_message(bool is_warning, std::string_view text) {
    const std::scoped_lock lock(mutex_);
    messages_.emplace_back(is_warning, text);
  }

  std::thread::id polling_thread_;
  Stopwatch since_poll_;
  std::optional<nb::python_error> signal_error_;
  std::atomic<bool> interrupted_ = false;
  std::mutex mutex_;
  std::vector<std::pair<bool, std::string>> messages_;
};

/// The calls that are running in this process, and what fork does about them.
struct CallRegistry {
  std::atomic<int> call_count = 0;
  bool was_forked_in_call = false;  ///< A lock may be held by a thread that no longer exists.
  unsigned long main_thread = 0;    ///< The only thread on which Python runs signal handlers.
  bool is_helper_busy = false;

  /// The tasks of the thread that runs the main thread's long calls. Neither is ever destroyed.
  runtime::BlockingQueue<std::function<void()>>* helper_tasks = nullptr;
};

CallRegistry& get_call_registry() {
  static CallRegistry registry;
  return registry;
}

/// Lets the running calls finish before a fork. The forking thread holds the GIL, so none starts.
void wait_for_calls() {
  constexpr double timeout_seconds = 2;
  const Stopwatch stopwatch;
  while (get_call_registry().call_count > 0 && stopwatch.get_seconds() < timeout_seconds) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

/// Forgets the parent's threads in a forked child, whose main thread is the one that forked.
void reset_after_fork() {
  CallRegistry& registry = get_call_registry();
  if (registry.call_count.exchange(0) > 0) registry.was_forked_in_call = true;
  registry.main_thread = PyThread_get_thread_ident();
  registry.is_helper_busy = false;
  registry.helper_tasks = nullptr;
}

/// Runs `task` on the helper thread, and polls for signals until it has finished. The thread is
/// kept between calls, because GDAL, PROJ and TBB set up state for each new thread.
void run_on_helper_thread(const std::function<void()>& task, PythonProgress& progress) {
  CallRegistry& registry = get_call_registry();
  if (registry.helper_tasks == nullptr) {
    auto tasks = std::make_unique<runtime::BlockingQueue<std::function<void()>>>();
    std::thread([queue = tasks.get()] {
      while (const auto next_task = queue->pop()) (*next_task)();
    }).detach();
    registry.helper_tasks = tasks.release();
  }
  const auto completion = std::make_shared<std::promise<void>>();
  const std::future<void> is_done = completion->get_future();
  registry.is_helper_busy = true;
  registry.helper_tasks->push([&task, completion] {
    task();
    completion->set_value();
  });
  while (is_done.wait_for(signal_poll_interval) != std::future_status::ready) {
    progress.poll_signals();
  }
  registry.is_helper_busy = false;
}

}  // namespace

void initialize_call_runner() {
  get_call_registry().main_thread = nb::cast<unsigned long>(
      nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  pthread_atfork(wait_for_calls, nullptr, reset_after_fork);
}

void check_fork_safety() {
  if (get_call_registry().was_forked_in_call) {
    throw Error(
        "this process was forked while another thread was in a long call of tessar, whose locks it "
        "cannot release; use multiprocessing's start method 'spawn' or 'forkserver'");
  }
}

void run_without_gil(std::optional<int> thread_count,
                     const std::function<void(Progress&)>& function, CallKind kind) {
  check_fork_safety();
  CallRegistry& registry = get_call_registry();
  const bool is_main_thread = PyThread_get_thread_ident() == registry.main_thread;
  PythonProgress progress(is_main_thread && kind == CallKind::short_running);
  std::exception_ptr failure;
  const auto run_call = [&] {
    try {
      const CudaContextGuard context_guard;
      // A process-wide thread limit would also slow down the calls of other Python threads.
      if (thread_count) tbb::task_arena(*thread_count).execute([&] { function(progress); });
      if (!thread_count) function(progress);
    } catch (...) {
      failure = std::current_exception();
    }
    --registry.call_count;
  };
  ++registry.call_count;
  {
    const nb::gil_scoped_release released;
    // The helper is busy if a signal handler has made this call.
    if (is_main_thread && kind == CallKind::general && !registry.is_helper_busy) {
      run_on_helper_thread(std::ref(run_call), progress);
    } else {
      run_call();
    }
  }
  progress.raise_signal_error();
  if (failure) std::rethrow_exception(failure);
  progress.emit_messages();
}

}  // namespace tessar::python
