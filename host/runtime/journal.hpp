// Stores a job's shard results on disk, so that the job can resume after an interruption.
#pragma once

#include <cstdio>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>

#include "core/matrix.hpp"
#include "core/payload.hpp"
#include "core/progress.hpp"
#include "io/files/file_status.hpp"

namespace tessar::runtime {

/// The version of the file format. A journal of another format or Tessar version is discarded.
inline constexpr int journal_version = 1;

/// Stores completed task results in an append-only file in a hidden directory. Each record has a
/// hash, so a partly written record at the end is detected and dropped.
class Journal {
 public:
  /// Returns the directory for a job whose first output is `target`: beside it if it is local, else
  /// in the temporary directory. If `target` is empty, `options_hash` identifies the job.
  static std::filesystem::path get_directory_for(const std::string& target,
                                                 std::uint64_t options_hash);

  /// Removes the journal in `directory`, unless a running job has locked it.
  static void remove_if_unused(const std::filesystem::path& directory);

  /// Opens and locks the journal. With `resume`, loads the existing results, and throws if they are
  /// for other options or inputs. Throws IoError if the directory cannot be written or another job
  /// has locked it.
  Journal(std::filesystem::path directory, std::uint64_t options_hash,
          const std::vector<io::FileStatus>& inputs, bool resume, Progress& progress);

  /// Removes the directory, unless `set_keep_directory(true)` was called.
  ~Journal();

  [[nodiscard]] const std::filesystem::path& get_directory() const { return directory_; }

  /// Stores the result of `task` in the stage `key`, unless writing it would take longer than the
  /// `seconds` that it took to compute.
  void add_result(std::uint64_t key, Index task, const Payload& result, double seconds);

  /// Returns whether an earlier run stored the result of `task` in the stage `key`.
  [[nodiscard]] bool has_result(std::uint64_t key, Index task) const {
    return offsets_.contains({key, task});
  }
  [[nodiscard]] Payload read_result(std::uint64_t key, Index task) const;

  /// Returns the total compute time of the stored results.
  [[nodiscard]] double get_saved_seconds() const { return saved_seconds_; }

  void set_keep_directory(bool keep_directory) { keep_directory_ = keep_directory; }

 private:
  /// Indexes the existing records. Returns false if the file is empty or of another version.
  bool load_records(std::uint64_t options_hash, const std::vector<io::FileStatus>& inputs);
  /// Writes `record`, preceded by its length and hash, to the end of the file, and flushes it.
  void append_record(std::string_view record);
  /// Returns the record at the byte `offset`, or nothing if it is truncated or corrupt.
  [[nodiscard]] std::optional<std::string> read_record(long offset) const;

  std::filesystem::path directory_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  std::map<std::pair<std::uint64_t, Index>, long> offsets_;
  double saved_seconds_ = 0;
  bool keep_directory_ = false;
};

}  // namespace tessar::runtime
