#include "apps/common/application.hpp"

#include <malloc.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "cluster/worker.hpp"
#include "io/files/paths.hpp"

namespace tessar::apps {

void print_output(const std::string& text) {
  if (std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
    throw IoError("cannot write to standard output: {}", io::get_errno_message());
  }
}

Application::Application(std::string name, int argc, char** argv)
    : arguments_(argv + 1, argv + argc), launch_(cluster::parse_launch_arguments(arguments_)) {
  if (launch_) arguments_ = launch_->arguments;
  try {
    if (launch_ && world_.rank == 0) control_socket_.emplace(launch_->socket_name);
  } catch (const Error& error) {
    control_socket_error_ = error.what();
  }
  command_arguments_ = arguments_;
  console_ = std::make_unique<Console>(std::move(name));
}

int Application::run_main(void (*dispatch)(Application&)) {
  int status = console_->run_and_report_errors([&] {
    if (!control_socket_error_.empty()) throw IoError("{}", control_socket_error_);
    try {
      dispatch(*this);
    } catch (const UsageError&) {
      // All ranks have the same arguments, so only rank 0 should print the error. mpirun
      // terminates this rank as soon as rank 0 has failed.
      if (world_.rank > 0 && !std::ranges::contains(arguments_, "--no-cluster")) {
        std::this_thread::sleep_for(std::chrono::seconds(3));
      }
      throw;
    }
  });
  status = coordinator_status_.value_or(status);
  std::fflush(nullptr);
  if (registry_) registry_->release_workers();
  if (control_socket_) {
    control_socket_->send_exit_status(status, registry_ && registry_->has_clean_shutdown());
  }
  if (registry_) registry_->finalize_transport(status);
  // The MPI thread may still be in a call that never returns.
  if (mpi_started_) std::quick_exit(status);
  return status;
}

bool Application::consume_subcommand(std::string_view name) {
  if (command_arguments_.empty() || command_arguments_[0] != name) return false;
  command_arguments_ = command_arguments_.subspan(1);
  return true;
}

runtime::JobContext Application::finish_options(options::OptionTable& table,
                                                const Arguments& operands) {
  table.finish_parsing(operands);
  console_->set_quiet(table.process.quiet);
  return {.progress = *console_, .options_hash = table.hash_options()};
}

void Application::run_job(options::OptionTable& table, const Arguments& operands,
                          runtime::CommonOptions& common,
                          const std::function<void(const runtime::JobContext&)>& job,
                          const std::function<runtime::StageFactories()>& make_stages) {
  runtime::JobContext context = finish_options(table, operands);
  if (!table.process.interface.empty() && table.process.hosts.empty()) {
    throw UsageError("--interface needs --hosts");
  }
  if (const std::string& list = table.process.hosts; !list.empty() && !launch_) {
    const std::vector<cluster::Host> hosts = add_error_context(
        option_reference("hosts", list), [&] { return cluster::read_hosts(list); });
    if (world_.rank_count > 1) {
      throw UsageError("--hosts starts the ranks itself; leave out mpirun or srun, or --hosts");
    }
    if (hosts.size() == 1 && hosts[0].rank_count == 1 && cluster::is_local_host(hosts[0].name)) {
      return job(context);
    }
    coordinator_status_ =
        cluster::launch_ranks(hosts, table.process.interface, arguments_, context.progress);
    return;
  }
  if (world_.rank_count == 1 || table.process.no_cluster) return job(context);
  mpi_started_ = true;
  // Keeping message buffers of several megabytes in the heap avoids page faults on each reuse.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);  // NOLINT(concurrency-mt-unsafe): no thread has started
  mallopt(M_TRIM_THRESHOLD, 64 << 20);  // NOLINT(concurrency-mt-unsafe)
  if (world_.rank > 0) {
    cluster::run_worker(
        {world_, context.options_hash, common.device, common.threads, common.memory}, make_stages);
  }
  const bool runs_tasks = !launch_ || launch_->coordinator_runs_tasks;
  registry_ = std::make_unique<cluster::RankRegistry>(world_, context.options_hash, common.threads,
                                                      runs_tasks);
  const runtime::ResourceAssignment resources = registry_->gather_ranks(context.progress);
  common.threads = resources.thread_count;
  common.device.local_rank = resources.local_rank;
  common.device.local_rank_count = resources.local_rank_count;
  // A coordinator that only distributes tasks needs no GPU.
  if (!runs_tasks) common.device = {runtime::DeviceRequest::Kind::automatic};
  context.ranks = registry_.get();
  job(context);
}

}  // namespace tessar::apps
