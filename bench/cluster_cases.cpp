// Benchmarks two real workers against one, and the scheduler with many simulated workers.
#include <fmt/format.h>

#include <future>

#include "bench/raster_tools.hpp"
#include "bench/simulated_cluster.hpp"
#include "core/shared_library.hpp"
#include "io/files/file_status.hpp"

namespace tessar::bench {
namespace {

/// Times `job` on one core, on two one-core workers, and as two independent concurrent jobs. The
/// ideal is twice one worker's speed, and the independent jobs show the machine's real limit.
std::vector<Result> measure_scaling(const Workspace& workspace, const Arguments& job,
                                    const std::string& extension) {
  if (!is_on_path("mpirun")) return {{.tool = "Tessar", .skip_reason = "there is no mpirun"}};
  const auto run = [&](const std::string& name, const Arguments& more) {
    return run_program(
        join_arguments(join_arguments(job, {"-q", "--device", "cpu", "--threads", "1", "-o",
                                            workspace.get_path(name + extension)}),
                       more));
  };
  const double one_worker_seconds = run("one", {});
  const double two_worker_seconds = run("two", {"--hosts", "localhost:2"});
  auto other = std::async(std::launch::async, run, "first", Arguments{});
  const double separate_seconds = (run("second", {}) + other.get()) / 2;
  const std::string first = workspace.get_path("one" + extension);
  const std::string second = workspace.get_path("two" + extension);
  const double difference = extension == ".tif" ? compare_rasters(first, second, 0)
                            : io::hash_file(first) == io::hash_file(second) ? 0
                                                                            : 1;
  return {{.tool = "Tessar, one process on one core", .command_seconds = one_worker_seconds},
          {.tool = "Tessar, two one-core workers",
           .command_seconds = two_worker_seconds,
           .limit_fraction = one_worker_seconds / two_worker_seconds / 2,
           .difference = difference},
          {.tool = "Tessar, two whole jobs at once",
           .command_seconds = separate_seconds,
           .limit_fraction = one_worker_seconds / separate_seconds}};
}

/// Runs `measure_scaling` for OMP imaging of a 4096 x 4096 echo.
std::vector<Result> measure_radar_scaling(const BenchContext& bench) {
  const Workspace workspace(bench);
  const std::string program = get_program_directory() / "sar-cs-image";
  run_program({program, "simulate", "-q", "--size", "4096x4096", "--snr", "0", "-o",
               workspace.get_path("echo.npy")});
  return measure_scaling(
      workspace, {program, workspace.get_path("echo.npy"), "--keep", "80%", "--atoms", "420"},
      ".npy");
}

/// Runs `measure_scaling` for a focal median of 10980 x 10980 cells.
std::vector<Result> measure_raster_scaling(const BenchContext& bench) {
  const Workspace workspace(bench);
  const std::string dem =
      workspace.make_raster("dem.tif", {10980, 10980},
                            fmt::format("float32({} % 100000) / 50", make_noise_expression(0)), {});

  return measure_scaling(
      workspace,
      {get_program_directory() / "raster-calc", "focal_median(dem, circle(28))", "dem=" + dem},
      ".tif");
}

/// Measures the coordinator's CPU time per GB of output if `is_uncompressed`, else per shard.
std::vector<Result> measure_coordinator(const BenchContext& bench, bool is_uncompressed) {
  if (!is_on_path("mpirun")) return {{.tool = "Tessar", .skip_reason = "there is no mpirun"}};
  const Workspace workspace(bench);
  const std::string grid =
      workspace.make_raster("grid.tif", {16384, 16384}, "uint8(0)", {"--co", "COMPRESS=DEFLATE"});
  run_program({get_program_directory() / "raster-calc", "float32(col())", "grid=" + grid, "-o",
               workspace.get_path("out.tif"), "--co",
               is_uncompressed ? "COMPRESS=NONE" : "COMPRESS=DEFLATE", "--hosts", "localhost:2",
               "--report", workspace.get_path("report.json")});
  const Json report = read_json(workspace.get_path("report.json"));
  const double busy = report["shards"]["coordinator_seconds"];
  const double units =
      is_uncompressed ? 16384.0 * 16384 * 4 / 1e9 : report["shards"]["computed"].get<double>();
  return {{.tool = is_uncompressed ? "Tessar, for each GB" : "Tessar, for each shard",
           .compute_seconds = busy / units}};
}

/// Simulates workers of unequal speed, and returns the worst result over several seeds. Only the
/// scheduler's own time is real.
std::vector<Result> simulate_uneven_workers(Index workers) {
  constexpr Index tasks_per_worker = 40;
  std::vector<Result> worst;
  for (unsigned seed = 0; seed < (workers > 100 ? 3U : 50U); ++seed) {
    const SimulatedCluster cluster = make_uneven_cluster(workers, tasks_per_worker * workers, seed);
    const SimulatedCluster::Outcome outcome = cluster.run_simulation();
    const double efficiency = cluster.compute_lower_bound() / outcome.seconds;
    if (!worst.empty() && efficiency >= worst[0].limit_fraction) continue;
    worst = {{.tool = "Tessar, simulated",
              .compute_seconds = outcome.seconds,
              .limit_fraction = efficiency},
             {.tool = "even static split",
              .is_peer = true,
              .compute_seconds = cluster.compute_even_split()},
             {.tool = "the scheduler, for each task",
              .compute_seconds =
                  outcome.scheduling_seconds / static_cast<double>(cluster.sizes.size())}};
  }
  return worst;
}

/// Simulates equal workers and ordered shards, with a coordinator that takes 0.1 ms per shard.
std::vector<Result> simulate_coordinator_limit(double shard_seconds) {
  std::vector<Result> results;
  for (const Index workers : {10, 100, 300, 1000}) {
    const SimulatedCluster cluster{.workers = std::vector<SimulatedWorker>(workers),
                                   .sizes = std::vector(50 * workers, shard_seconds),
                                   .in_order = true,
                                   .noise = 0.1,
                                   .message_seconds = 50e-6,
                                   .merge_seconds = 50e-6};
    const double seconds = cluster.run_simulation().seconds;
    results.push_back({.tool = fmt::format("Tessar, {} workers", workers),
                       .compute_seconds = seconds,
                       .limit_fraction = cluster.compute_lower_bound() / seconds});
  }
  return results;
}

}  // namespace

std::vector<Case> make_cluster_cases() {
  std::vector<Case> cases{
      {"cluster-radar", "OMP on a 4096 x 4096 echo, 420 atoms", measure_radar_scaling},
      {"cluster-raster", "the median within 28 cells, of 10980 x 10980", measure_raster_scaling},
      {"cluster-cost-shard", "the coordinator's own time, with small results",
       [](const BenchContext& bench) { return measure_coordinator(bench, false); }},
      {"cluster-cost-bytes", "the coordinator's own time, with plain cells",
       [](const BenchContext& bench) { return measure_coordinator(bench, true); }}};
  for (const Index workers : {4, 40, 1000}) {
    cases.push_back(
        {fmt::format("scheduler-{}", workers),
         fmt::format("{} simulated workers of speeds 1:2:4:8, and 40 uneven tasks for each",
                     workers),
         [workers](const BenchContext& /*bench*/) { return simulate_uneven_workers(workers); }});
  }
  for (const int milliseconds : {10, 200}) {
    cases.push_back({fmt::format("scheduler-shards-{}ms", milliseconds),
                     fmt::format("simulated workers, and shards of {} ms", milliseconds),
                     [milliseconds](const BenchContext& /*bench*/) {
                       return simulate_coordinator_limit(milliseconds / 1e3);
                     }});
  }
  return cases;
}

}  // namespace tessar::bench
