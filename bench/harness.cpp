#include "bench/harness.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>
#include <system_error>

#include "core/error.hpp"
#include "core/shared_library.hpp"

namespace tessar::bench {

bool BenchContext::should_run_peer(const std::string& peer) const {
  return peers.empty() || std::ranges::find(peers, peer) != peers.end();
}

double run_program(const Arguments& command) {
  Arguments owned_command = command;
  std::vector<char*> arguments(owned_command.size() + 1);
  std::ranges::transform(owned_command, arguments.begin(),
                         [](std::string& argument) { return argument.data(); });
  const Stopwatch stopwatch;
  pid_t child = 0;
  if (const int error =
          posix_spawnp(&child, arguments[0], nullptr, nullptr, arguments.data(), environ)) {
    throw Error("cannot run {}: {}", owned_command[0], std::generic_category().message(error));
  }
  if (int status = 0; waitpid(child, &status, 0) != child || status != 0) {
    throw Error("command failed: {}", fmt::join(command, " "));
  }
  return stopwatch.get_seconds();
}

bool is_on_path(const std::string& program) {
  const char* path = std::getenv("PATH");  // NOLINT(concurrency-mt-unsafe)
  std::istringstream directories(path != nullptr ? path : "");
  for (std::string directory; std::getline(directories, directory, ':');) {
    if (access((std::filesystem::path(directory) / program).c_str(), X_OK) == 0) return true;
  }
  return false;
}

Arguments make_python_command(const BenchContext& bench, const std::string& script) {
  return {bench.python, "-B",
          get_program_directory().parent_path() / "share" / "tessar" / "peers" / script};
}

double measure_best_time(const std::function<double()>& measure_once, int min_runs) {
  constexpr int max_runs = 15;
  const Stopwatch stopwatch;
  double best = measure_once();
  for (int run = 1;
       (run < min_runs && best < 20) || (run < max_runs && stopwatch.get_seconds() < 1); ++run) {
    best = std::min(best, measure_once());
  }
  return best;
}

Json read_json(const std::filesystem::path& path) { return Json::parse(std::ifstream(path)); }

Result run_peer(const BenchContext& bench, const std::string& script, const Arguments& arguments) {
  const auto timing_path = bench.directory / "peer.json";
  const double seconds = run_program(
      join_arguments(join_arguments(make_python_command(bench, script), {timing_path}), arguments));
  const Json json = read_json(timing_path);
  return {.tool = json.at("tool"),
          .is_peer = true,
          .skip_reason = json.value("skipped", ""),
          .compute_seconds = json.value("seconds", 0.0),
          .command_seconds = seconds - json.value("repeat_seconds", 0.0),
          .peak_bytes = json.value("peak_bytes", 0.0)};
}

}  // namespace tessar::bench
