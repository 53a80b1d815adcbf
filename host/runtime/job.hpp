// The parts common to all commands: threads, devices, outputs, the journal and the report.
#pragma once

#include <oneapi/tbb/global_control.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "core/stopwatch.hpp"
#include "io/files/output_transaction.hpp"
#include "runtime/common_options.hpp"
#include "runtime/job_context.hpp"
#include "runtime/stage_executor.hpp"

namespace tessar::runtime {

using Json = nlohmann::ordered_json;

/// Returns `json` as indented text. Bytes that are not valid UTF-8 are replaced.
std::string format_json(const Json& json);

/// Throws UsageError unless `path` is empty or names a PNG file.
void check_preview_path(const std::string& path);

/// The version of the report's format. It increases when a key is removed or changes its meaning.
inline constexpr int report_version = 1;

/// The phases into which the JSON report divides a job's wall time.
enum class Phase : std::uint8_t { read, compute, write };

/// One run of a command. As a Progress, it forwards everything to the context's, and copies notes
/// and warnings into the report. No output is replaced unless `finish_job` is called.
class Job final : public Progress {
 public:
  /// Checks, before any work is done, that `outputs`, the preview and the report can be written and
  /// are none of `inputs`. `options` must outlive the job.
  Job(const CommonOptions& options, JobContext context, const std::vector<std::string>& outputs,
      const std::vector<std::string>& inputs);

  /// Keeps the journal of an unfinished job if it is worth resuming.
  ~Job() override;

  void report_note(std::string_view text) override;
  void report_warning(std::string_view text) override;
  void begin_stage(std::string_view stage) override { context_.progress.begin_stage(stage); }
  void report_progress(double fraction) override;

  [[nodiscard]] const CommonOptions& get_options() const { return options_; }
  [[nodiscard]] const JobContext& get_context() const { return context_; }

  /// Returns whether a report goes to a file or to the caller. If not, commands skip its details.
  [[nodiscard]] bool needs_report() const {
    return !options_.report.empty() || context_.returns_report;
  }
  [[nodiscard]] io::OutputTransaction& get_outputs() { return outputs_; }
  [[nodiscard]] Json& get_report() { return report_; }

  /// Opens the job's devices, once; without `uses_ranks`, only this process's. `reserved_bytes` of
  /// the memory limit are for the command's own data. Call `register_inputs` before the first
  /// stage.
  StageExecutor& open_executor(double reserved_bytes, bool uses_ranks = true);

  /// Opens and returns this process's devices, for a command that runs no stage.
  DeviceSelector& open_devices(double reserved_bytes) {
    return open_executor(reserved_bytes, false).get_devices();
  }

  /// Declares the files that the results depend on: no output may replace them, they must not
  /// change before `finish_job`, the other ranks check them, and the journal is opened for them.
  void register_inputs(const std::function<std::vector<std::string>()>& list_files);

  /// Returns the directory for data that does not fit in memory: the first output's if that is
  /// local, else the system's temporary directory.
  [[nodiscard]] std::filesystem::path get_scratch_directory() const;

  /// Returns the directory that is kept for `resume`, or an empty path if there is no journal.
  [[nodiscard]] std::filesystem::path get_journal_directory() const;

  /// Adds the time since the previous call to `phase`.
  void record_time(Phase phase);

  /// Divides the time since the previous call among overlapping phases, in the ratio of `weights`.
  void record_time(const std::array<double, 3>& weights);

  /// Releases the other ranks, writes the report and commits all outputs. Returns the report as
  /// JSON text, or an empty string if none is requested.
  std::string finish_job();

 private:
  /// Adds the device, and each worker's and the shards' statistics, to the report.
  void report_workers(const StageExecutor& executor);

  const CommonOptions& options_;
  JobContext context_;
  Stopwatch total_stopwatch_;
  Stopwatch phase_stopwatch_;
  std::optional<tbb::global_control> thread_limit_;
  std::string first_output_;
  std::unique_ptr<Journal> journal_;  ///< Outlives `outputs_`, whose staged files may be inside it.
  std::atomic<bool> interrupted_ = false;
  bool finished_ = false;
  io::OutputTransaction outputs_;
  std::optional<StageExecutor> executor_;
  Json report_;
};

}  // namespace tessar::runtime
