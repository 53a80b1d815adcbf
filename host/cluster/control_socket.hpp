// The control socket between the launcher, which runs mpirun, and the coordinator (rank 0).
//
// With fault recovery enabled, mpirun's exit status is meaningless, and it may never exit. So the
// coordinator receives the user's output streams over this socket, and returns its exit status.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

namespace tessar::cluster {

/// Owns an open file descriptor.
class FileDescriptor {
 public:
  /// Throws IoError if `number` is negative, as after a failed system call.
  explicit FileDescriptor(int number);
  FileDescriptor(const FileDescriptor&) = delete;
  FileDescriptor& operator=(const FileDescriptor&) = delete;
  ~FileDescriptor();

  [[nodiscard]] int get() const { return number_; }

 private:
  int number_;
};

/// What the launcher knows about the coordinator.
struct CoordinatorState {
  std::optional<pid_t> pid;  ///< Set once it has connected.
  std::optional<int> exit_status;
  bool is_finished = false;  ///< It has sent its exit status or has died.
  bool is_clean = false;     ///< It has reported that all ranks are exiting normally.
};

/// The launcher's end of the control socket: an abstract Unix socket that accepts only processes of
/// the same user.
class ControlServer {
 public:
  ControlServer();

  [[nodiscard]] const std::string& get_name() const { return name_; }

  /// Waits up to 20 ms for the coordinator to connect, send its exit status, or die.
  void poll_coordinator();

  [[nodiscard]] const CoordinatorState& get_state() const { return state_; }

 private:
  FileDescriptor listener_;
  std::string name_;
  std::optional<FileDescriptor> connection_;
  CoordinatorState state_;
};

/// The coordinator's end of the control socket.
class ControlSocket {
 public:
  /// Connects to the server `name`, and redirects standard output and error to the launcher's.
  explicit ControlSocket(const std::string& name);

  /// Reports the job's end to the launcher. `is_clean` means that all ranks are exiting normally.
  void send_exit_status(int exit_status, bool is_clean) const;

 private:
  FileDescriptor connection_;
};

}  // namespace tessar::cluster
