// Forwards GDAL's file operations, and examines why opening a file has failed.
#include "io/gdal/strict_file_system.hpp"

#include <cpl_vsi_error.h>

#include <cerrno>
#include <memory>
#include <mutex>
#include <optional>

#include "io/gdal/library.hpp"

namespace tessar::geo {
namespace {

constexpr const char* strict_prefix = "/vsitessar/";

VSILFILE* to_vsi_file(void* file) { return static_cast<VSILFILE*>(file); }

/// Opens `path`. On failure, sets `reason` unless the file system says that it does not exist, or
/// says nothing.
VSILFILE* open_with_reason(const char* path, std::optional<std::string>& reason) {
  VSIErrorReset();
  VSILFILE* file = VSIFOpenExL(path, "rb", TRUE);
  if (file != nullptr || VSIGetLastErrorNo() == VSIE_None) return file;
  const std::string message = VSIGetLastErrorMsg();
  const bool is_absent = VSIGetLastErrorNo() == VSIE_AWSObjectNotFound ||
                         message.contains("response code: 404") ||
                         message.ends_with(VSIStrerror(ENOENT));
  reason = is_absent ? "" : message;
  return nullptr;
}

void* open_strictly(void* /*user_data*/, const char* path, const char* access) {
  if (std::string_view(access).find_first_of("wa+") != std::string_view::npos) return nullptr;
  std::optional<std::string> reason;
  // GDAL looks a remote name up in its directory's listing only if it has a period. It opens any
  // other, such as the chunk "0", without a request unless listings are disabled.
  const bool is_listed = std::string_view(CPLGetFilename(path)).contains('.');
  // NOLINTNEXTLINE(misc-const-correctness): it is returned as a pointer to non-const
  VSILFILE* file = is_listed ? open_with_reason(path, reason) : nullptr;
  if (file == nullptr && !reason) {
    const ScopedGdalOption no_listing("GDAL_DISABLE_READDIR_ON_OPEN", "YES", false);
    if (!is_listed) file = open_with_reason(path, reason);
    if (file == nullptr && !reason) {
      // GDAL caches a failed request without its status, so the request is repeated.
      VSICurlPartialClearCache(path);
      file = open_with_reason(path, reason);
    }
  }
  if (!reason.value_or("").empty()) {
    CPLError(CE_Failure, CPLE_OpenFailed, "%s: %s", path, reason.value_or("").c_str());
  }
  return file;
}

void install_strict_file_system() {
  const std::unique_ptr<VSIFilesystemPluginCallbacksStruct,
                        decltype(&VSIFreeFilesystemPluginCallbacksStruct)>
      callbacks(VSIAllocFilesystemPluginCallbacksStruct(), VSIFreeFilesystemPluginCallbacksStruct);
  callbacks->open = open_strictly;
  callbacks->stat = [](void* /*user_data*/, const char* path, VSIStatBufL* status, int flags) {
    return VSIStatExL(path, status, flags);
  };
  callbacks->read_dir = [](void* /*user_data*/, const char* path, int max_count) {
    return VSIReadDirEx(path, max_count);
  };
  callbacks->tell = [](void* file) { return VSIFTellL(to_vsi_file(file)); };
  callbacks->seek = [](void* file, vsi_l_offset offset, int origin) {
    return VSIFSeekL(to_vsi_file(file), offset, origin);
  };
  callbacks->read = [](void* file, void* buffer, std::size_t size, std::size_t count) {
    return VSIFReadL(buffer, size, count, to_vsi_file(file));
  };
  callbacks->eof = [](void* file) { return VSIFEofL(to_vsi_file(file)); };
  callbacks->close = [](void* file) { return VSIFCloseL(to_vsi_file(file)); };
  VSIInstallPluginHandler(strict_prefix, callbacks.get());
}

}  // namespace

std::string make_strict_path(const std::string& path) {
  static std::once_flag once;
  std::call_once(once, install_strict_file_system);
  return strict_prefix + path;
}

}  // namespace tessar::geo
