#include "bench/simulated_cluster.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <random>
#include <utility>

#include "core/error.hpp"
#include "core/stopwatch.hpp"
#include "runtime/scheduler.hpp"

namespace tessar::bench {
namespace {

using runtime::Scheduler;

/// The state of one discrete-event simulation of a SimulatedCluster.
class Simulation {
 public:
  explicit Simulation(const SimulatedCluster& setup)
      : setup_(setup), scheduler_(make_tasks(setup), setup.in_order), random_(setup.sizes.size()) {
    for (const SimulatedWorker& worker : setup.workers) {
      scheduler_.add_worker(worker.concurrency, {.indices = worker.local_tasks});
      free_at_.emplace_back(worker.concurrency, 0.0);
    }
    outcome_.workers_by_task.assign(setup.sizes.size(), -1);
  }

  /// Simulates the coordinator's loop (receive, assign, merge) until every task's result is merged.
  SimulatedCluster::Outcome run_to_completion() && {
    const Index count = std::ssize(setup_.sizes);
    const double limit = 1000 * (setup_.compute_even_split() +
                                 static_cast<double>(count) * setup_.merge_seconds + 1);
    for (Index merged = 0; merged < count;) {
      const Stopwatch stopwatch;
      for (const double until = now_; !results_.empty() && results_.begin()->first <= until;) {
        receive_result(results_.extract(results_.begin()).mapped());
      }
      scheduler_.release_tasks(setup_.in_order ? merged + scheduler_.get_lookahead() : count);
      const std::vector<Scheduler::Assignment> assignments = scheduler_.assign_tasks(now_);
      outcome_.scheduling_seconds += stopwatch.get_seconds();
      for (const Scheduler::Assignment& assignment : assignments) start_task(assignment);
      if (setup_.in_order ? outcome_.workers_by_task[merged] >= 0 : merged < done_) {
        ++merged;
        now_ += setup_.merge_seconds;
      } else {
        now_ = std::max(
            now_, std::min(now_ + 4e-3, results_.empty() ? HUGE_VAL : results_.begin()->first));
      }
      if (now_ > limit) throw Error("the simulated job does not end");
    }
    outcome_.seconds = now_;
    outcome_.reissued_count = scheduler_.get_reissued_count();
    return std::move(outcome_);
  }

 private:
  /// A worker's report that it has completed a task, in transit to the coordinator.
  struct Result {
    Scheduler::Assignment assignment;
    Scheduler::Timing timing;
  };

  static std::vector<Scheduler::Task> make_tasks(const SimulatedCluster& setup) {
    std::vector<Scheduler::Task> tasks;
    tasks.reserve(setup.sizes.size());
    for (const double size : setup.sizes) tasks.push_back({size});
    return tasks;
  }

  /// Runs a task in its worker's first free slot, and queues the result unless the worker stalls.
  void start_task(const Scheduler::Assignment& assignment) {
    const SimulatedWorker& worker = setup_.workers[assignment.worker];
    double& slot_free_time = *std::ranges::min_element(free_at_[assignment.worker]);
    const double arrival = now_ + setup_.latency;
    const double noise_factor =
        1 + setup_.noise * std::uniform_real_distribution(-1.0, 1.0)(random_);
    const double busy = noise_factor * setup_.sizes[assignment.task] / worker.speed;
    slot_free_time = std::max(slot_free_time, arrival) + busy;
    if (slot_free_time <= worker.stall_time.value_or(slot_free_time)) {
      results_.emplace(slot_free_time + setup_.latency,
                       Result{assignment, {busy, slot_free_time - arrival}});
    }
  }

  /// Reports `result` to the scheduler and, if it is accepted, records which worker computed it.
  void receive_result(const Result& result) {
    const auto [worker, task] = result.assignment;
    now_ += setup_.message_seconds;
    if (!scheduler_.finish_task(worker, task, now_, result.timing)) return;
    if (std::exchange(outcome_.workers_by_task[task], worker) >= 0) {
      throw Error("the result of task {} was accepted twice", task);
    }
    ++done_;
  }

  const SimulatedCluster& setup_;
  Scheduler scheduler_;
  std::mt19937_64 random_;
  std::vector<std::vector<double>> free_at_;
  std::multimap<double, Result> results_;
  double now_ = 0;
  Index done_ = 0;
  SimulatedCluster::Outcome outcome_;
};

}  // namespace

SimulatedCluster::Outcome SimulatedCluster::run_simulation() const {
  return Simulation(*this).run_to_completion();
}

double SimulatedCluster::compute_lower_bound() const {
  double rate = 0;
  for (const SimulatedWorker& worker : workers) rate += worker.speed * worker.concurrency;
  return std::max(
      std::accumulate(sizes.begin(), sizes.end(), 0.0) / rate,
      std::ranges::max(sizes) / std::ranges::max(workers, {}, &SimulatedWorker::speed).speed);
}

double SimulatedCluster::compute_even_split() const {
  std::vector<double> speeds;
  for (const SimulatedWorker& worker : workers) {
    speeds.insert(speeds.end(), worker.concurrency, worker.speed);
  }
  std::vector<double> seconds(speeds.size());
  for (std::size_t task = 0; task < sizes.size(); ++task) {
    seconds[task % speeds.size()] += sizes[task] / speeds[task % speeds.size()];
  }
  return std::ranges::max(seconds);
}

SimulatedCluster make_uneven_cluster(Index workers, Index tasks, unsigned seed) {
  std::mt19937_64 rng(seed);
  std::lognormal_distribution sizes(-0.25, 0.7);
  SimulatedCluster cluster{.sizes = std::vector<double>(tasks), .noise = 0.1};
  std::ranges::generate(cluster.sizes, [&] { return sizes(rng); });
  for (Index i = 0; i < workers; ++i) cluster.workers.push_back({static_cast<double>(1 << i % 4)});
  return cluster;
}

}  // namespace tessar::bench
