// Restricts Open MPI's listening sockets to one interface. Open MPI binds them to the wildcard
// address whichever interfaces it is told to use, so the launcher preloads this replacement of
// bind() into mpirun, its daemons and the ranks.
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "cluster/network_interface.hpp"

/// Binds like the system call, but replaces a wildcard address by the interface's address, or by
/// the loopback address if the interface has none of that family.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved
extern "C" [[gnu::visibility("default")]] int bind(int descriptor, const sockaddr* address,
                                                   socklen_t length) noexcept {
  using tessar::cluster::find_interface_addresses;
  const auto bind_to = [&](const void* target) {
    return static_cast<int>(syscall(SYS_bind, descriptor, target, length));
  };
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the variable is set before the process starts
  const char* interface = std::getenv(tessar::cluster::interface_variable);
  if (interface == nullptr || length < sizeof(sockaddr_in)) return bind_to(address);
  sockaddr_storage storage{};
  std::memcpy(&storage, address, std::min<std::size_t>(length, sizeof storage));
  auto* ipv4 = reinterpret_cast<sockaddr_in*>(&storage);
  auto* ipv6 = reinterpret_cast<sockaddr_in6*>(&storage);
  if (storage.ss_family == AF_INET && ipv4->sin_addr.s_addr == INADDR_ANY) {
    const auto addresses = find_interface_addresses(interface).ipv4;
    ipv4->sin_addr = addresses.empty() ? in_addr{htonl(INADDR_LOOPBACK)} : addresses[0];
  } else if (storage.ss_family == AF_INET6 &&
             std::memcmp(&ipv6->sin6_addr, &in6addr_any, sizeof in6addr_any) == 0) {
    const auto addresses = find_interface_addresses(interface).ipv6;
    ipv6->sin6_addr = addresses.empty() ? in6addr_loopback : addresses[0];
  }
  return bind_to(&storage);
}
