// Validates output paths, and moves staged files to them.
#include "io/files/output_transaction.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <ranges>

#include "core/error.hpp"
#include "io/files/block_names.hpp"
#include "io/files/sidecars.hpp"
#include "io/files/upload.hpp"
#include "io/files/virtual_file_system.hpp"
#include "io/files/write_back.hpp"

namespace tessar::io {
namespace {

namespace fs = std::filesystem;

/// Throws a UsageError unless `target` can be replaced entirely by a new block directory.
void check_block_directory(const std::string& target) {
  for (const std::string& name : list_directory(target)) {
    if (name != manifest_file_name && !name.starts_with(block_file_prefix)) {
      throw UsageError("{} holds {}, which is not a block; give a new or empty directory", target,
                       name);
    }
  }
  const fs::path directory = resolve_path(target);
  struct stat directory_status{};
  struct stat parent_status{};
  if (is_virtual_path(target) || stat(directory.c_str(), &directory_status) != 0) return;
  if (!S_ISDIR(directory_status.st_mode)) {
    throw UsageError("{} is a file; blocks need a directory", directory.string());
  }
  stat(directory.parent_path().c_str(), &parent_status);
  if (directory_status.st_dev != parent_status.st_dev || directory == fs::current_path()) {
    throw UsageError(
        "{} is a mount point or the current directory, and cannot be replaced; give a subdirectory",
        target);
  }
}

/// Throws if the directory of `target` is not writable, or `target` exists and cannot be replaced.
void check_writable(const std::string& target) {
  if (target.ends_with('/')) check_block_directory(target);
  if (is_virtual_path(target)) return;
  const fs::path file = resolve_path(target);
  if (access(file.parent_path().c_str(), W_OK) != 0) {
    throw IoError("{}: cannot write in its directory: {}", target, get_errno_message());
  }
  if (!target.ends_with('/') && fs::exists(file) && !fs::is_regular_file(file) &&
      !is_zarr_store(file)) {
    throw UsageError("{} is not a regular file; give a file name", target);
  }
}

/// Returns the paths that the other files in the directory of the staged `file` get next to
/// `target`.
std::vector<std::string> list_companions(const fs::path& file, const std::string& target) {
  std::vector<std::string> paths;
  for (const std::string& name : list_directory(file.parent_path())) {
    if (name != file.filename()) paths.push_back(fs::path(target).replace_filename(name));
  }
  return paths;
}

void remove_file(const std::string& path) {
  is_virtual_path(path) ? get_virtual_file_system().remove_if_present(path)
                        : void(fs::remove(path));
}

/// Moves or uploads the staged `file` to `target`. An existing directory is exchanged atomically,
/// and is removed later with the temporary directory.
void commit_file(const fs::path& file, const std::string& target) {
  if (is_virtual_path(target)) return upload_path(file, target);
  const fs::path path = resolve_path(target);
  if (fs::is_directory(file) || fs::is_directory(path)) {
    if (renameat2(AT_FDCWD, file.c_str(), AT_FDCWD, path.c_str(), RENAME_EXCHANGE) == 0) return;
    if (fs::exists(path)) fs::rename(path, file.parent_path() / ".replaced");
  } else if (fs::exists(path)) {
    fs::permissions(file, fs::status(path).permissions());
  }
  fs::rename(file, path);
}

}  // namespace

OutputTransaction::OutputTransaction(const std::vector<std::string>& targets,
                                     const std::vector<std::string>& inputs, bool overwrite,
                                     Progress& progress)
    : overwrite_(overwrite), progress_(progress) {
  inputs_.add_files(inputs);
  add_targets(targets);
}

void OutputTransaction::add_targets(const std::vector<std::string>& targets) {
  for (const std::string& target : targets) {
    if (target.empty()) continue;
    const std::string resolved_path = resolve_path(target);
    if (claimed_paths_.contains(resolved_path)) {
      throw UsageError("{} is named for two outputs", target);
    }
    // A directory that only contains an input gets the more specific error of `check_writable`.
    if (inputs_.find_overlap(resolved_path) == resolved_path) {
      check_not_input(resolved_path, target);
    }
    check_writable(target);
    claim_path(target, target);
    check_overwrite(target);
    add_companions(target, list_shapefile_parts(target));
    for (const std::string& sidecar : list_sidecars(target)) {
      if (!is_shared_sidecar(sidecar, target)) {
        add_stale_file(target, sidecar);
      } else if (get_extension(sidecar) == ".prj") {
        add_companions(target, {sidecar});  // The output would replace it, or inherit its CRS.
      }
    }
  }
}

void OutputTransaction::add_companions(const std::string& target,
                                       const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    claim_path(path, target);
    if (const std::string extension = get_extension(path);
        (extension == ".prj" || extension == ".hdr") && io::exists(path) &&
        is_shared_sidecar(path, target)) {
      throw UsageError("{} would share {} with another dataset; write to another name", target,
                       path);
    }
    // A name such as x.tif.aux.xml cannot belong to anything but an earlier version of the target.
    if (!path.starts_with(target) || path.ends_with(".hdr")) check_overwrite(path);
  }
}

void OutputTransaction::add_stale_file(const std::string& target, const std::string& path) {
  add_companions(target, {path});
  stale_files_.emplace(target, path);
}

void OutputTransaction::track_input_changes(const std::vector<std::string>& inputs) {
  inputs_.track_changes(inputs);
  for (const auto& [path, target] : claimed_paths_) check_not_input(path, target);
}

void OutputTransaction::claim_path(const std::string& path, const std::string& target) {
  const auto& [resolved_path, owner] = *claimed_paths_.emplace(resolve_path(path), target).first;
  if (owner != target) {
    throw UsageError("{} is part of both {} and {}; give them different names", path, owner,
                     target);
  }
  check_not_input(resolved_path, target);
}

void OutputTransaction::check_not_input(const std::string& resolved_path,
                                        const std::string& target) const {
  const std::optional<std::string> input = inputs_.find_overlap(resolved_path);
  if (!input || in_place_targets_.contains(target)) return;
  if (*input == resolve_path(target)) {
    throw UsageError("{} is an input as well; write to another name", target);
  }
  throw UsageError("{} would replace {}, which is an input as well; write to another name", target,
                   *input);
}

void OutputTransaction::check_overwrite(const std::string& target) const {
  if (!overwrite_ && (target.ends_with('/') ? !list_directory(target).empty() : exists(target))) {
    throw IoError("{} exists; {} replaces it", target, option_reference("overwrite"));
  }
}

fs::path OutputTransaction::stage_file(const std::string& target) {
  progress_.defer_interrupts();
  progress_.report_progress(0);
  std::erase_if(staged_, [&](const StagedFile& staged) { return staged.target == target; });
  StagedFile& staged = staged_.emplace_back();
  staged.target = target;
  fs::path parent =
      is_virtual_path(target) ? fs::temp_directory_path() : resolve_path(target).parent_path();
  if (parent == staging_directory_.parent_path()) parent = staging_directory_;
  staged.file =
      add_error_context(target, [&] { return staged.directory.emplace(parent).get_path(); }) /
      (target.ends_with('/') ? resolve_path(target) : fs::path(target)).filename();
  return staged.file;
}

void OutputTransaction::write_file(const std::string& target,
                                   const std::function<void(const fs::path&)>& writer) {
  if (target.empty()) return;
  const fs::path file = stage_file(target);
  add_error_context(target, [&] { writer(file); });
}

// A large file takes several times longer to reach the disk than to compute, so that wait is
// spent only where a loss of power could otherwise destroy an existing output.
void OutputTransaction::sync_staged_files() const {
  constexpr std::uintmax_t max_cheap_bytes = 1 << 20;
  constexpr std::uintmax_t overhead_bytes = 1 << 16;  // The equivalent of one call of fsync.
  std::vector<fs::path> paths;
  std::uintmax_t bytes = 0;
  bool replaces_output = false;
  for (const StagedFile& staged : staged_) {
    if (is_virtual_path(staged.target)) continue;
    replaces_output = replaces_output || io::exists(staged.target);
    for (const auto& entry : fs::recursive_directory_iterator(staged.file.parent_path())) {
      paths.push_back(entry.path());
      bytes += overhead_bytes + (entry.is_regular_file() ? entry.file_size() : 0);
    }
  }
  if (replaces_output || bytes <= max_cheap_bytes) sync_files(paths);
}

void OutputTransaction::commit_files() {
  sync_staged_files();
  progress_.report_progress(0);
  inputs_.check_unchanged();
  // Uploads are more likely to fail, so they run before any local file is replaced.
  staged_.sort([](const StagedFile& a, const StagedFile& b) {
    return is_virtual_path(a.target) && !is_virtual_path(b.target);
  });
  for (const StagedFile& staged : staged_) {
    check_overwrite(staged.target);
    if (staged.target.ends_with('/')) check_block_directory(staged.target);
    add_companions(staged.target, list_companions(staged.file, staged.target));
  }
  for (const StagedFile& staged : staged_) {
    const std::vector<std::string> companions = list_companions(staged.file, staged.target);
    commit_file(staged.file, staged.target);
    for (const std::string& path : companions) {
      commit_file(staged.file.parent_path() / fs::path(path).filename(), path);
    }
    const auto [first, last] = stale_files_.equal_range(staged.target);
    for (const std::string& path : std::ranges::subrange(first, last) | std::views::values) {
      if (!std::ranges::contains(companions, path)) remove_file(path);
    }
  }
  staged_.clear();
}

}  // namespace tessar::io
