#include "apps/raster_calc/gdal_calc_form.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <deque>
#include <set>
#include <sstream>
#include <utility>

#include "core/error.hpp"
#include "io/files/paths.hpp"
#include "io/tables/text_table.hpp"
#include "options/common/value_parsers.hpp"
#include "options/raster/raster_options.hpp"

namespace tessar::apps {
namespace {

/// Expands an unambiguous prefix of one of gdal_calc.py's long options, as its parser does.
std::string expand_abbreviation(const std::string& option) {
  constexpr std::array<std::string_view, 15> names{
      "--calc",   "--outfile",         "--NoDataValue", "--hideNoData", "--type",
      "--format", "--creation-option", "--allBands",    "--overwrite",  "--debug",
      "--quiet",  "--color-table",     "--extent",      "--projwin",    "--projectionCheck"};
  const auto has_prefix = [prefix = to_lower_case(option)](std::string_view name) {
    return to_lower_case(name).starts_with(prefix);
  };
  if (option == "--co" || std::ranges::count_if(names, has_prefix) != 1) return option;
  return std::string(*std::ranges::find_if(names, has_prefix));
}

/// Returns the full name of the long option in `argument`, without any "=value".
std::string get_option_name(const std::string& argument) {
  return expand_abbreviation(argument.substr(0, argument.find('=')));
}

/// Returns whether `argument` is a dash and a letter, such as the input option -A.
bool is_letter_option(std::string_view argument) {
  return argument.size() >= 2 && argument[0] == '-' &&
         std::isalpha(static_cast<unsigned char>(argument[1])) != 0;
}

/// Returns whether `argument` is @FILE, and is not itself the name of a file.
bool names_option_file(const std::string& argument) {
  return argument.starts_with('@') && !io::exists(argument);
}

/// Returns the arguments in an option file: its text split at white space outside of quotes,
/// without the comments, which start with #.
Arguments read_option_file(const std::string& path) {
  std::istringstream text(add_error_context(
      path, [&] { return io::read_text(io::LocalFile(path).get_path(), MemoryLimit(256 << 20)); }));
  Arguments arguments;
  for (std::string line; std::getline(text >> std::ws, line);) {
    char quote = 0;
    bool in_argument = false;
    for (const char c : line) {
      if (c == '#' && !in_argument) break;
      const bool is_separator = quote == 0 && std::isspace(static_cast<unsigned char>(c)) != 0;
      if (!std::exchange(in_argument, !is_separator) && !is_separator) arguments.emplace_back();
      if (c == quote || (quote == 0 && (c == '"' || c == '\''))) {
        quote = quote == 0 ? c : '\0';
      } else if (!is_separator) {
        arguments.back() += c;
      }
    }
    if (quote != 0) throw UsageError("{}: a quote is not closed in: {}", path, line);
  }
  return arguments;
}

/// Translates one command line from gdal_calc.py's syntax into raster-calc's.
class GdalCalcTranslator {
 public:
  GdalCalcTranslator(const Arguments& arguments, calc::CalcOptions& options)
      : remaining_(arguments.begin(), arguments.end()), options_(options) {}

  /// Translates gdal_calc.py's arguments: stores the dialect and the expressions in `options_`, and
  /// returns the equivalent raster-calc arguments. Throws a UsageError if --calc is missing.
  Arguments translate_all() {
    options_.dialect = expr::Dialect::numpy;
    expand_option_files();
    while (!remaining_.empty()) {
      const std::string argument = consume_argument();
      if (is_letter_option(argument)) {
        translate_letter_option(argument);
      } else if (argument.starts_with("--")) {
        translate_long_option(argument);
      } else {
        translated_.push_back(argument);
      }
    }
    if (options_.expressions.empty()) throw UsageError("--calc is required");
    if (!all_bands_.empty() && options_.expressions.size() > 1) {
      throw UsageError("--allBands takes one --calc");
    }
    for (calc::InputOptions& input : options_.inputs) {
      if (input.bands.empty()) input.bands = {1};
    }
    for (const std::string& name : all_bands_) {
      calc::InputOptions& input = options::find_or_add_input(options_, name);
      if (input.paths.empty()) throw UsageError("--allBands {0}: there is no -{0} FILE", name);
      input.bands.clear();
      input.overrides.alpha_is_data = true;
    }
    options_.storage.no_nodata = options_.hide_nodata;
    return std::move(translated_);
  }

 private:
  /// Replaces each @FILE among the remaining arguments with the arguments in that file.
  void expand_option_files() {
    for (auto next = remaining_.begin();
         (next = std::ranges::find_if(remaining_, names_option_file)) != remaining_.end();) {
      if (++option_file_count_ > 100) {
        throw UsageError("more than 100 option files were read; they may include each other");
      }
      const Arguments arguments = read_option_file(next->substr(1));
      remaining_.insert_range(remaining_.erase(next), arguments);
    }
  }

  std::string consume_argument() {
    std::string argument = std::move(remaining_.front());
    remaining_.pop_front();
    return argument;
  }

  /// Returns the value attached to `argument`, or else the next argument. With `is_list`, returns
  /// all arguments up to the next option.
  Arguments consume_values(const std::string& argument, std::size_t name_length, bool is_list) {
    if (argument.size() > name_length) {
      return {argument.substr(name_length + (argument[name_length] == '=' ? 1 : 0))};
    }
    if (remaining_.empty() ||
        (remaining_.front().starts_with("--") && remaining_.front().size() > 2)) {
      throw UsageError("{} needs a value", argument);
    }
    Arguments values{consume_argument()};
    while (is_list && !remaining_.empty() && !remaining_.front().starts_with('-')) {
      values.push_back(consume_argument());
    }
    return values;
  }

  /// Adds the files of an option such as -A to the input of that letter. Passes on -q and -h.
  void translate_letter_option(const std::string& argument) {
    if ((argument == "-q" || argument == "-h") &&
        (remaining_.empty() || remaining_.front().starts_with('-'))) {
      return translated_.push_back(argument);
    }
    for (std::string& path : consume_values(argument, 2, true)) {
      options::find_or_add_input(options_, argument.substr(1, 1)).paths.push_back(std::move(path));
    }
  }

  /// Stores a long option such as --calc in `options_`, or appends it to `translated_`.
  void translate_long_option(const std::string& argument) {
    const std::size_t length = std::min(argument.find('='), argument.size());
    const std::string name = get_option_name(argument);
    if (name.size() == 8 && name.ends_with("_band")) {
      for (const std::string& band : consume_values(argument, length, true)) {
        const auto parse_band = [&] { return options::make_integer_parser(1, 1 << 30)(band); };
        options::find_or_add_input(options_, name.substr(2, 1))
            .bands.push_back(add_error_context(name, parse_band));
      }
    } else if (name == "--calc") {
      std::ranges::copy(consume_values(argument, length, true),
                        std::back_inserter(options_.expressions));
    } else if (name == "--outfile") {
      options_.outputs = {{"", consume_values(argument, length, false)[0]}};
    } else if (name == "--allBands") {
      all_bands_.insert(consume_values(argument, length, false)[0]);
    } else if (name == "--NoDataValue") {
      const std::string value = consume_values(argument, length, false)[0];
      options_.hide_nodata = options_.hide_nodata || to_lower_case(value) == "none";
      translated_.push_back("--nodata=" + value);
    } else if (name == "--optfile") {
      remaining_.push_front('@' + consume_values(argument, length, false)[0]);
      expand_option_files();
    } else if (name == "--hideNoData") {
      options_.hide_nodata = true;
    } else if (name != "--projectionCheck" && name != "--debug") {
      // Projections are always checked, and --explain shows what --debug would.
      translated_.push_back(name + argument.substr(length));
    }
  }

  std::deque<std::string> remaining_;
  calc::CalcOptions& options_;
  Arguments translated_;
  std::set<std::string> all_bands_;
  int option_file_count_ = 0;
};

}  // namespace

bool is_gdal_calc_form(const Arguments& arguments) {
  return std::ranges::any_of(arguments, [](const std::string& argument) {
    const std::string name = argument.starts_with("--") ? get_option_name(argument) : "";
    return name == "--calc" || name == "--outfile" || name == "--optfile" ||
           (names_option_file(argument) && io::exists(argument.substr(1)));
  });
}

Arguments translate_gdal_calc(const Arguments& arguments, calc::CalcOptions& options) {
  return GdalCalcTranslator(arguments, options).translate_all();
}

}  // namespace tessar::apps
