// Splits file names into text and numbers, and sorts by the numbers.
#include "sar/readers/file_order.hpp"

#include <algorithm>
#include <charconv>
#include <string_view>

namespace tessar::sar {
namespace {

/// A path, split into its numbers and the text between them.
struct NumberedPath {
  std::string path;
  std::vector<std::string_view> texts;
  std::vector<double> numbers;
  std::vector<std::ptrdiff_t> widths;  ///< The characters of each number.
};

/// Splits `path`, which must outlive the result. With `allows_sign`, a hyphen is a minus sign. With
/// `allows_fraction`, a period between digits is a decimal point.
NumberedPath split_numbered_path(const std::string& path, bool allows_sign, bool allows_fraction) {
  NumberedPath split{path};
  for (std::string_view rest = path; !rest.empty();) {
    std::size_t start = std::min(rest.size(), rest.find_first_of("0123456789"));
    if (allows_sign && start > 0 && start < rest.size() && rest[start - 1] == '-') --start;
    split.texts.push_back(rest.substr(0, start));
    rest.remove_prefix(start);
    if (rest.empty()) break;
    const std::string_view digits = allows_fraction ? rest : rest.substr(0, rest.find('.'));
    double number = 0;
    const char* end =
        std::from_chars(digits.begin(), digits.end(), number, std::chars_format::fixed).ptr;
    if (end[-1] == '.') --end;
    split.numbers.push_back(number);
    split.widths.push_back(end - rest.begin());
    rest = {end, rest.end()};
  }
  return split;
}

/// Splits each of `paths`, which must outlive the result, and sorts them by their numbers.
std::vector<NumberedPath> split_sorted_paths(const std::vector<std::string>& paths,
                                             bool allows_sign, bool allows_fraction) {
  std::vector<NumberedPath> files;
  files.reserve(paths.size());
  for (const std::string& path : paths) {
    files.push_back(split_numbered_path(path, allows_sign, allows_fraction));
  }
  std::ranges::stable_sort(files, {}, &NumberedPath::numbers);
  return files;
}

}  // namespace

std::vector<std::string> sort_numbered_files(const std::vector<std::string>& paths) {
  for (const bool allows_sign : {false, true}) {
    std::vector<NumberedPath> files = split_sorted_paths(paths, allows_sign, true);
    // Names such as run1.1 and run1.10 show that the period separates two integers.
    const auto is_tie = [](const NumberedPath& a, const NumberedPath& b) {
      return a.numbers == b.numbers && a.path != b.path;
    };
    if (std::ranges::adjacent_find(files, is_tie) != files.end()) {
      files = split_sorted_paths(paths, allows_sign, false);
    }
    const auto has_same_text = [&](const NumberedPath& file) {
      return file.texts == files[0].texts;
    };
    const auto has_same_widths = [&](const NumberedPath& file) {
      return file.widths == files[0].widths;
    };
    if (!std::ranges::all_of(files, has_same_text)) continue;
    if (!allows_sign && std::ranges::all_of(files, has_same_widths)) break;
    std::vector<std::string> sorted;
    sorted.reserve(files.size());
    for (const NumberedPath& file : files) sorted.push_back(file.path);
    return sorted;
  }
  return paths;
}

}  // namespace tessar::sar
