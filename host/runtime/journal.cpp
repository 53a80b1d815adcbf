#include "runtime/journal.hpp"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/serialization.hpp"
#include "io/files/paths.hpp"

namespace tessar::runtime {
namespace {

namespace fs = std::filesystem;

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

constexpr const char* file_name = "journal";

/// The length and hash that precede each record in the journal file.
struct RecordHeader {
  std::uint64_t bytes = 0;
  std::uint64_t hash = 0;
};

/// Returns the journal's first record, which names the versions of Tessar and of the format.
std::string get_format_identifier() {
  return fmt::format("Tessar {}, journal {}", TESSAR_VERSION, journal_version);
}

/// Returns whether `directory` is a directory, not a symbolic link, that the effective user owns.
/// In a world-writable parent, another user could have put a link or false results at this path.
bool is_user_directory(const fs::path& directory) {
  struct stat status{};
  return lstat(directory.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
         status.st_uid == geteuid();
}

/// Locks `file` exclusively. Returns false only if another process holds the lock, so a file system
/// without locks counts as a success.
bool try_lock_file(const File& file) {
  return flock(fileno(file.get()), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

[[noreturn]] void throw_write_error(const fs::path& directory) {
  throw IoError("cannot write the journal in {}: {}", directory.string(), io::get_errno_message());
}

/// Creates `directory` if necessary, and opens and locks its journal file. Throws IoError.
File open_locked(const fs::path& directory) {
  const std::string name = directory;
  if (mkdir(name.c_str(), S_IRWXU) != 0 && errno != EEXIST) throw_write_error(directory);
  if (!is_user_directory(directory)) throw IoError("{} is not a directory that you own", name);
  File file(std::fopen((directory / file_name).c_str(), "a+be"), std::fclose);
  if (!file) throw_write_error(directory);
  if (!try_lock_file(file)) throw IoError("another job is writing this output; {} is locked", name);
  return file;
}

}  // namespace

fs::path Journal::get_directory_for(const std::string& target, std::uint64_t options_hash) {
  if (!target.empty() && !io::is_virtual_path(target)) {
    const fs::path resolved_path = io::resolve_path(target);
    const std::string name = resolved_path.filename();
    constexpr std::size_t max_name_length = 200;
    return resolved_path.parent_path() / fmt::format(".{:.{}}.resume", name, max_name_length);
  }
  const auto hash = target.empty() ? compute_hash(fs::current_path().native(), options_hash)
                                   : compute_hash(target);
  return fs::temp_directory_path() / fmt::format(".tessar-{}-{:016x}.resume", geteuid(), hash);
}

void Journal::remove_if_unused(const fs::path& directory) {
  if (!is_user_directory(directory)) return;
  const File file(std::fopen((directory / file_name).c_str(), "r+be"), std::fclose);
  std::error_code ignored;
  if (file && try_lock_file(file)) fs::remove_all(directory, ignored);
}

Journal::Journal(fs::path directory, std::uint64_t options_hash,
                 const std::vector<io::FileStatus>& inputs, bool resume, Progress& progress)
    : directory_(std::move(directory)), file_(open_locked(directory_)) {
  const bool has_old_journal = fs::file_size(directory_ / file_name) > 0;
  const bool resumed = resume && load_records(options_hash, inputs);
  // Remove a killed job's staged outputs, but keep its completed blocks when resuming.
  for (const fs::path& entry : fs::directory_iterator(directory_)) {
    const std::string name = entry.filename();
    if (name != file_name && (!resumed || name.starts_with('.'))) fs::remove_all(entry);
  }
  if (resumed) return;
  if (has_old_journal && !resume) {
    progress.report_note("this output has an unfinished job; starting over, without " +
                         option_reference("resume"));
  } else if (resume) {
    progress.report_note(has_old_journal ? "this version cannot read the journal; starting over"
                                         : "there is no unfinished job to resume; starting over");
  }
  fs::resize_file(directory_ / file_name, 0);
  append_record(get_format_identifier());
  append_record(serialize_values(options_hash, inputs));
}

Journal::~Journal() {
  std::error_code ignored;
  if (keep_directory_) return;
  // A network file system cannot remove a directory while a file in it is open.
  fs::remove_all(directory_, ignored);
  file_.reset();
  fs::remove(directory_, ignored);
}

bool Journal::load_records(std::uint64_t options_hash, const std::vector<io::FileStatus>& inputs) {
  if (read_record(0) != get_format_identifier()) return false;
  const std::optional<std::string> job_record = read_record(std::ftell(file_.get()));
  if (!job_record) return false;
  std::uint64_t old_options_hash = 0;
  std::vector<io::FileStatus> old_inputs;
  deserialize_into(*job_record, old_options_hash, old_inputs);
  const std::string advice = fmt::format("omit {} to start over", option_reference("resume"));
  if (old_options_hash != options_hash) {
    throw UsageError("cannot resume: the expression, inputs or options have changed; {}", advice);
  }
  if (const auto [new_input, old_input] = std::ranges::mismatch(inputs, old_inputs);
      new_input != inputs.end() || old_input != old_inputs.end()) {
    throw Error("cannot resume: the input {} has changed; {}",
                new_input != inputs.end() ? new_input->path : old_input->path, advice);
  }
  long offset = std::ftell(file_.get());
  for (; const auto record = read_record(offset); offset = std::ftell(file_.get())) {
    std::pair<std::uint64_t, Index> name;
    double seconds = 0;
    deserialize_into(*record, name, seconds);
    offsets_[name] = offset;
    saved_seconds_ += seconds;
  }
  fs::resize_file(directory_ / file_name, offset);
  return true;
}

std::optional<std::string> Journal::read_record(long offset) const {
  RecordHeader header;
  std::FILE* file = file_.get();
  if (std::fseek(file, offset, SEEK_SET) != 0 || std::fread(&header, sizeof header, 1, file) != 1 ||
      header.bytes > fs::file_size(directory_ / file_name)) {
    return std::nullopt;
  }
  std::string record(header.bytes, '\0');
  const bool is_complete = std::fread(record.data(), 1, record.size(), file) == record.size();
  return is_complete && compute_hash(record) == header.hash ? std::optional(std::move(record))
                                                            : std::nullopt;
}

void Journal::append_record(std::string_view record) {
  const RecordHeader header{record.size(), compute_hash(record)};
  std::FILE* file = file_.get();
  if (std::fseek(file, 0, SEEK_END) != 0 || std::fwrite(&header, sizeof header, 1, file) != 1 ||
      std::fwrite(record.data(), 1, record.size(), file) != record.size() ||
      std::fflush(file) != 0) {
    throw_write_error(directory_);
  }
}

void Journal::add_result(std::uint64_t key, Index task, const Payload& result, double seconds) {
  constexpr double disk_bytes_per_second = 400e6;
  double bytes = 0;
  for (const std::string& part : result) bytes += static_cast<double>(part.size());
  if (seconds < bytes / disk_bytes_per_second) return;
  append_record(serialize_values(key, task, seconds, result));
  saved_seconds_ += seconds;
}

Payload Journal::read_result(std::uint64_t key, Index task) const {
  const std::optional<std::string> record = read_record(offsets_.at({key, task}));
  if (!record) throw IoError("the journal in {} was modified during the job", directory_.string());
  double seconds = 0;
  Payload result;
  deserialize_into(*record, key, task, seconds, result);
  return result;
}

}  // namespace tessar::runtime
