#include "cluster/control_socket.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <random>

#include "core/error.hpp"
#include "io/files/paths.hpp"

namespace tessar::cluster {
namespace {

constexpr std::array streams{STDOUT_FILENO, STDERR_FILENO};

/// Throws IoError if `result`, the return value of a system call, is negative.
void check_result(long result) {
  if (result < 0) {
    throw IoError("control socket between the launcher and rank 0 failed: {}",
                  io::get_errno_message());
  }
}

int create_socket() { return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0); }

/// Calls `call`, which is bind or connect, with the abstract socket address `name`.
template <class Call>
void call_with_address(const FileDescriptor& socket, const std::string& name, const Call& call) {
  sockaddr_un address{.sun_family = AF_UNIX};
  name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
  check_result(call(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address));
}

/// A one-byte socket message that passes the descriptors of standard output and standard error.
struct FileDescriptorMessage {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof streams)> control{};
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = control.size()};
};

}  // namespace

FileDescriptor::FileDescriptor(int number) : number_(number) { check_result(number); }
FileDescriptor::~FileDescriptor() { close(number_); }

ControlServer::ControlServer()
    : listener_(create_socket()),
      name_(fmt::format("tessar-{}-{:x}", getpid(), std::random_device{}())) {
  call_with_address(listener_, name_, bind);
  check_result(listen(listener_.get(), 4));
}

void ControlServer::poll_coordinator() {
  pollfd request{connection_ ? connection_->get() : listener_.get(), POLLIN, 0};
  if (poll(&request, 1, 20) <= 0) return;
  if (connection_) {
    std::array<unsigned char, 2> record{};
    if (recv(connection_->get(), record.data(), record.size(), 0) == std::ssize(record)) {
      state_.exit_status = record[0];
    }
    state_.is_clean = record[1] != 0;
    state_.is_finished = true;
    return;
  }
  const int connection =
      connection_.emplace(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)).get();
  ucred peer{};
  socklen_t size = sizeof peer;
  check_result(getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size));
  if (peer.uid != geteuid()) return connection_.reset();
  state_.pid = peer.pid;
  FileDescriptorMessage carrier;
  const cmsghdr header{CMSG_LEN(sizeof streams), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(carrier.control.data(), &header, sizeof header);
  std::memcpy(carrier.control.data() + CMSG_LEN(0), streams.data(), sizeof streams);
  state_.is_finished = sendmsg(connection, &carrier.message, MSG_NOSIGNAL) < 0;
}

ControlSocket::ControlSocket(const std::string& name) : connection_(create_socket()) {
  call_with_address(connection_, name, connect);
  FileDescriptorMessage carrier;
  check_result(recvmsg(connection_.get(), &carrier.message, 0) - 1);
  auto received = streams;
  std::memcpy(received.data(), carrier.control.data() + CMSG_LEN(0), sizeof received);
  for (std::size_t i = 0; i < streams.size(); ++i) {
    check_result(dup2(FileDescriptor(received.at(i)).get(), streams.at(i)));
  }
}

void ControlSocket::send_exit_status(int exit_status, bool is_clean) const {
  const std::array record{static_cast<unsigned char>(exit_status),
                          static_cast<unsigned char>(is_clean)};
  send(connection_.get(), record.data(), record.size(), MSG_NOSIGNAL);
}

}  // namespace tessar::cluster
