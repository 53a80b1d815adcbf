#include "raster/view/downloads.hpp"

#include <thread>

#include "raster/commands/calc_command.hpp"

namespace tessar::view {

/// Runs one calculation on a background thread, and records its progress for the page.
class DownloadJobs::DownloadJob final : public Progress {
 public:
  DownloadJob(calc::CalcOptions options, std::unique_ptr<io::TemporaryDirectory> directory)
      : options_(std::move(options)),
        directory_(std::move(directory)),
        path_(directory_->get_path() / "result.tif") {
    options_.outputs = {{"", path_}};
    thread_ = std::jthread([this] { run_job(); });
  }
  DownloadJob(const DownloadJob&) = delete;
  DownloadJob& operator=(const DownloadJob&) = delete;
  ~DownloadJob() override { cancel_job(); }

  void cancel_job() { cancelled_ = true; }
  [[nodiscard]] const std::filesystem::path& get_path() const { return path_; }

  runtime::Json get_status() {
    const std::scoped_lock lock(mutex_);
    return {{"state", state_},
            {"stage", stage_},
            {"share", std::min(1.0, fraction_)},
            {"messages", messages_}};
  }

  void report_warning(std::string_view text) override {
    const std::scoped_lock lock(mutex_);
    messages_.push_back(format_option_references(text));
  }

  void begin_stage(std::string_view stage) override {
    const std::scoped_lock lock(mutex_);
    stage_ = stage;
    fraction_ = 0;
  }

  void report_progress(double fraction) override {
    if (cancelled_) throw Cancelled{};
    const std::scoped_lock lock(mutex_);
    fraction_ += fraction;
  }

 private:
  /// The exception that `report_progress` throws to stop a cancelled job.
  struct Cancelled {};

  /// Runs the calculation, and sets `state_` to "done", "cancelled" or "failed".
  void run_job() {
    const char* final_state = "done";
    try {
      calc::run_calc(options_, {*this});
    } catch (const Cancelled&) {
      final_state = "cancelled";
    } catch (const std::exception& error) {
      report_warning(error.what());
      final_state = "failed";
    }
    const std::scoped_lock lock(mutex_);
    state_ = final_state;
  }

  calc::CalcOptions options_;
  std::unique_ptr<io::TemporaryDirectory> directory_;
  std::filesystem::path path_;
  std::atomic<bool> cancelled_ = false;
  std::mutex mutex_;
  std::string state_ = "running";
  std::string stage_;
  double fraction_ = 0;
  std::vector<std::string> messages_;
  std::jthread thread_;
};

DownloadJobs::~DownloadJobs() {
  for (const auto& [job_id, download] : jobs_) download->cancel_job();
}

int DownloadJobs::start_job(calc::CalcOptions options,
                            std::unique_ptr<io::TemporaryDirectory> directory) {
  constexpr int max_running_jobs = 2;
  constexpr std::size_t max_kept_jobs = 8;
  const std::scoped_lock lock(mutex_);
  const auto is_running = [](const auto& entry) {
    return entry.second->get_status()["state"] == "running";
  };
  if (std::ranges::count_if(jobs_, is_running) >= max_running_jobs) {
    throw UsageError("{} jobs are running; wait for one, or cancel it", max_running_jobs);
  }
  if (jobs_.size() >= max_kept_jobs) jobs_.erase(std::ranges::find_if_not(jobs_, is_running));
  ++last_job_id_;
  jobs_[last_job_id_] = std::make_shared<DownloadJob>(std::move(options), std::move(directory));
  return last_job_id_;
}

std::shared_ptr<DownloadJobs::DownloadJob> DownloadJobs::find_job(int job_id) {
  const std::scoped_lock lock(mutex_);
  const auto found = jobs_.find(job_id);
  if (found == jobs_.end()) {
    throw UsageError("there is no such job, or it was discarded for newer ones");
  }
  return found->second;
}

runtime::Json DownloadJobs::get_status(int job_id) { return find_job(job_id)->get_status(); }
void DownloadJobs::cancel_job(int job_id) { find_job(job_id)->cancel_job(); }

std::shared_ptr<const std::filesystem::path> DownloadJobs::get_output_path(int job_id) {
  const std::shared_ptr<DownloadJob> download = find_job(job_id);
  if (download->get_status()["state"] != "done") throw UsageError("that job is not done");
  return {download, &download->get_path()};
}

}  // namespace tessar::view
