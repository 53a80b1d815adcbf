#include "runtime/job.hpp"

#include <ctime>
#include <utility>

#include "core/parallel.hpp"
#include "cpu/cpu_backend.hpp"
#include "io/files/paths.hpp"
#include "runtime/journal.hpp"
#include "runtime/rank_group.hpp"

namespace tessar::runtime {
namespace {

/// Returns `outputs` with the preview and the report appended. Checks the preview's extension.
std::vector<std::string> add_common_outputs(std::vector<std::string> outputs,
                                            const CommonOptions& options) {
  check_preview_path(options.preview);
  outputs.push_back(options.preview);
  outputs.push_back(options.report);
  return outputs;
}

/// Returns the first path that is not empty, or an empty string.
std::string find_first_path(const std::vector<std::string>& paths) {
  const auto path = std::ranges::find_if_not(paths, std::ranges::empty);
  return path != paths.end() ? *path : "";
}

/// Replaces the option references in all strings of `json`.
void format_strings(Json& json, const OptionFormatter& formatter) {  // NOLINT(misc-no-recursion)
  if (auto* text = json.get_ptr<std::string*>()) *text = format_option_references(*text, formatter);
  if (!json.is_structured()) return;
  for (Json& element : json) format_strings(element, formatter);
}

}  // namespace

void check_preview_path(const std::string& path) {
  if (!path.empty() && io::get_extension(path) != ".png") {
    throw UsageError("{}: the name must end in .png", option_reference("preview", path));
  }
}

std::string format_json(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

Job::Job(const CommonOptions& options, JobContext context, const std::vector<std::string>& outputs,
         const std::vector<std::string>& inputs)
    : options_(options),
      context_(std::move(context)),
      first_output_(find_first_path(add_common_outputs(outputs, options))),
      outputs_(add_common_outputs(outputs, options), inputs, options.overwrite, context_.progress),
      report_{{"report_version", report_version},
              {"tessar_version", TESSAR_VERSION},
              {"device", nullptr},
              {"processor", nullptr},
              {"threads", nullptr},
              {"memory_limit", options.memory.get_total_bytes()},
              {"peak_memory", nullptr},
              {"seconds", {{"read", 0.0}, {"compute", 0.0}, {"write", 0.0}, {"total", 0.0}}},
              {"notes", Json::array()},
              {"warnings", Json::array()}} {
  if (options.threads) {
    thread_limit_.emplace(tbb::global_control::max_allowed_parallelism, *options.threads);
  }
}

// After an error, the journal is kept only if it saves 10 s of work or `resume` is set.
Job::~Job() {
  if (!journal_ || finished_) return;
  const double saved_seconds = journal_->get_saved_seconds();
  if (!interrupted_ && saved_seconds < 10 && !options_.resume) return;
  journal_->set_keep_directory(interrupted_ || saved_seconds > 0);
  if (saved_seconds > 0) {
    context_.progress.report_note(fmt::format(
        "the completed shards are kept; {} continues from them", option_reference("resume")));
  }
}

void Job::report_progress(double fraction) {
  try {
    context_.progress.report_progress(fraction);
  } catch (...) {
    interrupted_ = true;
    throw;
  }
}

void Job::report_note(std::string_view text) {
  report_["notes"].push_back(text);
  context_.progress.report_note(text);
}

void Job::report_warning(std::string_view text) {
  report_["warnings"].push_back(text);
  context_.progress.report_warning(text);
}

StageExecutor& Job::open_executor(double reserved_bytes, bool uses_ranks) {
  const MemoryLimit memory = options_.memory.subtract_bytes(reserved_bytes);
  return executor_.emplace(DeviceSelector(options_.device, cpu::make_device(memory)), memory,
                           uses_ranks ? context_.ranks : nullptr);
}

void Job::register_inputs(const std::function<std::vector<std::string>()>& list_files) {
  const std::vector<std::string> files = list_files();
  outputs_.track_input_changes(files);
  if (!executor_ || (context_.ranks == nullptr && !options_.resume)) return;
  const std::vector<io::FileStatus> statuses = io::collect_file_statuses(files);
  if (context_.ranks != nullptr) context_.ranks->check_inputs(statuses, *this);
  context_.progress.defer_interrupts();
  journal_ =
      std::make_unique<Journal>(Journal::get_directory_for(first_output_, context_.options_hash),
                                context_.options_hash, statuses, options_.resume, *this);
  executor_->attach_journal(*journal_);
  outputs_.set_staging_directory(journal_->get_directory());
}

std::filesystem::path Job::get_scratch_directory() const {
  std::error_code ignored;
  const bool local = !first_output_.empty() && !io::is_virtual_path(first_output_);
  return local ? io::resolve_path(first_output_).parent_path()
               : std::filesystem::temp_directory_path(ignored);
}

std::filesystem::path Job::get_journal_directory() const {
  return journal_ ? journal_->get_directory() : "";
}

void Job::record_time(Phase phase) {
  std::array<double, 3> weights{};
  weights.at(std::to_underlying(phase)) = 1;
  record_time(weights);
}

void Job::record_time(const std::array<double, 3>& weights) {
  constexpr std::array names{"read", "compute", "write"};
  const double total_weight = weights[0] + weights[1] + weights[2];
  const double elapsed_seconds = phase_stopwatch_.reset_and_get_seconds();
  for (std::size_t phase = 0; phase < names.size() && total_weight > 0; ++phase) {
    Json& seconds = report_["seconds"][names.at(phase)];
    seconds = seconds.get<double>() + elapsed_seconds * weights.at(phase) / total_weight;
  }
}

void Job::report_workers(const StageExecutor& executor) {
  std::vector<WorkerRecord> records = executor.get_worker_records();
  const auto [computed, resumed, reissued, coordinator_seconds] = executor.get_shard_counts();
  const Device& device = executor.get_devices().get_active_device();
  report_["device"] = device.get_name();
  report_["processor"] = device.get_description();
  const bool is_single_worker = records.empty();
  if (is_single_worker) {
    const double busy_seconds =
        static_cast<double>(std::clock()) / CLOCKS_PER_SEC / get_thread_count();
    records.push_back({0, get_host_name(), device.get_name(), device.get_description(),
                       get_thread_count(), 0, busy_seconds,
                       std::max(0.0, total_stopwatch_.get_seconds() - busy_seconds)});
  }
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  for (const WorkerRecord& record : records) {
    const double fraction =
        static_cast<double>(record.shard_count) / static_cast<double>(std::max<Index>(1, computed));
    report_["workers"].push_back({{"rank", record.rank},
                                  {"host", or_null(record.host)},
                                  {"device", or_null(record.device)},
                                  {"processor", or_null(record.processor)},
                                  {"threads", record.thread_count},
                                  {"share", is_single_worker ? 1 : fraction},
                                  {"idle", record.idle_seconds},
                                  {"lost", record.is_lost}});
  }
  if (computed + resumed == 0) return;
  report_["shards"] = {{"computed", computed},
                       {"resumed", resumed},
                       {"reissued", reissued},
                       {"coordinator_seconds", coordinator_seconds}};
}

std::string Job::finish_job() {
  record_time(Phase::write);
  const StageExecutor& executor = executor_ ? *executor_ : open_executor(0, false);
  if (const ShardCounts& counts = executor.get_shard_counts(); counts.resumed > 0) {
    report_note(fmt::format("resumed: {} of {} shards were done already", counts.resumed,
                            counts.resumed + counts.computed));
  }
  if (context_.ranks != nullptr) context_.ranks->finish_job(*this);
  std::string text;
  if (needs_report()) {
    report_["threads"] = get_thread_count();
    report_["peak_memory"] = get_peak_resident_bytes();
    report_["seconds"]["total"] = total_stopwatch_.get_seconds();
    report_workers(executor);
    format_strings(report_, context_.option_formatter);
    text = format_json(report_);
    outputs_.write_file(options_.report,
                        [&](const auto& path) { io::write_bytes(path, {text, "\n"}); });
  }
  outputs_.commit_files();
  finished_ = true;
  if (!journal_ && !first_output_.empty()) {
    Journal::remove_if_unused(Journal::get_directory_for(first_output_, 0));
  }
  return text;
}

}  // namespace tessar::runtime
