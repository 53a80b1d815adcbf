// The image command for a batch of echoes. Each echo is one task, with outputs of its own.
#include "core/error.hpp"
#include "io/files/file_status.hpp"
#include "io/files/paths.hpp"
#include "sar/commands/image_command.hpp"
#include "sar/commands/message_filters.hpp"
#include "sar/method/device_tasks.hpp"

namespace tessar::sar {
namespace {

namespace fs = std::filesystem;

constexpr const char* batch_stage_kind = "images";
constexpr std::string_view placeholder = "{name}";

/// Returns pointers to the paths of the outputs that each echo has. The report is not among them.
template <class Options>
auto get_output_paths(Options& options) {
  return std::array{&options.output, &options.scatterers, &options.save_mask,
                    &options.common.preview};
}

/// Replaces each "{name}" in `pattern` by the stem of the path `echo`.
std::string expand_output_pattern(std::string pattern, const std::string& echo) {
  const std::string name = fs::path(echo).stem();
  for (auto offset = pattern.find(placeholder); offset != std::string::npos;
       offset = pattern.find(placeholder, offset + name.size())) {
    pattern.replace(offset, placeholder.size(), name);
  }
  return pattern;
}

/// Images echo number `task` in a temporary directory; `input` is the file's bytes, or empty to
/// read it locally. Returns its messages, its report, and each file of `get_output_paths`.
Payload run_batch_task(ImageOptions options, Index task, const Payload& input, Progress& progress) {
  const io::TemporaryDirectory directory;
  std::string echo = options.echo.files.at(task);
  if (!input.empty()) {
    fs::create_directory(directory.get_path() / "echo");
    echo = directory.get_path() / "echo" / fs::path(echo).filename();
    io::write_bytes(echo, {input[0]});
  }
  options.echo.files = {echo};
  options.common.report = options.common.report.empty() ? "" : directory.get_path() / "report.json";
  int output_index = 0;
  for (std::string* path : get_output_paths(options)) {
    if (!path->empty()) {
      *path = directory.get_path() / (std::to_string(++output_index) + io::get_extension(*path));
    }
  }
  BufferedProgress buffered(progress);
  run_single_echo(options, {buffered});
  const auto bytes = [](const std::string& path) {
    return path.empty() ? "" : io::read_bytes(path);
  };
  Payload result{serialize_values(buffered.messages), bytes(options.common.report)};
  for (const std::string* path : get_output_paths(options)) result.push_back(bytes(*path));
  return result;
}

/// Prepares one rank to image echoes of the batch.
runtime::OpenedStage open_batch_stage(const ImageOptions& options, const Payload& config,
                                      const runtime::WorkerContext& context) {
  ImageOptions task_options = options;
  bool includes_report = false;
  double bytes = 0;
  deserialize_into(config.at(0), includes_report, bytes);
  task_options.common.report = includes_report ? "report.json" : "";
  task_options.common.threads.reset();
  task_options.common.resume = false;

  // Before an echo is read, its cost is estimated from its file size, for the default method.
  constexpr double core_seconds_per_byte = 2e-7;
  const double factor = options.presentation.upsample * options.imaging.oversample.value_or(1);
  const ExtrapolationFactors& extrapolation = options.imaging.extrapolation;
  const double full_bytes =
      sizeof(Sample) * static_cast<double>(options.echo.size.value_or(Shape{}).count_cells());
  const auto count = static_cast<double>(options.echo.files.size());
  const StageLoad load{count * bytes * core_seconds_per_byte, count,
                       40 * factor * factor * extrapolation.bursts * extrapolation.frequencies *
                           std::max(bytes, full_bytes)};
  auto opened = open_workers(context, load, [&](auto request, const MemoryLimit& memory) {
    // A GPU worker keeps the user's device kind, so that "auto" still runs small echoes on the CPU.
    if (!request.ordinal) task_options.common.device.kind = request.kind;
    task_options.common.device.ordinal = request.ordinal;
    task_options.common.memory = MemoryLimit(memory.get_free_bytes());
    return [task_options, &context](Index task, const Payload& input) {
      return run_batch_task(task_options, task, input, context.progress);
    };
  });
  opened.local_tasks = {context.can_read_inputs};
  return opened;
}

/// Returns the output paths of all echoes. Throws a UsageError if "{name}" is used inconsistently.
std::vector<std::string> list_batch_outputs(const ImageOptions& options) {
  if (options.common.report.contains(placeholder)) {
    throw UsageError("one {} covers all the images; leave {} out of its name",
                     option_reference("report"), placeholder);
  }
  std::vector<std::string> paths;
  for (const std::string* pattern : get_output_paths(options)) {
    if (!pattern->empty() && !pattern->contains(placeholder)) {
      throw UsageError("{} needs {} in it, as the other outputs have", *pattern, placeholder);
    }
    for (const std::string& echo : options.echo.files) {
      paths.push_back(expand_output_pattern(*pattern, echo));
    }
  }
  return paths;
}

/// Forwards one echo's messages, adds its report to `job`'s, and writes its output files.
void merge_batch_result(Job& job, const ImageOptions& options, Index task, const Payload& result) {
  const std::string& echo = options.echo.files[task];
  deserialize_as<Messages>(result.at(0)).forward_to(job, echo + ": ");
  if (job.needs_report() && !result.at(1).empty()) {
    Json& entry = job.get_report()["images"][task] = Json::parse(result[1]);
    entry["inputs"] = Json::array({echo});
    entry.erase("workers");
  }
  auto bytes = result.begin() + 2;
  for (const std::string* pattern : get_output_paths(options)) {
    job.get_outputs().write_file(expand_output_pattern(*pattern, echo),
                                 [&](const auto& path) { io::write_bytes(path, {*bytes}); });
    ++bytes;
  }
}

}  // namespace

bool is_batch(const ImageOptions& options) {
  const auto has_name = [](const std::string* path) { return path->contains(placeholder); };
  return std::ranges::any_of(get_output_paths(options), has_name) ||
         has_name(&options.common.report);
}

ImageResult run_batch(const ImageOptions& options, const runtime::JobContext& context) {
  runtime::check_preview_path(options.common.preview);
  runtime::CommonOptions common = options.common;
  common.preview.clear();
  const std::vector<std::string> inputs = list_image_inputs(options);
  Job job(common, context, list_batch_outputs(options), inputs);
  runtime::StageExecutor& executor = job.open_executor(0);
  job.register_inputs([&] { return list_image_inputs(options); });

  runtime::Stage stage{batch_stage_kind};
  double max_file_bytes = 1;
  for (const std::string& echo : options.echo.files) {
    const auto status = io::get_file_status(echo);
    if (!status) throw IoError("{}: no such file", echo);
    // Only the echo is sent to a worker, so a task with other input files must read them itself.
    const auto bytes = static_cast<double>(std::max<std::uint64_t>(1, status->bytes));
    stage.tasks.push_back({bytes, inputs.size() > options.echo.files.size()});
    max_file_bytes = std::max(max_file_bytes, bytes);
  }
  stage.serialized_config = {serialize_values(job.needs_report(), max_file_bytes)};
  stage.key = compute_hash(stage.serialized_config);
  stage.result_bytes = max_file_bytes;
  stage.factory = get_batch_stage_factories(options).at(batch_stage_kind);
  stage.make_input = [&](Index task) {
    const std::string& echo = options.echo.files[task];
    return add_error_context(
        echo, [&] { return Payload{io::read_bytes(io::LocalFile(echo).get_path())}; });
  };
  stage.merge = [&](Index task, const Payload& result) {
    merge_batch_result(job, options, task, result);
  };
  job.record_time(Phase::read);
  context.progress.defer_interrupts();
  job.begin_stage("imaging");
  executor.run_stage(stage, job);
  job.record_time(Phase::compute);
  return {.report = job.finish_job()};
}

runtime::StageFactories get_batch_stage_factories(const ImageOptions& options) {
  return {{batch_stage_kind, std::bind_front(open_batch_stage, std::cref(options))}};
}

}  // namespace tessar::sar
