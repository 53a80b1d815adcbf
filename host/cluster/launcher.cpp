#include "cluster/launcher.hpp"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include "cluster/control_socket.hpp"
#include "cluster/environment.hpp"
#include "cluster/network_interface.hpp"
#include "core/error.hpp"
#include "core/shared_library.hpp"
#include "core/stopwatch.hpp"

namespace tessar::cluster {
namespace {

using Arguments = std::vector<std::string>;

/// The first argument of a process that `launch_ranks` has started.
constexpr std::string_view marker = "launched-by-tessar";

/// Percent-encodes an argument, because mpirun interprets quotes and arguments such as ":".
std::string escape_argument(const std::string& argument) {
  std::string text = "+";
  for (const char c : argument) {
    const bool plain =
        std::isalnum(static_cast<unsigned char>(c)) != 0 || std::string_view("-_./=").contains(c);
    text += plain ? std::string(1, c) : fmt::format("%{:02x}", static_cast<unsigned char>(c));
  }
  return text;
}

/// The inverse of `escape_argument`.
std::string unescape_argument(std::string_view text) {
  std::string argument;
  for (std::size_t i = 1; i < text.size(); ++i) {
    auto c = static_cast<unsigned char>(text[i]);
    if (c == '%' && i + 2 < text.size()) {
      std::from_chars(text.data() + i + 1, text.data() + i + 3, c, 16);
      i += 2;
    }
    argument += static_cast<char>(c);
  }
  return argument;
}

/// A process whose output is captured. It is terminated by the destructor, or when its parent dies.
class ChildProcess {
 public:
  explicit ChildProcess(Arguments arguments) : output_(memfd_create("mpirun", MFD_CLOEXEC)) {
    std::vector<char*> argv(arguments.size() + 1);
    std::ranges::transform(arguments, argv.begin(), [](std::string& text) { return text.data(); });
    const FileDescriptor null_device(open("/dev/null", O_RDONLY | O_CLOEXEC));
    process_ = fork();
    if (process_ < 0) throw IoError("cannot start {}", arguments[0]);
    if (process_ > 0) return;
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    dup2(null_device.get(), STDIN_FILENO);
    dup2(output_.get(), STDOUT_FILENO);
    dup2(output_.get(), STDERR_FILENO);
    execvp(argv[0], argv.data());
    _exit(127);
  }

  ~ChildProcess() {
    for (const int signal : {SIGTERM, SIGKILL}) {
      if (!wait_for_exit(0)) kill(process_, signal);
      wait_for_exit(5);
    }
  }

  /// Returns whether the process has exited within the timeout.
  bool wait_for_exit(double timeout_seconds) {
    for (const Stopwatch watch; !has_exited_;) {
      has_exited_ = waitpid(process_, nullptr, WNOHANG) != 0;
      if (has_exited_ || watch.get_seconds() >= timeout_seconds) break;
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return has_exited_;
  }

  /// Returns the first 400 bytes or so of the output as one line, without Open MPI's dashed lines.
  [[nodiscard]] std::string read_output() const {
    std::ifstream file(fmt::format("/proc/self/fd/{}", output_.get()));
    std::string text;
    for (std::string token; text.size() < 400 && file >> token;) {
      if (!token.starts_with("-----")) text += (text.empty() ? "" : " ") + token;
    }
    return text;
  }

 private:
  FileDescriptor output_;
  pid_t process_;
  bool has_exited_ = false;
};

/// Returns the major version of the mpirun on the PATH.
int detect_mpirun_version() {
  ChildProcess mpirun({"mpirun", "--version"});
  mpirun.wait_for_exit(10);
  const std::string text = mpirun.read_output();
  if (!text.contains("Open MPI") && !text.contains("OpenRTE")) {
    throw Error(
        "{} needs the mpirun of Open MPI 4.1 or later on the PATH; Debian has it in openmpi-bin",
        option_reference("hosts"));
  }
  int major = 0;
  const std::size_t digit = std::min(text.find_first_of("0123456789"), text.size());
  std::from_chars(text.data() + digit, text.data() + text.size(), major);
  return major;
}

/// Returns whether `text` needs no quoting in a shell command or in LD_PRELOAD.
bool is_plain_text(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char c) {
    return std::isalnum(c) != 0 || c >= 0x80 ||
           std::string_view("-_./+@").contains(static_cast<char>(c));
  });
}

/// Returns the interface that the job listens on: `requested`, else the one that Open MPI's
/// variable names, else the loopback interface if the job `is_local`.
std::string select_interface(std::string requested, bool is_local) {
  if (requested.empty()) {
    requested = get_environment_variable("OMPI_MCA_btl_tcp_if_include").value_or("");
  }
  if (requested.empty() && is_local) return "lo";
  if (requested.empty()) {
    throw UsageError(
        "the ranks accept any connection without authentication; name the private network that "
        "they may listen on, as in {} or {}",
        option_reference("interface", "eth1"), option_reference("interface", "10.0.0.0/24"));
  }
  const InterfaceAddresses addresses = find_interface_addresses(requested);
  const std::size_t count =
      (addresses.ipv4.empty() ? addresses.ipv6.size() : addresses.ipv4.size());
  if (count != 1 || !is_plain_text(requested)) {
    throw UsageError(
        "this machine has {} addresses on '{}'; give {} one interface or IPv4 subnet that has one",
        count, requested, option_reference("interface"));
  }
  return requested;
}

/// Returns the start of a command that runs a program with bind_module.cpp, from `module_path`.
Arguments build_preload_prefix(const std::string& module_path, const std::string& interface) {
  return {"env", "LD_PRELOAD=" + module_path, fmt::format("{}={}", interface_variable, interface)};
}

/// Returns the options with which mpirun of the major `version` starts its remote daemons after
/// `prefix`, and connects to them over `interface`.
Arguments build_daemon_options(int version, const std::string& interface, const Arguments& prefix) {
  const std::string agent =
      fmt::format("{} {}", fmt::join(prefix, " "), version >= 5 ? "prted" : "orted");
  if (version >= 5) {
    return {"--prtemca", "prte_if_include", interface, "--prtemca", "prte_launch_agent", agent};
  }
  return {"--mca", "oob_tcp_if_include", interface, "--mca", "orte_launch_agent", agent};
}

/// Returns mpirun's options, without the program to run. `hosts[0]` must be this machine.
Arguments build_mpirun_options(const std::vector<Host>& hosts, const std::string& interface,
                               const std::string& module_path) {
  Arguments names;
  int ranks = 0;
  for (const auto& [name, count] : hosts) {
    names.push_back(fmt::format("{}:{}", name, count));
    ranks += count;
  }
  Arguments arguments{"-n", std::to_string(ranks), "--host", fmt::to_string(fmt::join(names, ","))};
  arguments.insert(arguments.end(), {"--map-by", "slot", "--bind-to", "none"});
  arguments.insert(arguments.end(), {"--mca", "pml", "ob1", "--mca", "btl", "tcp,self"});
  arguments.insert(arguments.end(), {"--mca", "btl_tcp_if_include", interface});
  // These options keep the job alive when a rank dies.
  const int version = detect_mpirun_version();
  arguments.append_range(version >= 5 ? Arguments{"--with-ft", "ulfm"}
                                      : Arguments{"--enable-recovery"});
  if (hosts.size() > 1) {
    arguments.append_range(
        build_daemon_options(version, interface, build_preload_prefix(module_path, interface)));
  }
  if (geteuid() == 0) arguments.emplace_back("--allow-run-as-root");
  return arguments;
}

/// Waits until the coordinator finishes or mpirun fails to start it. On an interrupt, sends SIGTERM
/// to the coordinator and gives it 10 s to clean up its files.
void wait_for_coordinator(ControlServer& control, ChildProcess& mpirun, Progress& progress) {
  const CoordinatorState& state = control.get_state();
  try {
    while (!state.is_finished && (state.pid || !mpirun.wait_for_exit(0))) {
      control.poll_coordinator();
      progress.report_progress(0);
    }
  } catch (...) {
    if (state.pid) kill(*state.pid, SIGTERM);
    for (const Stopwatch watch; state.pid && !state.is_finished && watch.get_seconds() < 10;) {
      control.poll_coordinator();
    }
    if (!state.exit_status) throw;
  }
}

}  // namespace

int launch_ranks(std::vector<Host> hosts, const std::string& interface, const Arguments& arguments,
                 Progress& progress) {
  int local_ranks = 0;
  for (const auto& [name, rank_count] : hosts) local_ranks += is_local_host(name) ? rank_count : 0;
  std::erase_if(hosts, [](const Host& host) { return is_local_host(host.name); });
  hosts.insert(hosts.begin(), {"localhost", std::max(1, local_ranks)});

  const std::string selected_interface = select_interface(interface, hosts.size() == 1);
  std::string module_path = find_install_root() / "lib" / "tessar" / "bind.so";
  const FileDescriptor module_file(open(module_path.c_str(), O_RDONLY | O_CLOEXEC));
  if (module_file.get() < 0) {
    throw IoError("cannot open {}; was Tessar built without Open MPI?", module_path);
  }
  if (!is_plain_text(module_path)) {
    if (hosts.size() > 1) {
      throw UsageError(
          "{} needs Tessar at a path without spaces or a shell's special characters, unlike {}",
          option_reference("hosts"), module_path);
    }
    module_path = fmt::format("/proc/{}/fd/{}", getpid(), module_file.get());
  }

  ControlServer control;
  Arguments command = build_preload_prefix(module_path, selected_interface);
  command.emplace_back("mpirun");
  command.append_range(build_mpirun_options(hosts, selected_interface, module_path));
  command.insert(command.end(),
                 {std::filesystem::read_symlink("/proc/self/exe"), std::string(marker),
                  control.get_name(), local_ranks > 0 ? "computes" : "coordinates"});
  std::ranges::transform(arguments, std::back_inserter(command), escape_argument);
  progress.defer_interrupts();
  ChildProcess mpirun(std::move(command));
  wait_for_coordinator(control, mpirun, progress);
  const CoordinatorState& state = control.get_state();
  if (state.exit_status) {
    mpirun.wait_for_exit(state.is_clean ? 3 : 0);
    return *state.exit_status;
  }
  if (!state.pid) throw Error("mpirun could not start the job: {}", mpirun.read_output());
  throw Error("the coordinator exited before the job was finished; {} continues the job",
              option_reference("resume"));
}

std::optional<LaunchArguments> parse_launch_arguments(const std::vector<std::string>& arguments) {
  constexpr std::size_t prefix_count = 3;
  if (arguments.size() < prefix_count || arguments[0] != marker) return std::nullopt;
  LaunchArguments result{{}, arguments[1], arguments[2] == "computes"};
  std::transform(arguments.begin() + prefix_count, arguments.end(),
                 std::back_inserter(result.arguments), unescape_argument);
  return result;
}

}  // namespace tessar::cluster
