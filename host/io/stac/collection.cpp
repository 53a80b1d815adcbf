// Traverses STAC documents, and holds the JSON of only one item at a time.
#include "io/stac/collection.hpp"

#include <algorithm>
#include <array>
#include <deque>
#include <memory>
#include <ranges>
#include <utility>

#include "core/error.hpp"
#include "io/files/paths.hpp"
#include "io/stac/item.hpp"
#include "io/stac/location.hpp"

namespace tessar::stac {
namespace {

/// A document that is to be read.
struct PendingDocument {
  std::string location;
  std::shared_ptr<const Json> item_assets;  ///< That member of the collection that leads to it.
};

/// Returns whether the file `path` has one JSON value on each line.
bool has_json_lines(const std::string& path) {
  return std::ranges::contains(std::array{".ndjson", ".jsonl"}, io::get_extension(path));
}

/// Returns `text` with STAC's strings in place of NaN and Infinity, which Python's json module
/// writes although JSON lacks them.
std::string quote_nonfinite_numbers(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 3> replacements{
      {{"NaN", R"("nan")"}, {"Infinity", R"("inf")"}, {"-Infinity", R"("-inf")"}}};
  std::string result;
  result.reserve(text.size());
  for (bool is_in_string = false; !text.empty();) {
    const auto* const match = is_in_string
                                  ? replacements.end()
                                  : std::ranges::find_if(replacements, [&](const auto& one) {
                                      return text.starts_with(one.first);
                                    });
    if (match != replacements.end()) {
      result += match->second;
      text.remove_prefix(match->first.size());
      continue;
    }
    if (text.front() == '"') is_in_string = !is_in_string;
    const std::string_view token = text.substr(0, text.front() == '\\' ? 2 : 1);
    result += token;
    text.remove_prefix(token.size());
  }
  return result;
}

/// Reads documents in breadth-first order, and adds their items to a `Collection`.
class CollectionReader {
 public:
  CollectionReader(const std::set<std::string>& names, Progress& progress)
      : names_(names), progress_(progress) {}

  Collection read_documents(const std::string& location, const DocumentLoader& load_document) {
    add_document({location, std::make_shared<const Json>()});
    while (!pending_.empty()) {
      const PendingDocument document = std::move(pending_.front());
      pending_.pop_front();
      progress_.report_progress(0);  // Throws if the job is cancelled.
      add_error_context(document.location, [&] {
        read_text(quote_nonfinite_numbers(load_document(document.location)), document);
      });
    }
    return std::move(collection_);
  }

 private:
  void add_document(PendingDocument document) {
    const bool is_local =
        !io::is_http_url(document.location) && !io::is_virtual_path(document.location);
    if (!visited_
             .insert(is_local ? io::resolve_path(document.location).string() : document.location)
             .second) {
      return;
    }
    check_count(static_cast<double>(visited_.size()));
    collection_.documents.push_back(document.location);
    pending_.push_back(std::move(document));
  }

  static void check_count(double count) {
    if (count <= max_item_count) return;
    throw UsageError("there are more than {} items; narrow the search", max_item_count);
  }

  /// Reads the contents `text` of `document`.
  void read_text(const std::string& text, const PendingDocument& document) {
    if (text.contains('\0')) {
      throw IoError("the document is not in UTF-8; save it in that encoding");
    }
    if (!has_json_lines(document.location)) return read_value(text, document);
    for (std::size_t number = 0; const auto range : std::views::split(text, '\n')) {
      const std::string_view line(range);
      ++number;
      if (line.find_first_not_of(" \t\r") == std::string_view::npos) continue;
      add_error_context(fmt::format("line {}", number), [&] { read_value(line, document); });
    }
  }

  /// Reads one JSON value: an item, an array of items, an item collection or a catalog.
  void read_value(std::string_view text, const PendingDocument& document) {
    const std::size_t previous_item_count = collection_.item_count;
    Json root = parse_and_add_items(text, document);
    if (root.is_array()) return;
    if (root.contains("features")) {
      if (collection_.item_count > previous_item_count) follow_next_page(root, document);
      return;
    }
    if (get_member(root, "type") == "Feature" || root.contains("properties")) {
      return add_item(root, document, has_json_lines(document.location));
    }
    if (!root.contains("links")) throw IoError("not a STAC item, item collection or catalog");
    auto item_assets = document.item_assets;
    if (root.contains("item_assets")) {
      item_assets = std::make_shared<const Json>(std::move(root["item_assets"]));
    }
    // A server may list a collection's items both singly and as pages.
    const bool has_single_items = find_link(root, "item") != nullptr;
    for (const Json& link : get_array(root, "links")) {
      const std::string relation = get_string(link, "rel");
      if (relation == "child" || relation == (has_single_items ? "item" : "items")) {
        if (get_string(link, "type") == "text/html") continue;
        add_document({resolve_href(document.location, get_string(link, "href")), item_assets});
      }
    }
  }

  /// Parses `text`, adds the elements of a top-level array or of `features` as items, and returns
  /// the value without them.
  Json parse_and_add_items(std::string_view text, const PendingDocument& document) {
    using Event = Json::parse_event_t;
    int item_depth = -1;
    const auto consume_item = [&](int depth, Event event, const Json& value) {
      if (depth == 0 && event == Event::array_start) item_depth = 1;
      if (depth == 1 && event == Event::key) item_depth = value == "features" ? 2 : -1;
      if (depth != item_depth || event != Event::object_end) return true;
      add_item(value, document, true);
      return false;
    };
    try {
      return Json::parse(text, consume_item);
    } catch (const Json::exception& error) {
      const std::string_view message = error.what();
      throw IoError("invalid JSON: {:.200}", message.substr(message.find("] ") + 2));
    }
  }

  /// Adds the page that follows the item collection `page`, if a server has sent it.
  void follow_next_page(const Json& page, const PendingDocument& document) {
    const Json* next = find_link(page, "next");
    if (next == nullptr) return;
    if (!io::is_http_url(document.location)) {
      return progress_.report_warning(fmt::format(
          "{} is one page of a search; its link to the next is not followed", document.location));
    }
    check_count(find_number(page, "numberMatched").value_or(0));
    if (get_string(*next, "method") == "POST") {
      throw IoError("the next page needs a POST request; save all items as a local file");
    }
    add_document(
        {resolve_href(document.location, get_string(*next, "href")), document.item_assets});
  }

  void add_item(const Json& value, const PendingDocument& document, bool is_embedded) {
    check_count(static_cast<double>(++collection_.item_count));
    const Json& id = get_member(value, "id");
    const std::string label = id.is_string() ? fmt::format("item '{}'", id.get<std::string>())
                                             : fmt::format("item {}", collection_.item_count);
    add_error_context(label, [&] {
      const Item item(value, *document.item_assets, document.location, is_embedded);
      for (const std::string& name : names_) {
        if (auto asset = item.find_asset(name)) {
          collection_.assets[name].push_back(std::move(*asset));
        } else {
          collection_.raster_keys.insert_range(item.list_raster_keys());
        }
      }
    });
  }

  const std::set<std::string>& names_;
  Progress& progress_;
  Collection collection_;
  std::set<std::string> visited_;
  std::deque<PendingDocument> pending_;
};

}  // namespace

bool has_json_extension(const std::string& path) {
  return has_json_lines(path) ||
         std::ranges::contains(std::array{".json", ".geojson"}, io::get_extension(path));
}

bool has_stac_members(std::string_view text) {
  return text.contains("\"stac_version\"") ||
         (text.contains("\"assets\"") && text.contains("\"href\""));
}

Collection read_collection(const std::string& location, const std::set<std::string>& names,
                           const DocumentLoader& load_document, Progress& progress) {
  return CollectionReader(names, progress).read_documents(location, load_document);
}

}  // namespace tessar::stac
