// Tests the scheduler with simulated workers. All times are simulated.
#include "runtime/scheduler.hpp"

#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "bench/simulated_cluster.hpp"

namespace tessar::runtime {
namespace {

using bench::make_uneven_cluster;
using bench::SimulatedCluster;

TEST(Scheduler, UnevenTasksOnUnequalWorkersEndNearTheLowerBound) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    SimulatedCluster cluster = make_uneven_cluster(4, seed % 2 == 0 ? 60 : 300, seed);
    cluster.noise = 0;
    const double seconds = cluster.run_simulation().seconds;
    EXPECT_GE(seconds, cluster.compute_lower_bound()) << seed;
    EXPECT_LE(seconds, 1.05 * cluster.compute_lower_bound()) << seed;
    EXPECT_LE(seconds, 0.7 * cluster.compute_even_split()) << seed;
  }
}

TEST(Scheduler, ThousandWorkersFinishNearTheLowerBound) {
  const SimulatedCluster cluster = make_uneven_cluster(1000, 30'000, 1);
  EXPECT_LE(cluster.run_simulation().seconds, 1.05 * cluster.compute_lower_bound());
}

TEST(Scheduler, TheLargestTaskGoesToTheFastest) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    const SimulatedCluster cluster = make_uneven_cluster(4, 100, seed);
    EXPECT_EQ(cluster.run_simulation()
                  .workers_by_task[std::ranges::max_element(cluster.sizes) - cluster.sizes.begin()],
              3)
        << seed;
  }
}

TEST(Scheduler, TasksInFlightHideLatency) {
  SimulatedCluster cluster{{{100, 2}, {100, 2}}, std::vector(4000, 1.0), true};
  cluster.latency = 0.01;  // A round trip takes two tasks' time.
  EXPECT_LE(cluster.run_simulation().seconds, 1.03 * cluster.compute_lower_bound());
}

TEST(Scheduler, StalledWorkerCostsLittleMoreThanItsThroughput) {
  std::mt19937_64 rng(5);
  for (unsigned seed = 0; seed < 60; ++seed) {
    SimulatedCluster cluster = make_uneven_cluster(4, 400, seed);
    cluster.in_order = seed % 2 == 0;
    SimulatedCluster others = cluster;
    const Index stalled_worker = seed / 2 % 4;
    others.workers.erase(others.workers.begin() + stalled_worker);
    cluster.workers[stalled_worker].stall_time =
        seed < 8 ? 0 : std::uniform_real_distribution(0.0, 25.0)(rng);
    EXPECT_LE(cluster.run_simulation().seconds, 1.25 * others.compute_lower_bound()) << seed;
  }
}

TEST(Scheduler, StragglerTaskIsReissued) {
  const SimulatedCluster cluster{{{1}, {1}, {0.001}}, std::vector(20, 1.0)};
  const auto outcome = cluster.run_simulation();
  EXPECT_LE(outcome.seconds, 11.1);
  EXPECT_EQ(outcome.reissued_count, 1);
}

TEST(Scheduler, WorkersPreferLocalTasks) {
  SimulatedCluster cluster{{{1}, {1}, {1}}, std::vector(90, 1.0)};
  for (Index task = 0; task < 90; ++task) cluster.workers[task / 7 % 3].local_tasks.push_back(task);
  const auto workers = cluster.run_simulation().workers_by_task;
  Index local_count = 0;
  for (Index task = 0; task < 90; ++task) local_count += workers[task] == task / 7 % 3 ? 1 : 0;
  EXPECT_GE(local_count, 84);
}

TEST(Scheduler, TaskThatRequiresLocalInputIsUnassignableWithoutAReader) {
  Scheduler scheduler({{1, true}, {1}}, true);
  scheduler.release_tasks(2);
  const int other = scheduler.add_worker(2, {});
  auto assignments = scheduler.assign_tasks(0);
  ASSERT_EQ(assignments.size(), 1);
  EXPECT_EQ(assignments[0].task, 1);
  EXPECT_EQ(scheduler.find_unassignable_task(), 0);

  const int reader = scheduler.add_worker(1, {.indices = {0}});
  assignments = scheduler.assign_tasks(0);
  ASSERT_EQ(assignments.size(), 1);
  EXPECT_EQ(assignments[0].worker, reader);
  EXPECT_EQ(scheduler.find_unassignable_task(), std::nullopt);
  EXPECT_TRUE(scheduler.finish_task(other, 1, 1, {1, 1}));
  EXPECT_TRUE(scheduler.assign_tasks(100).empty());
  scheduler.remove_worker(reader);
  EXPECT_EQ(scheduler.find_unassignable_task(), 0);
}

}  // namespace
}  // namespace tessar::runtime
