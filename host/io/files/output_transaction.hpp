// Commits a job's output files so that each appears complete or not at all.
#pragma once

#include <filesystem>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/progress.hpp"
#include "io/files/input_files.hpp"
#include "io/files/paths.hpp"

namespace tessar::io {

/// A set of output files that are committed together. Each is first written (staged) in a temporary
/// directory next to its target path. `commit_files` moves them to their targets, so an earlier
/// failure leaves existing files unchanged.
class OutputTransaction {
 public:
  /// Validates `targets` before any work is done. Empty paths are ignored, and a path that ends in
  /// a slash is a block directory. Throws a UsageError if a target is repeated or is one of
  /// `inputs`, and an IoError if it is not writable, or exists and `overwrite` is false.
  OutputTransaction(const std::vector<std::string>& targets, const std::vector<std::string>& inputs,
                    bool overwrite, Progress& progress);

  /// Validates and adds targets that were not known at construction.
  void add_targets(const std::vector<std::string>& targets);

  /// Validates the files that will be written next to `target` as its parts, such as a header.
  /// Throws what the constructor throws for a target.
  void add_companions(const std::string& target, const std::vector<std::string>& paths);

  /// Makes `commit_files` remove `path`, which an earlier version of `target` left. Throws what the
  /// constructor throws for a target.
  void add_stale_file(const std::string& target, const std::string& path);

  /// Lets `target` and its companions replace the files of an input.
  void allow_replacing_input(const std::string& target) { in_place_targets_.insert(target); }

  /// Adds every file that the inputs consist of. `commit_files` fails if one of them changes.
  /// Throws a UsageError if an output would replace or remove one.
  void track_input_changes(const std::vector<std::string>& inputs);

  /// Lets the input files `paths` change, because they are not read again. Call it before
  /// `track_input_changes`.
  void ignore_changes(const std::vector<std::string>& paths) { inputs_.ignore_changes(paths); }

  /// Makes `stage_file` put its temporary files inside `directory` for each target that has the
  /// same parent as `directory`.
  void set_staging_directory(std::filesystem::path directory) {
    staging_directory_ = std::move(directory);
  }

  /// Returns a new temporary path for `target`. Other files that are written to the same directory,
  /// such as sidecars, are committed next to the target.
  std::filesystem::path stage_file(const std::string& target);

  /// Stages `target` and calls `writer` with the temporary path. Does nothing if `target` is empty.
  void write_file(const std::string& target,
                  const std::function<void(const std::filesystem::path&)>& writer);

  /// Moves or uploads all staged files to their targets, and removes stale sidecar files. Throws an
  /// IoError, before it replaces anything, if a tracked input has changed.
  void commit_files();

 private:
  /// An output that has been written to a temporary directory, and is not committed yet.
  struct StagedFile {
    std::string target;
    std::optional<TemporaryDirectory> directory;
    std::filesystem::path file;
  };

  /// Throws an IoError if `target` exists and overwriting is not allowed.
  void check_overwrite(const std::string& target) const;

  /// Records that the output `target` replaces or removes `path`. Throws a UsageError if another
  /// output does so too, or if `path` is an input.
  void claim_path(const std::string& path, const std::string& target);

  /// Throws a UsageError if `resolved_path`, which belongs to `target`, is or contains an input.
  void check_not_input(const std::string& resolved_path, const std::string& target) const;

  /// Waits until the staged local files are on the disk, if that is needed or costs little.
  void sync_staged_files() const;

  bool overwrite_;
  Progress& progress_;
  InputFiles inputs_;
  /// The target that each file to be replaced or removed belongs to, by the file's resolved path.
  std::map<std::string, std::string> claimed_paths_;
  std::multimap<std::string, std::string> stale_files_;  ///< By target.
  std::set<std::string> in_place_targets_;
  std::filesystem::path staging_directory_;
  std::list<StagedFile> staged_;
};

}  // namespace tessar::io
