// The part of main() that both programs share: parsing, the process's role in a cluster, and the
// exit status.
#pragma once

#include "apps/common/command_line.hpp"
#include "apps/common/console.hpp"
#include "cluster/control_socket.hpp"
#include "cluster/launcher.hpp"
#include "cluster/rank_registry.hpp"
#include "runtime/job_context.hpp"
#include "runtime/stage.hpp"

namespace tessar::apps {

/// Writes `text` to standard output. Throws an IoError if that fails.
void print_output(const std::string& text);

/// Runs one command line in any role: as a single process, as a rank under mpirun or srun, or as
/// the launcher that --hosts starts mpirun from.
class Application {
 public:
  /// `name` is the program's name in messages. `argc` and `argv` are those of main().
  Application(std::string name, int argc, char** argv);
  Application(const Application&) = delete;
  Application& operator=(const Application&) = delete;

  /// Calls `dispatch`, prints any error, shuts down the other ranks and returns the exit status.
  /// Does not return in a process that has initialized MPI.
  int run_main(void (*dispatch)(Application&));

  /// If the first argument equals `name`, removes it and returns true.
  bool consume_subcommand(std::string_view name);

  /// Returns the arguments after the program's name and any consumed subcommand.
  [[nodiscard]] std::span<const std::string> get_arguments() const { return command_arguments_; }

  /// Calls `table.finish_parsing(operands)`, applies --quiet, and returns the context of a
  /// job without other ranks.
  runtime::JobContext finish_options(options::OptionTable& table, const Arguments& operands);

  /// Runs a parsed command in this process's role, after `finish_options`. A single process or the
  /// coordinator then calls `job`, with `common` adjusted to its resources. A worker rank serves
  /// the stages of `make_stages` and never returns.
  void run_job(options::OptionTable& table, const Arguments& operands,
               runtime::CommonOptions& common,
               const std::function<void(const runtime::JobContext&)>& job,
               const std::function<runtime::StageFactories()>& make_stages);

  /// Parses the arguments with the table that `add_options` fills, and passes the options to
  /// `command` through `run_job`. `make_stages` may be null if workers have no stage to run.
  template <class Options>
  void run_command(void (*add_options)(options::OptionTable&, Options&), const auto& command,
                   runtime::StageFactories (*make_stages)(const Options&) = nullptr) {
    Options command_options;
    options::OptionTable table(add_options, command_options);
    const std::optional<Arguments> operands = parse_command_line(table, get_arguments());
    if (!operands) return;
    run_job(
        table, *operands, command_options.common,
        [&](const runtime::JobContext& context) { command(command_options, context); },
        [&] { return make_stages ? make_stages(command_options) : runtime::StageFactories{}; });
  }

 private:
  Arguments arguments_;  ///< The command line without the program's name.
  std::span<const std::string> command_arguments_;
  cluster::World world_ = cluster::detect_world();
  std::optional<cluster::LaunchArguments> launch_;  ///< Set in a rank that --hosts has started.
  bool mpi_started_ = false;
  std::optional<cluster::ControlSocket> control_socket_;
  std::string control_socket_error_;
  std::unique_ptr<Console> console_;  ///< Created after the socket has redirected standard error.
  std::unique_ptr<cluster::RankRegistry> registry_;
  std::optional<int> coordinator_status_;  ///< In the launcher, the exit status of rank 0.
};

}  // namespace tessar::apps
