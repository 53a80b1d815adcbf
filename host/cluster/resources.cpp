#include "cluster/resources.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <map>
#include <set>

#include "cluster/environment.hpp"
#include "runtime/rank_group.hpp"

namespace tessar::cluster {
namespace {

using runtime::RankResources;

/// A machine's id and the index of one of its cores.
using CoreId = std::pair<std::string, int>;

/// Returns the indices of the cores that `process` may run on.
std::vector<int> get_affinity(pid_t process) {
  std::array<cpu_set_t, 8> sets{};
  sched_getaffinity(process, sizeof sets, sets.data());
  std::vector<int> cores;
  for (int core = 0; core < std::ssize(sets) * CPU_SETSIZE; ++core) {
    if (CPU_ISSET_S(core, sizeof sets, sets.data()) != 0) cores.push_back(core);
  }
  return cores;
}

}  // namespace

RankResources detect_resources(std::optional<int> thread_count, bool runs_tasks) {
  RankResources rank{.host = runtime::get_host_name(),
                     .cores = get_affinity(0),
                     .thread_count = thread_count,
                     .runs_tasks = runs_tasks};
  rank.machine_id = rank.host;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> rank.machine_id;
  // Use the parent's affinity only under mpirun: Slurm's daemon may run on cores outside the job.
  rank.unbound_cores =
      get_environment_variable("OMPI_COMM_WORLD_SIZE") ? get_affinity(getppid()) : rank.cores;
  rank.visible_gpus = get_environment_variable("CUDA_VISIBLE_DEVICES").value_or("all");
  // Include Slurm's GPU ids: it can confine each task to a different GPU that all see as ordinal 0.
  rank.visible_gpus += get_environment_variable("SLURM_STEP_GPUS").value_or("");
  rank.has_gpu = access("/dev/nvidiactl", F_OK) == 0;
  return rank;
}

std::vector<runtime::ResourceAssignment> assign_resources(std::span<const RankResources> ranks) {
  std::map<CoreId, std::vector<std::size_t>> ranks_by_core;
  std::map<std::pair<std::string, std::string>, int> rank_counts;  // By machine and visible GPUs.
  std::vector<runtime::ResourceAssignment> result(ranks.size(), {.thread_count = 0});
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    if (!ranks[i].runs_tasks) continue;
    for (const int core : ranks[i].cores) ranks_by_core[{ranks[i].machine_id, core}].push_back(i);
    result[i].local_rank = rank_counts[{ranks[i].machine_id, ranks[i].visible_gpus}]++;
  }
  const auto get_thread_count = [&](std::size_t i) { return result[i].thread_count; };
  for (const auto& [core, candidates] : ranks_by_core) {
    ++result[std::ranges::min(candidates, {}, get_thread_count)].thread_count;
  }
  double total_threads = 0;
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    const RankResources& rank = ranks[i];
    const int core_count =
        rank.runs_tasks ? result[i].thread_count : static_cast<int>(rank.cores.size());
    result[i].thread_count = rank.thread_count.value_or(std::max(1, core_count));
    result[i].local_rank_count = std::max(1, rank_counts[{rank.machine_id, rank.visible_gpus}]);
    total_threads += rank.runs_tasks ? result[i].thread_count : 0;
  }
  for (auto& assignment : result) {
    assignment.thread_fraction =
        assignment.thread_count / std::max<double>(total_threads, assignment.thread_count);
  }
  return result;
}

int count_idle_cores(std::span<const RankResources> ranks) {
  std::set<CoreId> idle;
  for (const RankResources& rank : ranks) {
    if (rank.thread_count) continue;
    for (const int core : rank.unbound_cores) idle.emplace(rank.machine_id, core);
  }
  for (const RankResources& rank : ranks) {
    for (const int core : rank.cores) idle.erase({rank.machine_id, core});
  }
  return static_cast<int>(idle.size());
}

}  // namespace tessar::cluster
