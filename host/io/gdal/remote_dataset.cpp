// Installs the virtual file system through which GDAL's drivers read a `RemoteFile`.
#include "io/gdal/remote_dataset.hpp"

#include <algorithm>
#include <array>
#include <exception>
#include <mutex>

#include "core/regrid/alignment.hpp"
#include "io/files/paths.hpp"
#include "io/gdal/dataset_opener.hpp"

namespace tessar::geo {
namespace {

constexpr const char* segmented_prefix = "/vsisegments/";

/// Returns the file whose dataset the calling thread is opening.
std::weak_ptr<RemoteFile>& get_file_being_opened() {
  thread_local std::weak_ptr<RemoteFile> file;
  return file;
}

/// An open file of the virtual file system.
struct SegmentedHandle {
  VirtualFile handle;
  std::shared_ptr<RemoteFile> file;
  Index position = 0;
  bool is_at_end = false;
};

SegmentedHandle& to_segmented_handle(void* handle) {
  return *static_cast<SegmentedHandle*>(handle);
}

void* open_segmented(void* /*user_data*/, const char* path, const char* access) {
  if (std::string_view(access).find_first_of("wa+") != std::string_view::npos) return nullptr;
  const ScopedGdalOption no_listing("GDAL_DISABLE_READDIR_ON_OPEN", "YES", false);
  VirtualFile handle(VSIFOpenExL(path, "rb", TRUE), VSIFCloseL);
  if (!handle) return nullptr;
  std::shared_ptr<RemoteFile> file = get_file_being_opened().lock();
  if (!file || file->get_path() != path) file = std::make_shared<RemoteFile>(path, ReadContext());
  return new SegmentedHandle{std::move(handle), std::move(file)};
}

int seek_segmented(void* handle, vsi_l_offset offset, int origin) {
  SegmentedHandle& self = to_segmented_handle(handle);
  if (origin == SEEK_SET) self.position = 0;
  if (origin == SEEK_END) self.position = seek_to_end(self.handle.get());
  constexpr vsi_l_offset max_offset = 1ULL << 62U;
  self.position = static_cast<Index>(std::min(self.position + offset, max_offset));
  self.is_at_end = false;
  return 0;
}

std::size_t read_segmented(void* handle, void* buffer, std::size_t size, std::size_t count) {
  SegmentedHandle& self = to_segmented_handle(handle);
  if (size == 0) return 0;
  try {
    const std::size_t bytes = self.file->read_bytes(
        self.handle.get(), self.position, {static_cast<std::byte*>(buffer), size * count});
    self.position += static_cast<Index>(bytes);
    self.is_at_end = bytes < size * count;
    return bytes / size;
  } catch (const std::exception& error) {  // It must not pass through the C libraries.
    CPLError(CE_Failure, CPLE_FileIO, "%s", error.what());
    return 0;
  }
}

void install_segmented_file_system() {
  const std::unique_ptr<VSIFilesystemPluginCallbacksStruct,
                        decltype(&VSIFreeFilesystemPluginCallbacksStruct)>
      callbacks(VSIAllocFilesystemPluginCallbacksStruct(), VSIFreeFilesystemPluginCallbacksStruct);
  callbacks->open = open_segmented;
  callbacks->seek = seek_segmented;
  callbacks->read = read_segmented;
  callbacks->stat = [](void* /*user_data*/, const char* path, VSIStatBufL* status, int flags) {
    return VSIStatExL(path, status, flags);
  };
  callbacks->read_dir = [](void* /*user_data*/, const char* path, int max_count) {
    return VSIReadDirEx(path, max_count);
  };
  callbacks->tell = [](void* handle) {
    return static_cast<vsi_l_offset>(to_segmented_handle(handle).position);
  };
  callbacks->eof = [](void* handle) { return to_segmented_handle(handle).is_at_end ? 1 : 0; };
  callbacks->close = [](void* handle) {
    delete &to_segmented_handle(handle);
    return 0;
  };
  VSIInstallPluginHandler(segmented_prefix, callbacks.get());
}

/// Returns the positions in the file of the blocks that intersect `window` in a band of a TIFF.
/// Another format has none.
std::vector<ByteRange> locate_tiff_blocks(GDALRasterBand& band, const Window& window) {
  const auto [rows, columns] = get_block_shape(band);
  std::vector<ByteRange> ranges;
  if (window.empty()) return ranges;
  for (Index y = window.row / rows; y * rows < window.get_end_row(); ++y) {
    for (Index x = window.column / columns; x * columns < window.get_end_column(); ++x) {
      const auto read_number = [&](std::string_view name) {
        constexpr Index max_value = Index{1} << 44U;  // A damaged file cannot cause an overflow.
        const std::string key = fmt::format("BLOCK_{}_{}_{}", name, x, y);
        return std::clamp<Index>(CPLAtoGIntBig(get_item(band, key.c_str(), "TIFF")), 0, max_value);
      };
      const Index offset = read_number("OFFSET");
      const Index size = std::min(read_number("SIZE"), Index{1} << 31U);
      if (size > 0) ranges.push_back({offset, offset + size});
    }
  }
  return ranges;
}

/// Returns the bounding window of `area` on `grid`, or an empty one if it cannot be determined.
Window locate_area(const Grid& area, const Grid& grid) {
  if (const auto window = regrid::compare_grids(area, grid).window) return *window;
  try {
    return compute_footprint(area, grid).expand_by(2);
  } catch (const Error&) {
    return {};  // Each block is then requested when it is read.
  }
}

}  // namespace

std::string find_remote_tiff(const std::string& name) {
  const std::string path = io::is_http_url(name) ? "/vsicurl/" + name : name;
  const bool is_remote =
      std::ranges::any_of(std::array{"/vsicurl/", "/vsis3/", "/vsigs/", "/vsiaz/", "/vsiadls/"},
                          [&](const char* prefix) { return path.starts_with(prefix); });
  const std::string extension = io::get_extension(path);
  return is_remote && (extension == ".tif" || extension == ".tiff") ? path : "";
}

CPLStringList probe_tiff_siblings(const std::string& path) {
  const GdalErrorScope ignored;
  CPLStringList names;
  names.AddString(CPLGetFilename(path.c_str()));
  // A query, such as a signature, applies to one file.
  if (path.contains('?')) return names;
  for (const std::string& sidecar : {path + ".aux.xml", path + ".msk"}) {
    VSIStatBufL status{};
    if (VSIStatExL(sidecar.c_str(), &status, VSI_STAT_EXISTS_FLAG) == 0) {
      names.AddString(CPLGetFilename(sidecar.c_str()));
    }
  }
  return names;
}

Dataset open_remote_dataset(const std::shared_ptr<RemoteFile>& file, CSLConstList drivers,
                            CSLConstList siblings) {
  static std::once_flag once;
  std::call_once(once, install_segmented_file_system);
  get_file_being_opened() = file;
  return open_dataset(segmented_prefix + file->get_path(), GDAL_OF_RASTER, drivers, siblings);
}

BlockPrefetcher::BlockPrefetcher(RemoteFile& file, const Grid& area, const Grid& grid)
    : file_(file), window_(locate_area(area, grid).intersect_with(grid.get_full_extent())) {}

void BlockPrefetcher::add_bands(const std::map<int, GDALRasterBand*>& bands) {
  const std::scoped_lock lock(mutex_);
  std::vector<ByteRange> ranges;
  for (const auto& [key, band] : bands) {
    if (added_bands_.insert(key).second) ranges.append_range(locate_tiff_blocks(*band, window_));
  }
  if (!ranges.empty()) file_.add_segments(std::move(ranges));
}

}  // namespace tessar::geo
