#include "cluster/hosts.hpp"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <sstream>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/files/paths.hpp"
#include "io/tables/text_table.hpp"
#include "runtime/rank_group.hpp"

namespace tessar::cluster {
namespace {

/// Returns whether `token` contains only decimal digits.
bool is_number(std::string_view token) {
  return std::ranges::all_of(token, [](char c) { return c >= '0' && c <= '9'; });
}

int parse_rank_count(std::string_view token) {
  int count = 0;
  std::from_chars(token.data(), token.data() + token.size(), count);
  if (!is_number(token) || count < 1 || count > max_rank_count) {
    throw UsageError("'{}' is not a number of ranks from 1 to {}", token, max_rank_count);
  }
  return count;
}

/// Parses HOST or HOST:N. mpirun passes the name to ssh and a shell, so a name that could be read
/// as an option or a command is rejected.
Host parse_host(const std::string& token) {
  const std::size_t colon = token.find(':');
  const std::string name = token.substr(0, colon);
  const auto is_allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("._-@").contains(static_cast<char>(c));
  };
  if (name.empty() || name.size() > 255 || std::isalnum(static_cast<unsigned char>(name[0])) == 0 ||
      !std::ranges::all_of(name, is_allowed) || name.contains("@-")) {
    throw UsageError("'{}' is not a valid host name", token);
  }
  // Only the user name before '@' is case-sensitive.
  const std::size_t user = name.find('@') + 1;
  return {name.substr(0, user) + to_lower_case(name.substr(user)),
          colon == std::string::npos ? 1 : parse_rank_count(token.substr(colon + 1))};
}

/// Appends the hosts of one line to `hosts`. Commas and semicolons separate them. After a name and
/// a space, only a rank count may follow.
void parse_line(std::string line, std::vector<Host>& hosts) {
  line.erase(std::min(line.find('#'), line.size()));
  std::ranges::replace(line, ';', ',');
  std::ranges::replace(line, '"', ' ');
  const std::size_t before = hosts.size();
  std::istringstream fields(line);
  for (std::string field; std::getline(fields, field, ',');) {
    std::istringstream tokens(field);
    bool named = false;
    for (std::string token; tokens >> token; named = true) {
      const std::string setting = to_lower_case(token);
      const bool count = is_number(token) || setting.starts_with("slots=");
      if (count && hosts.size() > before) {
        hosts.back().rank_count = parse_rank_count(token.substr(token.find('=') + 1));
      } else if (named && !setting.starts_with("max_slots=") &&
                 !setting.starts_with("max-slots=")) {
        throw UsageError("expected HOST, HOST:N or HOST slots=N, not '{}'", field);
      } else if (!named) {
        hosts.push_back(parse_host(token));
      }
    }
  }
}

/// Returns whether `line` is the header row of a host table, such as "host,ranks".
bool is_heading(const std::string& line) {
  const std::string token = io::normalize_name(line.substr(0, line.find_first_of(",;\t")));
  return std::ranges::contains(std::array{"host", "hosts", "hostname", "host_name", "name"}, token);
}

std::vector<Host> read_host_file(const std::string& path) {
  std::istringstream text(io::read_text(io::LocalFile(path).get_path(), MemoryLimit(64 << 20)));
  std::vector<Host> hosts;
  int number = 0;
  for (std::string line; std::getline(text, line);) {
    std::ranges::replace(line, '\r', ',');
    ++number;
    if (hosts.empty() && is_heading(line)) continue;
    add_error_context(fmt::format("line {}", number), [&] { parse_line(line, hosts); });
  }
  return hosts;
}

}  // namespace

std::vector<Host> read_hosts(const std::string& argument) {
  std::vector<Host> named;
  std::error_code ignored;
  if (argument.contains('/') || std::filesystem::is_regular_file(argument, ignored)) {
    named = read_host_file(argument);
  } else {
    parse_line(argument, named);
  }
  std::vector<Host> hosts;
  int ranks = 0;
  for (const auto& [name, count] : named) {
    ranks += count;
    if (ranks > max_rank_count) throw UsageError("the limit is {} ranks in total", max_rank_count);
    const auto known = std::ranges::find(hosts, name, &Host::name);
    (known != hosts.end() ? *known : hosts.emplace_back(Host{name, 0})).rank_count += count;
  }
  if (hosts.empty()) throw UsageError("the list contains no host");
  return hosts;
}

bool is_local_host(const std::string& name) {
  const std::string local_name = to_lower_case(runtime::get_host_name());
  return name == "localhost" || name == "127.0.0.1" || name == local_name ||
         local_name.starts_with(name + '.') || name.starts_with(local_name + '.');
}

}  // namespace tessar::cluster
