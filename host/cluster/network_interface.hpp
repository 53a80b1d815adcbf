// Finds the addresses of a network interface. It uses no other library of the project, because
// bind_module.cpp is loaded into Open MPI's programs.
#pragma once

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netinet/in.h>

#include <charconv>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace tessar::cluster {

/// The environment variable that names the interface for bind_module.cpp.
inline constexpr const char* interface_variable = "TESSAR_BIND_INTERFACE";

/// The addresses of one interface, without IPv6's link-local ones, which Open MPI does not use.
struct InterfaceAddresses {
  std::vector<in_addr> ipv4;
  std::vector<in6_addr> ipv6;
};

/// Returns whether `address` lies in `subnet`, such as "10.0.0.0/24". False if that is no subnet.
inline bool is_in_subnet(in_addr address, std::string_view subnet) {
  const std::size_t slash = subnet.find('/');
  if (slash == std::string_view::npos) return false;
  unsigned prefix_bits = 0;
  std::from_chars(subnet.begin() + slash + 1, subnet.end(), prefix_bits);
  in_addr network{};
  return prefix_bits >= 1 && prefix_bits <= 32 &&
         inet_pton(AF_INET, std::string(subnet.substr(0, slash)).c_str(), &network) == 1 &&
         ntohl(address.s_addr ^ network.s_addr) >> (32 - prefix_bits) == 0;
}

/// Returns this machine's addresses on `interface`, which is a name or an IPv4 subnet.
inline InterfaceAddresses find_interface_addresses(std::string_view interface) {
  ifaddrs* first = nullptr;
  getifaddrs(&first);
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  InterfaceAddresses addresses;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const int family = entry->ifa_addr != nullptr ? entry->ifa_addr->sa_family : AF_UNSPEC;
    const bool is_named = entry->ifa_name == interface;
    if (family == AF_INET) {
      const in_addr address = reinterpret_cast<const sockaddr_in*>(entry->ifa_addr)->sin_addr;
      if (is_named || is_in_subnet(address, interface)) addresses.ipv4.push_back(address);
    } else if (family == AF_INET6 && is_named) {
      const auto* address = reinterpret_cast<const sockaddr_in6*>(entry->ifa_addr);
      if (address->sin6_scope_id == 0) addresses.ipv6.push_back(address->sin6_addr);
    }
  }
  return addresses;
}

}  // namespace tessar::cluster
