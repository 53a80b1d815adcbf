// Runs the full-resolution calculations that the web map starts for download, each on its own
// thread and in a temporary directory.
#pragma once

#include <map>
#include <mutex>

#include "io/files/paths.hpp"
#include "raster/commands/options.hpp"
#include "runtime/job.hpp"

namespace tessar::view {

/// Owns the download jobs. Thread-safe. The destructor cancels them and removes their files.
class DownloadJobs {
 public:
  DownloadJobs() = default;
  DownloadJobs(const DownloadJobs&) = delete;
  DownloadJobs& operator=(const DownloadJobs&) = delete;
  ~DownloadJobs();

  /// Starts a job and returns its id. `directory` holds any clip polygon, and receives the output.
  int start_job(calc::CalcOptions options, std::unique_ptr<io::TemporaryDirectory> directory);

  /// Returns the job's state, stage, completed fraction and messages.
  runtime::Json get_status(int job_id);
  void cancel_job(int job_id);

  /// Returns the job's GeoTIFF, which exists while the pointer does. Throws UsageError if not done.
  std::shared_ptr<const std::filesystem::path> get_output_path(int job_id);

 private:
  class DownloadJob;

  std::shared_ptr<DownloadJob> find_job(int job_id);

  std::mutex mutex_;
  std::map<int, std::shared_ptr<DownloadJob>> jobs_;
  int last_job_id_ = 0;
};

}  // namespace tessar::view
