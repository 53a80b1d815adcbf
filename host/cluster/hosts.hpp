// Parses the `hosts` option and host files.
#pragma once

#include <string>
#include <vector>

namespace tessar::cluster {

/// A machine of the host list, and the number of ranks to start on it.
struct Host {
  std::string name;
  int rank_count = 1;
};

/// The maximum total number of ranks in a host list.
inline constexpr int max_rank_count = 10'000;

/// Parses a list such as "a,b:2,c", or the file that `argument` names. The rank counts of a
/// repeated host are added. Throws UsageError if the list is invalid.
std::vector<Host> read_hosts(const std::string& argument);

/// Returns whether `name` refers to this machine, without a DNS query.
bool is_local_host(const std::string& name);

}  // namespace tessar::cluster
