// Joins URLs as RFC 3986 does, and confines what a remote document refers to.
#include "io/stac/location.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <filesystem>
#include <string_view>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/files/paths.hpp"

namespace tessar::stac {
namespace {

/// Returns the lower-case scheme of `href`, or "" for a relative reference.
std::string extract_scheme(const std::string& href) {
  const std::size_t end = href.find_first_of(":/?#\\");
  return end != std::string::npos && href[end] == ':' ? to_lower_case(href.substr(0, end)) : "";
}

/// Returns `url` without its fragment, and with the bytes that a URL cannot contain escaped.
std::string escape_url(std::string_view url) {
  std::string escaped;
  for (const char character : url.substr(0, url.find('#'))) {
    const auto byte = static_cast<unsigned char>(character);
    if (byte > ' ' && byte < 127 && !std::string_view("\"<>\\{}").contains(character)) {
      escaped += character;
    } else {
      escaped += fmt::format("%{:02X}", byte);
    }
  }
  return escaped;
}

/// Replaces each %XX in `text` with that byte, unless it is 0.
std::string decode_percent_escapes(std::string text) {
  for (std::size_t i = 0; i + 2 < text.size(); ++i) {
    unsigned char byte = 0;
    const char* end = text.data() + i + 3;
    if (text[i] == '%' && std::from_chars(&text[i + 1], end, byte, 16).ptr == end && byte != 0) {
      text.replace(i, 3, 1, static_cast<char>(byte));
    }
  }
  return text;
}

/// Resolves the reference `href`, which has no scheme, against the URL `base`.
std::string join_url(const std::string& base, const std::string& href) {
  const std::size_t host = base.find("//");
  if (href.starts_with("//")) return base.substr(0, host) + href;
  const std::string address = base.substr(0, base.find_first_of("?#"));
  if (href.starts_with('?')) return address + href;
  const std::size_t root = std::min(address.find('/', host + 2), address.size());
  const std::size_t query = std::min(href.find_first_of("?#"), href.size());
  const std::filesystem::path directory =
      std::filesystem::path("/") / std::filesystem::path(address.substr(root)).parent_path();
  return address.substr(0, root) + (directory / href.substr(0, query)).lexically_normal().string() +
         href.substr(query);
}

/// Returns the file system and the bucket or archive of the virtual path `path`, ending in a slash.
std::string extract_virtual_root(const std::string& path) {
  const std::size_t bucket = path.find_first_not_of('/', path.find('/', 1));
  return path.substr(0, path.find('/', bucket)) + '/';
}

/// Returns the file that `href`, which has the scheme `scheme`, denotes from the path `base`.
std::string join_path(const std::string& base, const std::string& scheme, std::string href) {
  if (scheme == "s3" || scheme == "gs") {
    const std::size_t bucket = std::min(href.find_first_not_of('/', 3), href.size());
    return fmt::format("/vsi{}/{}", scheme, href.substr(bucket));
  }
  if (scheme == "file") {
    href.erase(0, href.compare(5, 2, "//") == 0 ? href.find('/', 7) : 5);
    return decode_percent_escapes(href);
  }
  if (!scheme.empty()) throw IoError("the scheme '{}' of '{}' is not supported", scheme, href);
  constexpr std::string_view curl_prefix = "/vsicurl/";
  if (href.starts_with(curl_prefix) && io::is_http_url(href.substr(curl_prefix.size()))) {
    return href.substr(curl_prefix.size());
  }
  if (io::is_virtual_path(href)) return href;
  std::ranges::replace(href, '\\', '/');
  const std::filesystem::path directory = std::filesystem::path(base).parent_path();
  if (io::is_virtual_path(base)) {
    // The root stays as it is, because two slashes in it may start an absolute path.
    const std::string root = extract_virtual_root(base);
    const std::filesystem::path inner = base.substr(std::min(root.size(), base.size()));
    return std::filesystem::path(root) / (inner.parent_path() / href).lexically_normal();
  }
  // Writers differ in whether they escape the characters of a local path.
  if (href.contains('%') && !io::exists(directory / href)) href = decode_percent_escapes(href);
  while (href.starts_with("./") && !href.starts_with(".//")) href.erase(0, 2);
  return directory / href;
}

}  // namespace

std::string resolve_href(const std::string& base, const std::string& href) {
  if (href.empty() || href.contains('\0')) {
    throw IoError("an href is empty or has a null character");
  }
  const std::string scheme = extract_scheme(href);
  if (const std::string url = scheme + href.substr(scheme.size()); io::is_http_url(url)) {
    return escape_url(url);
  }
  if (io::is_http_url(base) && scheme.empty()) return escape_url(join_url(base, href));
  std::string path = io::is_http_url(base) ? "" : join_path(base, scheme, href);
  if (io::is_http_url(base) ||
      (io::is_virtual_path(base) &&
       (!path.starts_with(extract_virtual_root(base)) || path.contains("/../")))) {
    throw IoError(
        "a remote document cannot refer to '{}'; if you trust the document, save it as a local "
        "file",
        href);
  }
  return path;
}

}  // namespace tessar::stac
