// Resolves the links and asset references of STAC documents.
#pragma once

#include <string>

namespace tessar::stac {

/// Returns the location that `href` denotes in the document at `base`. A location is an HTTP URL, a
/// virtual path or a local path. A document at a URL can refer only to other URLs, and one at a
/// virtual path also to files in its own bucket or archive. Throws an IoError for any other `href`.
std::string resolve_href(const std::string& base, const std::string& href);

}  // namespace tessar::stac
