// Reads the documents and images that a remote catalogue refers to.
#pragma once

#include <memory>
#include <string>

#include "io/gdal/inputs.hpp"

namespace tessar::geo {

/// Returns the contents of `location`, which is an HTTP URL or a local or virtual path. A URL takes
/// one request. Throws an IoError on failure, or if the document exceeds 1 GiB.
std::string read_document(const std::string& location);

/// Opens the virtual path `path` as a GeoTIFF, JPEG 2000, PNG or JPEG image without sidecars, so
/// that its contents cannot cause another file to be read. Throws an IoError for any other file.
std::shared_ptr<Source> open_remote_image(const std::string& path, const ReadContext& context);

/// Announces that a pass will read the cells of `source` that lie in `area`, the grid of the
/// result. A remote TIFF then downloads their blocks with few requests. Other sources ignore this.
void announce_read_area(Source& source, const Grid& area);

}  // namespace tessar::geo
