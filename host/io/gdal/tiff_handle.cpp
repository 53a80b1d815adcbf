// Connects libtiff to GDAL's virtual file API.
#include "io/gdal/tiff_handle.hpp"

#include "io/gdal/library.hpp"

namespace tessar::geo {
namespace {

std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> make_quiet_options() {
  TIFFOpenOptions* options = TIFFOpenOptionsAlloc();
  const auto ignore = [](TIFF*, void*, const char*, const char*, va_list) { return 1; };
  TIFFOpenOptionsSetErrorHandlerExtR(options, ignore, nullptr);
  TIFFOpenOptionsSetWarningHandlerExtR(options, ignore, nullptr);
  return {options, TIFFOpenOptionsFree};
}

toff_t seek_tiff_client(thandle_t handle, toff_t offset, int origin) {
  auto* file = static_cast<VSILFILE*>(handle);
  return VSIFSeekL(file, offset, origin) == 0 ? VSIFTellL(file) : static_cast<toff_t>(-1);
}

}  // namespace

TiffHandle open_tiff_for_update(const std::string& path) {
  return {TIFFOpenExt(path.c_str(), "r+c", make_quiet_options().get()), TIFFClose};
}

TiffHandle open_tiff_for_reading(const std::string& path) {
  VSILFILE* file = VSIFOpenL(path.c_str(), "rb");
  if (file == nullptr) return {nullptr, TIFFClose};
  const auto read = [](thandle_t handle, void* bytes, tmsize_t size) {
    return static_cast<tmsize_t>(VSIFReadL(bytes, 1, size, static_cast<VSILFILE*>(handle)));
  };
  const auto write = [](thandle_t /*handle*/, void* /*bytes*/, tmsize_t /*size*/) {
    return tmsize_t{-1};
  };
  const auto close = [](thandle_t handle) { return VSIFCloseL(static_cast<VSILFILE*>(handle)); };
  const auto get_size = [](thandle_t handle) {
    const toff_t position = seek_tiff_client(handle, 0, SEEK_CUR);
    const toff_t size = seek_tiff_client(handle, 0, SEEK_END);
    seek_tiff_client(handle, position, SEEK_SET);
    return size;
  };
  TIFF* tiff = TIFFClientOpenExt(path.c_str(), "rcm", file, read, write, seek_tiff_client, close,
                                 get_size, nullptr, nullptr, make_quiet_options().get());
  if (tiff == nullptr) VSIFCloseL(file);
  return {tiff, TIFFClose};
}

}  // namespace tessar::geo
