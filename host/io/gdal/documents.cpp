// Reads a whole document through GDAL's HTTP client or its virtual file API.
#include <cpl_http.h>

#include "io/files/paths.hpp"
#include "io/gdal/library.hpp"
#include "io/gdal/remote_inputs.hpp"

namespace tessar::geo {

std::string read_document(const std::string& location) {
  constexpr int max_bytes = 1 << 30;
  const GdalErrorScope errors;
  if (io::is_http_url(location)) {
    const CPLStringList options = to_option_list({{"MAX_FILE_SIZE", std::to_string(max_bytes)}});
    const std::unique_ptr<CPLHTTPResult, void (*)(CPLHTTPResult*)> result(
        CPLHTTPFetch(location.c_str(), options.List()), CPLHTTPDestroyResult);
    errors.check_status(result && result->nStatus == 0 && result->pszErrBuf == nullptr,
                        "cannot download the document");
    return {result->pabyData, result->pabyData + result->nDataLen};
  }
  VSIStatBufL status{};
  if (VSIStatL(location.c_str(), &status) != 0 || !VSI_ISREG(status.st_mode)) {
    throw IoError("no such file");
  }
  if (status.st_size > max_bytes) throw IoError("the document exceeds 1 GiB");
  std::string text(status.st_size, '\0');
  const VirtualFile file(VSIFOpenL(location.c_str(), "rb"), VSIFCloseL);
  errors.check_status(file && VSIFReadL(text.data(), 1, text.size(), file.get()) == text.size(),
                      "cannot read the document");
  return text;
}

}  // namespace tessar::geo
