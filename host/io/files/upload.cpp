// Uploads files, Zarr stores and block directories.
//
// An object store cannot exchange two directories. A block directory is therefore copied to its
// backup subdirectory before it is replaced. Readers use the backup while that has a manifest, so
// the removal of that manifest is the one step that switches them to the new blocks.
#include "io/files/upload.hpp"

#include <algorithm>
#include <vector>

#include "core/error.hpp"
#include "core/parallel.hpp"
#include "io/files/block_names.hpp"
#include "io/files/paths.hpp"
#include "io/files/sidecars.hpp"
#include "io/files/virtual_file_system.hpp"

namespace tessar::io {
namespace {

namespace fs = std::filesystem;

/// The cost that makes `for_each_index` run each request as a task of its own.
constexpr Index request_cost = 1 << 16;

void upload_file(const fs::path& source, const std::string& target) {
  add_error_context(target, [&] { get_virtual_file_system().copy_file(source, target); });
}

/// Copies the files `names` between two directories. A manifest is copied last, so that it never
/// lists a missing block.
void upload_files(const fs::path& source, std::vector<std::string> names, const fs::path& target) {
  const auto copy = [&](const std::string& name) {
    if (!is_virtual_path(source)) return upload_file(source / name, target / name);
    // Only a download to a local file is verified to be complete.
    add_error_context((source / name).native(),
                      [&] { upload_file(LocalFile(source / name).get_path(), target / name); });
  };
  const bool has_manifest = std::erase(names, manifest_file_name) > 0;
  for_each_index(std::ssize(names), request_cost, [&](Index index) { copy(names[index]); });
  if (has_manifest) copy(manifest_file_name);
}

/// Removes the files under `remote` that `local` does not have, except those of a backup. A Zarr
/// store omits empty chunks, so stale chunks would be read as data.
void remove_stale_files(const fs::path& local, const fs::path& remote) {
  std::vector<std::string> pending = list_directory(remote);
  std::erase(pending, backup_directory_name);
  while (!pending.empty()) {
    const fs::path part = pending.back();
    pending.pop_back();
    if (fs::is_regular_file(local / part)) continue;
    const std::vector<std::string> names = list_directory(remote / part);
    for (const std::string& name : names) pending.push_back(part / name);
    if (names.empty() && !fs::exists(local / part)) {
      get_virtual_file_system().remove_if_present(remote / part);
    }
  }
}

/// Removes the backup of the block directory `directory`, if it has one.
void remove_backup(const fs::path& directory) {
  const fs::path backup = directory / backup_directory_name;
  VirtualFileSystem& file_system = get_virtual_file_system();
  file_system.remove_if_present(backup / manifest_file_name);
  const std::vector<std::string> names = list_directory(backup);
  for_each_index(std::ssize(names), request_cost,
                 [&](Index index) { file_system.remove_if_present(backup / names[index]); });
}

/// Copies the block directory `directory` to its backup, unless it has no manifest or an earlier
/// failure has left a complete backup.
void create_backup(const fs::path& directory) {
  std::vector<std::string> names = list_directory(directory);
  const fs::path backup = directory / backup_directory_name;
  if (!std::ranges::contains(names, manifest_file_name) ||
      io::exists(backup / manifest_file_name)) {
    return;
  }
  if (std::erase(names, backup_directory_name) > 0) remove_backup(directory);
  upload_files(directory, names, backup);
}

}  // namespace

void upload_path(const fs::path& source, const std::string& target) {
  if (!fs::is_directory(source)) return upload_file(source, target);
  const fs::path directory = resolve_path(target);
  const bool is_block_directory = target.ends_with('/');
  const bool replaces_directory = is_block_directory || is_zarr_store(directory);
  std::vector<std::string> names;
  for (const auto& entry : fs::recursive_directory_iterator(source)) {
    if (entry.is_regular_file()) names.push_back(entry.path().lexically_relative(source));
  }
  if (is_block_directory) create_backup(directory);
  upload_files(source, names, directory);
  if (replaces_directory) remove_stale_files(source, directory);
  if (is_block_directory) remove_backup(directory);
}

}  // namespace tessar::io
